"""Whoever makes a request. It is never compiled, so that any class can mix it in."""

from overlay.core.contact import Contact
from overlay.core.wire import Message


class Caller:
    """Hears what became of a request: maybe `on_slow`, then `on_reply` or `on_timeout`."""

    __slots__ = ()

    def on_reply(self, peer: Contact, reply: Message) -> None:
        """The reply may be of any kind. Raise `Malformed` to have it treated as a timeout."""

    def on_slow(self, peer: Contact) -> None:
        """The first try got no reply in time."""

    def on_timeout(self, peer: Contact) -> None:
        """No reply came. The peer may still be alive: `Endpoint.has_failed` tells."""


NOBODY = Caller()
