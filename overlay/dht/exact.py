"""Reading a slot's entry, and writing a given entry, for those that choose versions themselves."""

from overlay.core.contact import Contact
from overlay.dht.messages import Write
from overlay.dht.records import Entry, Written, newest
from overlay.dht.store import StoreFull
from overlay.dht.survey import Context, KeyOperation
from overlay.dht.writes import Poll


class ReadEntry(KeyOperation[Entry | None]):
    complete = False

    def attempt(self) -> None:
        self.responsive: list[Contact] = []
        self.survey_replicas(self._on_surveyed)

    def _on_surveyed(self, responsive: list[Contact]) -> None:
        self.responsive = responsive[: self.replicas]
        self.complete = bool(responsive) and not self.is_cut_off() and self.heard_enough()
        self.finish(newest(entry for each in self.answers.values() for entry in each.entries))


class WriteEntry(KeyOperation[Written]):
    def __init__(self, context: Context, entry: Entry, after: ReadEntry | None) -> None:
        super().__init__(context, entry.slot, entry.replicas)
        self._entry = entry
        self._after = after

    def attempt(self) -> None:
        if self._after:
            self._send(self._after.responsive)
        else:
            self.survey_replicas(self._send)

    def _send(self, peers: list[Contact]) -> None:
        Poll(self.endpoint, peers[: self.replicas], Write([self._entry]), self._on_written)

    def _on_written(self, poll: Poll) -> None:
        for peer in poll.silent:
            self.context.reminders.remind(peer)
        if poll.trouble:
            self.fail(StoreFull(f"a replica refused {self.slot[2]!r}: {poll.trouble}"))
        else:
            self.finish(Written(self._entry.version, len(poll.accepted) > len(poll.silent)))
