"""The format of a snapshot: JSON lines, between a header and a checksum.

    {"type": "overlay-snapshot", "version": 1}
    {"type": "namespace", "name": "leases", "replicas": 5, "ttl_s": null}
    {"type": "record", "namespace": "", "key": "motd", "sub": "", "base64": "aGk=", "ttl_s": null}
    {"type": "end", "keys": 1, "sha256": "..."}

The checksum is of the lines as this module encodes them, so line endings do not matter.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Annotated, TypeAlias

import msgspec
from msgspec import Meta, Struct

from overlay.core.errors import InputError

VERSION = 1
LINE_BYTES_MAX = 256 * 1024

Lifetime = Annotated[float, Meta(gt=0)]


class Header(Struct, tag="overlay-snapshot"):
    version: int


class Space(Struct, tag="namespace", forbid_unknown_fields=True):
    name: str
    replicas: int | None
    ttl_s: Lifetime | None


class Row(Struct, tag="record", forbid_unknown_fields=True):
    namespace: str
    key: str
    sub: str
    data: bytes = msgspec.field(name="base64")
    ttl_s: Lifetime | None
    """What was left when it was read."""


class End(Struct, tag="end", forbid_unknown_fields=True):
    keys: int
    sha256: str


Item: TypeAlias = Space | Row
Line: TypeAlias = Header | Space | Row | End


class Checksum:
    """Is shown every item in order, and then makes the last line."""

    def __init__(self) -> None:
        self._digest = sha256()
        self._keys = 0
        self._last: tuple[str, str] | None = None

    def add(self, item: Item) -> None:
        self._digest.update(encode(item))
        if isinstance(item, Row) and not is_index_key(item.key):
            self._keys += (item.namespace, item.key) != self._last
            self._last = item.namespace, item.key

    def end(self) -> End:
        return End(self._keys, self._digest.hexdigest())


def is_index_key(key: str) -> bool:
    """The job directory's index is saved with the jobs, but is none of the user's keys."""
    return key.startswith(".job-index/")


def encode(line: Line) -> bytes:
    return msgspec.json.encode(line) + b"\n"


def pack(items: Iterable[Item]) -> bytes:
    """A whole snapshot of these items."""
    checksum, lines = Checksum(), [encode(Header(VERSION))]
    for item in items:
        checksum.add(item)
        lines.append(encode(item))
    return b"".join([*lines, encode(checksum.end())])


def check(lines: Iterable[bytes], source: str) -> int:
    """The number of keys in a snapshot. Raises InputError unless it is whole."""
    checksum = Checksum()
    for item in read(lines, source):
        checksum.add(item)
    return checksum.end().keys


def read(lines: Iterable[bytes], source: str) -> Iterator[Item]:
    """The items. Damage may show only after the last, so `check` before acting on any."""
    numbered = ((number, text) for number, text in enumerate(lines, 1) if text.strip())
    _check_header(next(numbered, (0, b""))[1], source)
    checksum = Checksum()
    for number, text in numbered:
        try:
            line: Item | End = msgspec.json.decode(text, type=Space | Row | End)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise _damaged(source, f"line {number}: {error}") from None
        if isinstance(line, End):
            if line != checksum.end():
                raise _damaged(source, "its checksum does not match")
            if surplus := next(numbered, None):
                raise _damaged(source, f"line {surplus[0]}: there is more after the end")
            return
        checksum.add(line)
        yield line
    raise _damaged(source, "it is cut short")


def _check_header(text: bytes, source: str) -> None:
    try:
        header = msgspec.json.decode(text.decode("utf-8-sig"), type=Header | End)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        header = None
    if not isinstance(header, Header):
        raise InputError(f"{source}: not a snapshot; make one with `overlay snapshot save`")
    if header.version != VERSION:
        raise InputError(
            f"{source}: a snapshot of format {header.version}, and this release reads format "
            f"{VERSION}; upgrade Overlay"
        )


def _damaged(source: str, how: str) -> InputError:
    return InputError(f"{source}: {how}; the snapshot is damaged, so nothing was restored")
