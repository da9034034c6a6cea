"""What a command does before its work and after: what it imports, announces and leaves behind."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from overlay import statedir
from overlay.cli import main

SLOW = {"jinja2", "matplotlib", "numpy", "plotly", "rich", "tomlkit", "trio"}
OBSERVER = """
log = open("log.txt", "w")
class Mine:
    figures = ()
    def __init__(self):
        log.write("kept")
    probe = observe = lambda *_: None
"""


def overlay(*arguments, cwd=None):
    """The modules that the command imported."""
    command = [sys.executable, "-X", "importtime", "-m", "overlay", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stderr[-999:]
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    ("command", "needed"),
    [
        ("scenario check churn", set()),
        ("experiment", {"rich"}),
        ("node --help", set()),
        ("launch --help", set()),
    ],
)
def test_a_command_imports_only_the_slow_libraries_that_it_needs(command, needed):
    assert overlay(*command.split()) & SLOW == needed


def test_a_file_that_a_plugin_leaves_open_is_flushed(tmp_path):
    (tmp_path / "mine.py").write_text(OBSERVER)
    scenario = 'duration = 1\nnodes.count = 1\nobservers.x = { file = "mine.py", class = "Mine" }'
    (tmp_path / "s.toml").write_text(scenario)
    assert overlay("run", "s.toml", cwd=tmp_path) & SLOW == {"rich"}
    assert (tmp_path / "log.txt").read_text() == "kept"


@pytest.mark.parametrize(
    ("command", "variable", "directory"),
    [
        ("node", None, "overlay"),
        ("node --config node.toml", None, "filed"),
        ("node --config node.toml", "named", "named"),
        ("node --config node.toml --state-dir flagged", "named", "flagged"),
    ],
)
def test_a_node_first_announces_itself_where_it_will_be(
    tmp_path, monkeypatch, command, variable, directory
):
    def note_announcements(*_, **__):
        seen.extend(each.name for each in tmp_path.glob("*/") if statedir.is_starting(each))

    seen = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("overlay.cli.node.node_run.run_node", note_announcements)
    (tmp_path / "node.toml").write_text('state_dir = "filed"')
    environment = {"XDG_STATE_HOME": str(tmp_path), "OVERLAY_STATE_DIR": variable}
    CliRunner().invoke(main, command, env=environment, catch_exceptions=False)
    assert seen == [directory]
    assert not statedir.is_starting(tmp_path / directory)


def test_a_launch_is_announced_until_its_nodes_run(tmp_path, monkeypatch):
    def launch_here(_count, _options, on_started):
        assert statedir.is_starting(tmp_path / "fleet")
        on_started()
        assert not statedir.is_starting(tmp_path / "fleet")

    monkeypatch.setattr("overlay.cli.node.launch_run.launch_here", launch_here)
    assert CliRunner().invoke(main, f"launch 2 --state-dir {tmp_path}/fleet").exit_code == 0
