"""A sweep gives the results of single runs, resumes, and outlives the runs that fail."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from emulator.fingerprint import fingerprint
from emulator.grid import local_cores
from emulator.run import run
from emulator.scenario import load
from emulator.sweep import plan, sweep
from emulator.sweep.axes import Axis
from emulator.sweep.outcome import Estimate, students_t
from overlay.cli import main
from tests.support.hosts import OVERLAY, wait_for

SCENARIO = """
duration = "14s"
nodes = { inventory = "hosts.csv", join_over = "1s" }
overlay.services.trouble = { file = "trouble.py", class = "Trouble" }
"""
TROUBLE = """
import os, pathlib, time

class Trouble:
    def __init__(self, node, act: str = ""):
        if act == "die":
            os.kill(os.getpid(), 9)
        if act == "hang":
            pathlib.Path(__file__).with_name("hanging").write_text(str(os.getpid()))
            time.sleep(60)
        self.ballast = b"x" * (30 << 20 if act == "eat" else 0)
        assert act != "raise", "a bug"
"""
ACT = "overlay.services.trouble.settings.act"


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "hosts.csv").write_text("name,cores\na,1\nb,2\nc,4\n")
    (tmp_path / "trouble.py").write_text(TROUBLE)
    (path := tmp_path / "s.toml").write_text(SCENARIO)
    return path


def command(*arguments):
    return CliRunner().invoke(main, ["sweep", *map(str, arguments)])


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.16, 0.33,1", [0.16, 0.33, 1]),
        ("zones,500ms,true", ["zones", "500ms", True]),
        ('["a,b", 2]', ["a,b", 2]),
        ("[[1, 2], [3]]", [[1, 2], [3]]),
        ("[1, 2],[3]", [[1, 2], [3]]),
        ('[{ uniform = ["1ms", "2ms"] }]', [{"uniform": ["1ms", "2ms"]}]),
        ('site in ("a", "b"),cores > 1', ['site in ("a", "b")', "cores > 1"]),
    ],
)
def test_values_are_read_as_set_reads_them(text, values):
    assert Axis.parse(f"key={text}").values == values


def test_the_interval_is_that_of_students_t():
    assert Estimate.of([1, 2, 3]) == pytest.approx((3, 2, 1, -0.48414, 4.48414), abs=1e-5)
    assert [round(students_t(n), 4) for n in (1, 5, 30, 1000)] == [12.7062, 2.5706, 2.0423, 1.9623]
    assert Estimate.of([5]) == (1, 5, None, None, None)
    assert Estimate.of([]).mean is None


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--vary nodes.count=3,0", "nodes.count (from --vary)"),
        ("--vary nodes.cont=3", "did you mean 'count'"),
        ("--vary nodes.count", "KEY=A,B,C"),
        ("--vary nodes.count=3,,4", "missing"),
        ("--vary nodes.count=[]", "missing"),
        ("--vary nodes.count=3,3", "twice"),
        ("--vary nodes.count=3 --vary nodes.count=4", "twice"),
        ("--vary overlay.tree.root=a,c~2,d --set nodes.count=6", "'d', is not a host"),
        ("--vary seed=1,2", "--seeds"),
        ("--vary nodes.count=3,4 --seeds 60000", "50,000"),
    ],
)
def test_bad_input_runs_nothing(scenario, flags, advice):
    done = command(scenario, *flags.split(), "--out", out := scenario.parent / "out")
    assert (done.exit_code, out.exists()) == (2, False)
    assert advice in done.stderr


def test_a_grid_gives_single_runs_in_tidy_files_where_text_stays_text(scenario, monkeypatch):
    monkeypatch.setattr("emulator.sweep.page.PLOTS_MAX", 6)
    hostile, out = "=1+<script>$x$", scenario.parent / "out"
    flags = "--vary", "nodes.count=2,4", "--vary", f"name=plain,{hostile}", "--seeds", 2
    fixed = "--set", "seed=7", "--set", "nodes.count=9"
    done = command(scenario, *flags, *fixed, "--out", out, "--json")
    assert json.loads(done.stdout)["fixed"] == ["seed=7"]
    runs = json.loads(done.stdout)["runs"]
    assert [(each["set"]["nodes.count"], each["seed"]) for each in runs] == [
        *[(2, 7), (2, 8)] * 2,
        *[(4, 7), (4, 8)] * 2,
    ]
    alone = run(load(scenario, 8, ["nodes.count=4", "overlay.services={}"]))
    assert runs[-1]["result"]["digest"] == alone["digest"]
    last = rows(out / "runs.csv")[-1]
    assert (last["name"], int(last["bytes"])) == (f"'{hostile}", alone["bytes"])
    assert (out / last["folder"] / "fleet.csv").exists()
    estimate = [row for row in rows(out / "summary.csv") if row["measure"] == "bytes"][-1]
    assert float(estimate["mean"]) == (alone["bytes"] + runs[-2]["result"]["bytes"]) / 2
    page = (out / "report.html").read_text()
    assert "more plots; see summary.csv" in page
    assert "<script>$x$" not in page


def test_a_run_that_dies_or_eats_memory_affects_no_other(scenario):
    with local_cores(1) as executor:
        outcome = sweep(scenario, {ACT: ["die", "raise", "eat", ""]}, executor=executor)
    died, raised, ate, calm = outcome.runs
    assert "killed" in died.error
    assert "a bug" in raised.error
    assert calm.result["digest"] == ate.result["digest"]
    assert calm.result["peak_rss_mib"] < ate.result["peak_rss_mib"]


def test_only_whole_results_of_the_same_input_are_reused(scenario, monkeypatch):
    out = scenario.parent / "out"

    def waiting():
        return len(plan.Sweep(str(scenario), [Axis.parse("nodes.count=2,3")], out=out).waiting)

    first = sweep(scenario, {"nodes.count": [2, 3]}, out=out)
    assert sweep(scenario, {"nodes.count": [2, 3]}, out=out).runs == first.runs
    scenario.write_text(f"# a comment\n{SCENARIO}")
    assert waiting() == 0
    for name, more in ("s.toml", "network.loss = 0.1"), ("hosts.csv", "d,1"), ("trouble.py", "x=1"):
        before = (path := scenario.with_name(name)).read_text()
        path.write_text(before + more)
        assert waiting() == 2
        path.write_text(before)
    os.truncate(first.runs[0].folder / "result.json", 100)
    assert waiting() == 1
    monkeypatch.setattr(plan, "code_fingerprint", lambda: "newer")
    assert waiting() == 2


def test_a_file_that_changes_midway_is_noticed(scenario):
    planned = plan.Sweep(str(scenario), [])
    scenario.write_text(SCENARIO + "network.loss = 0.1")
    with local_cores(1) as executor:
        assert "has changed" in planned.conduct(executor).runs[0].error


@pytest.mark.parametrize("name", ["faults", "search", "echo", "alerts"])
def test_a_fingerprint_holds_no_address_in_memory(name):
    one, other = load(name), load(name, seed=5)
    assert fingerprint(one) == fingerprint(other)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_leaves_its_results_and_no_process(scenario, number):
    out, hanging = scenario.parent / "out", scenario.parent / "hanging"
    flags = [scenario, "--vary", vary := f"{ACT}=calm,hang", "--jobs", "1", "--out", out]
    with subprocess.Popen([*OVERLAY, "sweep", *flags], stderr=subprocess.PIPE) as process:
        worker = int(wait_for(lambda: hanging.exists() and hanging.read_text()))
        second = command(*flags)
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
    assert "a sweep is running there" in second.stderr
    wait_for(lambda: not psutil.pid_exists(worker) or psutil.Process(worker).status() == "zombie")
    resumed = plan.Sweep(str(scenario), [Axis.parse(vary)], out=out)
    assert (resumed.reused, len(resumed.waiting)) == (1, 1)


def test_mpi_ranks_give_the_same_runs_and_survive_a_death(scenario):
    pytest.importorskip("mpi4py")
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not mpiexec:
        pytest.skip("needs mpiexec: pip install mpich")
    flags = [scenario, "--vary", f"{ACT}=die,calm", "--json"]
    done = subprocess.run(
        [mpiexec, "-n", "2", *OVERLAY, "sweep", *flags], capture_output=True, timeout=120
    )
    died, calm = json.loads(done.stdout)["runs"]
    assert (done.returncode, died["result"]) == (1, None)
    assert calm["result"]["digest"] == run(load(scenario, 1, ["overlay.services={}"]))["digest"]
