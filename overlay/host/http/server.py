"""The HTTP server: `/v1` for the commands, and the monitoring routes, on the node's own loop."""

import errno
import logging
import socket
import ssl
from contextlib import AsyncExitStack
from functools import cache, partial
from typing import TYPE_CHECKING

import trio

from overlay import statedir
from overlay.core.errors import InputError, Unreachable
from overlay.host.agent import Agent
from overlay.host.http.access import keep_token, tls_context
from overlay.host.http.readiness import Readiness
from overlay.host.network.addresses import (
    HTTP_PORT,
    HostPort,
    is_temporary,
    is_wildcard,
    parse_host_port,
)

if TYPE_CHECKING:
    from overlay.host.http.connections import Connections

HTTPS_PORT = 7402
BACKLOG = 128
_DEFAULT = HostPort("127.0.0.1", HTTP_PORT)

log = logging.getLogger(__name__)


async def serve_http(
    agent: Agent, task_status: trio.TaskStatus[dict[str, HostPort]] = trio.TASK_STATUS_IGNORED
) -> None:
    """Serve until cancelled. Gives `task_status` the local address of each scheme."""
    settings, directory = agent.settings, agent.settings.state_dir
    wanted: dict[str, tuple[HostPort, ssl.SSLContext | None]] = {
        "http": (parse_host_port(settings.http, HTTP_PORT), None)
    }
    if settings.https and settings.tls_cert:
        tls = tls_context(settings.tls_cert, settings.tls_key)
        wanted["https"] = parse_host_port(settings.https, HTTPS_PORT), tls
    async with AsyncExitStack() as stack:
        listeners = {
            scheme: await _listen(scheme, host_port, stack)
            for scheme, (host_port, _) in wanted.items()
        }
        host_ports = {scheme: _reach(each[0]) for scheme, each in listeners.items()}
        try:
            token = keep_token(directory)
            stack.enter_context(statedir.listening(directory, *host_ports["http"]))
        except OSError as error:
            raise InputError(f"{error.filename or directory}: {error.strerror}") from None
        connections = cache(partial(_load, agent, token, Readiness(agent.local)))

        async def serve(tls: ssl.SSLContext | None, stream: trio.SocketStream) -> None:
            try:
                await connections().serve(tls, stream)
            except OSError as error:  # such as having no descriptor left with which to import
                log.error("cannot load the HTTP routes: %s", error)

        async with trio.open_nursery() as nursery:
            for scheme, (_, context) in wanted.items():
                nursery.start_soon(trio.serve_listeners, partial(serve, context), listeners[scheme])
                log.info("serving %s://%s", scheme, host_ports[scheme])
            task_status.started(host_ports)


def _load(agent: Agent, token: str, readiness: Readiness) -> "Connections":
    """For the first connection, as many nodes never get one."""
    from overlay.host.http.app import App
    from overlay.host.http.connections import Connections

    return Connections(App(agent, token, readiness))


async def _listen(
    setting: str, host_port: HostPort, stack: AsyncExitStack
) -> list[trio.SocketListener]:
    try:
        listeners = await trio.open_tcp_listeners(
            host_port.port, host=host_port.host or None, backlog=BACKLOG
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE and (setting, host_port) == ("http", _DEFAULT):
            log.warning(
                "%s is in use, so HTTP takes a free port; choose one with --http", host_port
            )
            return await _listen(setting, host_port._replace(port=0), stack)
        kind = Unreachable if is_temporary(error) else InputError
        raise kind(
            f"{setting}: cannot listen on {host_port}: {error.strerror}; "
            "choose a free port, on an address of this host"
        ) from None
    return [await stack.enter_async_context(listener) for listener in listeners]


def _reach(listener: trio.SocketListener) -> HostPort:
    """Where a program on this host connects."""
    host, port, *_ = listener.socket.getsockname()
    if is_wildcard(host):
        host = "::1" if listener.socket.family == socket.AF_INET6 else "127.0.0.1"
    return HostPort(host, port)
