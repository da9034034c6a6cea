"""Who a node is and where to reach it, as fixed-width bytes that are decoded only when used.

    id (8) | incarnation (4) | boot (8) | flags (1) | IPv6 or mapped IPv4 address (16) | port (2)

The id is the hash of the node's name, and the boot is drawn afresh at each start. Of two contacts
with one id, the greater bytes are the newer: a boot raises its incarnation whenever its flags or
its address change. Incarnation 0 marks a guest: a node that is still checking whether its name is
free, and that nobody may put in a table.
"""

from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from ipaddress import IPv6Address, ip_address
from struct import Struct
from typing import Annotated, Final, TypeAlias, TypeVar

from msgspec import Meta

ID_BYTES: Final = 8
ID_BITS: Final = 8 * ID_BYTES
BOOT_BYTES = 8
CONTACT_BYTES: Final = 39
INCARNATION_MAX = 2**32 - 1
SHARED_MAX = 1 << 18

ID: Final = slice(0, 8)
INCARNATION: Final = slice(8, 12)
BOOT: Final = slice(12, 20)
FLAGS: Final = 20
ADDRESS: Final = slice(21, CONTACT_BYTES)

WILL_NOT_LEAD: Final = 0x01
"""Among the flags: the host has set `tree.lead` to false."""
UNDIALABLE: Final = 0x02
"""The address is that of the host's home, which passes datagrams on to it."""
UNWELL: Final = 0x04
"""The host loses many datagrams, or is short of CPU."""

Contact: TypeAlias = Annotated[bytes, Meta(min_length=CONTACT_BYTES, max_length=CONTACT_BYTES)]
Address: TypeAlias = bytes

T = TypeVar("T", bytes, int)
_MAPPED_IPV4 = bytes(10) + b"\xff\xff"
_unpack_id: Final = Struct(">Q").unpack_from


def hash_id(name: str | bytes) -> int:
    """The place of a name or key in the id space."""
    data = name.encode() if isinstance(name, str) else name
    return int.from_bytes(blake2b(data, digest_size=ID_BYTES).digest())


def make_contact(
    node_id: int, incarnation: int, boot: bytes, address: Address, flags: int = 0
) -> Contact:
    return node_id.to_bytes(ID_BYTES) + incarnation.to_bytes(4) + boot + bytes([flags]) + address


shared: Final[Callable[[T], T]] = lru_cache(maxsize=SHARED_MAX)(lambda value: value)
"""One object for equal contacts, or ids, so that emulated nodes do not each store a copy."""


def id_of(contact: Contact) -> int:
    node_id: int = _unpack_id(contact)[0]
    return node_id


def incarnation_of(contact: Contact) -> int:
    return int.from_bytes(contact[INCARNATION])


def is_guest(contact: Contact) -> bool:
    return contact[INCARNATION] == b"\0\0\0\0"


def leads_willingly(contact: Contact) -> bool:
    return not contact[FLAGS] & (WILL_NOT_LEAD | UNDIALABLE | UNWELL)


def is_dialable(contact: Contact) -> bool:
    return not contact[FLAGS] & UNDIALABLE


def pack_address(host: str, port: int) -> Address:
    ip = ip_address(host)
    prefix = _MAPPED_IPV4 if ip.version == 4 else b""
    return prefix + ip.packed + port.to_bytes(2)


def unpack_address(address: Address) -> tuple[str, int]:
    ip = IPv6Address(address[:16])
    return str(ip.ipv4_mapped or ip), int.from_bytes(address[16:])


def format_address(address: Address) -> str:
    host, port = unpack_address(address)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
