"""The record of past events. Each is a sub-key, in order of time, of a key for its day.

A day has several keys, so that a busy one has no hotspot. Nothing is sent at rest, and old events
go as any record does whose lifetime has run out.
"""

from typing import Literal

from msgspec import Struct

from overlay.core import wire
from overlay.core.contact import hash_id
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Sleep, Steps, result_of
from overlay.core.runtime import SECOND, Runtime
from overlay.dht.records import Namespace, Written
from overlay.dht.service import Dht
from overlay.events.event import Event, Events

DAY_S = 86_400
KEPT_S = 7 * DAY_S
LISTED_MAX = 100_000
SHARDS = 4
REPLICAS = 7
READ_TIMEOUT = 100 * SECOND
WRITE_TIMEOUT, WRITE_PAUSE = 600 * SECOND, 10 * SECOND


class Stored(Struct, array_like=True):
    format: Literal[1]
    event: Event


class History:
    def __init__(self, runtime: Runtime, dht: Dht, replicas_max: int) -> None:
        self._runtime = runtime
        self._dht = dht
        self._namespace = Namespace(".events", min(REPLICAS, replicas_max), KEPT_S * SECOND)

    def add(self, event: Event) -> Operation[Written]:
        key = _key(int(event.time // DAY_S), hash_id(event.id) % SHARDS)
        sub, data = f"{_moment(event.time)} {event.id}", wire.encode(Stored(1, event))
        return self._dht.put(key, data, sub=sub, namespace=self._namespace)

    def add_persistently(self, event: Event) -> None:
        """For an event that no user is waiting on, and so none would send again."""

        def steps() -> Steps[None]:
            while True:
                yield (adding := self.add(event))
                if not adding.error:
                    return
                yield Sleep(self._runtime, WRITE_PAUSE)

        Procedure(self._runtime, WRITE_TIMEOUT, steps())

    def read(self, since_s: float, now_s: float) -> Operation[Events]:
        return Procedure(self._runtime, READ_TIMEOUT, self._read(max(since_s, 0), now_s))

    def _read(self, since_s: float, now_s: float) -> Steps[Events]:
        """From the latest day back. Tomorrow counts, as a witness's clock may be ahead."""
        events: list[Event] = []
        complete = True
        for day in range(int(now_s // DAY_S) + 1, int(since_s // DAY_S) - 1, -1):
            if len(events) > LISTED_MAX:
                break
            keys = (_key(day, shard) for shard in range(SHARDS))
            readings = [
                Procedure(self._runtime, READ_TIMEOUT, self._read_key(key, since_s, events))
                for key in keys
            ]
            for reading in readings:
                yield reading
                complete &= not reading.error and reading.result()
        earliest: dict[str, Event] = {}
        for event in sorted(events, key=lambda each: (each.time, each.id)):
            earliest.setdefault(event.id, event)
        listed = list(earliest.values())
        return Events(listed[-LISTED_MAX:], complete and len(events) <= LISTED_MAX)

    def _read_key(self, key: str, since_s: float, events: list[Event]) -> Steps[bool]:
        """Adds to `events`, and says whether those are surely all."""
        after: str | None = _moment(since_s)
        complete = True
        while after is not None:
            page = yield from result_of(self._dht.page(key, after, namespace=self._namespace))
            after, complete = page.after, complete and page.complete
            for record in page.records:
                try:
                    events.append(wire.decode(record.value, Stored).event)
                except wire.Malformed:  # from a later release
                    complete = False
        return complete


def _key(day: int, shard: int) -> str:
    return f"{day}/{shard}"


def _moment(time_s: float) -> str:
    return f"{time_s:018.6f}"
