import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from emulator.report.summary import share
from emulator.run import run
from emulator.scenario import load, shipped
from overlay.cli import COMMANDS, main

SMALL = """
duration = "30s"
nodes = { count = 12, join_over = "2s", attributes.cores.choice = [4, 8] }
events = [
  { name = "store", at = 8, do = "put" },
  { name = "read", at = 12, do = "get", count = 10 },
  { name = "pick", at = 13, do = "find", where = "cores > 4", count = 3 },
  { name = "crash", at = 15, do = "kill", count = 2 },
]
"""


@pytest.fixture
def overlay_run(tmp_path):
    def overlay_run(*arguments, text=SMALL):
        (tmp_path / "small.toml").write_text(text, "utf-8")
        command = ["run", str(tmp_path / "small.toml"), *map(str, arguments)]
        return CliRunner().invoke(main, command, catch_exceptions=False)

    return overlay_run


def test_help_lists_every_command_without_importing_any():
    command = [sys.executable, "-X", "importtime", "-m", "overlay", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"emulator", "rich", "msgspec", "trio", "matplotlib"})
    assert all(f"  {name} " in done.stdout for name in COMMANDS)


def test_the_summary_leads_with_the_three_measures(overlay_run):
    done = overlay_run()
    tta, recall, hotspot = done.stdout.splitlines()[2:5]
    assert done.exit_code == 0
    assert tta.startswith("Time to aggregation (TTA)")
    assert recall.split()[:2] == ["Recall", "100%"]
    assert hotspot.startswith("Hotspot load")


def test_json_is_alone_on_standard_output(overlay_run, tmp_path):
    done = overlay_run("--json", "--seed", 7, "--set", "nodes.count=9", "--out", tmp_path / "out")
    result = json.loads(done.stdout)
    assert (result["seed"], result["nodes"]) == (7, 9)
    assert result == json.loads((tmp_path / "out/result.json").read_text())
    assert str(tmp_path / "out/report.html") in done.stderr
    assert (tmp_path / "out/report.html").exists()


def test_a_missed_expectation_exits_1_with_the_result_printed(overlay_run):
    done = overlay_run("--json", "--set", "expect.nodes.max=5", "--set", "expect.bytes.min=1")
    assert done.exit_code == 1
    assert json.loads(done.stdout)["nodes"] == 12
    assert done.stderr.endswith("Expectations missed: nodes\n")


def test_bad_input_exits_2_with_one_message_and_writes_nothing(overlay_run, tmp_path):
    done = overlay_run("--set", "nodes.cuont=5", "--out", tmp_path / "out")
    assert (done.exit_code, done.stdout) == (2, "")
    [message] = done.stderr.splitlines()
    assert "small.toml: nodes.cuont (from --set): unknown key; did you mean 'count'?" in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_what_it_measured(overlay_run, tmp_path, monkeypatch, number):
    @contextmanager
    def interrupt_at_14_s(*_):
        yield lambda virtual_s: virtual_s >= 14 and signal.raise_signal(number)

    monkeypatch.setattr("overlay.cli.emulation.run.progress_bar", interrupt_at_14_s)
    done = overlay_run("--json", "--out", tmp_path)
    result = json.loads(done.stdout)
    assert (done.exit_code, result["partial"], round(result["virtual_s"])) == (1, True, 14)
    assert result["events"]["read"]["recall"] == 1
    assert "Partial result" in (tmp_path / "report.html").read_text("utf-8")


def test_names_stay_text_in_the_terminal(overlay_run):
    done = overlay_run(text=SMALL.replace("read", "<script>$_$[/b]\\u001b漢"))
    assert "<script>$_$[/b]\\x1b漢" in done.stdout


def test_a_run_with_nothing_to_measure_still_has_a_report(overlay_run, tmp_path):
    text = 'duration = 1\nnodes.count = 1\noverlay.tree.shape = "none"'
    assert overlay_run("--out", tmp_path, text=text).exit_code == 0
    assert "no operation was measured" in (tmp_path / "report.html").read_text("utf-8")


def test_operations_that_could_not_begin_are_shown_as_left_out(overlay_run):
    done = overlay_run("--set", "events.crash.at=11", "--set", "events.crash.count=12")
    assert ["read", "get", "0", "10"] in [line.split()[:4] for line in done.stdout.splitlines()]


def test_an_earlier_report_does_not_outlive_its_run(overlay_run, tmp_path):
    overlay_run("--out", tmp_path)
    run(load(tmp_path / "small.toml", seed=2), out=tmp_path)
    assert not (tmp_path / "report.html").exists()


def test_a_share_is_never_rounded_up_to_all():
    assert list(map(share, [1, 0.99999, 0.29, None])) == ["100%", "99.99%", "29%", "-"]


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped())
def test_shipped_scenarios_meet_their_expectations_on_a_small_fleet(name):
    nodes = min(load(name).nodes.size, 40)
    done = CliRunner().invoke(main, ["run", name, "--set", f"nodes.count={nodes}"])
    assert done.exit_code == 0, done.output
