"""The `routing` settings do what they say, at both ends of their ranges."""

from random import Random

import pytest

from emulator.fleet import Fleet
from emulator.run import run
from emulator.scenario import load
from overlay.core.contact import make_contact
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND
from overlay.host.settings import load_settings
from overlay.membership.settings import RoutingSettings
from overlay.membership.table import RoutingTable
from overlay.settings import Settings


def routing_alone(*settings):
    small = ["nodes.count=8", "events.lookup.count=1", "churn.uptime.exponential=100d"]
    return run(load("lookups", overrides=small + [f"overlay.routing.{one}" for one in settings]))


@pytest.mark.parametrize("size", [1, 2, 3, 5, 8, 20, 32, 64])
def test_far_buckets_fill_to_their_size_and_then_want_nobody_in_vain(size):
    table, random = RoutingTable(0, bucket_size=size), Random(size)
    for key in (random.getrandbits(64) for _ in range(3000)):
        if table.wants(key):
            table.put(make_contact(key, 1, bytes(8), bytes(18)))
            table.trim()
            assert key in table.entries or table.bucket_of(key) < 60
    assert table.sizes[-3:] == [size] * 3


@pytest.mark.parametrize("size", [1, 64])
def test_a_fleet_counts_itself_and_finds_its_records_with_any_bucket_size(size):
    fleet = Fleet(settings=Settings(routing=RoutingSettings(bucket_size=size)))
    hosts = fleet.join(32, over_s=3)
    fleet.run_for(12)
    assert {host.node.tree.fleet_size() for host in hosts} == {32}
    fleet.wait(hosts[0].node.dht.put("key", b"value"))
    assert {fleet.wait(host.node.dht.get("key")).value for host in hosts[::5]} == {b"value"}


def test_gossip_sets_the_pace_of_upkeep():
    quick, slow = (routing_alone(f"gossip={every}")["load"]["by_kind"] for every in (2, 20))
    assert quick["core.FindNodes"]["datagrams"] > 4 * slow["core.FindNodes"]["datagrams"]


@pytest.mark.parametrize(
    ("settings", "least_s", "most_s"),
    [({}, 1.2, 2), ({"patience": 10 * SECOND}, 9.9, 12), ({"slack": 2 * SECOND}, 4, 12)],
)
def test_the_timeouts_set_how_soon_a_silent_peer_fails(settings, least_s, most_s):
    fleet = Fleet(settings=Settings(routing=RoutingSettings(**settings)))
    asker, _, _, victim = fleet.join(4)
    fleet.run_for(10)
    verdicts = []
    asker.node.endpoint.on_failed.append(lambda _: verdicts.append(fleet.now_s - 10))
    fleet.kill(victim)
    asker.node.membership.ids.check(victim.node.endpoint.me)
    fleet.run_for(15)
    assert least_s - 0.1 <= verdicts[0] <= most_s


@pytest.mark.parametrize(
    "line", ["bucket_size = 0", "bucket_size = 65", "gossip = 0", "slack = '1m'", "patience = 0.1"]
)
def test_a_node_refuses_a_value_out_of_range(tmp_path, line):
    (tmp_path / "node.toml").write_text(f"[overlay.routing]\n{line}")
    with pytest.raises(InputError, match=f"overlay.routing.{line.split()[0]}"):
        load_settings(tmp_path / "node.toml", {}, {})
