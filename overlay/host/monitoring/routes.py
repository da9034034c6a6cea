"""The read-only routes, which need no token: `/metrics`, `/healthz` and `/sd`."""

from http import HTTPStatus

import msgspec
from prometheus_client import generate_latest
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from overlay.core.errors import InputError, Unreachable
from overlay.core.wording import quote, suggest
from overlay.expr import parse
from overlay.host.agent import Agent
from overlay.host.monitoring.metrics import build_registry
from overlay.host.monitoring.targets import Targets, TooManyQueries
from overlay.host.network.addresses import PORT_MAX

TEXT_FORMAT = "text/plain; version=0.0.4"
SD_PARAMETERS = ("where", "port", "service")


def routes(agent: Agent) -> list[Route]:
    """Every endpoint is async, as starlette would run others in a thread, away from the node."""
    registry, targets = build_registry(agent), Targets(agent)

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type=TEXT_FORMAT)

    async def health(_: Request) -> Response:
        if not agent.local.cut_off:
            return _text("ok", HTTPStatus.OK)
        cause = "cut off from the fleet" if agent.local.membership.joined else "not joined yet"
        return _text(cause, HTTPStatus.SERVICE_UNAVAILABLE)

    async def discover(request: Request) -> Response:
        try:
            groups = await targets.find(*_read_query(request))
        except InputError as error:
            return _text(error, HTTPStatus.BAD_REQUEST)
        except TooManyQueries as error:
            return _text(error, HTTPStatus.TOO_MANY_REQUESTS)
        except Unreachable as error:
            return _text(error, HTTPStatus.SERVICE_UNAVAILABLE)
        return Response(msgspec.json.encode(groups), media_type="application/json")

    return [
        Route("/metrics", metrics, middleware=[Middleware(GZipMiddleware)]),
        Route("/healthz", health),
        Route("/sd", discover),
    ]


def _read_query(request: Request) -> tuple[str, int | None, str | None]:
    """A misspelt `where` is refused, since ignoring it would select every host."""
    for name in request.query_params:
        if name not in SD_PARAMETERS:
            raise InputError(f"unknown parameter {quote(name)}; {suggest(name, SD_PARAMETERS)}")
    where, port, service = map(request.query_params.get, SD_PARAMETERS)
    if port is not None and not (port.isdecimal() and len(port) <= 5 and 0 < int(port) <= PORT_MAX):
        raise InputError(f"port must be a number from 1 to 65535, not {quote(port)}")
    return parse("true" if where is None else where).text, int(port) if port else None, service


def _text(message: object, status: HTTPStatus) -> Response:
    return PlainTextResponse(f"{message}\n", status, {"X-Content-Type-Options": "nosniff"})
