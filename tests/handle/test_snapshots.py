"""Listing every key of a fleet, saving them all, and putting them back."""

from io import BytesIO

import pytest
import trio

from overlay.files import snapshot
from overlay.handle import InputError, Unreachable
from tests.support.fleets import with_handles

FORMAT_1 = b"""\
{"type":"overlay-snapshot","version":1}
{"type":"namespace","name":"leases","replicas":3,"ttl_s":null}
{"type":"record","namespace":"","key":"motd","sub":"","base64":"aGk=","ttl_s":null}
{"type":"record","namespace":"leases","key":"k","sub":"s","base64":"/w==","ttl_s":60.0}
{"type":"end","keys":2,"sha256":"\
0abbc8e392a9b4e0aa681438fa39b39c27459c20a6817bb1b5853851e93981f0"}
"""


async def test_a_listing_has_every_live_key_once_and_in_order(mock_clock, monkeypatch):
    monkeypatch.setattr("overlay.dht.scan.PAGE_NAMES_MAX", 4)
    monkeypatch.setattr("overlay.handle.listing.LOOKUP_WIDTH", 4)
    async with with_handles(15) as (fleet, hosts, nodes):
        node, rare = nodes[0], await nodes[0].namespaces.create("rare", replicas=1)
        keys = sorted(f"{'ab'[number % 2]}/{number}" for number in range(30))
        for key in keys:
            await rare.put(key, "")
        await node.put("a/kept", "")
        await node.put("a/brief", "", ttl=1)
        await node.put("a/parent", "", sub="child")
        await node.put("a/deleted", "")
        await node.delete("a/deleted")
        await trio.sleep(1)
        assert await nodes[-1].list("a/") == ["a/kept"]
        listed = await rare.list()
        assert (listed, listed.complete) == (keys, True)
        assert await rare.list("b/") == keys[15:]
        assert await rare.list(after=keys[3], limit=9) == keys[4:13]
        fleet.partition(*hosts[:3])
        await trio.sleep(20)
        assert not (await node.list()).complete
        with pytest.raises(Unreachable, match="too few hosts"):
            await node.snapshots.save()


async def test_a_listing_is_complete_only_if_no_key_can_have_gone_with_a_host(mock_clock):
    async with with_handles(5) as (fleet, hosts, (node, *_)):
        rare = await node.namespaces.create("rare", replicas=1)
        keys = [f"key{number}" for number in range(10, 30)]
        for key in keys:
            await node.put(key, "")
            await rare.put(key, "")
        fleet.kill(hosts[-1])
        fleet.join(1)
        for _ in range(3):
            listed, some = await node.list(), await rare.list()
            assert listed == keys
            assert len(some) < len(keys)
            assert not some.complete
            await trio.sleep(2)
        assert listed.complete
        with pytest.raises(Unreachable, match="too few hosts"):
            await node.snapshots.save()


async def test_a_restore_wins_over_what_is_there_in_this_fleet_or_another(mock_clock):
    async with with_handles(3) as (_, _, (node, other, _)):
        leases = await node.namespaces.create("leases", replicas=2, ttl=600)
        await leases.put("printer", b"\xff", sub="floor 2")
        await node.jobs.add("job-1", {"user": "ann"})
        for key in ("changed", "deleted"):
            await node.put(key, "saved")
        await node.services.register("web", 80)
        async with node.lock("printer"):
            saved = await other.snapshots.save()
        await node.put("changed", "later")
        await node.delete("deleted")
        await node.put("added", "later")
        assert await other.snapshots.restore(saved) == 4
        values = [await node.get(key) for key in ("changed", "deleted", "added")]
        assert values == ["saved", "saved", "later"]
    async with with_handles(2, seed=4) as (_, _, (node, other)):
        await node.snapshots.restore(saved)
        record = await (await other.namespaces.open("leases")).record("printer", sub="floor 2")
        assert record.data == b"\xff"
        assert 590 < record.ttl_s < 600
        assert [job.id for job in await other.jobs.find("user", "ann")] == ["job-1"]
        assert await other.services.find() == []
        await other.locks.acquire("printer", timeout=0)


async def test_a_damaged_snapshot_is_refused_before_anything_is_written(mock_clock):
    lines = FORMAT_1.splitlines(keepends=True)
    damaged = [FORMAT_1[:cut] for cut in range(len(FORMAT_1) - 1)]
    damaged += [b"".join(lines[:lost] + lines[lost + 1 :]) for lost in range(len(lines))]
    damaged += [FORMAT_1 * 2, b"[" * 100_000]
    damaged += [
        FORMAT_1[:at] + bytes([FORMAT_1[at] ^ bit]) + FORMAT_1[at + 1 :]
        for at in range(len(FORMAT_1))
        for bit in (4, 128)
    ]
    async with with_handles(1) as (_, (host,), (node,)):
        for data in damaged:
            with pytest.raises(InputError, match=r"damaged|not a snapshot|upgrade"):
                await node.snapshots.restore(data)
        assert {held.slot[1] for held in host.node.dht.store} <= {".hosts", ".events"}
        assert await node.snapshots.restore(FORMAT_1) == 2
        assert await node.get("motd") == "hi"


def test_an_editors_line_endings_are_no_damage():
    resaved = b"\xef\xbb\xbf" + FORMAT_1.replace(b"\n", b"\r\n") + b"\r\n"
    assert snapshot.check(BytesIO(resaved), "file") == 2
