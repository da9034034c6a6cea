"""The latest release of each policy, as far as this host knows.

Only a signer can outrank its own release: the later stamp wins, then the greater version.
A withdrawal stays for good, or a replay could bring the policy back. Any member can make up keys,
so signers that this host trusts have a room of their own, and nothing held is ever turned out.
"""

from collections.abc import Callable
from typing import NamedTuple

from overlay.core.errors import Conflict, InputError
from overlay.core.wording import quote
from overlay.policy.fleet.release import Key, Release, digest_of, label_of, verify
from overlay.replication.map import ReplicatedMap

ROOM_RELEASES = 512
ROOM_SIGNED_BYTES = 112 * 1024
"""Both rooms fit in one message."""
ROOM_PIECES = 1024
RELEASES_MAX = 2 * ROOM_RELEASES
_GO_ELSEWHERE = "publish on a node that trusts this key"


class Held(NamedTuple):
    signed: bytes
    release: Release

    @property
    def rank(self) -> tuple[int, bytes]:
        """Releases from before there were stamps have 0, and so go by version."""
        return self.release.stamp, self.release.version.to_bytes(8) + self.signed

    def is_rival_of(self, other: "Held") -> bool:
        """Whether this one, which outranks the other, was surely signed in ignorance of it."""
        ahead = self.release.version - other.release.version
        return ahead < 1 or (
            ahead == 1 and self.release.parent not in (b"", label_of(other.signed))
        )


class Register(ReplicatedMap[Key, Held, bytes]):
    def __init__(self, trusts: Callable[[bytes], bool]) -> None:
        super().__init__()
        self.overridden: dict[Key, int] = {}
        """The version that this host held, where the latest release came as its rival."""
        self._trusts = trusts
        self._before: dict[Key, Held] = {}
        self.on_change.append(self._find_rivals)

    def add(self, signed: bytes) -> None:
        """Take a release from a user of this node, or say why not."""
        self.write(signed)
        winner = self.held[verify(signed).key]
        if winner.signed != signed:
            raise Conflict(
                f"the fleet has version {winner.release.version} of {quote(winner.release.name)} "
                "already; look at its status, and publish again"
            )

    def read(self, entry: bytes) -> tuple[Key, Held]:
        release = verify(entry)
        return release.key, Held(entry, release)

    def entry_of(self, value: Held) -> bytes:
        return value.signed

    def rank(self, value: Held) -> tuple[int, bytes]:
        return value.rank

    def hash_held(self) -> bytes:
        return digest_of(b"".join(sorted(self.everything())))[:8]

    def require_room(self, held: dict[Key, Held], new: Held) -> None:
        trusted = self._trusts(new.release.signer)
        held = held | {new.release.key: new}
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

    def _find_rivals(self, news: list[bytes]) -> None:
        for key in (verify(signed).key for signed in news):
            self.overridden.pop(key, None)
            if (old := self._before.get(key)) and self.held[key].is_rival_of(old):
                self.overridden[key] = old.release.version
        self._before = self.held
