"""Services on emulated nodes: lookups, renewal and lapsing."""

import pytest
import trio

from overlay.core.errors import InputError
from overlay.directory.errors import NoSuchService
from overlay.directory.services import TTL_S, Service, Services
from overlay.handle.namespaces import Deferred
from tests.support.fleets import with_handles


async def hosts_of(node, *query):
    return [service.host for service in await node.services.find(*query)]


async def test_services_are_found_by_name_and_attributes(mock_clock):
    async with with_handles(4) as (_, _, nodes):
        await nodes[0].services.register("osd", 32640, {"Free_GiB": 10})
        await nodes[1].services.register("osd", 1, {"free_gib": 1})
        await nodes[1].services.register("osd", 32641, {"free_gib": 900}, address="fd00::1")
        await nodes[2].services.register("mrc", 32636)
        await trio.sleep(TTL_S)
        assert await hosts_of(nodes[3], "osd") == ["node-0", "node-1"]
        assert await nodes[3].services.find("osd", "free_gib > 100") == [
            Service("osd", "node-1", "fd00::1", 32641, {"free_gib": 900})
        ]
        assert await hosts_of(nodes[3], "*", "port < 32641") == ["node-2", "node-0"]
        with pytest.raises(NoSuchService, match="its own host"):
            await nodes[3].services.unregister("osd")
        await nodes[0].services.unregister("osd")
        assert await hosts_of(nodes[3], "osd") == ["node-1"]
        await trio.sleep(TTL_S)
        assert await hosts_of(nodes[3], "osd") == ["node-1"]


async def test_a_service_is_listed_exactly_while_its_host_runs(mock_clock):
    async with with_handles(3) as (fleet, hosts, (server, client, _)):
        await server.services.register("db", 5432)
        for _ in range(20):  # past the lifetime of its first hints
            await trio.sleep(37)
            assert await hosts_of(client, "db") == ["node-0"]
        fleet.pause(hosts[0])
        await trio.sleep(TTL_S)
        assert await hosts_of(client, "db") == []
        fleet.resume(hosts[0])
        await trio.sleep(TTL_S)
        assert await hosts_of(client, "db") == ["node-0"]
        fleet.restart(hosts[0], wipe=True)
        await trio.sleep(TTL_S)
        assert await hosts_of(client, "db") == []


async def test_bad_services_are_refused(mock_clock):
    async with with_handles(1) as (_, _, (node,)):
        for change, advice in (
            ({"name": "*"}, "service's name"),
            ({"port": 65536}, "1 to 65535"),
            ({"address": "db:5432"}, "bare host name"),
            ({"ttl": 0}, "lifetime"),
            ({"attributes": {"Host": "x"}}, "`host`"),
        ):
            with pytest.raises(InputError, match=advice):
                await node.services.register(**{"name": "db", "port": 1} | change)
        assert await node.services.find() == []


class SlowToAcknowledge(Deferred):
    """A put of the port 2 takes effect at once, and is acknowledged as late as a put can be."""

    async def put(self, key, value, *arguments, **keywords):
        version = await super().put(key, value, *arguments, **keywords)
        await trio.sleep(12 if b'"port":2' in value else 0)
        return version


@pytest.mark.parametrize(("patience_s", "port"), [(60, 2), (1, 1)], ids=["replaced", "cancelled"])
async def test_the_listing_follows_the_offer_when_one_replaces_another(
    mock_clock, patience_s, port
):
    async with with_handles(1) as (_, _, (node,)):
        backend = SlowToAcknowledge(lambda: node.namespaces.join("services"))
        services = Services(backend, node._driver)
        await services.register("db", 1)
        with trio.move_on_after(patience_s):
            await services.register("db", 2)  # the first offer's renewal falls due meanwhile
        await trio.sleep(1)
        assert [service.port for service in await services.find("db")] == [port]
