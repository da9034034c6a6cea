"""The soak's steady clients, which judge each answer as it comes.

Each writer owns its keys, and reads a key before it writes it again, so that no loss is covered up.
"""

import logging
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from time import monotonic as now
from typing import Any

from benchmarks.soak.fleet import RACKS, Member
from benchmarks.soak.ledger import Ledger, Write
from overlay.client import NotFound
from overlay.core.errors import OverlayError

KEYS = [f"key-{number}" for number in range(400)]
WRITERS = 4
STEP_S = 2
DELETE_SHARE = 0.2
PADDING_BYTES = (0, 100, 100, 3000)
"""The last takes several datagrams."""

log = logging.getLogger("soak")


@dataclass(frozen=True)
class Phase:
    number: int
    calm: bool = False
    sides: dict[str, int | None] = field(default_factory=dict)
    """In a partition, each host's side; None where that may hold no replica of some key."""


class Tally:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.failures: list[str] = []
        self._lock = threading.Lock()

    def count(self, what: str) -> None:
        with self._lock:
            self.counts[what] += 1

    def fail(self, why: str) -> None:
        log.error("FAILED: %s", why)
        self.failures.append(why)


class Load:
    def __init__(self, members: list[Member], tally: Tally, seed: int) -> None:
        self.phase = Phase(0, calm=True)
        self._members = members
        self._tally = tally
        self._seed = seed
        self._ledger = Ledger()
        self._stopped = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        steps = [partial(self._rewrite, KEYS[first::WRITERS]) for first in range(WRITERS)]
        pool = ThreadPoolExecutor(WRITERS + 1)
        clients = [pool.submit(self._repeat, *each) for each in enumerate([*steps, self._query])]
        try:
            yield
        finally:
            self._stopped.set()  # no waiting here: a client may be held by a paused node
        for client in clients:
            client.result()

    def audit(self, readers: int) -> None:
        """Read every key through several nodes, which must agree."""
        rng = random.Random(self._seed)
        for key in KEYS:
            values = {self._read(member, key) for member in rng.sample(self._members, readers)}
            if len(values) > 1:
                self._tally.fail(f"the nodes disagree on {key}: {values}")

    def _repeat(self, client: int, step: Callable[[random.Random], None]) -> None:
        rng = random.Random(f"{self._seed}/{client}")
        due = now() + rng.uniform(0, STEP_S)
        while not self._stopped.wait(due - now()):
            due = now() + STEP_S
            step(rng)

    def _any(self, rng: random.Random) -> Member:
        return rng.choice([member for member in self._members if member.serving])

    def _rewrite(self, keys: list[str], rng: random.Random) -> None:
        key = rng.choice(keys)
        self._read(self._any(rng), key)
        member, began = self._any(rng), self.phase
        if rng.random() < DELETE_SHARE:
            value = None
            answer = self._call("deletes", member, "DELETE", "records", key)
        else:
            value = f"{rng.getrandbits(48):012x}"
            padded = value + " " * rng.choice(PADDING_BYTES)
            answer = self._call("puts", member, "PUT", "records", key, value=padded)
        ended = self.phase
        side = ended.sides.get(member.name, 0) if answer and ended is began else None
        write = Write(value, ended.number, side)
        log.debug("%s wrote %s: %s", member.name, key, write)
        self._ledger.record(key, write)

    def _read(self, member: Member, key: str) -> str | None:
        began = self.phase
        if not (answer := self._call("gets", member, "GET", "records", key)):
            return None
        value = answer["value"] and answer["value"].rstrip()
        log.debug("%s read %s: %s", member.name, key, value)
        if not (began.sides or self.phase.sides):
            allowed = self._ledger.allowed(key)
            self._tally.count("gets judged")
            if len(allowed) == 1:
                self._tally.count("gets judged, with one right answer")
            if value not in allowed:
                self._tally.fail(f"{member.name} read {value} for {key}, not one of {allowed}")
            elif value != allowed[-1]:
                self._tally.count("gets judged, where an earlier write had won, as it may")
        return value

    def _query(self, rng: random.Random) -> None:
        member, rack, began = self._any(rng), rng.randrange(RACKS), self.phase
        where = f"rack == {rack}"
        matching = [each for each in self._members if each.rack == rack]
        if rng.random() < 0.5:
            answer = self._call("finds", member, "GET", "hosts", where=where)
            got = answer and sorted(host["name"] for host in answer["hosts"])
            right = sorted(each.name for each in matching)
        else:
            answer = self._call(
                "aggregates", member, "GET", "aggregate", expr="sum(index)", where=where
            )
            got = answer and answer["value"]
            right = sum(each.index for each in matching)
        if answer and self._calm_since(began):
            self._tally.count("finds and aggregates judged")
            if got != right or not answer["complete"]:
                self._tally.fail(
                    f"{member.name} gave {got} for {where}, complete={answer['complete']}; "
                    f"the truth is {right}"
                )

    def _call(self, kind: str, member: Member, *request: str, **arguments: object) -> Any:
        """The answer, or None after an error, which only a fault excuses."""
        began = self.phase
        try:
            answer = member.call(*request, **arguments)
        except NotFound:
            answer = {"value": None}
        except OverlayError as error:
            self._tally.count(f"{kind} that ended in an error")
            report = self._tally.fail if self._calm_since(began) else log.debug
            report(f"{member.name}: {' '.join(request)}: {error}")
            return None
        self._tally.count(kind)
        return answer

    def _calm_since(self, began: Phase) -> bool:
        return began.calm and self.phase is began
