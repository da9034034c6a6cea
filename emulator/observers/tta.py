"""How old totals are: as a root completes them (`tree.tta_s`), and where nodes hold them
(`tree.age_s`).
"""

from collections.abc import Sequence
from itertools import pairwise
from sys import maxsize

from emulator.fleet import Fleet, Host
from emulator.observers.distribution import Distribution
from emulator.observers.provenance import Key, Provenance, Sum, key_of
from emulator.observers.raw import RawFiles, as_text
from emulator.playback.timeline import OBSERVERS, Timeline
from overlay.core.runtime import SECOND

OVERDUE_PERIODS = 3
"""A total that has stood for this long has a successor that is two periods late."""
OVERDUE_STEPS = 1000
"""An overdue total's rising age is weighed in this many steps."""


class TtaObserver:
    def __init__(
        self, fleet: Fleet, timeline: Timeline, window: range, duration: int, raw: RawFiles
    ) -> None:
        self._fleet = fleet
        self._engine = fleet.engine
        self._window = window
        self._whole_run = fleet.ranks.gather(raw.wanted)[0]  # the first rank alone has files
        self._write_sum = raw.table("tta.csv", "time_s", "depth", "age_s")
        self._write_held = raw.table("age.csv", "time_s", "observer", "age_s")
        self._write_overdue = raw.table("overdue.csv", "from_s", "to_s", "age_s")
        self._at_root, self._at_nodes = Distribution(), Distribution()
        self._latest: tuple[int, int] | None = None
        """When the latest total was completed, and its age then."""
        self._last_held: dict[Host, Key] = {}
        self._sums = Provenance(fleet, until=maxsize if self._whole_run else window.stop)
        self._sums.on_sum.append(self._on_sum)
        fleet.on_killed.append(lambda host: self._last_held.pop(host, None))
        rounds = range(self._sums.memory, duration, self._sums.memory)
        timeline.follow(((when, self._forget) for when in rounds), OBSERVERS)

    def sample(self, hosts: Sequence[Host]) -> None:
        """A node that has dropped its totals is judged by its last, or else by its uptime."""
        now = self._engine.now
        if not (self._whole_run or now in self._window):
            return
        self._last_held |= self._fleet.ask(hosts, _totals_held)
        for host in hosts if self._latest else ():
            total = self._sums.find(self._last_held.get(host, 0))
            age = self._sums.age(host, total) if total else now - (host.up_since or 0)
            self._write_held((now / SECOND, as_text(host.name), age / SECOND))
            if now in self._window:
                self._at_nodes.add(age / SECOND)

    def close(self) -> None:
        if self._latest:
            self._weigh(*self._latest)

    def figures(self) -> dict[str, object]:
        return {"tta_s": self._at_root.spread(), "age_s": self._at_nodes.spread()}

    def _on_sum(self, host: Host, depth: int, total: Sum) -> None:
        if depth and not self._whole_run:
            return
        now, age = self._engine.now, self._sums.age(host, total)
        self._write_sum((now / SECOND, depth, age / SECOND))
        if depth == 0:
            self._weigh(*self._latest or (0, 0))
            self._latest = now, age

    def _weigh(self, since: int, age: int) -> None:
        """Weigh a total by how long it has stood. Once overdue, it counts at its growing age."""
        now, window = self._engine.now, self._window
        end = min(now, window.stop)
        overdue = since + OVERDUE_PERIODS * self._fleet.settings.tree.period
        if overdue < now:
            self._write_overdue((overdue / SECOND, now / SECOND, (age + now - since) / SECOND))
        if self._latest and window.start <= since < end:
            self._at_root.add(age / SECOND, weight=min(overdue, end) - since)
        if (start := max(overdue, window.start)) < end:
            step = max((end - start) // OVERDUE_STEPS, 1)
            for earlier, later in pairwise((*range(start, end, step), end)):
                self._at_root.add((age + later - since) / SECOND, weight=later - earlier)

    def _forget(self) -> None:
        self._last_held |= self._fleet.ask(self._fleet.live, _totals_held)
        self._sums.forget(keep=self._last_held.values())


def _totals_held(host: Host) -> Key | None:
    totals = host.node.tree.totals if host.builtin else None
    return key_of(totals.root, totals.serial) if totals and totals.root else None
