"""The HTTP server, over loopback. Its clock stands still, but for the jumps that a trial makes."""

from base64 import b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from trio.testing import MockClock, wait_all_tasks_blocked

from overlay import statedir
from overlay.files.snapshot import Row, pack
from overlay.host.http.connections import Connections
from overlay.host.http.messages import Response

from .kit import ANY_PORT, KIB, MIB, Curbed, Trial, dense, real_node

STATUS, PATCH, CHECK = "GET /v1/status", "PATCH /v1/attributes", "POST /v1/policies/check"
ANSWER_BYTES = 64 * MIB
"""More than the sockets' buffers hold."""


def served(call: Callable[..., Awaitable[object]], rate: float = 0) -> Callable[[int], object]:
    """`call` is given a way to connect to a real node, and the size."""

    async def use(size: int) -> None:
        clock = trio.lowlevel.current_clock()
        async with real_node(http=ANY_PORT):
            connect = partial(trio.open_tcp_stream, *statedir.read_listening(Path("state")))
            clock.rate = rate
            try:
                await call(connect, size)
            finally:
                clock.rate = 1  # starting and stopping wait on timers

    return lambda size: trio.run(use, size, clock=MockClock(1))


def head(request: str, body_bytes: int = 0, size: int = 0) -> bytes:
    token = statedir.read_token(Path("state"))
    fields = f"Host: h\r\nAuthorization: Bearer {token}\r\nContent-Length: {body_bytes}\r\nNote: "
    text = f"{request} HTTP/1.1\r\nPrefer: wait=0\r\n{fields}"
    return text.ljust(size - 4, "x").encode() + b"\r\n\r\n"


async def wait(seconds: float) -> None:
    """All but an instant of them."""
    await wait_all_tasks_blocked(0.1)
    trio.lowlevel.current_clock().jump(seconds - 0.001)
    await wait_all_tasks_blocked(0.1)


async def ask(stream: trio.SocketStream, data: bytes, refusal: bytes = b"") -> None:
    """Expects 200, or else the refusal: a status, or nothing for a closed connection."""
    status = b""
    with suppress(trio.BrokenResourceError):
        await stream.send_all(data)
    with suppress(trio.BrokenResourceError):
        status = (await stream.receive_some())[9:12]
    if status == refusal:
        raise Curbed(status.decode() or "closed")
    assert status == b"200", status


async def connections(connect, count: int) -> None:
    streams = []
    for _ in range(count):
        streams.append(await connect())
        await wait_all_tasks_blocked(0.01)
    assert not any(stream.socket.is_readable() for stream in streams[1:]), "a fresh one was closed"
    await ask(streams[0], head(STATUS))


async def long_head(connect, size: int) -> None:
    await ask(await connect(), head(STATUS, size=size), b"431")


async def long_body(request: str, around: tuple[str, str, str], connect, size: int) -> None:
    await ask(await connect(), head(request, size) + dense(size, *around).encode(), b"413")


async def long_snapshot(connect, size: int) -> None:
    """Its records have a KiB each, and take under 2,000 bytes of the body."""
    file = pack(Row("", f"{number:07}", "", bytes(KIB), None) for number in range(size // 2000))
    body = (b'{"base64": "%s"}' % b64encode(file)).ljust(size)
    await ask(await connect(), head("POST /v1/snapshot", size) + body, b"413")


async def slow_head(connect, seconds: int) -> None:
    await (stream := await connect()).send_all(head(STATUS)[:-2])
    await wait(seconds)
    await ask(stream, b"\r\n")


async def slow_body(connect, seconds: int) -> None:
    body = b'{"attributes": {}}'
    await (stream := await connect()).send_all(head(PATCH, len(body)))
    await wait(seconds)
    await ask(stream, body, b"408")


async def idle(connect, seconds: int) -> None:
    await ask(stream := await connect(), head(STATUS))
    await wait(seconds)
    if stream.socket.is_readable():
        await stream.receive_some()  # the rest of the first answer
    await ask(stream, head(STATUS))


async def slow_answer(work_s: int, reading_s: int) -> None:
    """No route of a lone node works so long or says so much, so the server gets one that does."""

    async def app(_request) -> Response:
        await trio.sleep(work_s - 0.5)
        return Response(200, {}, bytes(ANSWER_BYTES))

    serve = partial(trio.serve_tcp, partial(Connections(app).serve, None), 0, host="127.0.0.1")
    async with trio.open_nursery() as nursery:
        [listener] = await nursery.start(serve)
        stream = await trio.open_tcp_stream(*listener.socket.getsockname())
        await stream.send_all(b"GET / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n")
        await wait(work_s)
        await wait(reading_s)
        received = sum([len(chunk) async for chunk in stream])
        nursery.cancel_scope.cancel()
    if received < ANSWER_BYTES:
        raise Curbed("closed")


REMOVALS = '{"attributes": {', '"a@": null, ', '"a": 1}}'
POLICIES = (
    '{"files": {',
    """ "@": "name = 'p@'\\n[[ensure]]\\nfile = '/@'", """,
    """ "": "name='p'"}}""",
)

ROWS = {
    "Connections": [Trial("connections", 128, served(connections))],
    "A request's head": [
        Trial("bytes", 256 * KIB, served(long_head), beyond=65 * KIB),
        Trial("seconds", 5, served(slow_head)),
    ],
    "A request's body": [
        Trial("bytes", MIB, served(partial(long_body, PATCH, REMOVALS))),
        Trial("bytes of policies", 8 * MIB, served(partial(long_body, CHECK, POLICIES))),
        Trial("bytes of a snapshot", 8 * MIB, served(long_snapshot, rate=1)),
        Trial("seconds", 30, served(slow_body)),
    ],
    "Working on a request": [
        Trial("seconds", 600, lambda n: trio.run(slow_answer, n, 1, clock=MockClock())),
    ],
    "Reading an answer": [
        Trial("seconds", 30, lambda n: trio.run(slow_answer, 1, n, clock=MockClock())),
    ],
    "An idle connection": [Trial("seconds", 5, served(idle))],
}
