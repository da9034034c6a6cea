"""The wire format: one msgpack array a datagram, validated as it is decoded.

    [version, sender's contact, receiver's boot, exchange, stamp, clock, [kind, field, ...]]

A release may add kinds, and may append fields that have defaults, without a new version: a node
ignores fields past those it knows, and drops kinds that it does not know.
"""

from collections.abc import Hashable
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, Final, Generic, TypeVar, cast

import msgspec

from overlay.core.contact import Contact
from overlay.core.errors import InputError

VERSION: Final = 2
DATAGRAM_BYTES_MAX: Final = 1200
ENVELOPE_BYTES: Final = 32
"""What sealing adds to each datagram. The emulator charges it too."""
FRAME_BYTES_MAX: Final = DATAGRAM_BYTES_MAX - ENVELOPE_BYTES
USER_TAGS = range(128, 2**31)

Natural = Annotated[int, msgspec.Meta(ge=0)]
Body = TypeVar("Body")


class Malformed(Exception):
    """A peer sent something invalid. Handlers may raise it; the datagram is counted and dropped."""

    reason = "malformed"


class UnknownKind(Malformed):
    reason = "unknown_kind"

    def __init__(self, tag: int) -> None:
        self.tag = tag


class UnknownVersion(Malformed):
    reason = "unknown_version"


class Message(msgspec.Struct, array_like=True, gc=False):
    """Subclasses take an integer `tag` that no other kind has. Those below 128 are the project's.

    Give each list and dict a `max_length`, which is checked before anything is allocated.
    """


class Frame(msgspec.Struct, Generic[Body], array_like=True, gc=False):
    version: Annotated[int, msgspec.Meta(ge=VERSION, le=VERSION)]
    sender: Contact
    receiver_boot: bytes
    exchange: Annotated[int, msgspec.Meta(gt=-(2**63), lt=2**63 - 1)]
    """Positive in a request, negated in its reply, and zero where no reply is wanted."""
    stamp: Natural
    """The asker's clock, echoed in the reply, so that even a late reply measures a round trip."""
    clock: Natural
    """The sender's reading of the fleet's clock."""
    body: Body


class _Versioned(msgspec.Struct, array_like=True):
    version: int


class _Tagged(msgspec.Struct, array_like=True):
    kind: int


M = TypeVar("M", bound=Message)

encode = msgspec.msgpack.Encoder().encode
_peek = msgspec.msgpack.Decoder(Frame[_Tagged]).decode

DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def decode(data: bytes, expected: type[Body]) -> Body:
    """Decode and validate bytes that a peer nested in a message."""
    try:
        value: Body = _decoder(cast(Hashable, expected)).decode(data)
    except DECODE_ERRORS as error:
        raise Malformed(str(error)) from None
    return value


def expect(reply: Message, kind: type[M]) -> M:
    """The reply, if it is of that kind. The endpoint takes any other for a timeout."""
    if not isinstance(reply, kind):
        raise Malformed(f"expected {kind.__name__}, not {type(reply).__name__}")
    return reply


def peek(frame: bytes) -> Frame[_Tagged]:
    """A frame, with nothing of its message but the kind."""
    try:
        return _peek(frame)
    except DECODE_ERRORS as error:
        raise Malformed(str(error)) from None


@cache
def _decoder(expected: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(expected)


@cache
def frame_decoder(kinds: tuple[type[Message], ...]) -> msgspec.msgpack.Decoder[Frame[Message]]:
    """One call decodes a frame whose body is any of these kinds."""
    _check_tags(kinds)
    return _decoder(Frame[reduce(or_, kinds)])  # type: ignore[misc]


@cache
def kind_name(kind: type[Message]) -> str:
    """The service and the class, as in `dht.Write`. The user's service is named by its module."""
    packages = kind.__module__.split(".")
    service = packages[1] if packages[0] == "overlay" else packages[-1]
    return f"{service}.{kind.__name__}"


def _check_tags(kinds: tuple[type[Message], ...]) -> None:
    names: dict[object, str] = {}
    for kind in kinds:
        tag, name = kind.__struct_config__.tag, f"{kind.__module__}.{kind.__qualname__}"
        if not (name.startswith("overlay.") or (isinstance(tag, int) and tag in USER_TAGS)):
            raise InputError(
                f"the message {name} has the tag {tag!r}; give it a whole number from "
                f"{USER_TAGS.start} up, as lower ones are Overlay's"
            )
        if tag in names:
            raise InputError(f"{names[tag]} and {name} both have the tag {tag}; change one")
        names[tag] = name


def diagnose(datagram: bytes, kinds: tuple[type[Message], ...]) -> Malformed:
    """Why a datagram did not decode: a newer release must not look like a broken one."""
    try:
        if decode(datagram, _Versioned).version != VERSION:
            return UnknownVersion()
        kind = peek(datagram).body.kind
    except Malformed as error:
        return error
    known = any(kind == known.__struct_config__.tag for known in kinds)
    return Malformed() if known else UnknownKind(kind)
