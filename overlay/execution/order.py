"""An order: a command and its audience, signed with the key that also signs policies."""

from collections.abc import Sequence
from typing import Annotated

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta, Struct

from overlay.core import wire
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND

ORDER_BYTES_MAX = 8 * 1024
TIMEOUT_MAX_S = 3600
SIGNATURE_BYTES = 64
SIGNING_CONTEXT = b"overlay order 1\0"
"""Keeps a signature from meaning anything elsewhere, and gives the format's version."""


class Order(Struct, array_like=True, frozen=True):
    signer: Annotated[bytes, Meta(min_length=32, max_length=32)]
    stamp: Annotated[int, Meta(ge=0, lt=2**62)]
    """A fresh reading of the fleet's clock. With the rest, it tells one order from another."""
    words: Annotated[tuple[str, ...], Meta(min_length=1)]
    """The name of a command in a host's settings, and its arguments."""
    where: str
    timeout: Annotated[int, Meta(gt=0, le=TIMEOUT_MAX_S * SECOND)]


def sign(
    key: Ed25519PrivateKey, stamp: int, words: Sequence[str], where: str, timeout_s: float
) -> bytes:
    if isinstance(words, str) or not words or not all(isinstance(word, str) for word in words):
        raise InputError('give a command as a list of words, as in ["service", "status"]')
    if any("\0" in word for word in words):
        raise InputError("no program can take an argument with a NUL character")
    if not isinstance(where, str):
        raise InputError('give `where` as text, as in "cores >= 8"')
    if not 1 <= timeout_s <= TIMEOUT_MAX_S:
        raise InputError(f"a command's timeout is 1 to {TIMEOUT_MAX_S:,} s, not {timeout_s:g}")
    signer, timeout = key.public_key().public_bytes_raw(), round(timeout_s * SECOND)
    try:
        encoded = wire.encode(Order(signer, stamp, tuple(words), where, timeout))
    except UnicodeEncodeError:
        raise InputError("an argument is not UTF-8 text; check the terminal's locale") from None
    return key.sign(SIGNING_CONTEXT + _checked(encoded)) + encoded


def verify(signed: bytes) -> Order:
    """The order, if the key that it names signed it. Whether to trust that key is not asked."""
    signature, encoded = signed[:SIGNATURE_BYTES], _checked(signed[SIGNATURE_BYTES:])
    try:
        order = wire.decode(encoded, Order)
        key = Ed25519PublicKey.from_public_bytes(order.signer)
        key.verify(signature, SIGNING_CONTEXT + encoded)
    except (wire.Malformed, InvalidSignature):
        raise InputError("the order's signature does not match it; sign it again") from None
    return order


def _checked(encoded: bytes) -> bytes:
    if len(encoded) > ORDER_BYTES_MAX:
        raise InputError(
            f"a command and its expression may take {ORDER_BYTES_MAX:,} bytes, not "
            f"{len(encoded):,}; put long data in a key, and select hosts by an attribute"
        )
    return encoded
