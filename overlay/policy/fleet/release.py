"""A release: what a signer says, once and for good, about one version of one policy.

The signature covers the digest of each piece of the text, so any host may hand a piece on, and
none can alter it. A policy is known by its signer and its name together: a stranger who borrows
the name has made another policy.
"""

import zlib
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from overlay.core import wire
from overlay.core.errors import InputError
from overlay.policy import NAME_CHARACTERS_MAX, POLICY_BYTES_MAX

PIECE_BYTES = 64 * 1024
PIECES_MAX = 64
"""Of one text, compressed."""
SIGNED_BYTES_MAX = 8 * 1024
SIGNATURE_BYTES = 64
SIGNING_CONTEXT = b"overlay policy release 1\0"
"""Keeps a signature from meaning anything elsewhere, and gives the format's version."""

PublicKey = Annotated[bytes, Meta(min_length=32, max_length=32)]
Digest = Annotated[bytes, Meta(min_length=32, max_length=32)]
Version = Annotated[int, Meta(ge=1, lt=2**62)]
Signed = Annotated[bytes, Meta(max_length=SIGNED_BYTES_MAX)]
"""A signature, and then the encoded release."""
Piece = Annotated[bytes, Meta(max_length=PIECE_BYTES)]
Key = tuple[bytes, str]
"""A signer and a name."""


class Edition(Struct, array_like=True, frozen=True):
    """One text of a policy."""

    version: Version
    """That of the release which brought it."""
    pieces: Annotated[tuple[Digest, ...], Meta(min_length=1, max_length=PIECES_MAX)]

    def text(self, pieces: Iterable[bytes]) -> str:
        inflater = zlib.decompressobj()
        try:
            text = inflater.decompress(b"".join(pieces), POLICY_BYTES_MAX + 1).decode()
        except (zlib.error, UnicodeDecodeError) as error:
            raise InputError(f"the signed text cannot be read: {error}") from None
        if not inflater.eof:
            raise InputError(f"the signed text is cut short, or over {POLICY_BYTES_MAX:,} bytes")
        return text


class Release(Struct, array_like=True, frozen=True):
    signer: PublicKey
    name: Annotated[str, Meta(min_length=1, max_length=NAME_CHARACTERS_MAX)]
    version: Version
    edition: Edition | None
    """None withdraws the policy."""
    share: Annotated[float, Meta(ge=0, le=1)] = 1.0
    previous: Edition | None = None
    """The last that went to all hosts: those outside the share keep it."""

    @property
    def key(self) -> Key:
        return self.signer, self.name

    @property
    def pieces(self) -> tuple[bytes, ...]:
        editions = filter(None, (self.edition, self.previous))
        return tuple(digest for edition in editions for digest in edition.pieces)

    def reaches(self, host: str) -> bool:
        """A host's turn depends on the names alone, so a greater share only adds hosts."""
        turn = int.from_bytes(digest_of(wire.encode((self.name, host)))[:6])
        return turn < self.share * 2**48

    def edition_for(self, host: str) -> Edition | None:
        return self.edition if self.reaches(host) else self.previous


class Parcel(NamedTuple):
    """What a signer hands to a node."""

    signed: bytes
    pieces: tuple[bytes, ...] = ()
    """Those of a new text. The fleet has the others."""


def digest_of(piece: bytes) -> bytes:
    return sha256(piece).digest()


@lru_cache(maxsize=1024)
def verify(signed: bytes) -> Release:
    """The release, if the key that it names signed it. Whether to trust that key is not asked."""
    # Imported late: most commands and most fleets never see a policy.
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    signature, encoded = signed[:SIGNATURE_BYTES], signed[SIGNATURE_BYTES:]
    try:
        release = wire.decode(encoded, Release)
        key = Ed25519PublicKey.from_public_bytes(release.signer)
        key.verify(signature, SIGNING_CONTEXT + encoded)
    except (wire.Malformed, InvalidSignature):
        raise InputError("the policy's signature does not match it; sign it again") from None
    return release
