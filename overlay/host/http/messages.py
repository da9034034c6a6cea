"""A request and a response, as the routes see them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple

from overlay.core.errors import OverlayError


class Request(NamedTuple):
    method: str
    path: str
    """With its percent-encoding undone."""
    query: dict[str, str]
    headers: Mapping[str, str]
    """By names in lower case."""
    over_tls: bool
    peer: str
    own: str
    """The address of ours that the peer connected to."""
    body: AsyncIterator[bytes]


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes | AsyncIterator[bytes]
    on_sent: Callable[[], object] | None = None


class Refusal(OverlayError):
    """A request that breaks a rule of HTTP itself, or of access."""

    def __init__(self, status: HTTPStatus, cause: str, headers: Mapping[str, str] = {}) -> None:
        super().__init__(cause)
        self.status = status
        self.headers = headers


Application = Callable[[Request], Awaitable[Response]]
