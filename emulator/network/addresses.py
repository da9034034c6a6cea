"""Emulated addresses. Each spells out its machine's number, so that any rank can route it.

fd | private (1) | zeros (6) | moves so far (4) | machine (4) | port (2)
"""

import re

from overlay.core.contact import Address

PORT = 7400
ANY = re.compile(rb"\xfd[\0\1]\0{6}.{10}", re.DOTALL)


def address_of(number: int, moves: int = 0, port: int = PORT, private: bool = False) -> Address:
    network = bytes([0xFD, private]) + moves.to_bytes(10)
    return network + number.to_bytes(4, signed=True) + port.to_bytes(2)


def number_of(address: Address) -> int:
    """The machine that has, or had, this address, be it its own or its NAT's."""
    return int.from_bytes(address[12:16], signed=True)


def is_routable(address: Address) -> bool:
    return bool(ANY.fullmatch(address)) and not address[1]
