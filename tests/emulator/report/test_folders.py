"""`overlay report` reads the folders of this release and the last, and refuses damaged ones."""

import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from emulator.observers.snapshots import CELLS_MAX, _Branch, _lay_out
from emulator.report.faults import Faults
from emulator.report.run_page import run_page
from emulator.report.titles import describe
from emulator.run import figure
from emulator.scenario import load, shipped
from emulator.scenario.figures import figure_names
from emulator.stored import read_result
from overlay.cli import main


@pytest.fixture
def old_sweep(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old")


@pytest.fixture
def old_run(old_sweep):
    return next(run for run in old_sweep.glob("runs/*/*/*") if read_result(run)["nodes"] == 3)


def report(folder):
    return CliRunner().invoke(main, ["report", str(folder)], catch_exceptions=False)


def test_a_sweep_of_format_1_is_drawn(old_sweep, old_run):
    assert report(old_sweep).exit_code == 0
    page = (old_sweep / "report.html").read_text("utf-8")
    assert "1 seed is too few to tell" in page
    assert f'href="./{old_run.relative_to(old_sweep)}/"' in page


def test_a_run_of_format_1_is_drawn_with_its_true_size(old_run):
    assert report(old_run).exit_code == 0
    result = read_result(old_run)
    assert figure(result, "tree.age_s.p50") is None
    faults, count, _ = run_page(old_run, result).sections[0].blocks
    assert faults.rows[0][0].at_s == 10.5
    assert count.series[-1].y[-3:] == [3, 2, 2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("result.json", None, "there is no result.json and no sweep.json"),
        ("result.json", b'{"format": 1, "sce', "not valid JSON"),
        ("result.json", b"[]", "Overlay did not write it"),
        ("result.json", b'{"format": 99}', "upgrade Overlay"),
        ("result.json", b'{"format": 2}', "not as Overlay wrote it"),
        ("fleet.csv", b"time_s,live,observer,count\n1,0,a", "not as Overlay wrote it"),
        ("tta.csv", b"\xff\xfe\0", "not as Overlay wrote it"),
        ("sweep.json", b'{"format": 1, "vary": 3}', "not as Overlay wrote it"),
    ],
)
def test_a_damaged_folder_is_refused(old_run, name, content, message):
    (old_run / name).unlink(missing_ok=True)
    if content:
        (old_run / name).write_bytes(content)
    done = report(old_run)
    assert (done.exit_code, message in done.stderr) == (2, True)
    assert not (old_run / "report.html").exists()


@pytest.mark.parametrize(("every", "marks"), [(5, 3), (0.01, 101)])
def test_the_repeats_of_a_fault_are_marked_up_to_a_limit(emulate, every, marks):
    events = f'events = [{{ at = 1, every = {every}, do = "heal" }}]'
    result, out = emulate(f"duration = 16\nnodes.count = 1\n{events}")
    assert len(Faults(out, result).clock().faults) == marks


def test_a_scenario_whose_file_name_is_not_utf_8_gets_its_report(tmp_path):
    (path := tmp_path / "caf\udce9.toml").write_text("duration = 1\nnodes.count = 1")
    assert CliRunner().invoke(main, ["run", str(path), "--out", str(tmp_path)]).exit_code == 0
    assert load(tmp_path / "scenario.toml").name == "caf?"


def test_a_picture_of_a_huge_star_is_bounded_and_loses_no_host():
    leaves = [_Branch(str(number), "sound", 1) for number in range(10_000)]
    root, *cells = _lay_out([(0, _Branch("root", "sound", 10_000, children=leaves))])
    assert len(cells) < CELLS_MAX
    assert sum(cell.hosts for cell in cells) == root.hosts


def test_every_figure_has_a_title_in_words(tmp_path):
    more = 'events = [{ at = 1, do = "mix" }, { at = 1, do = "lookup" }]'
    (tmp_path / "s.toml").write_text(f"duration = 5\nnodes.count = 1\n{more}")
    for scenario in map(load, [*shipped(), tmp_path / "s.toml"]):
        names = figure_names(scenario.events, scenario.overlay.tree.standing)
        assert [name for name in names if describe(name).words == name] == []
