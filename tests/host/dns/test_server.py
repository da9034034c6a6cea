"""Real nodes on loopback, asked by `dig` and followed by HAProxy."""

import csv
import socket
import subprocess
from contextlib import ExitStack

import pytest
import trio

from overlay.core.errors import InputError
from overlay.directory import services
from overlay.host.dns.server import serve_dns
from tests.support import debian
from tests.support.hosts import open_fleet, until

HAPROXY = """
global
    stats socket {folder}/stats
defaults
    timeout connect 1s
    timeout client 1s
    timeout server 1s
resolvers overlay
    nameserver local {dns}
    accepted_payload_size 8192
    timeout resolve 100ms
    hold valid 100ms
    hold obsolete 100ms
listen web
    bind {folder}/front
    server-template web 3 _web._tcp.service.overlay resolvers overlay init-addr none
"""


@pytest.fixture
def tools(program):
    if not debian.UNPACKED.exists():
        pytest.skip("needs HAProxy: python -m tests.support.debian")
    return program("dig", "bind9-dnsutils")


def ports_in_use(folder):
    with socket.socket(socket.AF_UNIX) as stats:
        if stats.connect_ex(str(folder / "stats")):
            return None
        stats.sendall(b"show servers state\n")
        rows = csv.DictReader(
            stats.makefile().read().replace("# ", "").split("\n")[1:], delimiter=" "
        )
        return {int(row["srv_port"]) for row in rows if row["srv_op_state"] == "2"}


async def test_dig_and_haproxy_follow_the_healthy_services(tmp_path, tools, monkeypatch, nursery):
    monkeypatch.setattr(services, "CHECK_EVERY_S", 0.2)
    async with open_fleet(tmp_path, 3) as fleet:
        dns = await nursery.start(serve_dns, fleet.agents[0], "127.0.0.1:0")

        async def dig(*words):
            command = [tools, "@127.0.0.1", "-p", str(dns.port), *words]
            return (await trio.run_process(command, capture_stdout=True)).stdout.decode()

        with ExitStack() as stack:
            servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "abc"]
            ports = [each.getsockname()[1] for each in servers]
            for agent, port in zip(fleet.agents, ports, strict=True):
                await agent.handle.services.register("web", port, check_tcp=True)
            (tmp_path / "cfg").write_text(HAPROXY.format(folder=tmp_path, dns=dns))
            command = ["haproxy", "-q", "-f", tmp_path / "cfg"]
            haproxy = stack.enter_context(subprocess.Popen(command, env=debian.environment()))
            stack.callback(haproxy.kill)
            await until(lambda: ports_in_use(tmp_path) == {*ports})
            for transport in "+tcp", "+notcp":
                lines = await dig(transport, "+short", "web.service.overlay", "SRV")
                assert f"1 1 {ports[1]} n1.host.overlay." in lines.splitlines()
            assert await dig("+short", "n2.host.overlay") == "127.0.0.1\n"
            assert "status: REFUSED" in await dig("example.org")
            servers[1].close()
            await fleet.agents[2].handle.drain()
            await until(lambda: ports_in_use(tmp_path) == {ports[0]})


async def test_a_port_that_is_taken_is_refused_by_name(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        async with open_fleet(tmp_path) as fleet:
            with pytest.raises(InputError, match="dns: cannot listen"):
                await fleet.start("n0", dns=f"127.0.0.1:{taken.getsockname()[1]}")
