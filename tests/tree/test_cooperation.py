"""A host's own settings decide what it gives out, and whether it leads."""

from random import Random

import pytest

from emulator.fleet import Fleet
from emulator.hosts.deployment import Terms
from overlay.core.contact import id_of
from overlay.discovery.settings import DiscoverySettings
from overlay.expr import parse
from overlay.settings import Settings
from overlay.tree.functions.selection import Question
from overlay.tree.settings import TreeSettings
from overlay.tree.zones import claim_of, contains
from tests.support.hosts import open_fleet, until
from tests.tree.test_tree import heal, root


def settled(count, terms, seed=1, attributes=lambda number: {}, **settings):
    fleet = Fleet(seed, Settings(**settings))
    for number in range(count):
        host = fleet.add(None, attributes(number))
        host.terms = terms(number)
        fleet.start(host)
        fleet.run_for(0.04)
    fleet.run_for(20)
    return fleet


def leaders(fleet):
    vertices = ((host, v) for host in fleet.live for v in host.node.tree.vertices.values())
    return [(vertex.position, host) for host, vertex in vertices if not vertex.sampled]


def check_leaders(fleet):
    """A zone has one leader: a willing member if it has any, and else the nearest."""
    contacts = [host.node.endpoint.me for host in fleet.live]
    assert len(dict(leaders(fleet))) == len(leaders(fleet))
    for zone, host in leaders(fleet):
        best = min(claim_of(each, zone) for each in contacts if contains(zone, id_of(each)))
        assert claim_of(host.node.endpoint.me, zone) == best if best[0] else host.terms.lead


@pytest.mark.slow
@pytest.mark.parametrize(("willing_every", "seed"), [(2, 1), (10, 2), (40, 3), (1000, 4)])
def test_unwilling_hosts_stay_leaves_and_the_total_does_not_dip(willing_every, seed):
    fleet = settled(90, lambda number: Terms(lead=(number + 1) % willing_every == 0), seed)
    heal(fleet, 1)
    check_leaders(fleet)
    victims = [root(fleet), *Random(seed).sample(fleet.live, 5)]
    fleet.kill(*victims)
    assert heal(fleet, 25) >= len(fleet.live)
    check_leaders(fleet)
    survivors = fleet.live
    fleet.start(*victims)
    for _ in range(150):
        fleet.run_for(0.1)
        assert min(host.node.tree.fleet_size() for host in survivors) >= len(survivors)
    heal(fleet, 1)
    check_leaders(fleet)


def test_withheld_attributes_leave_no_trace_on_the_wire():
    def run(secret):
        fleet = settled(
            24,
            lambda number: Terms(share=("Cores",)) if number % 2 else Terms(),
            attributes=lambda number: {"cores": 1, "pay": secret if number % 2 else 5},
            tree=TreeSettings(totals=("sum(pay)", "sum(cores)")),
            discovery=DiscoverySettings(index=("pay", "cores")),
        )
        node = fleet.live[1].node
        node.attributes.assign({"pay": secret * 1000})
        assert (node.tree.answer("sum(pay)").value, node.tree.answer("sum(cores)").value) == (
            60,
            24,
        )
        assert fleet.wait(node.tree.echo(Question("count()", "pay > 0"))).value == 12
        assert fleet.wait(node.tree.echo(Question("count()", None, "pay"))).excluded == 12
        assert len(fleet.wait(node.discovery.find(parse("pay > 0"))).hosts) == 12
        hosts = fleet.wait(node.discovery.find()).hosts
        assert (len(hosts), sum("pay" in host.attributes for host in hosts)) == (24, 12)
        return fleet.engine.digest

    assert run(secret=7) == run(secret=90_000)


def test_a_scenario_sets_the_terms_of_some_hosts(emulate):
    result, folder = emulate(
        """
        duration = "30s"
        nodes.inventory = "hosts.csv"
        nodes.join_over = 1
        nodes.cooperation = [{ fraction = 1, lead = false }, { where = "x > 1", share = [] }]
        events = [{ at = 15, do = "find", count = 1, where = "x > 0" }]
        """,
        hosts="name,x\na,1\nb,2\nc,3\n",
    )
    assert (result["events"]["find"]["recall"], result["tree"]["count_error"]["max"]) == (1, 0)
    assert '["a"]' in (folder / "operations.jsonl").read_text()


async def test_a_real_node_keeps_to_its_terms(tmp_path):
    async with open_fleet(tmp_path) as fleet:
        modest = {"share": ["cores"], "tree": {"lead": False}}
        weak = [await fleet.start(f"n{number}", overlay=modest) for number in range(2)]
        strong = await fleet.start("strong")
        await fleet.settled()
        await until(lambda: [each.local.tree.is_root for each in fleet.agents] == [0, 0, 1])
        await weak[0].handle.set_attributes({"pay": 3})
        assert (await weak[0].handle.attributes())["pay"] == 3
        (host,) = (await strong.handle.find('name == "n0"')).hosts
        assert set(host.attributes) == {"name", "cores"}
