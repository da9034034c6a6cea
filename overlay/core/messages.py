"""The messages of the core."""

from typing import Annotated

from msgspec import Meta

from overlay.core.contact import Contact
from overlay.core.wire import Message, Natural

PAGE_MAX = 24
"""Contacts in one reply: as many as fit in a datagram."""
FRAGMENT_BYTES = 1024
FRAGMENTS_MAX = 1536
"""Enough for the largest message, on a path that is both narrow and relayed."""
RESEND_MAX = 64
WRAPPER_BYTES = 96
"""The most that a fragment or a relay adds to the bytes that it carries."""

FragmentIndex = Annotated[int, Meta(ge=0, lt=FRAGMENTS_MAX)]


class Hello(Message, tag=0):
    """Asks who is there. It changes nothing at the receiver, who may be unable to answer."""


class Welcome(Message, tag=1):
    """Answers a hello, or any datagram meant for another boot. Its frame names the present one."""


class Ping(Message, tag=2):
    """Asks for a sign of life."""


class Pong(Message, tag=3):
    """A reply with nothing more to say."""


class FindNodes(Message, tag=4):
    """Asks for the `count` contacts nearest to `target`, after the `skip` nearest."""

    target: Natural
    count: Annotated[int, Meta(ge=1, le=PAGE_MAX)]
    skip: Natural = 0


class Nodes(Message, tag=5):
    """Table entries laid end to end, nearest first."""

    entries: bytes


class NameConflict(Message, tag=6):
    """Tells a node that a greater contact than its own goes by its name."""

    contact: Contact


class Goodbye(Message, tag=7):
    """The sender is leaving."""


class Fragment(Message, tag=8):
    """One piece of a frame that is too large for a datagram."""

    transfer: int
    index: FragmentIndex
    total: Annotated[int, Meta(ge=2, le=FRAGMENTS_MAX)]
    data: Annotated[bytes, Meta(max_length=FRAGMENT_BYTES)]


class Resend(Message, tag=9):
    """Asks again for the pieces that did not arrive."""

    transfer: int
    indices: Annotated[list[FragmentIndex], Meta(max_length=RESEND_MAX)]


class Rejoin(Message, tag=10):
    """Another overlay has come to light. The receiver should look for its neighbours there."""

    guide: Contact


class Relay(Message, tag=11):
    """Asks the receiver to pass a frame on to the boot that it is for."""

    boot: bytes
    frame: bytes


class Relayed(Message, tag=12):
    """A frame that the sender passes on for another node."""

    frame: bytes


class PathTest(Message, tag=13):
    """Always sent directly. Step 1 answers step 0, and step 2 tells that the answer arrived."""

    step: Annotated[int, Meta(ge=0, le=2)]


class MtuProbe(Message, tag=14):
    """Fills a datagram, as does its answer, to learn whether large ones get through."""

    is_answer: bool
    padding: bytes


class Narrow(Message, tag=15):
    """Asks for small datagrams only."""
