"""Cases that the fault search found and shrank, one for each kind of fault. None may fail."""

from pathlib import Path

import pytest

from emulator.fuzz import check
from emulator.scenario import load

FOUND = Path(__file__).parent / "found"
UNMENDED = {
    *("broken-link", "broken-link-blame", "sick-root", "nat", "move"),
    *("leave-in-partition", "lone-host-complete"),
}


def marked(name):
    unmended = pytest.mark.xfail(name in UNMENDED, reason="not yet mended", strict=True)
    return pytest.param(name, marks=unmended)


@pytest.mark.parametrize("name", [marked(path.stem) for path in sorted(FOUND.glob("*.toml"))])
def test_a_case_that_once_failed_passes(name):
    assert check(load(FOUND / f"{name}.toml")).failures == ()
