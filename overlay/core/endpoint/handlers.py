"""Which kinds of message an endpoint decodes, and who handles each."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from overlay.core import wire
from overlay.core.contact import Contact
from overlay.core.wire import Frame, Message

M = TypeVar("M", bound=Message)
Reply = Callable[[Message], None]
Kinds = tuple[type[Message], ...]


@cache
def _extended(kinds: Kinds, more: Kinds) -> Kinds:
    """Emulated nodes all take the same steps, and so share the results."""
    return tuple(dict.fromkeys((*kinds, *more)))


class Handlers:
    __slots__ = ("_decode", "_deferred", "_handlers", "_on_demand", "kinds")

    _decode: Callable[[bytes], Frame[Message]]

    def __init__(self) -> None:
        self.kinds: Kinds = ()
        """The messages that it decodes."""
        self._handlers: dict[type[Message], Callable[[Contact, Any], Message | None]] = {}
        self._deferred: dict[type[Message], Callable[[Contact, Any, Reply], object]] = {}
        self._on_demand: dict[range, Callable[[], object]] = {}

    def serve(
        self,
        kind: type[M],
        handler: Callable[[Contact, M], Message | None],
        *replies: type[Message],
    ) -> None:
        """Handle one kind of message. `replies` are the kinds that the handler may return."""
        self.decode_too(kind, *replies)
        self._handlers[kind] = handler

    def serve_later(
        self, kind: type[M], handler: Callable[[Contact, M, Reply], object], *replies: type[Message]
    ) -> None:
        """As `serve`, for a handler that calls its last argument when it has the reply."""
        self.decode_too(kind, *replies)
        self._deferred[kind] = handler

    def serve_on_demand(self, tags: range, load: Callable[[], object]) -> None:
        """Call `load`, which must `serve` these kinds, when the first of them arrives."""
        self._on_demand[tags] = load

    def decode_too(self, *more: type[Message]) -> None:
        self.kinds = _extended(self.kinds, more)
        self._decode = wire.frame_decoder(self.kinds).decode

    def _load(self, tag: int) -> bool:
        """Load the service that was put off until this kind arrived. False if there is none."""
        for tags in self._on_demand:
            if tag in tags:
                self._on_demand.pop(tags)()
                return True
        return False
