"""Makes releases. This runs where the private key is, in the operator's command, never in a node.

Every change is a new version, a rollback too, so hosts need only the rule that the newest wins.
"""

import zlib
from collections.abc import Iterable

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from overlay.core import wire
from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest
from overlay.policy import POLICY_BYTES_MAX
from overlay.policy.fleet.release import (
    PIECE_BYTES,
    PIECES_MAX,
    SIGNING_CONTEXT,
    Edition,
    Parcel,
    Release,
    digest_of,
    verify,
)
from overlay.policy.fleet.texts import consistent_policy
from overlay.policy.model import Policy


class Signer:
    """`known` is what a node's `releases` gave. It is verified, as the node is not trusted."""

    def __init__(self, key: Ed25519PrivateKey, known: Iterable[bytes] = ()) -> None:
        self._key = key
        self.public_key = key.public_key().public_bytes_raw()
        self._latest = {
            release.name: release
            for release in sorted(map(verify, known), key=lambda release: release.version)
            if release.signer == self.public_key
        }

    def publish(self, text: str, source: str, share: float = 1.0) -> Parcel:
        """Refuses a policy in conflict with itself. `source` names the file in messages."""
        return self.publish_checked(consistent_policy(text, source), source, share)

    def publish_checked(self, policy: Policy, source: str, share: float) -> Parcel:
        """For a caller that has the result of `consistent_policy` already."""
        name, pieces = policy.name, _cut(policy.text, source)
        edition = Edition(self._next_version(name), tuple(map(digest_of, pieces)))
        latest = self._latest.get(name)
        if latest is None:
            parcel = self._sign(name, edition, share)
        elif latest.edition and latest.edition.pieces == edition.pieces:
            parcel = self.roll_out(name, share)
        else:
            previous = latest.edition if latest.share == 1 else latest.previous
            parcel = self._sign(name, edition, share, previous)
        return parcel._replace(pieces=pieces)

    def roll_out(self, name: str, share: float) -> Parcel:
        """Change the share of the hosts that get the latest text."""
        latest = self._published(name)
        return self._sign(name, latest.edition, share, latest.previous)

    def roll_back(self, name: str) -> Parcel:
        """Return all hosts to the text that they all had before the latest."""
        latest = self._published(name)
        if latest.previous is None:
            raise InputError(f"{quote(name)} has no earlier version to go back to; withdraw it")
        return self._sign(name, latest.previous)

    def withdraw(self, name: str) -> Parcel:
        """Hosts stop enforcing it, and leave their files as they are."""
        self._published(name)
        return self._sign(name, None)

    def _published(self, name: str) -> Release:
        names = [name for name, release in self._latest.items() if release.edition]
        if name not in names:
            hint = suggest(name, names) if names else "publish it first"
            raise InputError(f"this key has no policy called {quote(name)} in force; {hint}")
        return self._latest[name]

    def _next_version(self, name: str) -> int:
        return self._latest[name].version + 1 if name in self._latest else 1

    def _sign(
        self, name: str, edition: Edition | None, share: float = 1, previous: Edition | None = None
    ) -> Parcel:
        if not 0 <= share <= 1:
            raise InputError(f"a share of the hosts is from 0 to 1, such as 0.1, not {share:g}")
        version = self._next_version(name)
        release = Release(self.public_key, name, version, edition, float(share), previous)
        self._latest[name] = release
        encoded = wire.encode(release)
        return Parcel(self._key.sign(SIGNING_CONTEXT + encoded) + encoded)


def _cut(text: str, source: str) -> tuple[bytes, ...]:
    packed = zlib.compress(text.encode())
    if len(packed) > PIECES_MAX * PIECE_BYTES:
        raise InputError(f"{source}: a policy may take {POLICY_BYTES_MAX >> 20} MiB; split it")
    return tuple(packed[at : at + PIECE_BYTES] for at in range(0, len(packed), PIECE_BYTES))
