"""`overlay node` and `overlay keygen`, as processes."""

import json
import signal

from click.testing import CliRunner

from overlay.cli import main
from overlay.host.keyring import read_key_file
from tests.support.hosts import PATIENCE_S, node_process


def test_keygen_makes_a_private_file_and_never_replaces_one(tmp_path):
    path = tmp_path / "key"
    made = CliRunner().invoke(main, ["keygen", str(path)])
    ring = read_key_file(path)
    assert made.exit_code == 0 and path.read_text().strip() not in made.output
    assert path.stat().st_mode & 0o777 == 0o600
    assert CliRunner().invoke(main, ["keygen", str(path)]).exit_code == 2
    assert read_key_file(path) == ring


def test_a_first_node_tells_others_how_to_join_and_sigterm_is_a_departure(tmp_path):
    with node_process(tmp_path, "first", key=False) as first:
        key_file = first.says("To add a host, copy ").split()[0]
        join = ["--key-file", key_file, "--join", first.says("--join ").split()[0]]
        with node_process(tmp_path, "second", *join, key=False) as second:
            first.says("count() = 2")
            twin = ["--name", "second", "--http", "off"]
            with node_process(tmp_path, "twin", *join, *twin, key=False) as newcomer:
                assert newcomer.wait(PATIENCE_S) == 1
                assert "already has this name" in newcomer.log
                assert "Traceback" not in newcomer.log
            second.terminate()
            assert second.wait(PATIENCE_S) == 0
        (missing,) = json.loads(first.run("members", "--missing", "--json").stdout)["hosts"]
        assert (missing["name"], missing["state"]) == ("second", "left")
        assert (first.state_dir / "cluster.key").read_text().split()[-1] not in first.log


def test_sighup_reloads_attributes_and_a_bad_file_changes_nothing(tmp_path):
    config = tmp_path / "node.toml"
    config.write_text("attributes = { rack = 1, gone = 1 }")
    with node_process(tmp_path, "node", "--config", config, "--attr", "cores=99") as node:
        node.says(" is at ")
        config.write_text("attributes = { rack = 2 }")
        node.send_signal(signal.SIGHUP)
        node.says("reloaded")
        config.write_text("attributes = { rack = 3 }")
        (tmp_path / "key").write_text("not a key")
        node.send_signal(signal.SIGHUP)
        node.says("line 1: not a key")
        config.write_text("atributes = { rack = 4 }")
        node.send_signal(signal.SIGHUP)
        assert "the old settings stay in force" in node.says("unknown key")
        attributes = json.loads(node.run("attr", "list", "--json").stdout)["attributes"]
        assert (attributes["rack"], attributes["cores"], attributes.get("gone")) == (2, 99, None)
        assert node.run("leave").returncode == 0
        assert node.wait(PATIENCE_S) == 0
