"""The latest release of each policy, as far as this host knows.

Only a signer can outrank its own release: the greater version wins, and then the greater bytes.
A withdrawal stays for good, or a replay could bring the policy back. Any member can make up keys,
so signers that this host trusts have a room of their own, and nothing held is ever turned out.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from overlay.core.errors import Conflict, InputError
from overlay.core.listeners import Listeners
from overlay.core.wording import quote
from overlay.policy.fleet.release import Key, Release, digest_of, verify

ROOM_RELEASES = 512
ROOM_SIGNED_BYTES = 112 * 1024
"""Both rooms fit in one message."""
ROOM_PIECES = 1024
RELEASES_MAX = 2 * ROOM_RELEASES
_GO_ELSEWHERE = "publish on a node that trusts this key"


class Held(NamedTuple):
    signed: bytes
    release: Release


class Register:
    def __init__(self, trusts: Callable[[bytes], bool]) -> None:
        self.held: dict[Key, Held] = {}
        self.digest = 0
        self.on_change: Listeners[[list[bytes]]] = Listeners()
        """Told which signed releases are new."""
        self._trusts = trusts

    def everything(self) -> list[bytes]:
        return [held.signed for held in self.held.values()]

    def add(self, signed: bytes) -> None:
        """Take a release from a user of this node, or say why not."""
        if self._take(signed):
            self._announce([signed])

    def merge(self, entries: Iterable[bytes]) -> None:
        """Take from another copy what is genuine, newer and has room."""
        news, known = [], set(self.everything())
        for signed in entries:
            with suppress(InputError, Conflict):
                if signed not in known and self._take(signed):
                    news.append(signed)
        if news:
            self._announce(news)

    def _announce(self, news: list[bytes]) -> None:
        self.digest = int.from_bytes(digest_of(b"".join(sorted(self.everything())))[:8])
        self.on_change(news)

    def _take(self, signed: bytes) -> bool:
        release = verify(signed)
        if old := self.held.get(release.key):
            if old.signed == signed:
                return False
            if (release.version, signed) < (old.release.version, old.signed):
                raise Conflict(
                    f"the fleet has version {old.release.version} of {quote(release.name)} "
                    "already; look at its status, and publish again"
                )
        new = Held(signed, release)
        self._require_room(new)
        self.held[release.key] = new
        return True

    def _require_room(self, new: Held) -> None:
        trusted = self._trusts(new.release.signer)
        held = self.held | {new.release.key: new}
        room = [each for each in held.values() if self._trusts(each.release.signer) == trusted]
        if (
            len(room) > ROOM_RELEASES
            or sum(len(each.signed) for each in room) > ROOM_SIGNED_BYTES
            or sum(len(each.release.pieces) for each in room) > ROOM_PIECES
        ):
            fix = "withdraw a large one, or use a name again" if trusted else _GO_ELSEWHERE
            raise InputError(
                f"this node has no room for {quote(new.release.name)}: it holds up to "
                f"{ROOM_RELEASES} policies, in {ROOM_PIECES:,} pieces of 64 KiB; {fix}"
            )
