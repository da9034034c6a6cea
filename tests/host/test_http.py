"""The HTTP server: who may call it, what it describes, and what slow clients cannot do to it."""

import json
import socket
import ssl
import stat
import subprocess
from contextlib import AsyncExitStack, closing
from http.client import HTTPConnection, HTTPSConnection

import pytest
import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate

from overlay import statedir
from overlay.core.errors import InputError
from overlay.host.http import app, connections
from overlay.host.http.access import keep_token
from overlay.host.http.api import routes
from overlay.host.http.messages import Request
from overlay.host.http.readiness import Readiness
from overlay.host.http.routing import BODY_BYTES_MAX
from tests.support.hosts import open_fleet

HTTP = "127.0.0.1:0"
SIGNER = Ed25519PrivateKey.generate()
POLICY = f"?signer={SIGNER.public_key().public_bytes_raw().hex()}&name=p"
QUERIES = {
    "/v1/policies/text": POLICY,
    "/v1/policies/first-turn": POLICY,
    "/v1/aggregate": "?expr=count()",
    "/v1/jobs": "?name=a&value=1",
    "/v1/job-attributes/{id}": "?name=a",
}


def place(agent):
    return statedir.read_listening(agent.settings.state_dir)


def bearer(agent):
    return {"Authorization": f"Bearer {statedir.read_token(agent.settings.state_dir)}"}


async def call(agent, method, target, body=None, headers=None, connection=None):
    def exchange():
        with closing(connection or HTTPConnection(*place(agent), timeout=20)) as open_one:
            open_one.request(method, target, body, bearer(agent) if headers is None else headers)
            response = open_one.getresponse()
            return response.status, response.read()

    return await trio.to_thread.run_sync(exchange)


async def begin(agent, line, *headers):
    """Send the head of a request, and no more."""
    stream = await trio.open_tcp_stream(*place(agent))
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    lines = [f"{line} HTTP/1.1", "Host: node", *map(": ".join, bearer(agent).items()), *headers]
    await stream.send_all("\r\n".join([*lines, "", ""]).encode())
    return stream


@pytest.fixture
async def agent(tmp_path):
    async with open_fleet(tmp_path, 1, http=HTTP) as fleet:
        yield fleet.agents[0]


async def test_all_of_v1_needs_the_token_and_monitoring_does_not(agent):
    for route in routes:
        assert (await call(agent, route.method, route.path, headers={}))[0] == 401
    right = bearer(agent)["Authorization"]
    for wrong in (right[:-1], right + "x", "Bearer ", "Bearer é", right.replace("Bearer", "Basic")):
        assert (await call(agent, "GET", "/v1/status", headers={"Authorization": wrong}))[0] == 401
    for path in ("/metrics", "/healthz", "/sd", "/openapi.json"):
        assert (await call(agent, "GET", path, headers={}))[0] == 200


@pytest.mark.parametrize(
    ("peer", "scheme", "status"),
    [
        ("192.0.2.9", "http", 403),
        ("::ffff:192.0.2.9", "http", 403),
        ("192.0.2.9", "https", 200),
        ("192.0.2.1", "http", 200),
        ("::ffff:127.0.0.1", "http", 200),
    ],
)
async def test_another_host_needs_tls(agent, peer, scheme, status):
    async def no_body():
        yield b""

    headers = {"authorization": "Bearer secret", "x-forwarded-proto": "https"}
    over_tls = scheme == "https"
    request = Request("GET", "/v1/status", {}, headers, over_tls, peer, "192.0.2.1", no_body())
    application = app.App(agent, "secret", Readiness(agent.local))
    assert (await application(request)).status == status


async def test_tls(tmp_path, program):
    certificate, key = tmp_path / "node.crt", tmp_path / "node.key"
    options = "req -x509 -nodes -newkey ed25519 -subj /CN=node -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl", "openssl"), *options.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    tls = {"https": f"{host}:{port}", "tls_cert": certificate, "tls_key": key}
    async with open_fleet(tmp_path, 1, http=HTTP, **tls) as fleet:
        (agent,) = fleet.agents
        with pytest.raises(ConnectionError):
            await call(agent, "GET", "/v1/status", connection=HTTPConnection(host, port))
        trust = ssl.create_default_context(cafile=certificate)
        secure = HTTPSConnection(host, port, context=trust)
        assert (await call(agent, "GET", "/v1/status", connection=secure))[0] == 200
        assert (await call(agent, "GET", "/v1/status", headers={}, connection=secure))[0] == 401
        with pytest.raises(InputError, match="PEM"):
            await fleet.start("other", http=HTTP, **tls | {"tls_key": certificate})
        with pytest.raises(InputError, match="cannot listen"):
            await fleet.start("other", http=HTTP, **tls)


@pytest.mark.parametrize(("directory", "file"), [(0o700, 0o600), (0o755, 0o600), (0o750, 0o640)])
def test_the_token_lasts_and_is_shared_only_with_a_group(tmp_path, directory, file):
    tmp_path.chmod(directory)
    token, path = keep_token(tmp_path), tmp_path / statedir.TOKEN_FILE
    path.chmod(0o666)
    assert keep_token(tmp_path) == token
    assert stat.S_IMODE(path.stat().st_mode) == file
    path.write_text("")
    with pytest.raises(InputError, match="delete the file"):
        keep_token(tmp_path)


async def test_the_description_is_valid_and_true(agent):
    description = json.loads((await call(agent, "GET", "/v1/openapi.json"))[1])
    validate(description)
    await agent.handle.put("k", b"\xff")
    await agent.handle.jobs.add("j", {"a": 1})
    await agent.handle.policies.publish('name = "p"', SIGNER)
    await agent.handle.services.register("s", 1, {"a": 1.5})
    await agent.handle.set_attributes({"odd": float("nan")})
    for route in (route for route in routes if route.method == "GET" and not route.streams):
        query = QUERIES.get(route.path, "")
        status, body = await call(agent, "GET", route.path.format(key="k", id="j") + query)
        described = description["paths"][route.path]["get"]["responses"][str(status)]
        schema = described["content"]["application/json"]["schema"]
        OAS31Validator(description | schema).validate(json.loads(body))


async def test_bad_requests_are_explained(agent):
    for method, target, body, status, advice in (
        ("GET", "/v1/hosts?were=true", None, 400, "did you mean 'where'"),
        ("GET", "/v1/hosts?limit=many", None, 400, "limit"),
        ("GET", "/v1/aggregate", None, 400, "expr"),
        ("PUT", "/v1/records/k", b"\xff", 400, "malformed"),
        ("PUT", "/v1/records/k", "{}", 400, "either"),
        ("PUT", "/v1/records/k?ttl=5", '{"value": ""}', 400, "ttl"),
        ("PUT", "/v1/records/k", " " * (BODY_BYTES_MAX + 1), 413, "bytes"),
        ("PATCH", "/v1/attributes", '{"attributes": {"a": NaN}}', 400, "malformed"),
        ("PATCH", "/v1/attributes", '{"attributes": {"a": [1]}}', 400, "array"),
        ("GET", "/v1/nothing", None, 404, "Not Found; /openapi.json lists"),
        ("POST", "/v1/status", None, 405, "/openapi.json lists"),
    ):
        got, answer = await call(agent, method, target, body)
        assert got == status and advice in json.loads(answer)["error"], (target, answer)


async def test_slow_clients_hold_up_neither_the_overlay_nor_others_nor_the_stop(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(connections, "CONNECTIONS_MAX", 8)
    async with AsyncExitStack() as streams, open_fleet(tmp_path, 2, http=HTTP) as fleet:
        busy, other = fleet.agents
        await busy.handle.put("big", b"\1" * 65536)
        writers = [await begin(busy, "PUT /v1/records/k", "Content-Length: 9") for _ in range(12)]
        reader = await begin(busy, "GET /v1/records/big")
        again = (
            "GET /v1/records/big HTTP/1.1\r\nHost: node\r\nAuthorization: {Authorization}\r\n\r\n"
        )
        await reader.send_all(again.format(**bearer(busy)).encode() * 100)  # 40 MB, never read
        for stream in (*writers, reader):
            streams.push_async_callback(stream.aclose)
        await trio.sleep(0.5)

        await other.handle.put("k", "through")
        assert json.loads((await call(busy, "GET", "/v1/records/k"))[1])["value"] == "through"
        assert (await other.handle.aggregate("count()", "true")).value == 2
        with trio.fail_after(connections.TRANSFER_S / 3):
            assert await is_closed(writers[0])
            await fleet.crash(busy)


async def test_a_body_that_never_comes_times_out(agent, monkeypatch):
    monkeypatch.setattr(app, "BODY_TIMEOUT_S", 0.05)
    async with await begin(agent, "PUT /v1/records/k", "Content-Length: 9") as stream:
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 408")


async def test_a_connection_has_a_deadline(agent, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_S", 0.05)
    async with await trio.open_tcp_stream(*place(agent)) as stream:
        await stream.send_all(b"GET /met")
        with trio.fail_after(4):
            assert await is_closed(stream)


async def test_head_gets_no_body_and_the_connection_goes_on(agent):
    async with await begin(agent, "HEAD /healthz") as stream:
        await stream.send_all(b"DELETE /healthz HTTP/1.1\r\nHost: n\r\nConnection: close\r\n\r\n")
        first, second, _ = b"".join([chunk async for chunk in stream]).split(b"\r\n\r\n")
    assert first.startswith(b"HTTP/1.1 200") and b"Content-Length: 3" in first
    assert second.startswith(b"HTTP/1.1 405") and b"Allow: GET" in second


async def test_a_client_that_asks_leave_to_send_a_body_gets_it(agent):
    head = "PUT /v1/records/k", "Transfer-Encoding: chunked", "Expect: 100-continue"
    async with await begin(agent, *head) as stream:
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 100")
        await stream.send_all(b'9\r\n{"value":\r\n4\r\n"v"}\r\n0\r\n\r\n')
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 200")
    assert await agent.handle.get("k") == "v"


async def test_what_is_not_http_is_refused(agent):
    async with await begin(agent, "GET / /") as stream:
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 400")
        assert await is_closed(stream)


async def test_a_stream_ends_when_its_client_hangs_up(agent):
    async with await begin(agent, "GET /v1/event-changes") as stream:
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 200")
        await stream.send_eof()
        with trio.fail_after(app.KEEP_ALIVE_S / 2):
            while not await is_closed(stream):
                pass


async def test_a_bug_in_a_route_is_logged_and_answered(agent, monkeypatch, caplog):
    monkeypatch.setattr(agent.handle, "attributes", None)
    status, body = await call(agent, "GET", "/v1/attributes")
    assert status == 500 and b"log" in body and "a bug in Overlay" in caplog.text
    caplog.clear()


async def is_closed(stream):
    try:
        return await stream.receive_some() == b""
    except trio.BrokenResourceError:
        return True
