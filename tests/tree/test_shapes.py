"""The shapes with a designated root, under every pattern and under faults."""

from collections import deque
from random import Random

import pytest

from emulator.fleet import Fleet
from emulator.network import Network, grid, random_links
from overlay.core.errors import InputError
from overlay.host.settings import load_settings, settings_from_keywords
from overlay.loading.planfile import read_plan
from overlay.settings import Settings
from overlay.tree.functions.selection import Question
from overlay.tree.plan import Plan
from overlay.tree.settings import TreeSettings
from tests.support.hosts import open_fleet, until
from tests.tree.test_tree import RollCall, heal, root, sizes

LOPSIDED = Plan("node-0", {f"node-{n}": f"node-{n * 2 // 3}" for n in range(1, 12)})
SHAPES = {
    "star": {},
    "chain": {},
    "kary": {"fan_out": 3},
    "file": {"file": LOPSIDED},
    "gap": {"fan_out": 4},
}


def settled(shape, count=12, seed=1, links=None, loss=0.0, wait_s=10, **tree):
    settings = Settings(tree=TreeSettings(shape=shape, **SHAPES[shape] | tree))
    fleet = Fleet(seed, settings, Network(seed, loss=loss, links=links))
    fleet.on_boot.append(
        lambda host: host.node.tree.vertices.keep(RollCall(".roll")) if shape != "gap" else None
    )
    hosts = fleet.join(count, over_s=1, attributes=lambda number: {"x": number})
    fleet.run_for(wait_s)
    return fleet, hosts


def echo(fleet, host, **options):
    return fleet.wait(host.node.tree.echo(Question("sum(x)"), **options))


def truth(fleet):
    return sum(host.attributes["x"] for host in fleet.live)


def parents(fleet):
    names = {host.node.endpoint.me: host.name for host in fleet.live}
    vertices = {host.name: next(iter(host.node.tree.vertices.values())) for host in fleet.live}
    return {name: names[vertex.parent] for name, vertex in vertices.items() if vertex.parent}


@pytest.mark.parametrize("pattern", ["push", "pull", "voluntary"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_dead_host_leaves_the_total_and_counts_again_on_its_return(shape, pattern):
    fleet, hosts = settled(shape, pattern=pattern)
    heal(fleet, 40)
    before = parents(fleet)
    assert root(fleet) is hosts[0]
    fleet.kill(hosts[1], hosts[2], hosts[7])
    heal(fleet, 40)
    fleet.start(hosts[1], hosts[2], hosts[7])
    heal(fleet, 40)
    fleet.run_for(3)
    assert shape == "gap" or parents(fleet) == before


@pytest.mark.parametrize("style", ["parallel", "serial", "voluntary"])
@pytest.mark.parametrize("shape", SHAPES)
def test_an_echo_covers_every_host_once(shape, style):
    fleet, hosts = settled(shape, echo=style)
    for origin in (hosts[0], hosts[9]):
        answer = echo(fleet, origin, timeout=60_000_000)
        assert (answer.value, answer.complete) == (truth(fleet), True)


@pytest.mark.parametrize(
    ("shape", "parent_of"),
    [
        ("star", lambda n: 0),
        ("chain", lambda n: n - 1),
        ("kary", lambda n: (n - 1) // 3),
        ("file", lambda n: n * 2 // 3),
    ],
)
def test_a_fixed_shape_follows_its_plan_and_an_echo_goes_round_its_dead(shape, parent_of):
    fleet, hosts = settled(shape)
    assert parents(fleet) == {f"node-{n}": f"node-{parent_of(n)}" for n in range(1, 12)}
    fleet.kill(hosts[1], hosts[2])
    for origin in (hosts[11], hosts[0]):
        answer = echo(fleet, origin)
        assert (answer.value, answer.complete) == (truth(fleet), True)


def test_a_host_that_the_plan_leaves_out_reports_to_the_root():
    fleet, _ = settled("chain", 4, root="node-2")
    (late,) = fleet.join(1, attributes=lambda _: {"x": 100})
    heal(fleet, 10)
    assert parents(fleet)[late.name] == "node-2"
    assert echo(fleet, fleet.live[3]).value == 106


@pytest.mark.parametrize("shape", ["chain", "kary", "gap"])
def test_without_its_root_a_fleet_has_no_total(shape):
    fleet, hosts = settled(shape, 8)
    fleet.kill(hosts[0])
    fleet.run_for(6 if shape == "gap" else 20)
    assert {host.node.tree.fleet_size() for host in fleet.live} == {None}
    assert not any(host.node.tree.answers() or host.node.tree.is_root for host in fleet.live)
    assert not fleet.wait(hosts[5].node.tree.aggregate(Question("count()"))).complete
    fleet.start(hosts[0])
    heal(fleet, 15)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", ["chain", "kary", "gap"])
def test_mixed_faults_heal_and_a_fixed_shape_counts_nobody_twice(shape, seed):
    fleet, hosts = settled(shape, 16, seed, loss=0.02)
    random = Random(seed)
    for _ in range(6):
        victims = random.sample(hosts, 3)
        random.choice([fleet.kill, fleet.restart, fleet.pause, fleet.partition, fleet.leave])(
            *victims
        )
        fleet.run_for(random.uniform(1, 6))
        fleet.resume(*hosts)
        fleet.start(*random.sample(hosts, 8))
    fleet.heal()
    fleet.start(*hosts)
    fleet.run_for(30)
    heal(fleet, 10)


def distances(links, live):
    found, queue = {0: 0}, deque([0])
    while queue:
        number = queue.popleft()
        for other in live.intersection(links.of[number]).difference(found):
            found[other] = found[number] + 1
            queue.append(other)
    return found


@pytest.mark.uncompiled
@pytest.mark.parametrize("policy", ["conservative", "cache"])
@pytest.mark.parametrize("topology", [lambda: grid(6), lambda: random_links(1, 2)])
def test_gap_keeps_a_breadth_first_tree_between_listed_neighbours(topology, policy):
    links = topology()
    fleet, hosts = settled("gap", 36, links=links, gap_policy=policy)
    network, strays = fleet.engine.network, []
    network.drops = lambda *link: Network.drops(network, *link) and not strays.append(link)
    for fault in (fleet.start, fleet.kill, fleet.start):
        fault(hosts[1], hosts[7], hosts[14])
        fleet.run_for(15)
        expected = distances(links, {host.machine.index for host in fleet.live})
        for number, level in expected.items():
            tree = hosts[number].node.tree
            assert [vertex.depth for vertex in tree.vertices.values()] == [level]
            assert tree.fleet_size() == fleet.live_count(hosts[number]) == len(expected)
        answer = echo(fleet, hosts[max(expected)])
        assert (answer.value, answer.complete) == (sum(expected), True)
    assert not strays


def test_an_echo_that_gap_cannot_take_round_a_dead_host_is_incomplete():
    fleet, hosts = settled("gap", 6, links=grid(1))
    fleet.kill(hosts[3])
    answer = echo(fleet, hosts[0])
    assert (answer.nodes, answer.complete) == (3, False)
    fleet.run_for(10)
    assert sizes(fleet) == [3, 3, 3, 0, 0]


def test_what_needs_routing_is_refused_between_listed_neighbours():
    _, hosts = settled("gap", 3, links=grid(1))
    for call in (hosts[1].node.discovery.find, lambda: hosts[1].node.dht.put("k", b"v")):
        with pytest.raises(InputError, match="every host to reach every other"):
            call()


def test_a_scenario_takes_a_topology_and_a_tree_file(emulate):
    head = 'duration = "25s"\nnodes = { count = 4, join_over = 1 }\n'
    for text in (
        'network.topology = { grid = 2 }\noverlay.tree.shape = "gap"',
        'overlay.tree = { shape = "file", file = "tree.csv" }',
    ):
        result, _ = emulate(head + text, tree="name,parent\nnode-0,node-3\nnode-3,\n")
        assert result["tree"]["count_error"]["max"] == 0
    with pytest.raises(InputError, match="only one shape works here"):
        emulate(head + "network.topology = { random = 2 }")
    with pytest.raises(InputError, match="'node3', is not a host; did you mean 'node-3'"):
        emulate(head + 'overlay.tree = { shape = "star", root = "node3" }')


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,\nb,c\nc,b", "line 3: the parents go round in a cycle, 'b' -> 'c' -> 'b'"),
        ("a,a", "line 2: the parents go round in a cycle, 'a' -> 'a'"),
        ("a,\nb,", "line 3: 'b' has no parent, and nor has 'a' on line 2"),
        ("top,\nb,topp", "line 3, column 'parent': 'topp' is not listed; .* did you mean 'top'"),
        ("a,\nb,a\nb,a", "line 4: 'b' is on line 3 already"),
        ("a,\nb\x1b,a", "line 3, column 'name': .* has a control character"),
        ("a,\n,a", "line 3, column 'name': the name is missing"),
    ],
)
def test_a_bad_tree_file_is_refused(tmp_path, rows, message):
    (path := tmp_path / "tree.csv").write_text(f"name,parent\n{rows}\n")
    with pytest.raises(InputError, match=message):
        read_plan(path)


def test_a_real_node_must_be_told_its_tree(tmp_path):
    for shape, key in (("gap", "root"), ("chain", "members")):
        (path := tmp_path / "node.toml").write_text(f'overlay.tree.shape = "{shape}"')
        with pytest.raises(InputError, match=f"overlay.tree.{key}: "):
            load_settings(path, {}, {})
    (tmp_path / "tree.csv").write_text("Parent;Name\n;a\na;b\n")
    path.write_text('overlay.tree = { shape = "file", file = "tree.csv" }')
    tree = {"shape": "file", "file": tmp_path / "tree.csv"}
    for settings in (
        load_settings(path, {}, {}),
        settings_from_keywords({"overlay": {"tree": tree}}),
    ):
        assert settings.overlay.tree.plan == Plan("a", {"b": "a"})


async def test_real_nodes_in_a_chain(tmp_path):
    tree = {"shape": "chain", "members": ["n0", "n1", "n2"], "period": "200ms"}
    async with open_fleet(tmp_path, 3, overlay={"tree": tree}) as fleet:
        await fleet.crash(fleet.agents[1])
        await fleet.settled()
        answer = await fleet.agents[1].handle.aggregate("count()", where='name != ""')
        assert (answer.value, answer.complete) == (2, True)


async def test_real_nodes_that_list_their_neighbours(tmp_path):
    tree = {"shape": "gap", "root": "n2", "period": "200ms"}
    async with open_fleet(tmp_path) as fleet:
        for number in range(3):  # a link needs listing at one end only
            listed = [agent.address for agent in fleet.agents[-1:]]
            if not listed:
                spare = await fleet.start("spare")
                listed = [spare.address]
                await fleet.crash(spare)
            overlay = {"tree": tree | {"neighbours": listed}}
            await fleet.start(f"n{number}", join=[], overlay=overlay)
        await fleet.settled()
        far, _, top = fleet.agents
        assert [vertex.depth for vertex in far.local.tree.vertices.values()] == [2]
        answer = await far.handle.aggregate("count()", where='name != ""')
        assert (answer.value, answer.complete) == (3, True)
        with pytest.raises(InputError, match="missing hosts"):
            await far.handle.missing()
        await fleet.crash(top)
        await until(lambda: far.local.tree.fleet_size() is None)
