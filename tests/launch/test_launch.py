"""`overlay launch`: a local fleet, and a fleet started through a real sshd."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from overlay.client import Client
from tests.support.hosts import OVERLAY, wait_for
from tests.support.namespaces import open_network, program


@pytest.fixture
def launch(tmp_path):
    """Runs a local fleet. Returns the launcher, and what it says of its nodes."""
    launchers = []

    def launch(*arguments):
        launcher = subprocess.Popen(
            [*OVERLAY, "launch", "--json", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"TMPDIR": str(tmp_path)},
        )
        launchers.append(launcher)
        line = launcher.stdout.readline()
        assert line, launcher.stderr.read()
        return launcher, json.loads(line)["nodes"]

    yield launch
    for launcher in launchers:
        launcher.kill()
        launcher.communicate()


def client(node):
    return Client(Path(node["state_dir"]))


def has_ended(node):
    try:
        return psutil.Process(node["pid"]).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_local_fleet_says_how_to_query_it_and_cleans_up_on_ctrl_c(launch, tmp_path):
    launcher, nodes = launch("3")
    assert client(nodes[0]).call("GET", "status")["fleet_nodes"] == 3
    launcher.send_signal(signal.SIGINT)
    assert f"export OVERLAY_STATE_DIR={nodes[0]['state_dir']}\n" in launcher.communicate()[1]
    assert launcher.returncode == 0
    assert all(map(has_ended, nodes))
    assert not any(tmp_path.iterdir())


def test_a_nodes_complaint_about_its_input_becomes_the_launchers():
    done = subprocess.run([*OVERLAY, "launch", "2", "--attr", "x"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "node-1 did not start" in done.stderr and "KEY=VALUE" in done.stderr


def test_puts_and_set_attributes_survive_kill_9_of_every_node_at_once(launch, tmp_path):
    def ask(node, *arguments):
        command = [*OVERLAY, *arguments, "--json", "--state-dir", node["state_dir"]]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout or "{}")

    arguments = ("3", "--state-dir", tmp_path / "fleet", "--attr", "cores=96")
    launcher, nodes = launch(*arguments)
    ask(nodes[1], "attr", "set", "rack=r7")
    assert ask(nodes[1], "put", "gone", "x") and ask(nodes[2], "delete", "gone")
    assert ask(nodes[0], "put", "k", "acknowledged")
    launcher.kill()  # and the kernel kills its nodes
    wait_for(lambda: all(map(has_ended, nodes)))

    _, nodes = launch(*arguments)
    assert ask(nodes[2], "get", "k")["value"] == "acknowledged"
    assert ask(nodes[0], "get", "gone").get("value") is None
    found = ask(nodes[0], "find", 'rack == "r7" and cores == 96 and memory_gib > 0')
    assert [host["name"] for host in found["hosts"]] == ["node-2"]


def start_sshd(hosts, folder):
    """Returns the ssh command that reaches them, whatever the user's own configuration."""
    for key in ("host", "user"):
        command = [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
        subprocess.run(command, check=True)
    (folder / "sshd_config").write_text(
        f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "StrictModes no\nPidFile none\nLogLevel DEBUG\n"
    )
    (folder / "known_hosts").write_text(f"* {(folder / 'host.pub').read_text()}")
    (folder / "ssh_config").write_text(
        f"IdentityFile {folder}/user\nIdentitiesOnly yes\nUserKnownHostsFile {folder}/known_hosts\n"
        "RemoteCommand tmux attach\nRequestTTY force\n"
    )
    Path("/run/sshd").mkdir(exist_ok=True)
    for host in hosts:
        log = folder / f"sshd-{host.label}.log"
        host.spawn(program("sshd"), "-D", "-e", "-f", folder / "sshd_config", log=log)
        wait_for(lambda log=log: "listening" in log.read_text())
    return f"{program('ssh')} -F {folder}/ssh_config"


def test_nodes_are_started_listed_and_stopped_through_sshd(tmp_path):
    odd = f'--x ../$(touch {tmp_path}/ran); `id` "q"'
    (tmp_path / "hosts").write_text(
        f"10.9.0.3\n10.9.0.1\nroot@10.9.0.2:22 name='{odd}' v='{odd}'\n"
    )
    with open_network(tmp_path) as network:
        desk, *hosts, late = [network.host(f"h{n}", f"10.9.0.{n}/24") for n in (9, 1, 2, 3)]
        ssh = start_sshd(hosts, tmp_path)

        def launch(*arguments):
            done = desk.run(
                *(*OVERLAY, "launch", "--hosts", tmp_path / "hosts", "--ssh", ssh, "--json"),
                *("--state-dir", tmp_path / "nodes", "--key-file", network.key_file, *arguments),
                check=False,
            )
            return done, json.loads(done.stdout)["nodes"]

        done, nodes = launch()
        assert [node["state"] for node in nodes] == ["failed", "running", "running"], nodes
        assert done.returncode == 1 and "10.9.0.3 port 22: Connection refused" in done.stderr

        query = (*OVERLAY, "members", "--json", "--state-dir", nodes[2]["state_dir"])
        members = json.loads(hosts[1].run(*query).stdout)["hosts"]
        assert {each["name"]: each["attributes"].get("v") for each in members} == {
            "10.9.0.1": None,
            odd: odd,
        }
        assert not (tmp_path / "ran").exists()
        key = network.key_file.read_text().split()[-1]
        for node in nodes[1:]:
            process, directory = psutil.Process(node["pid"]), Path(node["state_dir"])
            assert key not in f"{process.cmdline()} {process.environ()} {done.stdout}"
            assert key not in (directory / "node.log").read_text()
            assert (directory / "launch.key").stat().st_mode & 0o777 == 0o600

        late.spawn(program("sshd"), "-D", "-f", tmp_path / "sshd_config", log=tmp_path / "late.log")
        again = wait_for(lambda: (result := launch())[0].returncode == 0 and result[1])
        assert [node["pid"] for node in again[1:]] == [node["pid"] for node in nodes[1:]]
        wait_for(lambda: all(node["fleet_nodes"] == 3 for node in launch("--list")[1]))

        done, nodes = launch("--stop")
        assert (done.returncode, {node["state"] for node in nodes}) == (0, {"stopped"})
        assert all(map(has_ended, again))
