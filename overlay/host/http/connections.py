"""Serves each connection through h11, within bounds.

No client can hold a connection for ever, keep others out, delay the node's stop, or bring the
server down: each step of a connection has a deadline, and its failure is its own.
"""

import logging
import ssl
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from http import HTTPStatus
from urllib.parse import parse_qsl, unquote
from wsgiref.handlers import format_date_time

import h11
import trio

from overlay.host.http.messages import Application, Request, Response

CONNECTIONS_MAX = 128
HEAD_BYTES_MAX = 256 * 1024
"""Room for the longest expression, percent-encoded."""
IDLE_S = 5
"""For a client to send a request's head, or the rest of a body that was not wanted."""
TRANSFER_S = 30
"""For a client to read the answer, or the next part of a stream."""
REQUEST_S = 600

_CLOSE = {"Connection": "close"}

log = logging.getLogger(__name__)


class Connections:
    def __init__(self, application: Application) -> None:
        self._application = application
        self._open: dict[trio.CancelScope, str] = {}
        """The peer's address for each connection, least recently used first."""

    async def serve(self, tls: ssl.SSLContext | None, stream: trio.SocketStream) -> None:
        scope = trio.CancelScope()

        def allow(seconds: float) -> None:
            scope.deadline = trio.current_time() + seconds
            if scope in self._open:
                self._open[scope] = self._open.pop(scope)

        try:
            connection = _Connection(stream, tls, allow)
            self._admit(scope, connection.peer)
            with scope:
                await connection.converse(self._application)
        except (OSError, trio.BrokenResourceError, h11.RemoteProtocolError):
            log.debug("an HTTP connection broke", exc_info=True)
        except Exception:
            log.exception("a bug in Overlay spoiled an HTTP connection; the node carries on")
        finally:
            self._open.pop(scope, None)

    def _admit(self, scope: trio.CancelScope, peer: str) -> None:
        """When full, close the least recently used connection of the peer that has the most."""
        if len(self._open) >= CONNECTIONS_MAX:
            held = Counter(self._open.values())
            victim = max(self._open, key=lambda each: held[self._open[each]])
            del self._open[victim]
            victim.cancel()
        self._open[scope] = peer


class _Connection(AsyncIterator[bytes]):
    """To iterate over it is to read the body of the current request."""

    def __init__(
        self, stream: trio.SocketStream, tls: ssl.SSLContext | None, allow: Callable[[float], None]
    ) -> None:
        self.peer: str = stream.socket.getpeername()[0]
        self._own: str = stream.socket.getsockname()[0]
        self._over_tls = tls is not None
        self._stream: trio.abc.Stream = (
            trio.SSLStream(stream, tls, server_side=True, https_compatible=True) if tls else stream
        )
        self._allow = allow
        self._http = h11.Connection(h11.SERVER, HEAD_BYTES_MAX)

    async def converse(self, application: Application) -> None:
        http = self._http
        while True:
            self._allow(IDLE_S)
            try:
                if not isinstance(head := await self._next_event(), h11.Request):
                    return
                self._allow(REQUEST_S)
                response = await application(self._request(head))
            except h11.RemoteProtocolError as error:
                return await self._respond(Response(error.error_status_hint, _CLOSE, b""))
            await self._respond(response, with_body=head.method != b"HEAD")
            self._allow(IDLE_S)
            async for _ in self:  # closing on unread data could take the answer from the client
                pass
            if (http.our_state, http.their_state) != (h11.DONE, h11.DONE):
                return
            http.start_next_cycle()

    async def __anext__(self) -> bytes:
        if self._http.they_are_waiting_for_100_continue:
            go_on = h11.InformationalResponse(status_code=HTTPStatus.CONTINUE, headers=[])
            await self._send(go_on)
        if self._http.their_state is h11.SEND_BODY:
            event = await self._next_event()
            if isinstance(event, h11.Data):
                return event.data
        raise StopAsyncIteration

    def _request(self, head: h11.Request) -> Request:
        path, _, query = head.target.decode().partition("?")
        return Request(
            head.method.decode(),
            unquote(path),
            dict(parse_qsl(query, keep_blank_values=True)),
            {name.decode(): value.decode("latin-1") for name, value in head.headers},
            self._over_tls,
            self.peer,
            self._own,
            body=self,
        )

    async def _respond(self, response: Response, with_body: bool = True) -> None:
        status, body = HTTPStatus(response.status), response.body
        headers = {"Date": format_date_time(time.time()), **response.headers}
        if self._http.they_are_waiting_for_100_continue:  # there is no telling if its body follows
            headers |= _CLOSE
        if isinstance(body, bytes):
            headers["Content-Length"] = str(len(body))
        head = h11.Response(status_code=status, reason=status.phrase, headers=[*headers.items()])
        self._allow(TRANSFER_S)
        if not with_body:
            await self._send(head, h11.EndOfMessage())
        elif isinstance(body, bytes):
            await self._send(head, h11.Data(body), h11.EndOfMessage())
        else:
            await self._send(head)
            await self._send_stream(body)
        if response.on_sent:
            response.on_sent()

    async def _send_stream(self, chunks: AsyncIterator[bytes]) -> None:
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._cancel_on_hang_up, nursery.cancel_scope)
                async for chunk in chunks:
                    self._allow(TRANSFER_S)
                    await self._send(h11.Data(chunk))
                await self._send(h11.EndOfMessage())
                nursery.cancel_scope.cancel()
        except* trio.BrokenResourceError:
            self._http.send_failed()

    async def _cancel_on_hang_up(self, scope: trio.CancelScope) -> None:
        """Anything else that comes is the client's next request, which waits its turn."""
        data = await self._stream.receive_some()
        self._http.receive_data(bytes(data))
        if not data:
            scope.cancel()

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(bytes(await self._stream.receive_some()))
        return event

    async def _send(self, *events: h11.Event) -> None:
        await self._stream.send_all(b"".join(self._http.send(event) or b"" for event in events))
