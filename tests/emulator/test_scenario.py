import re
from pathlib import Path
from random import Random
from statistics import mean

import pytest

from emulator.scenario import load, shipped
from overlay.core.errors import InputError

ROOT = Path(__file__).parents[2]
SHARED_SCENARIOS = ROOT.parent / "shared" / "scenarios"
S = 1_000_000
MINIMAL = 'duration = "2m"\nnodes.count = 10\n'


@pytest.fixture
def scenario(tmp_path):
    def scenario(text="", *overrides, seed=None):
        (tmp_path / "s.toml").write_text(MINIMAL + text)
        return load(tmp_path / "s.toml", seed, overrides)

    return scenario


def events(*tables):
    return f"events = [{', '.join('{' + table + '}' for table in tables)}]\n"


def test_defaults(scenario):
    loaded = scenario()
    assert (loaded.seed, loaded.join_over, loaded.window) == (1, 20 * S, (30 * S, 120 * S))
    assert loaded.network.latency.uniform == (20_000, 80_000)
    assert scenario("seed = 3", seed=0).seed == 0
    assert scenario("", "duration=8").join_over == 4 * S


def test_an_inventory_beside_the_scenario_sets_the_size(tmp_path):
    (tmp_path / "hosts.csv").write_text("name,Cores\na,4\nb,8\n")
    (tmp_path / "s.toml").write_text('duration = 60\nnodes.inventory = "hosts.csv"')
    nodes = load(tmp_path / "s.toml").nodes
    assert (nodes.size, nodes.names) == (2, ["name", "cores"])


def test_events_are_named_after_their_verb_and_can_be_overridden(scenario):
    text = events('at = 5, do = "kill", count = 1', 'at = 9, do = "kill", count = 1, every = 50')
    first, second = scenario(text, "events.kill_2.count=3").events
    assert (first.name, first.count, list(first.starts(120 * S))) == ("kill", 1, [5 * S])
    assert (second.count, list(second.starts(120 * S))) == (3, [9 * S, 59 * S, 109 * S])


def test_expectations_work_with_or_without_quotes(scenario):
    text = '[expect]\n"tree.tta_s.max" = {min = 1}\nload.sent_per_s.max = {max = 9}'
    expect = scenario(text, "expect.tree.tta_s.max.max=2").expect
    bounds = {name: (bound.min, bound.max) for name, bound in expect.items()}
    assert bounds == {"tree.tta_s.max": (1, 2), "load.sent_per_s.max": (None, 9)}


@pytest.mark.parametrize(
    ("length", "mean_s"),
    [
        ("exponential = 10", 10),
        ("weibull = {shape = 0.5, scale = 10}", 20),
        ("pareto = {shape = 3, scale = 10}", 15),
    ],
)
def test_session_lengths_follow_their_distribution(scenario, length, mean_s):
    uptime = scenario(f"[churn]\nuptime.{length}\ndowntime.exponential = 1").churn.uptime
    random = Random(1)
    assert mean(uptime.draw(random) for _ in range(20_000)) == pytest.approx(mean_s * S, rel=0.05)


def test_a_get_with_no_put_before_it_is_a_warning(scenario):
    text = events('at = 5, do = "get"', 'at = 5, do = "get", every = 9', 'at = 9, do = "put"')
    assert list(scenario(text).warnings()) == [
        "events.get: there is nothing to read; add a put before it"
    ]


def test_a_window_that_ends_before_its_default_start_is_a_warning(scenario):
    [warning] = scenario("measure.to = 25").warnings()
    assert warning.startswith("measure.to: nothing is measured")


def test_a_misspelt_attribute_is_a_warning(scenario):
    text = "nodes.attributes.Cores.choice = [4]\n"
    text += events('at = 5, do = "find", where = ["cores > 1", "coers > 1"]')
    assert list(scenario(text).warnings()) == [
        "events.find.where: no node has the attribute 'coers'; did you mean 'cores'?"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("netwrok.loss = 0.1", "netwrok: unknown key; did you mean 'network'?"),
        ("nodes.seeds = 0", "nodes.seeds: expected"),
        ("nodes.seeds = 11", "nodes.seeds: the fleet starts with only 10 hosts"),
        ('nodes.nat = {fraction = 0.3, kind = "cones"}', "kind: 'cones' is not known"),
        ("nodes.nat = {fraction = 0.3, timeout = 0}", "nodes.nat.timeout: must be longer"),
        ("nodes.nat.where = 'site == 1'", "nodes.nat.where: no node has a static attribute"),
        ('network.latency = {by = "name", within = [1, 2]}', "latency: add the delays between"),
        ('network.latency = {by = "x", within = [1, 2], between = [3, 4]}', "by: no node has"),
        ('network.latency = {by = "name", within = [2, 1]}', "within: the first value is above"),
        (events('at = 1, do = "degrade", count = 1, mtu = 10'), "events.degrade.mtu: expected"),
        (events('at = 1, do = "break_links", count = 46'), "count: the fleet has only 45 pairs"),
        (events('at = 1, do = "cache", ttl = 0'), "events.cache.ttl: must be above zero"),
        (events('at = 1, do = "restart", wipe = true'), "events.restart: add one of these keys"),
        (events('at = 1, do = "move"'), "events.move: add one of these keys"),
        ("network.loss = 5", "network.loss: expected a number <= 1"),
        ('network.latency.uniform = ["9ms", "1ms"]', "uniform: the first value is above"),
        ('nodes.inventory = "absent.csv"', "absent.csv: No such file"),
        ("nodes.attributes.name.choice = [1]", "nodes.attributes.name: nodes have this"),
        ('nodes.join_over = "3m"', "nodes.join_over: reaches 180s, but the run ends at 120s"),
        ("measure = {from = 50, to = 40}", "measure.from: must be before"),
        ("churn.uptime.exponential = 60", "churn: add one of these keys"),
        ('overlay.tree.shape = "zone"', "shape: 'zone' is not known; did you mean 'zones'?"),
        ("overlay.dht.replicas = 0", "overlay.dht: replicas must be"),
        ('expect."tree.tta_s.p5".max = 1', "no such figure; did you mean 'tree.tta_s.p50'?"),
        ("expect.nodes = {min = 2, max = 1}", "expect.nodes: min is above max"),
        (events('at = 1, do = "kil"'), "do: 'kil' is not known; did you mean 'kill'?"),
        (events('at = 1, do = "kill"'), "events.kill: add one of these keys: fraction, count"),
        (events('at = 1, do = "kill", count = 1, fraction = 1'), "cannot be combined"),
        (events('at = 1, do = "kill", count = 11'), "count: the fleet has only 10 nodes"),
        (events('at = 1, do = "pause", count = 1'), "events.pause.for: this key is required"),
        (events('at = 121, do = "heal"'), "events.heal.at: reaches 121s"),
        (events('at = 100, over = 30, do = "put"'), "events.put.over: reaches 130s"),
        (events('at = 1, do = "put", bytes = 70000'), "events.put.bytes: expected"),
        (events('at = 1, do = "get", every = 0'), "every: must be longer than zero"),
        (events('at = 1, do = "get", count = 1000, every = "1ms"'), "every: too often"),
        (events('at = 1, do = "join", count = 900000, every = 60'), "limit of 1,000,000 nodes"),
        (events('at = 1, do = "find", where = "cores = 1"'), "events.find.where: "),
        (events('at = 1, do = "find", selectivity = 0.1'), "overlay.discovery.index"),
        (events(*['name = "a", at = 1, do = "heal"'] * 2), "events.a: two events have this name"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_place_and_cause(scenario, text, message):
    with pytest.raises(InputError, match=rf"s\.toml: .*{re.escape(message)}"):
        scenario(text)


def test_an_unknown_name_suggests_a_shipped_one():
    with pytest.raises(InputError, match="did you mean 'churn'"):
        load("chrun")


@pytest.mark.parametrize("name", shipped())
def test_shipped_scenarios_load_at_any_size(name):
    assert list(load(name, overrides=["nodes.count=10"]).warnings()) == []


@pytest.mark.skipif(not SHARED_SCENARIOS.is_dir(), reason="../shared/scenarios is absent")
def test_acceptance_scenarios_load():
    loaded = {path.stem: load(path) for path in SHARED_SCENARIOS.glob("*.toml")}
    real = loaded["grid5000"]
    assert real.nodes.size == 939
    assert len(real.churn.trace.sessions) == 2081
    assert len(real.network.latency.matrix.round_trips) == 490
    assert len(real.nodes.metrics["cpu_pct"].trace.columns) == 1052
