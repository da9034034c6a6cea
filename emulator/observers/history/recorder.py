"""Runs the operations of a history, and tells each key's register what they and the stores did."""

from collections import Counter, defaultdict
from functools import partial
from heapq import nsmallest
from itertools import count
from typing import Any, get_args

from emulator.fleet import Fleet, Host
from emulator.observers.history.eras import Eras
from emulator.observers.history.register import NEVER, Kind, Mark, Register, Violation, Write
from emulator.observers.reachability import Reachability
from emulator.playback.timeline import Timeline
from overlay.core.contact import hash_id
from overlay.core.errors import Conflict
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.dht.records import ABSENT, Record, Slot, Version, Written, make_slot
from overlay.dht.store import Store

PREFIX = "mix/"
"""Of every key that is judged."""
GRACE = 10 * SECOND
"""A write that lacked a majority binds readers once it has been within reach of one this long."""
VIOLATIONS_LISTED_MAX = 100


def is_complete(operation: Operation[Any]) -> bool:
    """Whether a get, put or delete that succeeded had a majority of the in-sync replicas."""
    result = operation.result()
    return result is None or bool(result.complete)  # "no value" is only ever said when sure


class History:
    """Make it before any host starts. Call `get` and `write` where their host runs."""

    def __init__(self, fleet: Fleet, timeline: Timeline, reachability: Reachability) -> None:
        self._fleet = fleet
        self._engine = fleet.engine
        self._reachability = reachability
        self._eras = Eras(fleet, timeline)
        self._registers: dict[str, Register] = {}
        self._serials = count()
        self._open: defaultdict[Host, dict[int, Write]] = defaultdict(dict)
        self._down_at: dict[Host, int] = {}
        self._left: set[Host] = set()
        """Those that left politely, unless they were the last of their fleet."""
        self._joined: set[Host] = set()
        self._evicted_at = NEVER
        """When a full store first dropped tombstones. From then on, a delete may be forgotten."""
        self._found: list[tuple[int, str, Violation]] = []
        channel = partial(fleet.channel, everywhere=False)
        self._note_read = channel(self._on_read)
        self._note_begin = channel(self._on_begin)
        self._note_end = channel(self._on_end)
        self._note_copy = channel(self._on_copy)
        self._note_disk = channel(self._on_disk)
        self._note_eviction = channel(self._on_eviction)
        self._note_joined = channel(self._joined.add)
        fleet.on_boot.append(self._watch_soon)
        fleet.on_down.append(self._on_down)
        fleet.on_killed.append(self._on_killed)

    def get(self, event: str, host: Host, key: str) -> Operation[Record | None]:
        start = self._engine.now

        def ended(get: Operation[Record | None]) -> None:
            if not get.error and is_complete(get):
                record = get.result()
                self._note_read(host, event, key, start, record.value if record else None)

        get = host.node.dht.get(key)
        get.when_done(ended)
        return get

    def write(self, event: str, host: Host, key: str, value: bytes | None) -> Operation[Written]:
        """Put a value that is new to the key, or with None, delete the key."""
        self._note_begin(host, serial := next(self._serials), event, key, value, False, None)
        write = host.node.dht.delete(key) if value is None else host.node.dht.put(key, value)
        write.when_done(partial(self._report_end, host, serial, key))
        return write

    def swap(
        self, event: str, host: Host, key: str, read: Record | None, value: bytes
    ) -> Operation[Written]:
        """Put a new value, on condition that the key is still as it was `read`."""
        old, version = (read.value, read.version) if read else (None, ABSENT)
        self._note_begin(host, serial := next(self._serials), event, key, value, True, old)
        write = host.node.dht.put(key, value, expect=version)
        write.when_done(partial(self._report_end, host, serial, key))
        return write

    def close(self) -> None:
        for register in self._registers.values() if self._fleet.live else ():
            register.close(self._left, self._down_at)
        self._found = [found for found in self._found if found[0] < self._gone_at(found[2].wronged)]

    def figures(self, event: str) -> dict[str, int]:
        counts = Counter(each.kind for _, _, each in self._found if each.event == event)
        return {f"{kind}s": counts[kind] for kind in get_args(Kind)}

    def violations(self) -> list[dict[str, object]]:
        """The earliest of each kind, in order of time."""
        counts: Counter[Kind] = Counter()
        listed: list[dict[str, object]] = []
        for when, key, (kind, event, detail, _) in self._found:
            counts[kind] += 1
            if counts[kind] <= VIOLATIONS_LISTED_MAX:
                at = {"at_s": when / SECOND, "key": key}
                listed.append({"kind": kind, "event": event, **at, "detail": detail})
        return listed

    # Where nodes run

    def _report_end(self, host: Host, serial: int, key: str, write: Operation[Written]) -> None:
        version = None if write.error else write.result()
        complete = not write.error and is_complete(write)
        self._note_end(host, serial, key, version, complete, isinstance(write.error, Conflict))

    def _watch_soon(self, host: Host) -> None:
        """The node has read its disk by the end of this instant."""
        self._engine.call_at(self._engine.now, partial(self._watch, host, host.node.dht.store))

    def _watch(self, host: Host, store: Store) -> None:
        def on_change(slot: Slot) -> None:
            if _is_judged(slot):
                self._note_copy(host, slot[2], _mark(store, slot))

        slots = [held.slot for held in store if _is_judged(held.slot)]
        self._note_disk(host, {slot[2]: _mark(store, slot) for slot in slots})
        store.on_change.append(on_change)
        store.on_evicted.append(lambda *_: self._note_eviction(host))
        if host.node.membership.joined:
            self._note_joined(host)
        host.node.membership.on_joined.append(partial(self._note_joined, host))

    # Where notes are read

    def _on_read(self, host: Host, event: str, key: str, start: int, value: bytes | None) -> None:
        self._register(key).judge_read(event, host, value, partial(self._is_due, host, key, start))

    def _on_begin(
        self,
        host: Host,
        serial: int,
        event: str,
        key: str,
        value: bytes | None,
        conditional: bool,
        read: bytes | None,
    ) -> None:
        era, now = self._eras.of[host], self._engine.now
        write = Write(event, host.name, value, now, era.number, era.met, conditional=conditional)
        self._open[host][serial] = write
        self._register(key).begin(write, read)

    def _on_end(
        self,
        host: Host,
        serial: int,
        key: str,
        version: Version | None,
        complete: bool,
        conflict: bool,
    ) -> None:
        if write := self._open[host].pop(serial, None):
            write.end = self._engine.now
            if version is not None:
                self._register(key).acknowledge(write, version, complete)
            elif conflict:
                self._register(key).conflict(write)

    def _on_copy(self, host: Host, key: str, mark: Mark | None) -> None:
        self._register(key).store(host, mark)

    def _on_eviction(self, _: Host) -> None:
        self._evicted_at = min(self._evicted_at, self._engine.now)

    def _gone_at(self, write: Write) -> int:
        return min(write.destroyed_at, self._evicted_at if write.value is None else NEVER)

    def _on_disk(self, host: Host, marks: dict[str, Mark | None]) -> None:
        self._left.discard(host)
        self._joined.discard(host)
        for key, register in self._registers.items():
            register.reboot(host, marks.get(key), self._down_at.get(host, 0))

    def _on_down(self, host: Host, up_since: int) -> None:
        self._down_at[host] = self._engine.now
        if host.machine.running:
            self._left.add(host)

    def _on_killed(self, host: Host) -> None:
        if self._joined.isdisjoint(self._fleet.live):
            self._left.discard(host)
        for write in self._open.pop(host, {}).values():
            write.end = self._engine.now

    def _register(self, key: str) -> Register:
        if key not in self._registers:
            self._registers[key] = Register(
                lambda it: self._found.append((self._engine.now, key, it))
            )
        return self._registers[key]

    def _is_due(self, reader: Host, key: str, start: int, write: Write) -> bool:
        """Whether a read that began then must show an acknowledged write."""
        register, wanted = self._registers[key], self._fleet.settings.dht.replicas
        if write.complete:
            # No store survives the loss of all of a key's replicas.
            keepers = set(register.keepers(write)) - self._left
            is_gone = len(keepers) >= wanted and not any(
                self._fleet.reaches(reader, host) for host in keepers
            )
            return write.end < start and not is_gone
        since, place = start - GRACE, make_slot("", key, "")[0]
        steady = partial(self._reachability.steady, reader, since=since)
        if write.end > since or not any(map(steady, register.holders(write))):
            return False
        replicas = nsmallest(wanted, self._fleet.live, key=lambda host: hash_id(host.name) ^ place)
        return 2 * sum(map(steady, replicas)) > len(replicas)


def _is_judged(slot: Slot) -> bool:
    _, namespace, key, _ = slot
    return not namespace and key.startswith(PREFIX)


def _mark(store: Store, slot: Slot) -> Mark | None:
    entry = store.get(slot)
    if entry is None:
        return None
    return entry.version if entry.value is None else entry.value
