"""Keeps the host's storage in step with the releases and pieces that the node holds.

A host acts only on what it has stored, so that a restart cannot take it back to an older version.
While its storage fails, it keeps to what it stored last, and tries again now and then.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND, Alarm, Runtime
from overlay.policy.fleet.pieces import Pieces
from overlay.policy.fleet.register import Held, Register
from overlay.policy.fleet.release import digest_of
from overlay.policy.fleet.site import Site

RETRY_EVERY = 10 * SECOND

_RELEASE = "release-1/"
_PIECE = "piece-1/"


class Holdings(NamedTuple):
    releases: list[Held]
    pieces: Mapping[bytes, bytes]


class Archive:
    def __init__(self, runtime: Runtime, site: Site, register: Register, pieces: Pieces) -> None:
        self.on_stored: Listeners[[Holdings]] = Listeners()
        self.on_failure: Listeners[[]] = Listeners()
        self.is_failing = False
        """Whether the latest save failed."""
        self._runtime = runtime
        self._retry = Alarm(runtime, self.save)
        self._site = site
        self._register = register
        self._pieces = pieces
        self._stored = dict(site.load())
        self._saving = False
        self._outdated = False
        self._waiting: list[Callable[[], object]] = []

    def restore(self) -> None:
        """What has been damaged fails its check, and is fetched again."""
        releases, pieces = self._stored_under(_RELEASE), self._stored_under(_PIECE)
        self._saving = True
        self._register.merge(releases)
        for piece in pieces:
            self._pieces.take(piece)
        self._carry_on()

    def save(self, then: Callable[[], object] | None = None) -> None:
        """`then` is called when the attempt is over, whether or not it failed."""
        if then:
            self._waiting.append(then)
        self._outdated = self._saving
        if self._saving:
            return
        holdings = Holdings(list(self._register.held.values()), dict(self._pieces.held))
        wanted = {_RELEASE + digest_of(signed).hex(): signed for signed, _ in holdings.releases}
        wanted |= {_PIECE + digest.hex(): piece for digest, piece in holdings.pieces.items()}
        changes: dict[str, bytes | None] = {n: None for n in self._stored if n not in wanted}
        changes |= {name: data for name, data in wanted.items() if self._stored.get(name) != data}
        waiting, self._waiting, self._saving = self._waiting, [], True
        self._site.offload(
            partial(self._write, changes, wanted), partial(self._on_saved, holdings, waiting)
        )

    def _write(self, changes: Mapping[str, bytes | None], wanted: dict[str, bytes]) -> bool:
        """Whether all that is wanted is stored. What could not be deleted does no harm."""
        if not changes or self._site.save(changes):
            self._stored = wanted
        return wanted.items() <= self._stored.items()

    def _on_saved(
        self, holdings: Holdings, waiting: Iterable[Callable[[], object]], is_stored: bool
    ) -> None:
        self.is_failing = not is_stored
        if is_stored:
            self.on_stored(holdings)
        else:
            self._retry.set_by(self._runtime.now + RETRY_EVERY)
            self.on_failure()
        for callback in waiting:
            callback()
        self._carry_on()

    def _carry_on(self) -> None:
        self._saving = False
        if self._outdated:
            self.save()

    def _stored_under(self, prefix: str) -> list[bytes]:
        return [data for name, data in sorted(self._stored.items()) if name.startswith(prefix)]
