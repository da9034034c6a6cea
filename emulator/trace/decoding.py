"""Turns datagrams into what a person can read: names for kinds, fields and contacts."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import FieldInfo, fields

from emulator.network import addresses
from overlay.core import wire
from overlay.core.contact import CONTACT_BYTES, Address, format_address
from overlay.core.fragments import HELD_FRAGMENTS_MAX
from overlay.core.messages import Fragment
from overlay.core.wire import Frame, Message, kind_name
from overlay.tree.messages import Encoded


def kind_of(body: object) -> str:
    return kind_name(type(body)) if isinstance(body, Message) else "undecodable"


@cache
def _fields(kind: type[Struct]) -> tuple[FieldInfo, ...]:
    return fields(kind)


class Decoder:
    def __init__(self, kinds: tuple[type[Message], ...]) -> None:
        self.names: list[str] = []
        """Of the hosts, by their machines' numbers."""
        self._decode = wire.frame_decoder(kinds).decode

    def frame(self, datagram: bytes) -> Frame[Any]:
        """A body that no node would accept, such as one of a kind that none serves, is a list."""
        try:
            return self._decode(datagram)
        except wire.DECODE_ERRORS:
            return wire.decode(datagram, Frame[Any])

    def name(self, address: Address) -> str:
        number = addresses.number_of(address)
        known = addresses.ANY.fullmatch(address) and 0 <= number < len(self.names)
        return self.names[number] if known else format_address(address)

    def readable(self, value: object) -> object:
        """A message, or a part of one, as JSON can hold it."""
        if isinstance(value, Fragment):  # its data is shown once the whole is there
            return {"transfer": value.transfer, "index": value.index, "total": value.total}
        if isinstance(value, Struct):
            return {each.name: self._field(value, each) for each in _fields(type(value))}
        if isinstance(value, Mapping):
            return {str(self.readable(key)): self.readable(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.readable(item) for item in value]
        if not isinstance(value, bytes):
            return value
        hosts = self._hosts_in(value)
        return hosts[0] if hosts and len(value) == CONTACT_BYTES else hosts or value.hex()

    def _field(self, message: Struct, field: FieldInfo) -> object:
        value = getattr(message, field.name)
        if field.type == Encoded:
            return self.readable({key: wire.decode(each, object) for key, each in value.items()})
        if field.type is bytes:  # no single contact, even if it holds just one
            return self._hosts_in(value) or value.hex()
        return self.readable(value)

    def _hosts_in(self, packed: bytes) -> list[str]:
        """A contact ends with an address, and so does each of a table's entries."""
        found = addresses.ANY.findall(packed)
        whole = found and packed.endswith(found[-1])
        return [self.name(address) for address in found] if whole else []


class Reassembly:
    """Puts fragments together. Past its bound, it forgets the oldest unfinished transfer."""

    def __init__(self) -> None:
        self._transfers: dict[object, dict[int, bytes]] = {}
        self._held = 0

    def add(self, route: object, piece: Fragment) -> bytes | None:
        """The whole frame, if this was the last piece that was missing on this route."""
        key = route, piece.transfer
        pieces = self._transfers.setdefault(key, {})
        self._held += piece.index not in pieces
        pieces[piece.index] = piece.data
        if len(pieces) == piece.total:
            self._held -= len(self._transfers.pop(key))
            return b"".join(data for _, data in sorted(pieces.items()))
        while self._held > HELD_FRAGMENTS_MAX:
            self._held -= len(self._transfers.pop(next(iter(self._transfers))))
        return None
