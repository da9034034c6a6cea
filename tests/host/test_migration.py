"""State files in format 4, as two nodes of the release that had that format left them.

Both took nine puts of `rewritten`, and the rest of what is read below. Then node-1 stopped, and
node-0 put `rewritten` again, deleted `deleted`, and changed the standing query.
"""

import gzip
from pathlib import Path

import pytest

from emulator.fleet import Fleet
from overlay.dht.records import Namespace
from overlay.host.state.clock import HostTime
from overlay.host.state.database import State
from tests.support.dht import put, read_everywhere

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def fleet(tmp_path):
    fleet = Fleet()
    for name in ("node-1", "node-0"):
        (tmp_path / name).mkdir()
        packed = (RELEASED / f"{name}.sqlite.gz").read_bytes()
        (tmp_path / name / "state.sqlite").write_bytes(gzip.decompress(packed))
        host = fleet.add(name)
        with State(tmp_path / name, clock=lambda: HostTime(0, 0, "another boot")) as state:
            assert state.attributes == ({"rack": "07"} if name == "node-0" else {})
            for table in ("entries", "standing"):
                host.disk.write(table, state.load(table))
        fleet.start(host)
    fleet.run_for(10)
    return fleet


def test_everything_comes_back_and_the_later_version_still_wins(fleet):
    assert read_everywhere(fleet, "rewritten") == {b"v10"}
    assert read_everywhere(fleet, "deleted") == {None}
    assert read_everywhere(fleet, "bytes") == {bytes(range(256))}
    assert read_everywhere(fleet, "set", sub="one") == {b"a"}
    assert read_everywhere(fleet, "k", namespace=Namespace("few", 2)) == {b"in few"}
    lease = fleet.wait(fleet.live[0].node.dht.get("lease"))
    assert lease.complete and lease.ttl / 1e6 / 86400 / 365 == pytest.approx(50)
    assert {host.node.tree.standing.running["cores"].expr for host in fleet.live} == {"max(cores)"}


def test_new_writes_follow_the_old_versions(fleet):
    first, second = fleet.live
    old = fleet.wait(first.node.dht.get("rewritten")).version
    assert old.counter == 10
    assert put(fleet, first, "rewritten", b"conditional", expect=old) > old
    put(fleet, second, "deleted", b"again")
    assert read_everywhere(fleet, "rewritten") == {b"conditional"}
    assert read_everywhere(fleet, "deleted") == {b"again"}
