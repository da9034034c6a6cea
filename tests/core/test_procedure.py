"""Operations that are written as generators."""

import pytest

from emulator.fleet import Fleet
from overlay.core.errors import Unreachable
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Sleep, result_of
from overlay.core.runtime import SECOND


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.join(1)
    return fleet


def test_a_step_gives_its_result_or_raises_where_it_is_awaited(fleet):
    def steps():
        total = 0
        for _ in range(2000):  # past the recursion limit
            (ready := Operation(runtime, SECOND)).finish(1)
            total += yield from result_of(ready)
        with pytest.raises(Unreachable):
            yield from result_of(Operation(runtime, SECOND))
        yield Sleep(runtime, SECOND)
        return total

    runtime = fleet.live[0].node.runtime
    assert fleet.wait(Procedure(runtime, 9 * SECOND, steps())) == 2000
    assert fleet.now_s == 2


def test_at_its_deadline_it_cancels_its_step_and_takes_no_other(fleet):
    def steps():
        yield slow
        pytest.fail("it went on")

    runtime = fleet.live[0].node.runtime
    slow = Sleep(runtime, 5 * SECOND)
    with pytest.raises(Unreachable):
        fleet.wait(Procedure(runtime, SECOND, steps()))
    assert slow.error
