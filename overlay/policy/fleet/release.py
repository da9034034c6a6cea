"""A release: what a signer says, once and for good, about one version of one policy.

The signature covers the digest of each piece of the text, so any host may hand a piece on, and
none can alter it. A policy is known by its signer and its name together: a stranger who borrows
the name has made another policy.

Fields are only ever appended, with defaults, so every signed release stays valid. A node skips the
fields that it does not know, and then enforces the new text on no host that it was not meant for.
"""

import zlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from overlay.core import wire
from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.expr import parse
from overlay.policy import NAME_CHARACTERS_MAX, POLICY_BYTES_MAX

PIECE_BYTES = 64 * 1024
PIECES_MAX = 64
"""Of one text, compressed."""
SIGNED_BYTES_MAX = 8 * 1024
SIGNATURE_BYTES = 64
CANARY_BYTES_MAX = 1024
ROLLBACKS_REMEMBERED = 4
TURNS = 2**48
STAMP_MAX = 2**62
SIGNING_CONTEXT = b"overlay policy release 1\0"
"""Keeps a signature from meaning anything elsewhere, and gives the format's version."""

PublicKey = Annotated[bytes, Meta(min_length=32, max_length=32)]
Digest = Annotated[bytes, Meta(min_length=32, max_length=32)]
Version = Annotated[int, Meta(ge=1, lt=2**62)]
Signed = Annotated[bytes, Meta(max_length=SIGNED_BYTES_MAX)]
"""A signature, and then the encoded release."""
Label = Annotated[bytes, Meta(max_length=8)]
"""Stands for a signed release."""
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
    canary: Annotated[str, Meta(max_length=CANARY_BYTES_MAX)] | None = None
    """An expression for hosts that get the text, whatever the share."""
    turns_min: wire.Natural = 0
    """Hosts with a lower turn get it too, so that a small share does not come out empty."""
    rolled_back: Annotated[tuple[tuple[int, int], ...], Meta(max_length=ROLLBACKS_REMEMBERED)] = ()
    """For hosts that missed the latest rollbacks: those withdrew the versions between each pair."""
    stamp: wire.Natural = 0
    """The fleet's clock when it was signed. It orders releases that knew nothing of each other."""
    parent: Label = b""
    """The release that the signer took for the latest."""

    @property
    def key(self) -> Key:
        return self.signer, self.name

    @property
    def pieces(self) -> tuple[bytes, ...]:
        editions = filter(None, (self.edition, self.previous))
        return tuple(digest for edition in editions for digest in edition.pieces)

    def reaches(self, host: Mapping[str, Value]) -> bool:
        """Whether the host with these attributes is to get the new text."""
        if turn_of(self.name, str(host["name"])) < max(self.share * TURNS, self.turns_min):
            return True
        return self.canary is not None and parse(self.canary).matches(host)

    def edition_for(self, host: Mapping[str, Value]) -> Edition | None:
        return self.edition if self.reaches(host) else self.previous

    def withdraws(self, version: int, enforced: Edition) -> bool:
        """Whether a host that is to keep `enforced` should undo the text of that version."""
        has_gone_back = self.previous in (None, enforced) and version > enforced.version
        return has_gone_back or any(low < version < high for low, high in self.rolled_back)


class Parcel(NamedTuple):
    """What a signer hands to a node."""

    signed: bytes
    pieces: tuple[bytes, ...] = ()
    """Those of a new text. The fleet has the others."""


def turn_of(policy: str, host: str) -> int:
    """It depends on the names alone, so a greater share only adds hosts."""
    return int.from_bytes(digest_of(wire.encode((policy, host)))[:6])


def label_of(signed: bytes) -> bytes:
    return digest_of(signed)[:8]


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
    if release.canary is not None:
        parse(release.canary)
    return release
