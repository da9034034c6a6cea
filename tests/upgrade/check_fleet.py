"""A fleet of the last release is filled, and then upgraded by the steps in the changelog."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.support.hosts import wait_for
from tests.support.namespaces import open_network
from tests.support.release import CHECKOUT, at_home, example

HOSTS = 4
SETTINGS = """
key_file = "../key"
join = ["10.0.0.1", "10.0.0.2"]
overlay.policy.interval = "1s"
policy.root = "sandbox"
policy.signers.ops = {{ key = "{signer}", paths = ["/etc/motd"] }}
"""
POLICY = 'name = "motd"\n[[ensure]]\nfile = "/etc/motd"\ncontent = "{}"\n'
FILL, SURVEY = (Path(__file__).with_name(name).read_text() for name in ("fill.py", "survey.py"))
AROUND_THE_SIGNER = """
from base64 import b64decode, b64encode
from overlay.client import Client
from overlay.host.policy.keys import read_signing_key

key, text, call = read_signing_key(), {!r}, Client().call
releases = [b64decode(each) for each in call("GET", "policies", "releases")["releases"]]
{}
signed, *pieces = (b64encode(each).decode() for each in (signed, *pieces))
call("POST", "policies", "releases", signed=signed, pieces=pieces)
"""
KEPT = [
    *("records", "records in a namespace", "namespaces", "jobs", "services", "standing queries"),
    *("attributes", "policies", "backups", "keys", "missing hosts"),
]


class Host:
    """With a home of its own, and the default ports and state directory."""

    def __init__(self, network, number, source):
        self.name, self.source = f"host{number}", source
        self.namespace = network.host(self.name, f"10.0.0.{number}/24")
        self.home = network.folder / self.name
        self.state_dir = self.home / ".local/state/overlay"
        self.motd = self.home / "sandbox/etc/motd"
        self.motd.parent.mkdir(parents=True)
        self.motd.write_text("original")
        self.log = self.home / "node.log"

    def _at_home(self, *command):
        return [*at_home(self.home, self.source), *command]

    def run(self, *command, **options):
        return self.namespace.run(*self._at_home(*command), **options)

    def overlay(self, *arguments, **options):
        return self.run(sys.executable, "-m", "overlay", *arguments, **options)

    def ask(self, *arguments):
        return json.loads(self.overlay(*arguments, "--json", check=False).stdout or "{}")

    def python(self, program):
        return self.run(sys.executable, "-c", program).stdout

    def start(self):
        command = (sys.executable, "-m", "overlay", "node", "--config", "node.toml")
        self.node = self.namespace.spawn(
            *self._at_home(*command, "--name", self.name), log=self.log
        )


def start(hosts):
    for host in hosts:
        host.start()
    for host in hosts:
        wait_for(lambda host=host: host.ask("status").get("fleet_nodes") == len(hosts))


def await_motd(hosts, text):
    wait_for(lambda: {host.motd.read_text() for host in hosts} == {text})


def fill(hosts, leaver):
    operator = hosts[0]
    operator.overlay("keys", "rotate")  # the key file now holds a key that is no longer accepted
    leaver.overlay("leave")
    operator.python(FILL)
    for number, host in enumerate(hosts):
        host.overlay("attr", "set", f"rack=r{number % 2}")
        host.overlay("service", "register", "osd", 32640 + number, "free_gib=900", "--ttl", "1m")
    for text in ("first", "second"):
        (operator.home / "motd.toml").write_text(POLICY.format(text))
        operator.overlay("policy", "publish", "motd.toml")
        await_motd(hosts, text)


def survey(host):
    return json.loads(host.python(SURVEY)) | {"token": (host.state_dir / "api-token").read_text()}


def is_sure(host):
    return host.run(sys.executable, "-c", SURVEY, check=False).returncode == 0


def stop_as_the_changelog_says(hosts):
    *killed, terminated = (host.node for host in hosts)
    for node in killed:
        node.kill()
    terminated.send_signal(signal.SIGTERM)
    time.sleep(0.1)  # two signals that are pending at once count as one
    terminated.send_signal(signal.SIGTERM)
    for host in hosts:
        host.node.wait()


@pytest.fixture(scope="module")
def hosts(release, tmp_path_factory):
    with open_network(tmp_path_factory.mktemp("fleet")) as network:
        *hosts, leaver = everyone = [Host(network, n, release) for n in range(1, HOSTS + 2)]
        where = hosts[0].python("import overlay; print(overlay.__file__)")
        assert Path(where).is_relative_to(release)
        signer = hosts[0].ask("policy", "keygen")["key"]
        for host in everyone:
            (host.home / "node.toml").write_text(SETTINGS.format(signer=signer))
        start(everyone)
        fill(hosts, leaver)
        for host in hosts:
            host.before = survey(host)

        stop_as_the_changelog_says(hosts)
        for host in hosts:
            host.source = CHECKOUT
        start(hosts)
        for host in hosts:
            # Until the voters are founded, the answers say that they may be incomplete.
            wait_for(lambda host=host: is_sure(host))
            host.after = survey(host)
        yield hosts


@pytest.mark.parametrize("what", [*KEPT, "token"])
def test_every_host_gives_what_it_gave_before(hosts, what):
    for host in hosts:
        assert host.before[what]
        assert host.after[what] == host.before[what]


def test_what_was_compared_is_what_was_stored(hosts):
    found = hosts[-1].after
    assert [key for key, value in found["records"].items() if value is None] == ["key-7"]
    assert found["records"]["rewritten"] == "4"
    assert None not in found["records in a namespace"].values()
    assert [len(jobs) for jobs in found["jobs"]] == [3, 1, 5]
    assert len(found["services"]) == HOSTS
    assert len(found["backups"]) == 2
    assert [key["used_by"] for key in found["keys"]] == [HOSTS]


def test_a_lifetime_runs_on(hosts):
    assert 3000 < hosts[1].ask("get", "lease")["ttl_s"] < 3600


def test_new_writes_follow_the_old_ones(hosts):
    one, other = hosts[1:3]
    version = one.ask("get", "rewritten")["version"]
    one.overlay("put", "rewritten", "conditional", "--if-version", version)
    one.overlay("put", "key-7", "again", "--if-absent")
    one.overlay("put", "key-1", "plain")
    one.overlay("job", "attr", "update", "j0", "state=done")
    values = [other.ask("get", key)["value"] for key in ("rewritten", "key-7", "key-1")]
    assert values == ["conditional", "again", "plain"]
    assert [job["id"] for job in other.ask("job", "find", "state=done")["jobs"]] == ["j0"]
    assert other.overlay("job", "add", "j3", check=False).returncode == 1
    assert other.overlay("namespace", "create", "few", check=False).returncode == 1


def test_the_old_records_go_into_a_snapshot_and_come_back(hosts):
    hosts[0].overlay("snapshot", "save", "fleet.snapshot")
    hosts[0].overlay("delete", "key-3", "--namespace", "few")
    hosts[0].overlay("snapshot", "restore", "fleet.snapshot")
    assert hosts[1].ask("get", "key-3", "--namespace", "few")["value"] == "in few 3"


def test_the_old_policy_is_kept_and_rolled_back_and_its_backup_is_restored(hosts):
    hosts[2].motd.write_text("drifted")
    await_motd(hosts, "second")
    hosts[0].overlay("policy", "rollback", "motd")
    await_motd(hosts, "first")
    hosts[0].overlay("policy", "withdraw", "motd")
    wait_for(lambda: hosts[0].ask("policy", "status")["policies"][0]["unmatched"] == HOSTS)
    hosts[1].overlay("policy", "restore", min(each["id"] for each in hosts[1].before["backups"]))
    assert hosts[1].motd.read_text() == "original"


@pytest.mark.parametrize(
    ("page", "words", "prints"),
    [
        ("expressions.md", "attr set", "cores"),
        ("aggregation.md", "standing remove", "nancy"),
        ("discovery.md", "--order-by", "host1"),
        ("dht.md", "maintenance", "on"),
        ("directory.md", "job add", "job-17"),
        ("directory.md", "service register", "__meta_overlay_service"),
        ("http.md", "api-token", '"value":"hello"'),
        ("monitoring.md", "curl", "10.0.0.1:9400"),
    ],
)
def test_the_commands_in_the_released_manual_work(release, hosts, page, words, prints):
    host = hosts[0]
    (host.home / "ca.der").write_bytes(os.urandom(900))
    host.overlay("attr", "set", "site=nancy", "gpus=2")
    wait_for(lambda: host.ask("find", "gpus > 0").get("hosts"))
    commands = example(release, page, "sh", words)
    assert prints in host.run("bash", "-euo", "pipefail", "-c", commands).stdout


def test_the_programs_in_the_released_manual_that_need_a_fleet_work(release, hosts):
    host = hosts[0]
    (host.home / "cluster.key").write_bytes((host.state_dir / "cluster.key").read_bytes())
    (host.home / "cluster.key").chmod(0o600)
    recorder = example(release, "recording.md", "python", "record(")
    assert "tta_s" in host.python(recorder.replace("length_s=60", "length_s=1"))
    assert float(host.python(example(release, "python.md", "python", "open_node"))) >= HOSTS

    signer = example(release, "http.md", "python", "Signer")
    host.python(AROUND_THE_SIGNER.format(POLICY.format("signed by a program"), signer))
    await_motd(hosts, "signed by a program")


def test_no_node_logged_a_traceback(hosts):
    for host in hosts:
        assert host.node.poll() is None
        assert "Traceback" not in host.log.read_text()
