"""The job directory's index agrees with its records, wherever its writers were stopped."""

from contextlib import suppress

from emulator.fleet import Host
from emulator.fuzz.checkers import Checker, Group, Stage, differences, spy
from emulator.playback.jobs import IDS, STATES, start
from overlay.core.errors import OverlayError
from overlay.directory.errors import NoSuchJob
from overlay.directory.jobs import Jobs


class JobIndex(Checker):
    goal = "exact-jobs"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._written = False
        self._hosts_lost = False
        """A job's hints have other replicas than its record, so they may have died alone."""
        self.fleet.on_down.append(self._on_down)
        self.fleet.on_wipe.append(self._on_down)

    def watch(self, host: Host) -> None:
        spy(host.node.dht, "put", self._on_put)

    def probe(self, group: Group) -> str | None:
        if self._hosts_lost or not self._written:
            return None
        verdict = self.await_result(start(group[0].node, _compare))
        if verdict is None or isinstance(verdict, OverlayError):
            return f"a query for jobs from {group[0].name} fails or is incomplete"
        if verdict:
            self.fail(self.goal, f"a complete query for jobs {verdict}")
        return None

    def _on_put(self, _put: object, key: str, *_: object, **_more: object) -> None:
        self._written |= key.startswith(".job/")

    def _on_down(self, host: Host, *_: object) -> None:
        self._hosts_lost |= not (host.machine.running or host.machine.paused)


async def _compare(jobs: Jobs) -> str | None:
    """How the index differs from the records, or None if that cannot be told yet."""
    recorded, indexed = set(), set()
    for id in IDS:
        with suppress(NoSuchJob):
            recorded.add(f"{id} ({(await jobs.get(id)).attributes['state']})")
    for state in STATES:
        found = await jobs.find("state", state)
        if not found.complete:
            return None
        indexed |= {f"{job.id} ({state})" for job in found}
    return differences(indexed, recorded)
