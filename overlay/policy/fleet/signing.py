"""Makes releases. This runs where the private key is, in the operator's command, never in a node.

Every change is a new version, a rollback too, so hosts need only the rule that the latest wins.
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from overlay.core import wire
from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest
from overlay.expr import parse
from overlay.policy import POLICY_BYTES_MAX
from overlay.policy.fleet.register import Held
from overlay.policy.fleet.release import (
    CANARY_BYTES_MAX,
    PIECE_BYTES,
    PIECES_MAX,
    ROLLBACKS_REMEMBERED,
    SIGNING_CONTEXT,
    STAMP_MAX,
    Edition,
    Parcel,
    Release,
    digest_of,
    label_of,
    verify,
)
from overlay.policy.fleet.texts import consistent_policy
from overlay.policy.model import Policy


class Audience(NamedTuple):
    """The hosts that are to get a text."""

    share: float = 1.0
    canary: str | None = None
    """An expression for hosts besides the share."""
    first_turn: int | None = None
    """As a node gives it. The share then has that host, however small it is."""

    @classmethod
    def of(cls, share: float | None, canary: str | None) -> "Audience":
        """With no share: all hosts, or only the canary if there is one."""
        share = float(canary is None) if share is None else share
        if not 0 <= share <= 1:
            raise InputError(f"a share of the hosts is from 0 to 1, such as 0.1, not {share:g}")
        if canary is not None and len(parse(canary).text.encode()) > CANARY_BYTES_MAX:
            raise InputError(f"a canary may take {CANARY_BYTES_MAX:,} bytes; use an attribute")
        return cls(float(share), canary and parse(canary).text)

    @property
    def may_be_empty(self) -> bool:
        """Whether it needs a `first_turn`."""
        return 0 < self.share < 1


class Signer:
    """`known` is what a node's `releases` gave. It is verified, as the node is not trusted.

    `clock` is that node's too. Without it, a release loses to any that it knew nothing of.
    """

    def __init__(self, key: Ed25519PrivateKey, known: Iterable[bytes] = (), clock: int = 0) -> None:
        self._key = key
        self.public_key = key.public_key().public_bytes_raw()
        self.clock = clock
        self._latest: dict[str, Held] = {}
        for held in sorted((Held(each, verify(each)) for each in known), key=lambda h: h.rank):
            if held.release.signer == self.public_key:
                self._latest[held.release.name] = held

    def publish(self, text: str, source: str, share: float | Audience = 1.0) -> Parcel:
        """Refuses a policy in conflict with itself. `source` names the file in messages."""
        return self.publish_checked(consistent_policy(text, source), source, share)

    def publish_checked(self, policy: Policy, source: str, share: float | Audience) -> Parcel:
        """For a caller that has the result of `consistent_policy` already."""
        name, pieces = policy.name, _cut(policy.text, source)
        release = self._next(name)
        edition = Edition(release.version, tuple(map(digest_of, pieces)))
        latest = self._latest[name].release if name in self._latest else release
        if latest.edition and latest.edition.pieces == edition.pieces:
            return self.roll_out(name, share)._replace(pieces=pieces)
        previous = latest.edition if latest.share == 1 else latest.previous
        release = _aimed(replace(release, edition=edition, previous=previous), share)
        return self._sign(release)._replace(pieces=pieces)

    def roll_out(self, name: str, share: float | Audience) -> Parcel:
        """Change who gets the latest text. A greater share keeps those that have it."""
        latest = self.published(name)
        release = replace(self._next(name), edition=latest.edition, previous=latest.previous)
        release = _aimed(release, share)
        if 0 < release.share < 1 and release.share >= latest.share:
            turns_min = max(release.turns_min, latest.turns_min)
            release = replace(release, canary=release.canary or latest.canary, turns_min=turns_min)
        return self._sign(release)

    def roll_back(self, name: str) -> Parcel:
        """Return all hosts to the text that they all had before the latest, and undo the rest."""
        earlier = self.published(name).previous
        if earlier is None:
            raise InputError(f"{quote(name)} has no earlier version to go back to; withdraw it")
        release = self._next(name)
        spans = (*release.rolled_back, (earlier.version, release.version))[-ROLLBACKS_REMEMBERED:]
        return self._sign(replace(release, edition=earlier, rolled_back=spans))

    def withdraw(self, name: str) -> Parcel:
        """Hosts stop enforcing it, and leave their files as they are."""
        self.published(name)
        return self._sign(replace(self._next(name), rolled_back=()))

    def published(self, name: str) -> Release:
        """The latest release of one of this key's policies that is in force."""
        names = [name for name, held in self._latest.items() if held.release.edition]
        if name not in names:
            hint = suggest(name, names) if names else "publish it first"
            raise InputError(f"this key has no policy called {quote(name)} in force; {hint}")
        return self._latest[name].release

    def _next(self, name: str) -> Release:
        """The release that follows the latest, as yet with no text."""
        first = Release(self.public_key, name, 1, None, stamp=min(self.clock, STAMP_MAX))
        if name not in self._latest:
            return first
        signed, latest = self._latest[name]
        return replace(
            first,
            version=latest.version + 1,
            rolled_back=latest.rolled_back,
            stamp=max(first.stamp, latest.stamp + 1),
            parent=label_of(signed),
        )

    def _sign(self, release: Release) -> Parcel:
        encoded = wire.encode(release)
        signed = self._key.sign(SIGNING_CONTEXT + encoded) + encoded
        self._latest[release.name] = Held(signed, release)
        return Parcel(signed)


def _aimed(release: Release, share: float | Audience) -> Release:
    audience = share if isinstance(share, Audience) else Audience.of(share, None)
    first = audience.first_turn
    turns_min = first + 1 if first is not None and audience.may_be_empty else 0
    return replace(release, share=audience.share, canary=audience.canary, turns_min=turns_min)


def _cut(text: str, source: str) -> tuple[bytes, ...]:
    packed = zlib.compress(text.encode())
    if len(packed) > PIECES_MAX * PIECE_BYTES:
        raise InputError(f"{source}: a policy may take {POLICY_BYTES_MAX >> 20} MiB; split it")
    return tuple(packed[at : at + PIECE_BYTES] for at in range(0, len(packed), PIECE_BYTES))
