"""Namespaces on real nodes: the commands, and unmodified `kademlia` servers on loopback."""

import json
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
import trio
from kademlia.network import Server
from kademlia.utils import digest

from overlay.dht.messages import Subscribe
from overlay.directory.backend import Unsupported
from overlay.handle import ABSENT, Conflict, InputError, Unreachable
from overlay.host.http import app, connections
from overlay.host.kademlia.loop import LoopThread
from overlay.host.kademlia.space import VALUE_BYTES_MAX
from tests.cli.test_commands import HTTP, document, run
from tests.support.hosts import open_fleet, until


def address_of(server):
    return server.transport.get_extra_info("sockname")


def table(host, port):
    return {"legacy": {"bind": "127.0.0.1:0", "join": [f"{host}:{port}"]}}


@asynccontextmanager
async def plain_network():
    async with LoopThread.running() as loop:
        servers = [Server() for _ in range(3)]
        try:
            for server in servers:
                await loop.call(server.listen, 0, "127.0.0.1")
            for server in servers[1:]:
                await loop.call(server.bootstrap, [address_of(servers[0])])
            yield loop, servers, table(*address_of(servers[0]))
        finally:
            for server in servers:
                loop.call_soon(server.stop)


async def test_the_commands_on_a_native_namespace(tmp_path, monkeypatch):
    monkeypatch.setattr(app, "KEEP_ALIVE_S", 0.05)
    async with open_fleet(tmp_path, 2, http=HTTP) as fleet:
        first, second = fleet.agents
        made = await document(first, "namespace", "create", "a/b", "--replicas", "2", "--ttl", "1h")
        assert made == {"name": "a/b", "backend": "native", "replicas": 2, "ttl_s": 3600}
        assert (await run(second, "namespace", "create", "a/b")).exit_code == 1
        assert await document(second, "namespace", "join", "a/b") == made
        assert (await run(second, "namespace", "list")).stdout.split()[4:] == [
            *("a/b", "native", "2", "3600s")
        ]
        assert (await document(first, "put", "k", "v", "--namespace", "a/b"))["ttl_s"] == 3600
        assert (await run(second, "get", "k", "--namespace", "a/b")).stdout == "v\n"
        assert (await run(second, "get", "k")).exit_code == 1
        for name in (".hosts", "typo"):
            for command in (["get", "n0"], ["put", "n0", "v"], ["delete", "n0"], ["watch", "n0"]):
                assert (await run(first, *command, "--namespace", name)).exit_code == 2

        async def delete_after_a_quiet_while():
            await until(lambda: second.local.endpoint.sent_by_kind[Subscribe])
            await trio.sleep(1.5 * connections.TRANSFER_S)
            await (await first.handle.namespaces.open("a/b")).delete("k")

        monkeypatch.setattr(connections, "TRANSFER_S", 1)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(delete_after_a_quiet_while)
            seen = await run(second, "watch", "k", "--namespace", "a/b", "--count", "2", "--json")
        assert [json.loads(line)["value"] for line in seen.stdout.splitlines()] == ["v", None]


async def test_values_pass_both_ways_and_nothing_else_does(tmp_path):
    async with plain_network() as (loop, servers, setting), open_fleet(tmp_path) as fleet:
        agent = await fleet.start("n0", http=HTTP, kademlia=setting)
        legacy = agent.handle.namespace("legacy")
        ours = {"text": "héllo", "bytes": b"\xff\0", "empty": "", "big": "x" * VALUE_BYTES_MAX}
        for key, value in ours.items():
            await legacy.put(key, value)
            assert await loop.call(servers[1].get, key) == value
        theirs = {"é": ("ü", "ü".encode()), "raw": (b"\xfe", b"\xfe"), "zero": (0, b"0")}
        for key, (value, data) in theirs.items():
            await loop.call(servers[2].set, key, value)
            assert (await legacy.record(key)).data == data
        assert (await run(agent, "put", "text", "again", "--namespace", "legacy")).exit_code == 0
        assert await loop.call(servers[0].get, "text") == await legacy.get("text") == "again"
        assert (await run(agent, "get", "absent", "--namespace", "legacy")).exit_code == 1

        await agent.handle.put("secret", "s")
        await agent.handle.namespace("native").put("secret", "s")
        for refused in (
            lambda: legacy.delete("text"),
            lambda: legacy.put("k", "v", ttl=5),
            lambda: legacy.put("k", "v", expect=ABSENT),
            lambda: legacy.put("k", "v", sub="s"),
            lambda: legacy.put("k", "x" * (VALUE_BYTES_MAX + 1)),
            lambda: anext(legacy.sub_keys("k")),
            lambda: anext(legacy.watch_key("k")),
            lambda: legacy.jobs.get_attribute("j1", "state"),
        ):
            with pytest.raises(Unsupported):
                await refused()
        for job in (["add", "j1"], ["find", "state=done"], ["get", "j1"], ["remove", "j1"]):
            result = await run(agent, "job", *job, "--namespace", "legacy")
            assert result.exit_code == 2 and "kademlia" in result.stderr
        stored = {key for server in servers for key in server.storage.data}
        assert stored == set(map(digest, [*ours, *theirs]))


async def test_both_the_fleet_and_the_host_must_opt_in(tmp_path):
    async with plain_network() as (_, servers, setting), open_fleet(tmp_path, 1) as fleet:
        (plain,) = fleet.agents
        await plain.handle.namespaces.create("payroll")
        willing = await fleet.start("willing", kademlia=setting)
        await willing.handle.namespaces.join("legacy")
        with pytest.raises(InputError, match="add a `kademlia` table"):
            await plain.handle.namespace("legacy").put("k", "v")
        mistaken = await fleet.start("mistaken", kademlia={"payroll": setting["legacy"]})
        with pytest.raises(Conflict, match="will not send it unsealed"):
            await mistaken.handle.namespace("payroll").put("k", "v")
        assert not any(server.storage.data for server in servers)
        with pytest.raises(InputError, match="share their keys"):
            fleet.settings("twice", kademlia=setting | {"other": setting["legacy"]})


async def test_a_silent_network_is_not_a_missing_key(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as mute:
        mute.bind(("127.0.0.1", 0))
        async with open_fleet(tmp_path, 1, kademlia=table(*mute.getsockname())) as fleet:
            with pytest.raises(Unreachable, match="does not answer"):
                await fleet.agents[0].handle.namespace("legacy").get("k")


def test_the_package_is_needed_only_by_those_who_use_it():
    program = f"""
import sys, trio
sys.modules["kademlia"] = None
from overlay.host import open_node
async def main():
    async with open_node("a", bind="127.0.0.1:0", http="127.0.0.1:0") as node:
        await node.namespace("native").put("k", "v")
    print("native works")
    async with open_node("a", bind="127.0.0.1:0", kademlia={table("127.0.0.1", 8468)}):
        pass
trio.run(main)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "native works\n"
    assert "pip install '.[kademlia]'" in result.stderr
