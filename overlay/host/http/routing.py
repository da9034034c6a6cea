"""The typed route table, from which both the server and its OpenAPI description are made.

A route is an async function of the agent. Its other parameters come from the path where that names
them, and otherwise from the query (GET and DELETE) or the JSON body. msgspec checks them against
their annotations, and encodes the result; NaN and infinity become null. A route that returns an
async iterator streams its items, one a line.
"""

import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest

Function = TypeVar("Function", bound=Callable[..., Awaitable[Any]])
S = TypeVar("S")
T = TypeVar("T")
Joining = Literal["wait", "wait, then answer anyway", "answer"]

BODY_BYTES_MAX = 1024 * 1024
JSON_LINES = "application/x-ndjson"
PATH_PARAMETER = re.compile(r"\{(\w+)\}")


class LongLived(AsyncIterator[T]):
    """A stream that may be quiet for hours. Cancelling a read of it must lose nothing."""

    def __init__(self, items: AsyncIterator[S], convert: Callable[[S], T]) -> None:
        self._items: AsyncIterator[Any] = items
        self._convert: Callable[[Any], T] = convert

    async def __anext__(self) -> T:
        return self._convert(await anext(self._items))


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    function: Callable[..., Awaitable[Any]]
    while_joining: Joining
    afterwards: Callable[..., object] | None
    """Called with the agent once the answer has been sent."""
    body_bytes_max: int
    in_path: type[msgspec.Struct]
    arguments: type[msgspec.Struct]
    result: Any
    streams: bool

    @property
    def has_body(self) -> bool:
        return self.method not in ("GET", "DELETE")

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Keys and names may hold slashes and newlines."""
        return re.compile(PATH_PARAMETER.sub(r"(?P<\1>.*)", self.path), re.DOTALL)

    def bind(self, path: dict[str, str], query: dict[str, str], body: bytes) -> dict[str, Any]:
        """The function's arguments, or an InputError."""
        try:
            if self.has_body:
                _refuse_unknown(query, ())
                rest = msgspec.json.decode(body or b"{}", type=self.arguments)
            else:
                _refuse_unknown(query, self.arguments.__struct_fields__)
                rest = msgspec.convert(query, self.arguments, strict=False)
            named = msgspec.convert(path, self.in_path, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{self.method} {self.path}: {error}; see /openapi.json") from None
        return msgspec.structs.asdict(named) | msgspec.structs.asdict(rest)


class Routes(list[Route]):
    def at(self, path: str) -> dict[str, tuple[Route, dict[str, str]]]:
        """By method, the first route that fits the path, with the parameters in that path."""
        return {
            route.method: (route, match.groupdict())
            for route in reversed(self)
            if path.startswith(route.path.partition("{")[0])
            and (match := route.pattern.fullmatch(path))
        }

    def add(
        self,
        method: str,
        path: str,
        while_joining: Joining = "wait",
        afterwards: Callable[..., object] | None = None,
        body_bytes_max: int = BODY_BYTES_MAX,
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            signature = inspect.signature(function)
            _, *parameters = signature.parameters.values()
            named = PATH_PARAMETER.findall(path)
            title = function.__name__.title().replace("_", "")
            in_path = _struct(f"{title}Path", [p for p in parameters if p.name in named])
            rest = _struct(f"{title}Request", [p for p in parameters if p.name not in named])
            result = signature.return_annotation
            if streams := get_origin(result) is AsyncIterator:
                (result,) = get_args(result)
            route = Route(
                method,
                path,
                function,
                while_joining,
                afterwards,
                body_bytes_max,
                in_path,
                arguments=rest,
                result=result,
                streams=streams,
            )
            self.append(route)
            return function

        return register


def about(description: str, **constraints: Any) -> msgspec.Meta:
    """Describes a parameter or a field, inside `Annotated`."""
    return msgspec.Meta(description=description, **constraints)


def _struct(name: str, parameters: list[inspect.Parameter]) -> type[msgspec.Struct]:
    fields = [
        (p.name, p.annotation, msgspec.NODEFAULT if p.default is p.empty else p.default)
        for p in parameters
    ]
    return msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)


def _refuse_unknown(query: dict[str, str], known: tuple[str, ...]) -> None:
    for name in query:
        if name not in known:
            raise InputError(f"unknown query parameter {quote(name)}; {suggest(name, known)}")
