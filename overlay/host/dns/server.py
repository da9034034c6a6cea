"""The DNS server's sockets: UDP and TCP on one port, on the node's own loop."""

import errno
import logging
import socket
from contextlib import ExitStack, suppress
from typing import Any

import trio

from overlay.core.errors import InputError
from overlay.handle import Driver
from overlay.host.dns.lookups import Lookups
from overlay.host.dns.zone import Zone
from overlay.host.network.addresses import DNS_PORT, HostPort, parse_host_port

QUERY_BYTES_MAX = 4096
QUERIES_MAX = 256
"""Over UDP, being answered at once. More are dropped, and their senders ask again."""
CONNECTIONS_MAX = 64
IDLE_S = 5
FREE_PORT_TRIES = 8

log = logging.getLogger(__name__)


async def serve_dns(
    driver: Driver, address: str, task_status: trio.TaskStatus[HostPort] = trio.TASK_STATUS_IGNORED
) -> None:
    """Serve until cancelled. Gives `task_status` the local address."""
    udp, tcp = _bind(parse_host_port(address, DNS_PORT))
    with udp, tcp:
        server, bound = _Server(Zone(Lookups(driver))), HostPort(*tcp.getsockname()[:2])
        async with trio.open_nursery() as nursery:
            listener = trio.SocketListener(trio.socket.from_stdlib_socket(tcp))
            nursery.start_soon(trio.serve_listeners, server.converse, [listener])
            nursery.start_soon(server.receive, trio.socket.from_stdlib_socket(udp), nursery)
            log.info("serving DNS at %s", bound)
            task_status.started(bound)


def _bind(host_port: HostPort, tries: int = FREE_PORT_TRIES) -> tuple[socket.socket, socket.socket]:
    host, port = host_port
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        with ExitStack() as stack:
            tcp = socket.create_server((host, port), family=family, dualstack_ipv6=both)
            stack.enter_context(tcp)
            udp = stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            if family == socket.AF_INET6:
                udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, not both)
            udp.bind(tcp.getsockname())
            stack.pop_all()
            return udp, tcp
    except OSError as error:
        if not port and tries and error.errno == errno.EADDRINUSE:  # free for TCP, but not for UDP
            return _bind(host_port, tries - 1)
        raise InputError(
            f"dns: cannot listen on {host_port}: {str(error.strerror).partition(' (')[0]}; "
            f"choose a free port such as {DNS_PORT}, on an address of this host"
        ) from None


class _Server:
    def __init__(self, zone: Zone) -> None:
        self._zone = zone
        self._queries = 0
        self._connections: dict[trio.CancelScope, None] = {}

    async def receive(self, udp: trio.socket.SocketType, nursery: trio.Nursery) -> None:
        while True:
            data, sender = await udp.recvfrom(QUERY_BYTES_MAX)
            if self._queries < QUERIES_MAX:
                self._queries += 1
                nursery.start_soon(self._reply, udp, data, sender)

    async def converse(self, stream: trio.SocketStream) -> None:
        """When there are too many connections, the oldest makes room."""
        if len(self._connections) >= CONNECTIONS_MAX:
            del self._connections[oldest := next(iter(self._connections))]
            oldest.cancel()
        with trio.CancelScope() as scope, suppress(trio.BrokenResourceError, EOFError):
            self._connections[scope] = None
            while True:
                scope.relative_deadline = IDLE_S
                size = int.from_bytes(await _read(stream, 2))
                if size > QUERY_BYTES_MAX:
                    break
                if not (response := await self._respond(await _read(stream, size), over_tcp=True)):
                    break
                await stream.send_all(len(response).to_bytes(2) + response)
        self._connections.pop(scope, None)

    async def _reply(self, udp: trio.socket.SocketType, data: bytes, sender: Any) -> None:
        if response := await self._respond(data, over_tcp=False):
            with suppress(OSError):
                await udp.sendto(response, sender)
        self._queries -= 1

    async def _respond(self, data: bytes, over_tcp: bool) -> bytes | None:
        try:
            return await self._zone.respond(data, over_tcp)
        except Exception:  # anyone may send a query, so none may stop the node
            log.exception("a bug in Overlay spoiled a DNS answer; the node carries on")
            return None


async def _read(stream: trio.SocketStream, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := await stream.receive_some(size - len(data))):
            raise EOFError
        data += more
    return data
