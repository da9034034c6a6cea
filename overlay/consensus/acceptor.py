"""A voter's memory: the rules of a Paxos acceptor, over registers that are kept on disk.

Whoever sends an answer must first wait for `when_durable`. Memory may run ahead of a failing disk,
but then no vote is sent.

An instance is forgotten `RETENTION` after the replicas have moved past it. That is safe because a
proposer must finish within half that time of the read that showed it the version to follow.
"""

from collections.abc import Callable, Iterable
from functools import partial

from msgspec import Struct, msgpack, structs

from overlay.consensus.messages import (
    PAGE_REGISTERS_MAX,
    Ballot,
    Change,
    Closed,
    Copy,
    Instance,
    Open,
    Register,
    Value,
)
from overlay.consensus.view import Stamp, View, Voter
from overlay.core import wire
from overlay.core.errors import OverlayError
from overlay.core.runtime import SECOND, Runtime
from overlay.core.storage import Storage
from overlay.dht.records import BATCH_BYTES, Version

RETENTION = 30 * SECOND
REGISTERS_MAX = 1 << 17
"""A voter that holds so many abstains from new instances."""
TABLE = "voter"
_STANDING_KEY = b""


class Standing(Struct, array_like=True, frozen=True):
    """What every node keeps, voter or not."""

    me: Voter
    view: View | None = None
    synced: Stamp | None = None
    """The view whose state the registers hold."""


class Acceptor:
    def __init__(self, runtime: Runtime, storage: Storage, host: int) -> None:
        self._runtime = runtime
        self._storage = storage
        self._unwritten: dict[bytes, bytes | None] = {}
        self._writes, self._writes_synced = 1, 0
        """What was loaded counts as one, as the last boot may have ended before its sync."""
        rows = dict(storage.load(TABLE))
        row = rows.pop(_STANDING_KEY, None)
        stored = msgpack.decode(row, type=Standing) if row else None
        if stored and stored.me.id == host:
            self.standing = stored
        else:  # a new disk, or a copy of another host's
            me = Voter(host, runtime.stream("consensus").getrandbits(64))
            self._keep(Standing(me, stored.view if stored else None))
        self._registers: dict[Instance, tuple[Register, int]] = {
            instance: (msgpack.decode(row, type=Register), runtime.now)
            for instance, row in rows.items()
        }
        """With the time of each one's last change."""

    def __len__(self) -> int:
        return len(self._registers)

    def when_durable(self, done: Callable[[bool], object]) -> None:
        """Call back once all changes so far would survive a power cut, or with False."""
        if not self._write():
            done(False)
        elif self._writes == self._writes_synced:
            done(True)
        else:
            self._storage.sync(partial(self._on_synced, self._writes, done))

    def enter(self, view: View) -> None:
        """Vote in no earlier view from now on."""
        self._keep(structs.replace(self.standing, view=view))

    def install(self, stamp: Stamp, copies: Iterable[Copy]) -> None:
        """Take the state with which a view begins, in place of all that was held."""
        for instance in list(self._registers):
            self._drop(instance)
        for instance, register, idle in copies:
            self._put(instance, register, idle)
        self._keep(structs.replace(self.standing, synced=stamp))

    def has_room_for(self, instance: Instance) -> bool:
        return len(self._registers) < REGISTERS_MAX or instance in self._registers

    def prepare(self, instance: Instance, ballot: Ballot) -> Register:
        register = self.get(instance)
        if isinstance(register, Closed):
            return register
        if ballot < register.promised:
            return Open(register.promised)
        return self._put(instance, structs.replace(register, promised=ballot))

    def accept(self, instance: Instance, ballot: Ballot, value: Value) -> Register:
        register = self.get(instance)
        if isinstance(register, Closed):
            return register
        if ballot < register.promised:
            return Open(register.promised)
        self._put(instance, Open(ballot, ballot, value))
        return Open(ballot)

    def close(self, instance: Instance, winner: Version | None) -> None:
        register = self.get(instance)
        if not (isinstance(register, Closed) and register.winner) and self.has_room_for(instance):
            self._put(instance, Closed(winner))

    def get(self, instance: Instance) -> Register:
        """The lifetime of an accepted write runs while it waits here."""
        register, changed_at = self._registers.get(instance, (Open(), 0))
        if isinstance(register, Open) and isinstance(change := register.value, Change):
            entry = change.entry.aged(self._runtime.now - changed_at)
            return structs.replace(register, value=Change(change.base, entry))
        return register

    def page(self, after: bytes) -> tuple[list[Copy], bool]:
        """The next registers in order, and whether there may be more."""
        copies: list[Copy] = []
        size_bytes = 0
        for instance in sorted(each for each in self._registers if each > after):
            register, changed_at = self._registers[instance]
            copies.append(Copy(instance, register, self._runtime.now - changed_at))
            size_bytes += len(wire.encode(copies[-1]))
            if size_bytes >= BATCH_BYTES or len(copies) == PAGE_REGISTERS_MAX:
                return copies, True
        return copies, False

    def sweep(self, idle_min: int) -> dict[Instance, Change]:
        """Forget what may be forgotten. Gives the accepted writes that have been idle so long."""
        now, abandoned = self._runtime.now, {}
        for instance, (register, changed_at) in list(self._registers.items()):
            value = register.value if isinstance(register, Open) else None
            if value is None and now - changed_at >= RETENTION:
                self._drop(instance)
            elif isinstance(value, Change) and now - changed_at >= idle_min:
                abandoned[instance] = value
        self._write()
        return abandoned

    def _keep(self, standing: Standing) -> None:
        self.standing = standing
        self._unwritten[_STANDING_KEY] = wire.encode(standing)
        self._write()

    def _put(self, instance: Instance, register: Register, idle: int = 0) -> Register:
        self._registers[instance] = register, self._runtime.now - idle
        self._unwritten[instance] = wire.encode(register)
        return register

    def _drop(self, instance: Instance) -> None:
        del self._registers[instance]
        self._unwritten[instance] = None

    def _write(self) -> bool:
        if self._unwritten:
            try:
                self._storage.write_behind(TABLE, self._unwritten)
            except OverlayError:
                return False
            self._unwritten = {}
            self._writes += 1
        return True

    def _on_synced(
        self, writes: int, done: Callable[[bool], object], error: OverlayError | None
    ) -> None:
        if error is None:
            self._writes_synced = max(self._writes_synced, writes)
        done(error is None)
