"""Health checks of this host's services. One by TCP or HTTP goes to the service's own endpoint."""

import os
import socket
import struct
from collections.abc import Mapping
from contextlib import suppress

import h11
import trio

from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest
from overlay.host.network.addresses import HostPort
from overlay.host.programs.process import run_process, trouble
from overlay.host.programs.settings import CheckSettings
from overlay.registry.records import Check, Service

_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


async def probe(check: Check, service: Service, allowed: Mapping[str, CheckSettings]) -> str | None:
    """Why it fails, or None. A command that the settings do not allow raises `InputError`."""
    if check.kind == "command":
        return await _run_command(check, allowed)
    try:
        async with await trio.open_tcp_stream(service.address, service.port) as stream:
            if check.kind == "http":
                return await _get(stream, HostPort(service.address, service.port), check.words[0])
            # As HAProxy does: it takes two packets fewer, and leaves no socket in TIME_WAIT.
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            return None
    except (OSError, UnicodeError, trio.BrokenResourceError, h11.ProtocolError) as error:
        return _cause(error)


async def _get(stream: trio.SocketStream, host_port: HostPort, path: str) -> str | None:
    """A redirect passes, and is not followed."""
    http = h11.Connection(h11.CLIENT)
    headers = [("Host", str(host_port)), ("User-Agent", "overlay-check"), ("Connection", "close")]
    request = h11.Request(method="GET", target=path, headers=headers)
    await stream.send_all(http.send(request) + http.send(h11.EndOfMessage()))
    while not isinstance(event := http.next_event(), h11.Response):
        if event is h11.NEED_DATA:
            http.receive_data(await stream.receive_some())
    with trio.move_on_after(0.2), suppress(trio.BrokenResourceError):
        async for _ in stream:  # to hang up on an unread body would put errors in its log
            pass
    return None if event.status_code < 400 else f"it answered with status {event.status_code}"


async def _run_command(check: Check, allowed: Mapping[str, CheckSettings]) -> str | None:
    name, *arguments = check.words
    if (command := allowed.get(name)) is None:
        hint = suggest(name, allowed) if allowed else "define it under [checks]"
        raise InputError(f"the host's settings have no check called {quote(name)}; {hint}")
    if refusal := command.refusal(f"checks.{name}", arguments):
        raise InputError(refusal)
    return trouble(await run_process([*command.run, *arguments], command.timeout))


def _cause(error: BaseException) -> str:
    """trio wraps the system's error, and groups those of several addresses."""
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    if error.__cause__:
        return _cause(error.__cause__)
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return str(error)[:200] or "the connection broke"
