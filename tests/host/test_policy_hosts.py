"""`overlay policy`, on this host alone and on real nodes on loopback."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import trio

from overlay.client import Client
from overlay.core.errors import InputError
from overlay.host.policy.keys import make_signing_key, public_text
from overlay.host.settings import load_settings
from overlay.host.state.database import State
from tests.cli.test_commands import document, invoke, run
from tests.host.test_state import FORMAT_1
from tests.support.hosts import OVERLAY, PATIENCE_S, POLL_S, open_fleet, until, wait_for
from tests.support.scraping import HTTP, get, place_of

MOTD = 'name = "base"\n[[ensure]]\nfile = "{}"\ncontent = "{}"\n'
FORMAT_3 = f"""{FORMAT_1}
CREATE TABLE standing (counter INTEGER NOT NULL, name TEXT PRIMARY KEY, query BLOB NOT NULL);
CREATE TABLE offers (offer BLOB NOT NULL);
PRAGMA user_version = 3;
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("OVERLAY_SIGNING_KEY", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.fixture
def policy(tmp_path):
    return lambda *words: invoke(tmp_path / "state", "policy", *map(str, words))


def written(path, text):
    path.write_text(text)
    return str(path)


def counts(result):
    return [json.loads(result.stdout)[key] for key in ("repaired", "kept", "failed")]


def trusting(key, root, paths=("/",), commands=()):
    (root / "etc").mkdir(parents=True, exist_ok=True)
    signer = {"key": key, "paths": list(paths), "commands": list(commands)}
    return {"signers": {"ops": signer}, "root": str(root), "commands": dict(commands)}


async def standing(agent, **expected):
    with trio.fail_after(PATIENCE_S):
        while True:
            for each in (await agent.handle.policies.status()).policies:
                found = {"complying": each.kept + each.repaired}
                if all(found.get(k, getattr(each, k, None)) == n for k, n in expected.items()):
                    return each
            await trio.sleep(5 * POLL_S)


def test_apply_shows_converges_and_can_be_undone(tmp_path, policy):
    motd, file = tmp_path / "motd", written(tmp_path / "p.toml", MOTD.format("motd", "new\\n"))
    motd.write_text("old\n")
    dry = policy("apply", file, "--dry-run")
    assert dry.exit_code == 0 and "-old\n+new\n" in dry.stdout
    assert motd.read_text() == "old\n" and not (tmp_path / "state").exists()
    assert counts(policy("apply", file, "--json")) == [1, 0, 0]
    assert counts(policy("apply", file, "--json")) == [0, 1, 0]
    assert str(motd) in policy("backups").stdout
    assert policy("restore", motd).exit_code == 0 and motd.read_text() == "old\n"
    assert policy("restore", "99").exit_code == 1


def test_exit_statuses(tmp_path, policy):
    one = MOTD.format(tmp_path / "motd", "a")
    rival = one.replace('"a"', '"b"')
    first = written(tmp_path / "one.toml", one)
    second = written(tmp_path / "two.toml", rival.replace("base", "web", 1))
    both = written(tmp_path / "both.toml", one + rival.partition("\n")[2])
    assert policy("check", first).exit_code == 0
    across = policy("check", first, second)
    assert across.exit_code == 1 and re.search("one.toml: line 2.*two.toml: line 2", across.stdout)
    assert [policy(verb, both).exit_code for verb in ("check", "apply", "publish")] == [1, 1, 1]
    assert not (tmp_path / "motd").exists()
    assert policy("apply", written(tmp_path / "bad.toml", one + 'mode = "u+X"')).exit_code == 2
    assert "policy keygen" in policy("publish", first).stderr
    assert [policy("keygen").exit_code for _ in range(2)] == [0, 2]
    assert policy("publish", first, "--wait", "0").exit_code == 3


def test_a_failure_does_not_stop_the_rest(tmp_path, policy):
    text = MOTD.format("motd", "{{ site }} {{ os }}") + "template = true\n"
    text += '[[ensure]]\nfile = "no/such"\nmode = "0600"\n[[ensure]]\nattribute = "a"\nvalue = 1\n'
    result = policy("apply", written(tmp_path / "p.toml", text), "--attr", "Site=lyon", "--json")
    assert (result.exit_code, counts(result)) == (1, [1, 0, 2])
    assert "only a node keeps attributes" in result.stderr
    assert (tmp_path / "motd").read_text() == "lyon linux"


def test_apply_imports_no_node():
    program = "import sys, overlay.cli.policy, overlay.host.policy.local; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"trio", "cryptography", "overlay.node", "http.client", "socket"}.intersection(
        loaded
    )


@pytest.mark.parametrize(
    "text, message",
    [
        ('signers.a.key = "ops.pub"', "policy.signers.a.key: write the 64 hex digits"),
        ('signers.a = { key = "K", paths = ["/etc/*"] }', "a whole directory"),
        ('signers.a = { key = "K", commands = ["apt"] }', "not defined"),
        ('commands.apt.run = ["apt-get"]', "full path"),
    ],
)
def test_bad_settings_are_explained(tmp_path, text, message):
    (file := tmp_path / "node.toml").write_text("[policy]\n" + text.replace("K", "ab" * 32))
    with pytest.raises(InputError, match=message):
        load_settings(file, {}, {})


def test_the_released_state_file_gains_policies(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as database:
        database.executescript(FORMAT_3)
    with State(tmp_path) as state:
        assert state.policies == {}
        assert state.save_policies({"a": b"1", "b": b"2"}) and state.save_policies({"a": None})
    with State(tmp_path) as state:
        assert (state.policies, state.attributes["gpus"]) == ({"b": b"2"}, 4)


async def test_a_policys_life_on_a_fleet(tmp_path, policy):
    key = policy("keygen").stdout.strip()
    motds = [tmp_path / f"root{number}" / "etc" / "motd" for number in range(2)]

    async def publish(content, *flags):
        file = written(tmp_path / "p.toml", MOTD.format("/etc/motd", content))
        return await document(relay, "policy", "publish", file, *flags)

    async def all_have(content):
        await until(lambda: all(motd.exists() and motd.read_text() == content for motd in motds))

    async with open_fleet(tmp_path) as fleet:
        relay = await fleet.start("relay", **HTTP)
        trusts = [trusting(key, motd.parents[1], ["/etc/motd"]) for motd in motds]
        first = await fleet.start("n0", policy=trusts[0], **HTTP)
        second = await fleet.start("n1", policy=trusts[1])
        await fleet.settled()
        assert (await publish("one"))["version"] == 1
        await all_have("one")
        await standing(relay, complying=2, refusing=1)
        shown = await run(first, "policy", "status", "base", "--check")
        assert shown.exit_code == 1 and "base: relay: refusing" in shown.stdout
        totals = relay.local.policies.totals
        await until(lambda: totals() and totals().policies[0].refusing == 1)
        page = (await get(place_of(relay), "/metrics"))[1]
        assert f'overlay_policy_hosts{{policy="base",signer="{key}",state="refusing"}} 1' in page

        await publish("two", "--share", "0%")
        await standing(relay, version=2, waiting=2)
        await all_have("one")
        await document(first, "policy", "rollout", "base")
        await all_have("two")
        await document(first, "policy", "rollback", "base")
        await all_have("one")

        await fleet.crash(second)
        motds[1].unlink()
        await fleet.start("n1", wait=False, policy=trusts[1])
        await all_have("one")

        assert (await document(first, "policy", "withdraw", "base"))["withdrawn"]
        call = Client(first.settings.state_dir).call
        listed = await trio.to_thread.run_sync(call, "GET", "backups")
        assert [each["was"] for each in listed["backups"]] == ["absent", "file", "file"]
        await trio.to_thread.run_sync(lambda: call("POST", "backups", "restore", backup="3"))
        assert motds[0].read_text() == "two"


async def test_a_host_defines_commands_and_guards_its_own_files(tmp_path):
    key, made = make_signing_key(), tmp_path / "made; $x"
    commands = {"has": {"run": ["/usr/bin/test", "-e"]}, "make": {"run": ["/usr/bin/touch"]}}
    trust = trusting(public_text(key), tmp_path, commands=commands)
    command = 'name = "base"\n[[ensure]]\ncommand = "c"\nprobe = ["has", "{}"]\nrepair = {}\n'
    async with open_fleet(tmp_path, 1, policy=trust) as fleet:
        (agent,) = fleet.agents
        for text, reason in (
            (command.format(made, ["/usr/bin/touch", str(made)]), "does not allow"),
            (command.format(made, ["make", "-a", str(made)]), "does not let make take '-a'"),
            (MOTD.format("/key", "mine"), "belongs to the node"),
            (MOTD.format("/etc/../n0/cluster.key", "mine"), "belongs to the node"),
        ):
            version = (await agent.handle.policies.publish(text, key)).version
            assert reason in (await standing(agent, version=version, refusing=1)).troubles[0].reason
        assert not made.exists()
        await agent.handle.policies.publish(command.format(made, ["make", str(made)]), key)
        await until(made.exists)


def test_launch_gives_each_node_a_folder_for_policies(tmp_path, policy):
    command = [*OVERLAY, "launch", "1", "--policies", "--state-dir", tmp_path / "state"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as launcher:
        try:
            line = next(line for line in launcher.stdout if "/ is " in line)
            motd = Path(re.search(r"/ is (\S+),", line)[1], "etc", "motd")
            file = written(tmp_path / "p.toml", MOTD.format("/etc/motd", "hello"))
            assert policy("publish", file).exit_code == 0
            wait_for(motd.exists)
        finally:
            launcher.terminate()
    assert not motd.exists()
