"""What the DHT offers its callers on a healthy fleet."""

import sys

import pytest

from overlay.core.errors import Conflict, InputError
from overlay.core.runtime import SECOND
from overlay.dht.records import ABSENT, VALUE_BYTES_MAX, Namespace
from overlay.dht.store import StoreFull
from tests.support.dht import (
    by_distance,
    get,
    holders,
    make_fleet,
    put,
    read_everywhere,
    wait_all,
)


@pytest.fixture(scope="module")
def fleet():
    return make_fleet(48)


def pages(fleet, host, key, **options):
    after = ""
    while after is not None:
        page = fleet.wait(host.node.dht.page(key, after, **options))
        yield page.records
        after = page.after


def test_put_overwrite_and_delete(fleet):
    first, second = fleet.live[:2]
    assert read_everywhere(fleet, "colour") == {None}
    old = put(fleet, first, "colour", b"red")
    assert holders(fleet, "colour") == by_distance(fleet, "colour")[:20]
    assert put(fleet, second, "colour", b"") > old
    assert read_everywhere(fleet, "colour") == {b""}
    fleet.wait(first.node.dht.delete("colour"))
    assert read_everywhere(fleet, "colour") == {None}
    put(fleet, second, "colour", b"blue")
    assert read_everywhere(fleet, "colour") == {b"blue"}


def test_concurrent_puts_leave_one_value(fleet):
    puts = [host.node.dht.put("race", bytes([n])) for n, host in enumerate(fleet.live[:3] * 2)]
    versions = wait_all(fleet, puts)
    assert read_everywhere(fleet, "race") == {bytes([versions.index(max(versions))])}


@pytest.mark.parametrize("loss", [0, 0.05])
def test_the_largest_value_arrives_whole(loss):
    fleet = make_fleet(6, loss=loss)
    value = bytes(range(256)) * (VALUE_BYTES_MAX // 256)
    put(fleet, fleet.live[0], "𝄞" * 1024, value)
    (newcomer,) = fleet.join(1)
    fleet.run_for(10)
    assert newcomer in holders(fleet, "𝄞" * 1024)
    assert read_everywhere(fleet, "𝄞" * 1024) == {value}


def test_namespaces_keep_their_own_values_replicas_and_lifetime(fleet):
    brief = Namespace("brief", replicas=3, ttl=20 * SECOND)
    put(fleet, fleet.live[0], "shared", b"default")
    put(fleet, fleet.live[1], "shared", b"brief", namespace=brief)
    assert read_everywhere(fleet, "shared", namespace=brief) == {b"brief"}
    fleet.run_for(40)
    assert holders(fleet, "shared", "brief") == by_distance(fleet, "shared", "brief")[:3]
    assert read_everywhere(fleet, "shared", namespace=brief) == {None}
    assert read_everywhere(fleet, "shared") == {b"default"}


def test_sub_keys_have_their_own_versions_and_lifetimes(fleet):
    dht = fleet.live[0].node.dht
    wait_all(fleet, (dht.put("jobs", sub.encode(), sub=sub) for sub in "abcdefg"))
    put(fleet, fleet.live[1], "jobs", b"brief", sub="b", ttl=3 * SECOND)
    fleet.wait(dht.delete("jobs", sub="c"))
    fleet.run_for(3)
    found = list(pages(fleet, fleet.live[2], "jobs", limit=2))
    assert [record.sub for page in found for record in page] == list("adefg")
    assert max(map(len, found)) == 2
    assert get(fleet, fleet.live[3], "jobs", sub="d") == b"d"
    assert get(fleet, fleet.live[3], "jobs") is None


def test_thousands_of_sub_keys_are_repaired_and_paged():
    fleet = make_fleet(1)
    (first,) = fleet.live
    subs = [f"{number:05}" for number in range(2500)]
    wait_all(fleet, (first.node.dht.put("big", b"x" * 20, sub=sub) for sub in subs))
    heirs = fleet.join(2)
    fleet.run_for(10)
    fleet.kill(first)
    assert [record.sub for page in pages(fleet, heirs[0], "big") for record in page] == subs


def test_a_conditional_put_checks_the_version(fleet):
    host = fleet.live[0]
    first = put(fleet, host, "lock", b"1", expect=ABSENT)
    with pytest.raises(Conflict, match="already has a value"):
        put(fleet, host, "lock", b"2", expect=ABSENT)
    second = put(fleet, host, "lock", b"3", expect=first)
    with pytest.raises(Conflict, match="has changed"):
        fleet.wait(host.node.dht.delete("lock", expect=first))
    assert read_everywhere(fleet, "lock") == {b"3"}
    fleet.wait(host.node.dht.delete("lock", expect=second))
    with pytest.raises(Conflict, match="has no value"):
        put(fleet, host, "lock", b"4", expect=second)
    put(fleet, host, "lock", b"5", expect=ABSENT)


@pytest.mark.parametrize(("count", "loss"), [(2, 0), (5, 0.05), (40, 0), (40, 0.05)])
def test_exactly_one_of_racing_conditional_puts_wins(count, loss):
    fleet = make_fleet(count, loss=loss)
    for key in "abc":
        racers = (fleet.live * 4)[:8]
        puts = [
            host.node.dht.put(key, bytes([number]), expect=ABSENT)
            for number, host in enumerate(racers)
        ]
        fleet.run_for(10)
        (winner,) = [number for number, each in enumerate(puts) if not each.error]
        assert sum(isinstance(each.error, Conflict) for each in puts) == 7
        assert read_everywhere(fleet, key) == {bytes([winner])}


def test_a_full_store_refuses_writes_and_keeps_what_it_has():
    fleet = make_fleet(2, store_mib=1)
    host, value = fleet.live[0], bytes(VALUE_BYTES_MAX)
    for number in range(15):
        put(fleet, host, str(number), value)
    with pytest.raises(StoreFull, match=r"raise dht\.store_mib"):
        put(fleet, host, "one more", value)
    assert read_everywhere(fleet, "0") == {value}
    fleet.wait(host.node.dht.delete("0"))
    put(fleet, host, "one more", value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"key": ""}, "cannot be empty"),
        ({"key": "k" * 1025}, "shorten it"),
        ({"sub": "\ud800"}, "not valid Unicode"),
        ({"value": "text"}, "must be bytes"),
        ({"value": bytes(VALUE_BYTES_MAX + 1)}, "limit is 65,536"),
        ({"ttl": 0}, "above zero"),
        ({"ttl": float("nan")}, "above zero"),
        ({"expect": 3}, "a record's version"),
        ({"namespace": Namespace("wide", replicas=21)}, "raise dht.replicas"),
    ],
)
def test_bad_arguments_are_refused_at_once(fleet, arguments, message):
    with pytest.raises(InputError, match=message):
        fleet.live[0].node.dht.put(**{"key": "k", "value": b"v", **arguments})


def test_a_finished_put_is_not_kept_until_its_deadline():
    fleet = make_fleet(3)
    value = bytes(VALUE_BYTES_MAX)
    references = sys.getrefcount(value)
    put(fleet, fleet.live[0], "key", value)
    put(fleet, fleet.live[0], "key", b"later")
    fleet.run_for(2)
    assert sys.getrefcount(value) == references
