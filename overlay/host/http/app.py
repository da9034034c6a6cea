"""Serves a route table as a Starlette application: access, bounded bodies, JSON and errors."""

import re
from collections.abc import AsyncIterator, Sequence
from functools import cache, partial
from http import HTTPStatus
from math import inf

import msgspec
import trio
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import BaseRoute
from starlette.routing import Route as Endpoint
from starlette.types import ASGIApp, Receive, Scope, Send

from overlay.client import WAIT_S, WAIT_S_MAX
from overlay.core.errors import InputError, NotFound, OverlayError, Unreachable
from overlay.host.agent import Agent
from overlay.host.http.access import authorize
from overlay.host.http.openapi import Failure, describe
from overlay.host.http.routing import JSON_LINES, PATH_PARAMETER, LongLived, Route
from overlay.node import Node

BODY_TIMEOUT_S = 30
JOIN_POLL_S = 0.02
KEEP_ALIVE_S = 10
SETTLING_PERIODS = 3

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_STATUSES = {
    InputError: HTTPStatus.BAD_REQUEST,
    NotFound: HTTPStatus.NOT_FOUND,
    Unreachable: HTTPStatus.SERVICE_UNAVAILABLE,
    OverlayError: HTTPStatus.CONFLICT,
}


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # keys and names may hold slashes and newlines


register_url_convertor("any_text", _AnyText())


def build_app(
    agent: Agent, token: str, routes: Sequence[Route], unguarded: Sequence[BaseRoute]
) -> Starlette:
    readiness = _Readiness(agent.local)
    description = cache(partial(describe, routes))

    async def openapi(_: Request) -> Response:
        return _json(description())

    endpoints = [
        Endpoint(
            PATH_PARAMETER.sub(r"{\1:any_text}", route.path),
            partial(_answer, agent, readiness, route),
            methods=[route.method],
        )
        for route in routes
    ]
    described = [Endpoint(path, openapi) for path in ("/openapi.json", "/v1/openapi.json")]
    return Starlette(
        routes=[*unguarded, *endpoints, *described],
        middleware=[Middleware(_Guard, token)],
        exception_handlers=dict.fromkeys(
            (OverlayError, HTTPException, ClientDisconnect), _on_failure
        ),
    )


class _Guard:
    """Stands before the router, so that no route under `/v1` can be left open by mistake."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["path"].startswith("/v1"):
            try:
                authorize(HTTPConnection(scope), self._token)
            except HTTPException as refusal:
                app = _failure(refusal)
        await app(scope, receive, send)


class _Readiness:
    """Makes requests wait until a new node has joined, and its totals count the hosts that it
    knows.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._joined_at = 0
        node.membership.on_joined.append(self._on_joined)

    async def wait(self, patience_s: int) -> None:
        with trio.move_on_after(patience_s):
            while not self._is_over():
                await trio.sleep(JOIN_POLL_S)

    def _on_joined(self) -> None:
        self._joined_at = self._node.runtime.now

    def _is_over(self) -> bool:
        node, tree = self._node, self._node.settings.tree
        if not node.membership.joined:
            return False
        counted = (node.tree.fleet_size() or 0) > len(node.membership.table)
        overdue = node.runtime.now - self._joined_at >= SETTLING_PERIODS * tree.period
        return counted or overdue or tree.shape == "none"


class _Lines(AsyncIterator[bytes]):
    """A stream's items as JSON. A failure becomes its last line.

    While a `LongLived` stream is quiet, spaces keep its connection open; they begin the next line.
    """

    def __init__(self, first: object, rest: AsyncIterator[object]) -> None:
        self._ready = [first]
        self._rest = rest
        self._quiet_s = KEEP_ALIVE_S if isinstance(rest, LongLived) else inf
        self._failed = False

    async def __anext__(self) -> bytes:
        if self._failed:
            raise StopAsyncIteration
        try:
            with trio.move_on_after(self._quiet_s) as quiet:
                item = self._ready.pop() if self._ready else await anext(self._rest)
            if quiet.cancelled_caught:
                return b" "
        except OverlayError as error:
            item, self._failed = {"error": str(error), "status": _status(error)}, True
        return msgspec.json.encode(item) + b"\n"


async def _answer(agent: Agent, readiness: _Readiness, route: Route, request: Request) -> Response:
    body = await _read_body(request, route.body_bytes_max)
    arguments = route.bind(request.path_params, dict(request.query_params), body)
    if route.while_joining != "answer":
        await readiness.wait(_patience_s(request))
    if route.while_joining == "wait" and not agent.local.membership.joined:
        raise Unreachable(
            f"{agent.local.name} has not joined its fleet yet; check its --join addresses, "
            "its key and the firewall"
        )
    result = await route.function(agent, **arguments)
    if route.streams:  # the first item comes before the head, so that bad input gets its status
        lines = _Lines(await anext(result), result)
        return StreamingResponse(lines, headers=_HEADERS, media_type=JSON_LINES)
    response = _json(result)
    if route.afterwards:
        response.background = BackgroundTask(route.afterwards, agent)
    return response


async def _read_body(request: Request, bytes_max: int) -> bytes:
    body = bytearray()
    with trio.move_on_after(BODY_TIMEOUT_S):
        async for chunk in request.stream():
            body += chunk
            if len(body) > bytes_max:
                raise HTTPException(
                    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                    f"a request's body may have {bytes_max:,} bytes; send less at a time",
                )
        return bytes(body)
    raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, f"send the body within {BODY_TIMEOUT_S} s")


def _patience_s(request: Request) -> int:
    """From the `Prefer` header of RFC 7240."""
    match = re.search(r"\bwait=([0-9]{1,9})", request.headers.get("Prefer", ""))
    return min(int(match[1]), WAIT_S_MAX) if match else WAIT_S


async def _on_failure(_: Request, error: Exception) -> Response:
    return _failure(error)


def _failure(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        unrouted = error.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
        advice = "; /openapi.json lists the routes" if unrouted else ""
        response = _json(Failure(error.detail + advice), error.status_code)
        response.headers.update(error.headers or {})
        return response
    code = error.code if isinstance(error, OverlayError) else None
    return _json(Failure(str(error), code), _status(error))


def _status(error: Exception) -> int:
    statuses = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return next(statuses, HTTPStatus.BAD_REQUEST)


def _json(content: object, status: int = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(content), status, _HEADERS, "application/json")
