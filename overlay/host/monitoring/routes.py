"""The read-only routes, which need no token: `/metrics`, `/healthz` and `/sd`."""

from collections.abc import Mapping
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING

import msgspec

from overlay.core.errors import InputError, Unreachable
from overlay.core.wording import quote, suggest
from overlay.expr import parse
from overlay.host.agent import Agent
from overlay.host.http.messages import Request, Response
from overlay.host.monitoring.targets import Targets, TooManyQueries
from overlay.host.network.addresses import PORT_MAX

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
SD_PARAMETERS = ("where", "port", "service")


class MonitoringRoutes:
    """prometheus_client is loaded by the first scrape, as many nodes never get one."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._targets = Targets(agent)

    @cached_property
    def _registry(self) -> "CollectorRegistry":
        from overlay.host.monitoring.metrics import build_registry

        return build_registry(self._agent)

    async def metrics(self, request: Request) -> Response:
        import gzip

        from prometheus_client import generate_latest

        page = generate_latest(self._registry)
        headers = {"Content-Type": TEXT_FORMAT, "Vary": "Accept-Encoding"}
        if "gzip" in request.headers.get("accept-encoding", ""):
            page, headers["Content-Encoding"] = gzip.compress(page), "gzip"
        return Response(HTTPStatus.OK, headers, page)

    async def health(self, _: Request) -> Response:
        node = self._agent.local
        if not node.cut_off:
            return _text("ok", HTTPStatus.OK)
        cause = "cut off from the fleet" if node.membership.joined else "not joined yet"
        return _text(cause, HTTPStatus.SERVICE_UNAVAILABLE)

    async def discover(self, request: Request) -> Response:
        try:
            groups = await self._targets.find(*_read_query(request.query))
        except InputError as error:
            return _text(error, HTTPStatus.BAD_REQUEST)
        except TooManyQueries as error:
            return _text(error, HTTPStatus.TOO_MANY_REQUESTS)
        except Unreachable as error:
            return _text(error, HTTPStatus.SERVICE_UNAVAILABLE)
        headers = {"Content-Type": "application/json"}
        return Response(HTTPStatus.OK, headers, msgspec.json.encode(groups))


def _read_query(query: Mapping[str, str]) -> tuple[str, int | None, str | None]:
    """A misspelt `where` is refused, since ignoring it would select every host."""
    for name in query:
        if name not in SD_PARAMETERS:
            raise InputError(f"unknown parameter {quote(name)}; {suggest(name, SD_PARAMETERS)}")
    where, port, service = map(query.get, SD_PARAMETERS)
    if port is not None and not (port.isdecimal() and len(port) <= 5 and 0 < int(port) <= PORT_MAX):
        raise InputError(f"port must be a number from 1 to 65535, not {quote(port)}")
    return parse("true" if where is None else where).text, int(port) if port else None, service


def _text(message: object, status: HTTPStatus) -> Response:
    headers = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
    return Response(status, headers, f"{message}\n".encode())
