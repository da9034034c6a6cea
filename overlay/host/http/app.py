"""Answers a request from the route table: access, bounded bodies, JSON and errors."""

import logging
import re
from collections.abc import AsyncIterator, Mapping
from functools import cache, partial
from http import HTTPStatus
from math import inf

import h11
import msgspec
import trio

from overlay.client import WAIT_S, WAIT_S_MAX
from overlay.core.errors import InputError, NotFound, OverlayError, Unreachable
from overlay.host.agent import Agent
from overlay.host.http.access import authorize
from overlay.host.http.api import routes
from overlay.host.http.messages import Refusal, Request, Response
from overlay.host.http.openapi import Failure, describe
from overlay.host.http.readiness import Readiness
from overlay.host.http.routing import JSON_LINES, LongLived, Route
from overlay.host.monitoring.routes import MonitoringRoutes

BODY_TIMEOUT_S = 30
KEEP_ALIVE_S = 10

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_STATUSES = {
    InputError: HTTPStatus.BAD_REQUEST,
    NotFound: HTTPStatus.NOT_FOUND,
    Unreachable: HTTPStatus.SERVICE_UNAVAILABLE,
    OverlayError: HTTPStatus.CONFLICT,
}

log = logging.getLogger(__name__)


class App:
    def __init__(self, agent: Agent, token: str, readiness: Readiness) -> None:
        self._agent = agent
        self._token = token
        self._readiness = readiness
        monitoring = MonitoringRoutes(agent)
        self._pages = {
            "/metrics": monitoring.metrics,
            "/healthz": monitoring.health,
            "/sd": monitoring.discover,
            "/openapi.json": _openapi,
            "/v1/openapi.json": _openapi,
        }

    async def __call__(self, request: Request) -> Response:
        try:
            return await self._dispatch(request)
        except Refusal as refusal:
            return _json(Failure(str(refusal)), refusal.status, refusal.headers)
        except OverlayError as error:
            return _json(Failure(str(error), error.code), _status(error))
        except (trio.BrokenResourceError, h11.RemoteProtocolError):  # from reading the body
            raise
        except Exception:
            log.exception("a bug in Overlay spoiled a request; the node carries on")
            failure = Failure("a bug in Overlay spoiled this request; see the node's log")
            return _json(failure, HTTPStatus.INTERNAL_SERVER_ERROR)

    async def _dispatch(self, request: Request) -> Response:
        if request.path.startswith("/v1"):  # before routing, so that no route can be left open
            authorize(request, self._token)
        method = "GET" if request.method == "HEAD" else request.method
        if page := self._pages.get(request.path):
            if method != "GET":
                raise _unrouted(["GET"])
            return await page(request)
        found = routes.at(request.path)
        if method not in found:
            raise _unrouted(list(found))
        return await _answer(self._agent, self._readiness, *found[method], request)


@cache
def _description() -> Response:
    return _json(describe(routes))


async def _openapi(_: Request) -> Response:
    return _description()


def _unrouted(allowed: list[str]) -> Refusal:
    status = HTTPStatus.METHOD_NOT_ALLOWED if allowed else HTTPStatus.NOT_FOUND
    headers = {"Allow": ", ".join(allowed)} if allowed else {}
    return Refusal(status, f"{status.phrase}; /openapi.json lists the routes", headers)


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


async def _answer(
    agent: Agent, readiness: Readiness, route: Route, in_path: dict[str, str], request: Request
) -> Response:
    body = await _read_body(request, route.body_bytes_max)
    arguments = route.bind(in_path, request.query, body)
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
        return Response(HTTPStatus.OK, _HEADERS | {"Content-Type": JSON_LINES}, lines)
    return _json(result)._replace(on_sent=route.afterwards and partial(route.afterwards, agent))


async def _read_body(request: Request, bytes_max: int) -> bytes:
    body = bytearray()
    with trio.move_on_after(BODY_TIMEOUT_S):
        async for chunk in request.body:
            body += chunk
            if len(body) > bytes_max:
                raise Refusal(
                    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                    f"a request's body may have {bytes_max:,} bytes; send less at a time",
                )
        return bytes(body)
    raise Refusal(HTTPStatus.REQUEST_TIMEOUT, f"send the body within {BODY_TIMEOUT_S} s")


def _patience_s(request: Request) -> int:
    """From the `Prefer` header of RFC 7240."""
    match = re.search(r"\bwait=([0-9]{1,9})", request.headers.get("prefer", ""))
    return min(int(match[1]), WAIT_S_MAX) if match else WAIT_S


def _status(error: Exception) -> int:
    statuses = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return next(statuses, HTTPStatus.BAD_REQUEST)


def _json(
    content: object, status: int = HTTPStatus.OK, headers: Mapping[str, str] = {}
) -> Response:
    headers = {**_HEADERS, **headers, "Content-Type": "application/json"}
    return Response(status, headers, msgspec.json.encode(content))
