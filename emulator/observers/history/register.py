"""One key: its writes, the copies that hosts hold, and the rules that both must obey."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from sys import maxsize
from typing import Literal, NamedTuple

from emulator.fleet import Host
from overlay.core.runtime import SECOND

NEVER = maxsize
MEMORY = 600 * SECOND
"""A write that was overwritten this long ago is forgotten, unless some host still holds it."""
PRUNE_EVERY = 256

Kind = Literal["lost_write", "double_winner", "false_conflict", "false_absence", "stale_read"]
Mark = Hashable
"""What tells stored entries apart: the value, or a tombstone's version."""


@dataclass(eq=False, slots=True)
class Write:
    event: str
    origin: str
    value: bytes | None
    """None in a delete."""
    start: int
    era: int | None = None
    met: frozenset[int] = frozenset()
    end: int = NEVER
    acknowledged: bool = False
    complete: bool = False
    """A majority of the in-sync replicas had it by its end."""
    lost: bool = False
    beaten_by: "Write | None" = None
    """An earlier write that has replaced it in some store."""
    destroyed_at: int = NEVER
    """When a wipe or a power cut took its last copy. From then on, it binds nobody."""
    conditional: bool = False
    follows: "Write | None" = None
    """If conditional: the write that it read, until it is known to have won."""
    conflicted: bool = False
    contenders: int = 0
    """Conditional writes that follow it, and have not ended in a conflict."""
    winner: "Write | None" = None
    forked: bool = False

    def precedes(self, other: "Write") -> bool:
        return self.end < other.start and (self.era is None or self.era in other.met)

    def __str__(self) -> str:
        if self.era is None:
            return "the key's first state"
        verb = "delete" if self.value is None else "increment" if self.conditional else "put"
        return f"the {verb} that {self.origin} began at {self.start / SECOND:.3f} s"


class Violation(NamedTuple):
    kind: Kind
    event: str
    detail: str
    wronged: Write
    """If this turns out to have been destroyed by then, nobody is to blame."""


class Register:
    def __init__(self, report: Callable[[Violation], object]) -> None:
        self.copies: dict[Host, Mark] = {}
        """What each host holds in its store or, if it is down, held last."""
        self._report = report
        self._wiped_at = 0
        """When the last host went down that has since come back without its copy."""
        self._first = Write("", "", None, start=-1, end=-1, acknowledged=True)
        self._writes: list[Write] = []
        """In the order in which they began."""
        self._by_mark: dict[Mark, Write] = {}

    # Writes

    def begin(self, write: Write, read: bytes | None = None) -> None:
        """A conditional write expects the value that it has `read`."""
        self._writes.append(write)
        if write.value is not None:
            self._by_mark[write.value] = write
        if write.conditional:
            write.follows = self._first if read is None else self._by_mark.get(read)
        if write.follows:
            write.follows.contenders += 1
        if len(self._writes) % PRUNE_EVERY == 0:
            self._prune(write.start - MEMORY)

    def acknowledge(self, write: Write, version: Mark, complete: bool) -> None:
        write.acknowledged, write.complete = True, complete
        if write.value is None:
            self._by_mark[version] = write
        if write.beaten_by:
            self._lose(write, f"lost to {write.beaten_by}")
        elif complete and not self._is_held(write, self.copies):
            self._lose(write, "was acknowledged, and no host holds it")
        self._crown(write)

    def conflict(self, write: Write) -> None:
        write.conflicted = True
        if read := write.follows:
            read.contenders -= 1
            if read.acknowledged and not read.contenders:
                detail = f"{write} met a conflict, though nothing else follows {read}"
                self._report(Violation("false_conflict", write.event, detail, read))

    def _crown(self, write: Write) -> None:
        """A conditional write has won, so those that it follows have too, acknowledged or not."""
        while read := write.follows:
            write.follows = None
            if write.conflicted:
                detail = f"{write} reported a conflict, yet took effect"
                self._report(Violation("false_conflict", write.event, detail, write))
            if read.winner and not read.forked:
                read.forked = True
                detail = f"{write} and {read.winner} both follow {read}"
                self._report(Violation("double_winner", write.event, detail, read.winner))
            read.winner, write = write, read

    # Reads

    def judge_read(
        self, event: str, reader: Host, value: bytes | None, is_due: Callable[[Write], bool]
    ) -> None:
        """A complete read must show every acknowledged write that is due, or a later one."""
        missed = None
        for source in self._sources(value):
            overwritten = next(filter(is_due, self._after(source)), None)
            if overwritten is None:
                return
            missed = missed or overwritten
        assert missed
        shown = "no value" if value is None else self._by_mark.get(value, "a forgotten value")
        detail = f"a complete get on {reader.name} gave {shown}, after {missed} was acknowledged"
        kind: Kind = "false_absence" if value is None else "stale_read"
        self._report(Violation(kind, event, detail, missed))
        if not self._is_held(missed, (host for host in self.copies if not host.dead)):
            self._lose(missed, "is on no running host, and a complete get passed it over")

    def holders(self, write: Write) -> list[Host]:
        return [host for host, mark in self.copies.items() if self._by_mark.get(mark) is write]

    def keepers(self, write: Write) -> list[Host]:
        """The hosts that hold the write, or what may be a later one."""
        return [host for host in self.copies if self._is_held(write, [host])]

    def _sources(self, value: bytes | None) -> Iterator[Write]:
        """The writes that could explain a read, latest first."""
        if value is None:
            yield from (write for write in reversed(self._writes) if write.value is None)
        yield self._by_mark.get(value, self._first)

    def _after(self, write: Write) -> Iterator[Write]:
        """The acknowledged writes that must win over this one, latest first."""
        for later in takewhile(lambda each: each.start > write.end, reversed(self._writes)):
            if later.acknowledged and later.destroyed_at == NEVER and write.precedes(later):
                yield later

    # Copies

    def store(self, host: Host, mark: Mark | None) -> None:
        """A running node has replaced its copy, or dropped it."""
        old = self._by_mark.get(self._replace(host, mark))
        new = self._by_mark.get(mark)
        if old and new and new.precedes(old):
            old.beaten_by = new
            self._lose(old, f"lost to {new}")
        elif old and mark is None and not self._is_held(old, self.copies):
            self._lose(old, f"vanished when {host.name} dropped the last copy")

    def reboot(self, host: Host, mark: Mark | None, down_at: int) -> None:
        """A host has come back with this copy. Whatever else it had is gone from its disk."""
        old = self._replace(host, mark)
        if old is not None and mark is None:
            self._wiped_at = max(self._wiped_at, down_at)
        if old is not None and old not in self.copies.values():
            surviving = set(map(self._by_mark.get, self.copies.values()))
            for write in self._writes:
                if write.start <= down_at and write not in surviving:
                    write.destroyed_at = min(write.destroyed_at, down_at)

    def close(self, left: set[Host], down_at: Mapping[Host, int]) -> None:
        """Hosts that left politely must have handed the newest write to one that outlasted them."""
        newest = next(self._after(self._first), None)
        if not newest or not (leavers := left.intersection(self.holders(newest))):
            return
        last_left_at = max(down_at[host] for host in leavers)
        if self._wiped_at < last_left_at and not any(
            host.machine.running
            or not host.dead
            or (host not in left and down_at[host] >= last_left_at)
            for host in self.keepers(newest)
        ):
            self._lose(newest, "is on no running host, as those that left did not hand it over")

    def _replace(self, host: Host, mark: Mark | None) -> Mark | None:
        old = self.copies.pop(host, None)
        if mark is not None:
            self.copies[host] = mark
        return old

    def _is_held(self, write: Write, hosts: Iterable[Host]) -> bool:
        """Whether one of these hosts has the write, or what may be a later one."""
        held = [self._by_mark.get(self.copies[host]) for host in hosts]
        if not held:
            return write.value is None
        return any(each is None or not each.precedes(write) for each in held)

    def _lose(self, write: Write, how: str) -> None:
        if write.acknowledged and not write.lost:
            write.lost = True
            self._report(Violation("lost_write", write.event, f"{write} {how}", write))

    def _prune(self, horizon: int) -> None:
        old = (write for write in reversed(self._writes) if write.complete and write.end < horizon)
        if settled := next(old, None):
            held = set(map(self._by_mark.get, self.copies.values()))
            spent = {write for write in self._writes if write.precedes(settled)} - held
            for write in spent:
                write.winner = None  # or the first state would keep the whole chain
            self._writes = [write for write in self._writes if write not in spent]
            self._by_mark = {
                mark: each for mark, each in self._by_mark.items() if each not in spent
            }
