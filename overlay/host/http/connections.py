"""Accepts connections and hands each to hypercorn, within bounds that hypercorn does not set.

No client can hold a connection for ever, keep others out, delay the node's stop, or bring the
server down: each connection has a deadline, and its failure is its own.

hypercorn's public `serve` cannot give that. It accepts any number of connections, keeps one whose
client never reads its answer, and does not stop while it has such a client. So this module uses
hypercorn's class for one connection, and pyproject.toml allows only one minor version.
"""

import logging
import ssl
from collections import Counter
from typing import cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ASGIFramework, ConnectionState
from starlette.types import ASGIApp, Message, Receive, Scope, Send

CONNECTIONS_MAX = 128
HEAD_BYTES_MAX = 256 * 1024
"""Room for the longest expression, percent-encoded."""
IDLE_S = 5
TRANSFER_S = 30
"""For a client to send a request's head, and again to read the answer."""
REQUEST_S = 600

log = logging.getLogger(__name__)


class Connections:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._open: dict[trio.CancelScope, str] = {}
        """The peer's address for each connection, least recently used first."""
        self._context = WorkerContext(max_requests=None)
        self._config = config = Config()
        config.errorlog = log
        config.include_server_header = False
        config.keep_alive_timeout = config.ssl_handshake_timeout = IDLE_S
        config.h11_max_incomplete_size = HEAD_BYTES_MAX
        config.h2_max_concurrent_streams = 1  # so that connections bound requests too

    async def serve(self, tls: ssl.SSLContext | None, stream: trio.SocketStream) -> None:
        scope = trio.CancelScope(deadline=trio.current_time() + TRANSFER_S)
        try:
            self._admit(scope, stream.socket.getpeername()[0])
            with scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_close_when_cancelled, stream)
                    await self._converse(scope, tls, stream)
                    scope.cancel()
        except Exception:
            log.debug("an HTTP connection broke", exc_info=True)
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

    async def _converse(
        self, limit: trio.CancelScope, tls: ssl.SSLContext | None, stream: trio.SocketStream
    ) -> None:
        async def timed_app(scope: Scope, receive: Receive, send: Send) -> None:
            async def timed_send(message: Message) -> None:
                self._allow(limit, TRANSFER_S)
                await send(message)

            self._allow(limit, REQUEST_S)
            await self._app(scope, receive, timed_send)

        app = ASGIWrapper(cast(ASGIFramework, timed_app))
        outer = tls and trio.SSLStream(stream, tls, server_side=True, https_compatible=True)
        either = cast("trio.SSLStream[trio.SocketStream]", outer or stream)
        await TCPServer(app, self._config, self._context, ConnectionState({}), either)

    def _allow(self, scope: trio.CancelScope, seconds: float) -> None:
        scope.deadline = trio.current_time() + seconds
        if scope in self._open:
            self._open[scope] = self._open.pop(scope)


async def _close_when_cancelled(stream: trio.SocketStream) -> None:
    """hypercorn shields its writes from cancellation, so only closing the socket ends them."""
    try:
        await trio.sleep_forever()
    finally:
        stream.socket.close()
