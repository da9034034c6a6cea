"""Records this node's events, and gives those of the fleet to whoever asks or listens."""

from collections.abc import Callable
from contextlib import suppress

from overlay.core.contact import BOOT, hash_id
from overlay.core.errors import InputError, OverlayError
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Steps, result_of
from overlay.core.runtime import SECOND
from overlay.core.storage import Storage
from overlay.core.wording import quote
from overlay.dht.records import Version
from overlay.dht.service import Dht
from overlay.events.event import Event, Events, Kind, check_user_event
from overlay.events.history import KEPT_S, History
from overlay.events.notices import Notices
from overlay.persistence.cell import Cell
from overlay.tree.service import Tree

USER_BURST = 1000
USER_EVERY = 6 * SECOND
"""After a burst. At this rate, one host's events come to 100,000 in the week that they are kept."""


class EventLog:
    def __init__(self, name: str, tree: Tree, dht: Dht, replicas: int, storage: Storage) -> None:
        self.wall_clock: Callable[[], int] = lambda: storage.now
        """Microseconds since 1970, which only label events. A real host replaces it."""
        self.notices = Notices(tree)
        self._name = name
        self._membership = tree.membership
        self._runtime = tree.membership.runtime
        self._history = History(self._runtime, dht, replicas)
        self._running = Cell(storage, "running", bool)
        """True on the disk at a boot, if the last node here did not leave politely."""
        self._has_run = bool(self._running.load())
        self._rested_at = self._runtime.now

    def note_joined(self, age: int) -> None:
        boot = self._membership.endpoint.me[BOOT]
        self._record("restarted" if self._has_run else "joined", self._name, boot, age)
        self._save_running(True)

    def note_stopped(self) -> None:
        self._save_running(False)

    def note_change(self, host: str, kind: Kind, replaced: Version, age: int) -> None:
        """A host's record in the roster has changed. Every witness replaces the same version."""
        self._record(kind, host, tuple(replaced), age)

    def send(self, name: str, payload: str) -> Operation[Event]:
        """A user's event. It ends once the event is in the history."""
        check_user_event(name, payload)
        self._membership.require_routing("recording events")
        now = self._runtime.now
        if self._rested_at - now > (USER_BURST - 1) * USER_EVERY:
            raise OverlayError(
                f"this host has sent {USER_BURST:,} events in a burst, and may now send one "
                f"every {USER_EVERY // SECOND} s; try again"
            )
        self._rested_at = max(self._rested_at, now) + USER_EVERY
        cause = self._runtime.stream("events").randbytes(8)
        event = Event(self._now_s, "user", self._name, self._name, _id(cause), name, payload)
        self.notices.post(event)
        adding = self._history.add(event)

        def steps() -> Steps[Event]:
            yield from result_of(adding)
            return event

        return Procedure(self._runtime, adding.timeout + SECOND, steps())

    def read(self, age_s: float | None) -> Operation[Events]:
        """The events of the last so many seconds, or all that are kept."""
        if not (age_s is None or (isinstance(age_s, int | float) and age_s >= 0)):
            raise InputError(f"`since` is a number of seconds before now, not {quote(age_s)}")
        self._membership.require_routing("the history of events")
        age_s = KEPT_S if age_s is None else min(age_s, KEPT_S)
        return self._history.read(self._now_s - age_s, self._now_s)

    @property
    def _now_s(self) -> float:
        return self.wall_clock() / SECOND

    def _record(self, kind: Kind, host: str, cause: object, age: int) -> None:
        time_s = max(self.wall_clock() - age, 0) / SECOND
        event = Event(time_s, kind, host, self._name, _id((host, cause)))
        self.notices.post(event)
        self._history.add_persistently(event)

    def _save_running(self, running: bool) -> None:
        with suppress(OverlayError):  # a full disk only makes a restart look like a join
            self._running.save(running)


def _id(cause: object) -> str:
    return f"{hash_id(repr(cause)):016x}"
