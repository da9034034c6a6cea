"""The client commands, against real nodes on loopback."""

import json
import signal
import subprocess
import sys
from functools import partial

import pytest
import trio
from click.testing import CliRunner
from rich.console import Console

from overlay import statedir
from overlay.cli import PACKAGES, main
from overlay.cli.fleet.top import View
from overlay.client import Client
from overlay.dht.records import HOSTS
from overlay.handle import Namespace
from tests.support.hosts import POLL_S, node_process, open_fleet, until, wait_for

HTTP = "127.0.0.1:0"
ODD = '="it\'s" [bold]<b>\x1b[2J\nnext'
NOT_CLIENTS = {
    "run",
    "sweep",
    "report",
    "scenario",
    "fuzz",
    "experiment",
    "node",
    "keygen",
    "launch",
    "solve",
}


def invoke(state_dir, *arguments, input=None):
    environment = {"OVERLAY_STATE_DIR": str(state_dir)}
    return CliRunner().invoke(main, arguments, input, environment, catch_exceptions=False)


async def run(agent, *arguments, **options):
    command = partial(invoke, agent.settings.state_dir, *arguments, **options)
    return await trio.to_thread.run_sync(command)


async def document(agent, *arguments, exit_code=0):
    result = await run(agent, *arguments, "--json")
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout, parse_constant=pytest.fail)


def names(answer):
    return [host["name"] for host in answer["hosts"]]


async def test_questions_about_the_fleet(tmp_path):
    async with open_fleet(tmp_path, 3, http=HTTP) as fleet:
        first, second, third = fleet.agents
        await run(first, "attr", "set", "site=lyon", "gpus=2")
        await run(second, "attr", "set", "Site=lyon", "gpus=0.5")
        await run(third, "attr", "set", "site=nancy", "gpus=4")

        status = await document(second, "status")
        assert (status["name"], status["fleet_nodes"]) == ("n1", 3)
        assert names(await document(third, "members")) == ["n0", "n1", "n2"]
        assert (await run(first, "find", "gpus > 1", "--format", "names")).stdout == "n0\nn2\n"
        assert len(names(await document(first, "find", "gpus > 0", "--limit", "2"))) == 2
        assert names(await document(first, "find", "gpus > 9")) == []
        assert (await document(first, "aggregate", "count()"))["value"] == 3
        lyon = await document(third, "aggregate", "sum(gpus)", "--where", 'site == "lyon"')
        assert (lyon["value"], lyon["nodes"], lyon["complete"]) == (2.5, 2, True)
        by_site = await document(first, "aggregate", "sum(gpus)", "--by", "site")
        assert by_site["value"] == {"lyon": 2.5, "nancy": 4}
        drawn = (await run(first, "tree")).stdout
        assert all(name in drawn for name in ("n0", "n1", "n2"))
        assert names(await document(first, "top", "--sort", "gpus")) == ["n2", "n0", "n1"]

        assert "gpus" not in (await document(first, "attr", "unset", "gpus"))["attributes"]
        (old,) = (await document(first, "keys"))["keys"]
        (new,) = (await document(first, "keys", "rotate"))["keys"]
        assert new["fingerprint"] != old["fingerprint"] and new["used_by"] == 3


async def test_values_and_attributes_arrive_whole(tmp_path):
    async with open_fleet(tmp_path, 2, http=HTTP) as fleet:
        writer, reader = fleet.agents
        for key in ("plain", "a/../b?c#d%2F", "..", ODD):
            await run(writer, "put", key, key)
            assert (await run(reader, "get", key)).stdout == f"{key}\n"
            assert (await document(reader, "get", key))["value"] == key

        largest = bytes(range(256)) * 256
        assert (await run(writer, "put", "blob", "--ttl", "5m", input=largest)).exit_code == 0
        assert (await run(reader, "get", "blob", "--raw")).stdout_bytes == largest
        assert 290 < (await document(reader, "get", "blob"))["ttl_s"] <= 300
        refused = await run(writer, "put", "blob", "-", input=largest + b"!")
        assert refused.exit_code == 2 and "65,537 bytes" in refused.stderr

        await run(writer, "delete", "blob")
        absent = {"key": "blob", "value": None, "version": None, "complete": True}
        assert await document(reader, "get", "blob", exit_code=1) == absent

        await run(writer, "attr", "set", f"essay={'é' * 20_000}")
        (host,) = (await document(reader, "find", 'name == "n0"'))["hosts"]
        assert host["attributes"]["essay"] == "é" * 20_000


async def test_odd_text_and_nan_spoil_no_output(tmp_path):
    async with open_fleet(tmp_path, 2, http=HTTP) as fleet:
        plain = fleet.agents[0]
        odd = await fleet.start('=[red]"odd"', http=HTTP)
        await fleet.settled()
        await plain.handle.set_attributes({"score": 3, "note": "calm"})
        await odd.handle.set_attributes({"score": float("nan"), "note": ODD, ODD: float("inf")})

        attributes = (await document(plain, "members"))["hosts"][0]["attributes"]
        assert (attributes["note"], attributes["score"]) == (ODD, None)
        total = await document(plain, "aggregate", "sum(score)")
        assert (total["value"], total["nodes"], total["excluded"]) == (3, 1, 2)
        for arguments in (
            ("members", "--columns", "note,score"),
            ("aggregate", "count()", "--by", "note"),
            ("attr", "list"),
            ("top", "--sort", "note"),
        ):
            shown = (await run(odd, *arguments)).stdout
            assert "[bold]<b>\\x1b[2J\\nnext" in shown

        view = View(Client(odd.settings.state_dir), "note", None)
        await trio.to_thread.run_sync(view.refresh)
        with (console := Console(width=200, color_system=None)).capture() as screen:
            console.print(view.screen(200, 24, ""))
        assert '=[red]"odd"' in screen.get() and "[bold]<b>\\x1b" in screen.get()


async def test_bad_input_gets_one_message_and_status_2(tmp_path):
    async with open_fleet(tmp_path, 1, http=HTTP) as fleet:
        for arguments, advice in {
            ("find", "cores = 8"): "write ==",
            ("aggregate", "total(cores)"): "sum",
            ("put", "key", "value", "--ttl", "soon"): "not a duration",
            ("put", "", "value"): "cannot be empty",
            ("put", "key"): "standard input is empty",
            ("get", "\udcff"): "not UTF-8",
            ("attr", "set", "site"): "KEY=VALUE",
            ("attr", "set", "name=other"): "cannot be changed",
        }.items():
            result = await run(fleet.agents[0], *arguments)
            assert (result.exit_code, result.stdout) == (2, ""), arguments
            assert advice in result.stderr


async def test_an_incomplete_answer_is_printed_and_exits_1(tmp_path, monkeypatch):
    async with open_fleet(tmp_path, 3, http=HTTP) as fleet:
        asker, _, silent = fleet.agents
        await fleet.crash(silent)
        # Too short a deadline for the asker to learn that the host is dead, and not merely slow.
        monkeypatch.setattr(
            asker.local.discovery, "find", partial(asker.local.discovery.find, timeout=100_000)
        )
        result = await run(asker, "members", "--json")
        answer = json.loads(result.stdout)
        assert (result.exit_code, answer["complete"]) == (1, False)
        assert "n0" in names(answer) and "incomplete" in result.stderr


async def test_a_host_that_left_is_missing_until_forgotten(tmp_path):
    async with open_fleet(tmp_path, 3, http=HTTP) as fleet:
        first, second, leaver = fleet.agents
        while await Namespace(first, HOSTS).record("n2") is None:
            await trio.sleep(POLL_S)
        assert (await run(leaver, "leave")).stdout == "n2 has left.\n"
        assert leaver.stopped.is_set()
        await until(lambda: first.local.roster.missing_count() == {"left": 1, "failed": 0})
        await fleet.settled()
        assert (await run(first, "members", "--missing")).stdout.split()[4:6] == ["n2", "left"]
        assert (await run(first, "forget", "nobody")).exit_code == 1
        assert (await run(first, "forget", "n2")).exit_code == 0
        await until(lambda: second.local.roster.missing_count() == {"left": 0, "failed": 0})
        assert names(await document(second, "members", "--missing")) == []


async def test_a_command_waits_for_its_node_to_join(tmp_path):
    async with open_fleet(tmp_path, 1) as fleet:
        (seed,) = fleet.agents
        await fleet.crash(seed)
        joiner = await fleet.start("joiner", wait=False, http=HTTP, join=[seed.address])
        assert (await run(joiner, "members", "--wait", "0")).exit_code == 3
        assert not (await document(joiner, "status", "--wait", "0", exit_code=1))["joined"]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(partial(fleet.start, "n0", bind=seed.address, join=[]))
            assert "joiner" in names(await document(joiner, "members"))


def test_a_command_waits_for_its_node_to_start_and_ignores_a_crashed_one(tmp_path):
    with node_process(tmp_path, "solo") as node:
        wait_for((node.state_dir / statedir.STARTING_FILE).exists)
        assert json.loads(node.run("status", "--json").stdout)["fleet_nodes"] == 1
        node.send_signal(signal.SIGKILL)
        node.wait()
    assert (node.state_dir / statedir.LISTENING_FILE).exists()
    for state_dir in (node.state_dir, tmp_path / "absent"):
        result = invoke(state_dir, "status", "--wait", "0")
        assert result.exit_code == 3 and "no node is running" in result.stderr


def test_client_commands_import_nothing_slow():
    clients = [
        f"overlay.cli.{package}.{name}"
        for package, commands in PACKAGES.items()
        for name in commands.keys() - NOT_CLIENTS - {"top"}
    ]
    program = f"import sys, {', '.join(clients)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    slow = {"trio", "h11", "ssl", "rich", "yaml", "msgspec", "overlay.node"}
    slow |= {"difflib", "http.client", "jinja2", "logging", "subprocess", "tomlkit"}
    assert not slow.intersection(loaded)


async def test_top_does_not_show_an_unknown_size_as_zero(tmp_path):
    async with open_fleet(tmp_path) as fleet:
        agent = await fleet.start("n0", http=HTTP, overlay={"tree": {"shape": "none"}})
        assert (await run(agent, "top", "--once")).stdout.startswith("- hosts up")


def test_a_misspelt_command_or_an_early_option_gets_its_fix(tmp_path):
    for arguments, advice in {
        ("stauts",): "did you mean 'status'?",
        ("--state-dir", "here", "status"): "write --state-dir after the command",
        ("--json", "members"): "write --json after the command",
    }.items():
        result = invoke(tmp_path, *arguments)
        assert result.exit_code == 2 and advice in result.stderr


async def test_job_find_says_that_it_takes_no_expression(tmp_path):
    async with open_fleet(tmp_path, 1, http=HTTP) as fleet:
        (agent,) = fleet.agents
        await run(agent, "job", "add", "j1", "state=done", "formula==A1")
        assert "one equals sign" in (await run(agent, "job", "find", 'state == "done"')).stderr
        literal = await run(agent, "job", "find", "formula==A1")
        assert "j1" in literal.stdout and not literal.stderr


async def test_find_explains_an_empty_table_and_an_unquoted_expression(tmp_path):
    async with open_fleet(tmp_path, 1, http=HTTP) as fleet:
        (agent,) = fleet.agents
        empty = await run(agent, "find", "core > 3")
        assert (empty.exit_code, empty.stdout) == (0, "NAME\n")
        assert "no host matches" in empty.stderr
        unquoted = await run(agent, "find", "cores", ">", "3")
        assert unquoted.exit_code == 2 and "single quotes" in unquoted.stderr


def test_a_suspended_node_is_reported_as_unreachable(tmp_path, monkeypatch):
    with node_process(tmp_path, "solo") as node:
        assert node.run("status").returncode == 0
        node.send_signal(signal.SIGSTOP)
        for name in ("QUIET_S", "CHECK_EVERY_S", "STATUS_TIMEOUT_S"):
            monkeypatch.setattr(f"overlay.client.{name}", 0.1)
        for command in (["status", "--wait", "0"], ["members"]):
            result = invoke(node.state_dir, *command)
            assert result.exit_code == 3 and "suspended" in result.stderr
