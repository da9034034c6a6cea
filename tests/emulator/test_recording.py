"""`overlay scenario`: new scenarios load, and a recorded one is true to its fleet."""

import json
from functools import partial

import pytest
import trio
from click.testing import CliRunner

from emulator.fleet import Fleet
from emulator.recording.delays import Delays, measure_delays
from emulator.recording.history import History
from emulator.recording.writing import Destination, write_recording
from emulator.run import run
from emulator.scenario import load, shipped
from overlay.cli import main
from overlay.core.runtime import SECOND
from overlay.host.network.delays import DelayMeter, Locate, Survey
from tests.support.hosts import open_fleet

NO_SETTINGS = {"overlay": {}, "parents": {}, "services": []}


def scenario(*arguments):
    return CliRunner().invoke(main, ["scenario", *map(str, arguments)])


def listing(hosts, complete=True):
    listed = [{"name": name, "attributes": values} for name, values in hosts.items()]
    return {"hosts": listed, "complete": complete}


def test_a_new_scenario_follows_its_flags_runs_and_overwrites_nothing(tmp_path):
    (hosts := tmp_path / 'my "hosts".csv').write_text("name\na\nb\nc\nd\n")
    path = tmp_path / "deep" / "mine.toml"
    flags = "--inventory", hosts, "--kill", 0.5, "--duration", "30s", "--churn", "1h"
    assert scenario("new", path, *flags).exit_code == 0
    plan = json.loads(scenario("check", path, "--json").stdout)
    assert (plan["nodes"], plan["duration_s"], plan["warnings"]) == (4, 30, [])
    assert run(load(path))["events"]["crash"]["heal_s"] > 0
    before = path.read_text()
    assert (scenario("new", path).exit_code, path.read_text()) == (2, before)
    hosts.write_text("name\na\na\n")
    refused = scenario("check", path)
    assert (refused.exit_code, "line 3" in refused.stderr) == (2, True)


def test_a_bad_flag_writes_nothing(tmp_path):
    done = scenario("new", path := tmp_path / "s.toml", "--shape", "zone")
    assert (done.exit_code, path.exists()) == (2, False)
    assert "did you mean 'zones'" in done.stderr


def test_every_shipped_scenario_is_listed_with_its_purpose():
    listed = json.loads(scenario("list", "--json").stdout)["scenarios"]
    assert [each["name"] for each in listed if each["about"]] == list(shipped())


def test_a_survey_finds_the_true_delays_and_accuses_no_older_host():
    fleet = Fleet(seed=1)
    fleet.on_boot.append(lambda host: host.name == "old" or DelayMeter(host.node.endpoint))
    hosts = [fleet.add(name) for name in ("a", "b", "c", "old")]
    for host in hosts:
        fleet.start(host)
        fleet.run_for(2)
    node, failed = hosts[0].node, []
    node.endpoint.on_failed.append(failed.append)
    found = fleet.wait(Locate(node, ["a", "b", "c", "old", "absent"]))
    contacts = [found[host.name] for host in hosts]
    trips = fleet.wait(Survey(node.endpoint, contacts, contacts))
    delay = fleet.engine.network.delay
    assert trips == {
        contacts[one]: [2 * delay(one, other) * (one != other) for other in range(4)]
        for one in range(3)
    }
    assert (len(found), failed) == (4, [])


def test_a_large_fleet_is_measured_against_landmarks_and_keeps_its_sites():
    class Sites:
        pings = 0

        def call(self, *_, sources, targets):
            self.pings += len(sources) * len(targets)
            rows = {s: {t: 1 if s[0] == t[0] else 80 for t in targets} for s in sources}
            return {"round_trips_ms": rows}

    history, client = History(), Sites()
    history.add(0, listing({f"{site}{n}": {} for site in "xyz" for n in range(40)}))
    delays = measure_delays(client, history, lambda _: None)
    assert (client.pings, delays.measured_pairs < delays.pairs) == (120 * 32, True)
    for one, row in zip(delays.hosts, delays.rows(), strict=True):
        assert row == [0 if one == to else 1 if one[0] == to[0] else 80 for to in delays.hosts]


def test_odd_names_and_values_come_back_as_they_were(tmp_path):
    odd = {"note": "=cmd()", "release": "1.10", "size": "1,024", "quoted": "'-x'", "-a;b": -1.5}
    names = ["# one", "@two", "A", "a", "time_s", "total", "-" + "x" * 252]
    history = History()
    for time_s, absent, complete in (0, "", True), (1, "A", False), (2, "A", True), (3, "", True):
        hosts = {
            name: odd | {'../"q"': time_s * rank, "db_password": "hunter2"}
            for rank, name in enumerate(names)
            if name != absent
        }
        history.add(time_s, listing(hosts, complete))
    destination = Destination.reserve(tmp_path / "fleet.toml")
    settings = NO_SETTINGS | {"overlay": {"tree": {"shape": "file"}}}
    settings["parents"] = {"total": None, "@two": "total"}
    made = write_recording(destination, history, Delays(names, {}), settings, [])
    copy = load(made.scenario)
    assert copy.nodes.inventory.hosts == {name: odd | {'../"q"': 0} for name in names}
    assert copy.churn.trace.sessions["A"] == [(0, 2 * SECOND), (3 * SECOND, None)]
    columns = copy.nodes.metrics['../"q"'].trace.columns
    assert (columns["A"], columns["total"]) == ([0, 0, 0, 6], [0, 5, 10, 15])
    assert copy.overlay.tree.file.names == ("total", "@two")
    assert "'=cmd()" in (destination.data / "hosts.csv").read_text()
    assert not any("hunter2" in path.read_text() for path in tmp_path.rglob("*.*"))


def test_a_metric_is_written_to_twelve_digits(tmp_path):
    history = History()
    history.add(0, listing({"a": {"load1": 1 / 3}, "b": {"load1": 10**15 + 1}}))
    destination = Destination.reserve(tmp_path / "fleet.toml")
    made = write_recording(destination, history, Delays([], {}), NO_SETTINGS, [])
    columns = load(made.scenario).nodes.metrics["load1"].trace.columns
    assert columns == {"a": [0.333333333333], "b": [10**15 + 1]}


async def test_a_real_fleet_is_recorded_and_a_failure_rehearsed_on_the_copy(tmp_path):
    settings = {"tree": {"period": "200ms", "fan_out": 4}, "dht": {"replicas": 3}}
    async with open_fleet(tmp_path, 4, http="127.0.0.1:0", overlay=settings) as fleet:
        await fleet.agents[1].handle.set_attributes({"site": "lyon"})
        await fleet.agents[0].handle.register("big", "max(cores)")
        flags = tmp_path / "copy", "--state-dir", tmp_path / "n0", "--for", 0.4, "--every", 0.2
        done = await trio.to_thread.run_sync(partial(scenario, "record", *flags, "--json"))
    made = json.loads(done.stdout)
    assert (made["hosts"], made["pairs"], made["measured_pairs"]) == (4, 6, 6)
    crash = """events=[{ name = "crash", at = 40, do = "kill", where = 'site == "lyon"' }]"""
    copy = load(made["scenario"], overrides=["duration=50s", crash])
    tree = copy.overlay.tree
    assert (tree.period, tree.fan_out, copy.overlay.dht.replicas) == (SECOND // 5, 4, 3)
    assert ([query.name for query in tree.standing], "cpu_pct" in made["metrics"]) == (
        ["big"],
        True,
    )
    assert run(copy)["events"]["crash"]["heal_s"] > 0
    written = "".join(path.read_text() for path in (tmp_path / "copy").rglob("*.*"))
    assert fleet.key_file.read_text().split()[-1] not in written
    assert scenario("record", *flags).exit_code == 2


@pytest.mark.parametrize(("flags", "status"), [(["--wait", 0], 3), (["--every", "1ms"], 2)])
def test_a_recording_that_cannot_start_leaves_nothing(tmp_path, flags, status):
    done = scenario("record", tmp_path / "copy", "--state-dir", tmp_path, *flags)
    assert (done.exit_code, list(tmp_path.iterdir())) == (status, [])
