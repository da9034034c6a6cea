"""The zone, answered by an emulated node."""

import random
from contextlib import asynccontextmanager

import dns.flags
import dns.message
import dns.rcode
import trio

from overlay.host.dns.lookups import Lookups
from overlay.host.dns.zone import Zone
from tests.support.fleets import with_handles


@asynccontextmanager
async def serving(count, **options):
    """Hosts 1 and 2 offer `web`, and host 0 answers."""
    addresses = {"attributes": lambda n: {"address": f"192.0.2.{n}"}}
    async with with_handles(count, **addresses, **options) as (fleet, hosts, nodes):
        for port, node in enumerate(nodes[1:3], 8001):
            await node.services.register("web", port)
        await trio.sleep(5)
        yield fleet, hosts, nodes, Zone(Lookups(nodes[0]._driver))


async def exchange(zone, name, kind="A", tcp=False, **options):
    query = dns.message.make_query(name, kind, **options)
    response = dns.message.from_wire(await zone.respond(query.to_wire(), tcp))
    assert query.is_response(response)
    return response


async def ask(zone, name, kind="A", **options):
    """The answers in order, or else the response's code."""
    response = await exchange(zone, name, kind, **options)
    found = sorted(str(each) for rrset in response.answer for each in rrset)
    return found or dns.rcode.to_text(response.rcode())


async def test_what_each_name_means(mock_clock):
    async with serving(4) as (_, _, nodes, zone):
        await nodes[3].services.register("Web", 80, address="2001:db8::1")
        await nodes[3].services.register("db.eu", 5432, address="db.example.org")
        await nodes[3].services.register("café", 1)
        await trio.sleep(1)
        v6 = "20010db8000000000000000000000001.addr.overlay."
        srv = [f"1 1 80 {v6}", "1 1 8001 node-1.host.overlay.", "1 1 8002 node-2.host.overlay."]
        for name, kind, expected in [
            ("wEb.SERVICE.overlay", "A", ["192.0.2.1", "192.0.2.2"]),
            ("web.service.overlay", "AAAA", ["2001:db8::1"]),
            ("web.service.overlay", "SRV", srv),
            ("_web._tcp.service.overlay", "SRV", srv),
            (v6, "AAAA", ["2001:db8::1"]),
            ("db.eu.service.overlay", "SRV", ["1 1 5432 db.example.org."]),
            ("xn--caf-dma.service.overlay", "A", ["192.0.2.3"]),
            ("NODE-2.host.overlay", "A", ["192.0.2.2"]),
            ("node-2.host.overlay", "AAAA", "NOERROR"),
            ("web.service.overlay", "TXT", "NOERROR"),
            ("service.overlay", "A", "NOERROR"),
            ("_tcp.service.overlay", "A", "NOERROR"),
            ("*.service.overlay", "A", "NXDOMAIN"),
            (r"x\"\)\032or\032true\032or\032name\032in\032\(\"\255.host.overlay", "A", "NXDOMAIN"),
            ("web.overlay", "A", "NXDOMAIN"),
            ("example.org", "A", "REFUSED"),
            ("overlay", "AXFR", "REFUSED"),
        ]:
            assert await ask(zone, name, kind) == expected, name
        assert len((await exchange(zone, "web.service.overlay", "SRV")).additional) == 3
        assert await ask(zone, "overlay", "SOA", use_edns=1) == "BADVERS"


async def test_a_warm_answer_asks_nobody_and_follows_a_change_within_a_second(mock_clock):
    async with serving(12) as (fleet, hosts, nodes, zone):
        for name in "web.service.overlay", "node-2.host.overlay":
            await ask(zone, name)
        await trio.sleep(5)
        began = fleet.now_s
        assert len(await ask(zone, "web.service.overlay")) == 2
        assert await ask(zone, "node-2.host.overlay") == ["192.0.2.2"]
        assert fleet.now_s == began
        await nodes[1].drain()
        await trio.sleep(1)
        assert await ask(zone, "web.service.overlay") == ["192.0.2.2"]
        fleet.leave(hosts[2])
        await trio.sleep(1)
        assert await ask(zone, "web.service.overlay") == "NXDOMAIN"
        assert await ask(zone, "node-2.host.overlay") == "NXDOMAIN"


async def test_a_node_that_is_cut_off_fails_rather_than_denies(mock_clock):
    async with serving(5, wait_s=30) as (fleet, hosts, _, zone):
        fleet.partition(hosts[0])
        names, answers = ("web.service.overlay", "node-1.host.overlay"), []
        for _ in range(15):
            answers += [await ask(zone, name) for name in names]
            await trio.sleep(1)
        assert "NXDOMAIN" not in answers and answers[-2:] == ["SERVFAIL"] * 2
        fleet.heal()
        await trio.sleep(30)
        assert len(await ask(zone, names[0])) == 2


async def test_a_long_answer_is_cut_to_fit_and_marked(mock_clock):
    async with serving(20) as (_, _, nodes, zone):
        for node in nodes:
            await node.services.register("many", 80)
        for options, whole in ({}, False), ({"payload": 4096}, True), ({"tcp": True}, True):
            response = await exchange(zone, "many.service.overlay", "SRV", **options)
            assert bool(response.flags & dns.flags.TC) != whole
            assert (len(response.answer[0]) == 20) == whole


async def test_damaged_queries_get_a_short_answer_or_none(mock_clock):
    rng = random.Random(1)
    whole = dns.message.make_query("web.service.overlay", "SRV", use_edns=0, id=7).to_wire()
    async with serving(3) as (_, _, _, zone):
        assert await zone.respond(await zone.respond(whole, False), False) is None
        for _ in range(1500):
            data = bytearray(whole[: rng.choice([len(whole), rng.randrange(1, len(whole))])])
            for _ in range(rng.randrange(3)):
                data[rng.randrange(len(data))] = rng.randrange(256)
            response = await zone.respond(bytes(data), False)
            assert response is None or (response[:2] == data[:2] and len(response) <= 512)


async def test_a_response_that_is_used_again_is_still_shuffled_and_still_true(mock_clock):
    async with serving(12) as (_, _, nodes, zone):
        for node in nodes:
            await node.services.register("many", 80)
        await trio.sleep(5)
        responses = [await exchange(zone, "many.service.overlay") for _ in range(37)]
        assert len({tuple(each.answer[0]) for each in responses}) == 10
        await nodes[4].drain()
        await trio.sleep(1)
        assert len(await ask(zone, "many.service.overlay")) == 11
