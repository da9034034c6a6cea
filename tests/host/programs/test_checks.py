"""Health checks, against servers on loopback."""

from functools import partial

import pytest
import trio

from overlay.core.errors import InputError
from overlay.host.programs.checks import probe
from overlay.host.programs.settings import CheckSettings
from overlay.registry.records import Check, Service

ALLOWED = {"exists": CheckSettings(("/usr/bin/test", "-e"), arguments="/[a-z]+")}


def at(port):
    return Service("web", "n0", "127.0.0.1", port, {})


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 204 OK\r\n\r\n", None),
        (b"HTTP/1.0 302 Found\r\nLocation: /elsewhere\r\n\r\n", None),
        (b"HTTP/1.1 503 Busy\r\n\r\n", "status 503"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "status line"),
        (b"", ""),
    ],
)
async def test_http_goes_by_the_status(nursery, reply, cause):
    requests = []

    async def answer(stream):
        requests.append(await stream.receive_some())
        await stream.send_all(reply)

    (listener,) = await nursery.start(partial(trio.serve_tcp, answer, 0, host="127.0.0.1"))
    failure = await probe(Check("http", ("/up?a=1",)), at(listener.socket.getsockname()[1]), {})
    assert failure is None if cause is None else cause in failure
    assert [each.split(b"\r\n")[0] for each in requests] == [b"GET /up?a=1 HTTP/1.1"]


async def test_tcp_needs_a_listener():
    with trio.socket.socket() as server:
        await server.bind(("127.0.0.1", 0))
        assert await probe(Check("tcp"), at(server.getsockname()[1]), {}) == "Connection refused"
        server.listen()
        assert await probe(Check("tcp"), at(server.getsockname()[1]), {}) is None


async def test_a_command_must_be_in_the_settings():
    assert await probe(Check("command", ("exists", "/usr")), at(1), ALLOWED) is None
    assert await probe(Check("command", ("exists", "/none")), at(1), ALLOWED) == "it exited with 1"
    for words, cause in (("/bin/true",), "no check called"), (("exists", "-o"), "arguments"):
        with pytest.raises(InputError, match=cause):
            await probe(Check("command", words), at(1), ALLOWED)
