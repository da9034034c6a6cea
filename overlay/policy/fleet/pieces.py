"""Holds the texts of policies, as pieces known by their digests, and fetches those that it lacks.

A release runs ahead of its text. A host asks the one that told it, which passes each piece on as
soon as it has it, so a long text flows through all levels of the tree at once. Each release is
fetched by itself: one whose text nobody has holds up no other.
"""

from collections.abc import Callable, Iterable
from functools import partial

from overlay.core.contact import Contact
from overlay.core.endpoint import Endpoint
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND
from overlay.policy.fleet.messages import HavePiece, WantPiece
from overlay.policy.fleet.release import Key, Release, digest_of

WINDOW = 2
"""Pieces of one release that are on their way at once."""
PATIENCE_FIRST = SECOND
PATIENCE_MAX = 30 * SECOND
WAITERS_MAX = 256


class Pieces:
    def __init__(self, endpoint: Endpoint, others: Callable[[], list[Contact]]) -> None:
        self.held: dict[bytes, bytes] = {}
        self.on_whole: Listeners[[]] = Listeners()
        """The last piece of some release has come."""
        self.endpoint = endpoint
        self.others = others
        """Whom to ask when the first choice fails."""
        self._fetches: dict[Key, _Fetch] = {}
        self._waiters: dict[bytes, list[Contact]] = {}
        """For each piece that is lacking here, who has asked for it."""

    def keep_for(self, releases: Iterable[Release], source: Contact | None) -> None:
        """Hold the pieces of just these releases. Ask `source` first for those of new ones."""
        wanted = {release.key: release for release in releases}
        digests = [digest for release in wanted.values() for digest in release.pieces]
        self.held = {each: self.held[each] for each in digests if each in self.held}
        self._waiters = {
            each: self._waiters.get(each, []) for each in digests if each not in self.held
        }
        for key, release in wanted.items():
            fetch = self._fetches.get(key)
            if fetch is None or fetch.release != release:
                self._fetches[key] = fetch = _Fetch(self, release, source)
                fetch.advance()

    def is_wanted(self, fetch: "_Fetch") -> bool:
        return self._fetches[fetch.release.key] is fetch

    def take(self, piece: bytes) -> None:
        """A piece that no release names is dropped."""
        digest = digest_of(piece)
        if digest not in self._waiters:
            return
        self.held[digest] = piece
        for waiter in self._waiters.pop(digest):
            self.endpoint.send(waiter, HavePiece(piece))
        fetches = [each for each in self._fetches.values() if digest in each.release.pieces]
        for fetch in fetches:
            fetch.advance()
        if any(not fetch.asked for fetch in fetches):
            self.on_whole()

    def hand_over(self, asker: Contact, digest: bytes) -> None:
        if digest in self.held:
            self.endpoint.send(asker, HavePiece(self.held[digest]))
        elif (waiters := self._waiters.get(digest)) is not None and asker not in waiters:
            waiters.append(asker)
            del waiters[:-WAITERS_MAX]


class _Fetch:
    """Stays with a source while pieces come, and otherwise draws another."""

    def __init__(self, pieces: Pieces, release: Release, source: Contact | None) -> None:
        self.release = release
        self.asked: list[bytes] = []
        self._pieces = pieces
        self._source = source
        self._patience = PATIENCE_FIRST
        self._turn = 0

    def advance(self) -> None:
        endpoint, held = self._pieces.endpoint, self._pieces.held
        lacking = [digest for digest in self.release.pieces if digest not in held][:WINDOW]
        if lacking == self.asked:
            return
        if self.asked:
            self._patience = PATIENCE_FIRST
        for digest in lacking:
            if self._source and digest not in self.asked:
                endpoint.send(self._source, WantPiece(digest))
        self.asked = lacking
        self._turn += 1
        if lacking:
            runtime = endpoint.runtime
            runtime.call_at(runtime.now + self._patience, partial(self._on_silence, self._turn))

    def _on_silence(self, turn: int) -> None:
        if turn == self._turn and self._pieces.is_wanted(self):
            others = self._pieces.others()
            self._source = (
                self._pieces.endpoint.runtime.stream("policies").choice(others) if others else None
            )
            self._patience = min(self._patience * 5 // 4, PATIENCE_MAX)
            self.asked = []
            self.advance()
