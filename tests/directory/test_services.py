"""Services on emulated nodes: lookups, checks, draining and watching."""

import pytest
import trio

from overlay.core.errors import InputError
from overlay.directory.errors import NoSuchService
from overlay.directory.services import CHECK_EVERY_S
from overlay.registry import service as registry
from overlay.registry.records import Service
from tests.support.fleets import in_racks, with_handles


async def hosts_of(node, *query):
    return [service.host for service in await node.services.find(*query)]


async def test_services_are_found_by_name_and_attributes(mock_clock):
    async with with_handles(4) as (_, _, nodes):
        await nodes[0].services.register("osd", 32640, {"Free_GiB": 10})
        await nodes[1].services.register("osd", 1, {"free_gib": 1})
        await nodes[1].services.register("osd", 32641, {"free_gib": 900}, address="fd00::1")
        await nodes[2].services.register("mrc", 32636)
        await trio.sleep(10)
        assert await hosts_of(nodes[3], "osd") == ["node-0", "node-1"]
        assert await nodes[3].services.find("osd", "free_gib > 100") == [
            Service("osd", "node-1", "fd00::1", 32641, {"free_gib": 900})
        ]
        assert await hosts_of(nodes[3], "*", "port < 32641") == ["node-2", "node-0"]
        with pytest.raises(NoSuchService, match="its own host"):
            await nodes[3].services.unregister("osd")
        await nodes[0].services.unregister("osd")
        assert await hosts_of(nodes[3], "osd") == ["node-1"]
        await trio.sleep(10)
        assert await hosts_of(nodes[3], "osd") == ["node-1"]


async def test_a_service_is_listed_exactly_while_its_host_runs(mock_clock):
    async with with_handles(3) as (fleet, hosts, (server, client, _)):
        await server.services.register("db", 5432)
        for _ in range(3):
            await trio.sleep(37)
            assert await hosts_of(client, "db") == ["node-0"]
        fleet.pause(hosts[0])
        await trio.sleep(10)
        assert await hosts_of(client, "db") == []
        fleet.resume(hosts[0])
        await trio.sleep(10)
        assert await hosts_of(client, "db") == ["node-0"]
        fleet.restart(hosts[0], wipe=True)
        await trio.sleep(10)
        assert await hosts_of(client, "db") == []


async def test_bad_services_are_refused(mock_clock):
    async with with_handles(1) as (_, _, (node,)):
        for change, advice in (
            ({"name": "*"}, "service's name"),
            ({"port": 65536}, "1 to 65535"),
            ({"address": "db:5432"}, "bare host name"),
            ({"check_http": "http://elsewhere/"}, "not a path"),
            ({"check_http": "/a\r\nHost: b"}, "not a path"),
            ({"check_tcp": True, "check_http": "/"}, "one check"),
            ({"check_command": "ping db"}, "list of"),
            ({"attributes": {"a": 2**64}}, "too large"),
            ({"ttl": 0}, "lifetime"),
            ({"attributes": {"Host": "x"}}, "`host`"),
        ):
            with pytest.raises(InputError, match=advice):
                await node.services.register(**{"name": "db", "port": 1} | change)
        assert await node.services.find() == []


async def test_an_expression_sees_the_host_beneath_the_service(mock_clock):
    async with with_handles(3, attributes=in_racks) as (_, _, nodes):
        for node in nodes:
            await node.services.register("web", 80, {"rack": "a"} if node is nodes[2] else {})
        await nodes[1].set_attributes({"drain": 1})
        assert await hosts_of(nodes[0], "web", "not drain == 1") == ["node-0", "node-2"]
        assert await hosts_of(nodes[0], "web", 'rack == "a"') == ["node-0", "node-2"]


async def test_a_watch_follows_checks_drains_departures_and_failures(mock_clock):
    async with with_handles(20) as (fleet, hosts, nodes):
        for node in nodes[1:6]:
            await node.services.register("web", 80, check_tcp=True)
        watch = nodes[0].services.watch("web")

        async def becomes(numbers, within_s):
            with trio.fail_after(within_s):
                found = await anext(watch)
            assert [each.host for each in found] == [f"node-{n}" for n in numbers]
            assert found.complete
            await trio.sleep(10)

        await becomes("12345", 1)
        hosts[1].closed_ports = {80}
        await becomes("2345", 5)
        assert [each.failure for each in await nodes[1].services.own()] == ["its port is closed"]
        await nodes[2].drain()
        await becomes("345", 1)
        fleet.leave(hosts[3])
        await becomes("45", 1)
        fleet.kill(hosts[4])
        await becomes("5", 8)
        hosts[1].closed_ports = set()
        await becomes("15", CHECK_EVERY_S + 1)
        await nodes[2].drain(False)
        await becomes("125", 1)


async def test_a_watch_notices_a_host_that_comes_to_match(mock_clock):
    async with with_handles(2) as (_, _, (server, client)):
        await server.services.register("web", 80)
        watch = client.services.watch("web", "ready == 1")
        await trio.sleep(3)
        assert await anext(watch) == []
        await server.set_attributes({"ready": 1})
        with trio.fail_after(12):
            assert len(await anext(watch)) == 1


async def test_services_and_a_watch_cost_no_datagrams_at_rest(mock_clock):
    async def sent_in_a_minute(with_services):
        async with with_handles(8) as (_, hosts, nodes):
            for node in nodes if with_services else ():
                await node.services.register("web", 80, check_tcp=True)
            watch = nodes[0].services.watch("web")
            await anext(watch)
            await trio.sleep(20)
            before = sum(host.machine.received for host in hosts)
            with trio.move_on_after(60):
                await anext(watch)
            return sum(host.machine.received for host in hosts) - before

    assert await sent_in_a_minute(True) <= 1.02 * await sent_in_a_minute(False)


async def test_a_long_list_comes_in_pages(mock_clock, monkeypatch):
    monkeypatch.setattr(registry, "PAGE_BYTES_MAX", 400)
    async with with_handles(12) as (_, hosts, nodes):
        for number, node in enumerate(nodes):
            for name in "abc":
                await node.services.register(name, 80, {"pad": "x" * 25 * number + "x"})
        found = [(each.name, each.host) for each in await nodes[3].services.find()]
        assert found == sorted((name, host.name) for name in "abc" for host in hosts)


async def test_the_small_side_of_a_partition_never_calls_its_list_complete(mock_clock):
    async with with_handles(7, wait_s=30) as (fleet, hosts, nodes):
        await nodes[0].services.register("web", 80)
        fleet.partition(*hosts[5:])
        for _ in range(8):
            found = await nodes[6].services.find("web")
            assert found == [] and not found.complete
            await trio.sleep(1)
        assert (await nodes[1].services.find("web")).complete
