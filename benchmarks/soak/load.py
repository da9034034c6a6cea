"""What the soak's clients share: their threads, the fault under way, and the tally of checks."""

import logging
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic as now
from typing import Any

from benchmarks.soak.fleet import Member
from overlay.core.errors import NotFound, OverlayError

STEP_S = 2

Step = Callable[[random.Random], None]

log = logging.getLogger("soak")


@dataclass(frozen=True, eq=False)
class Phase:
    """A fault with its healing, or a calm spell."""

    calm: bool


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
        self.phase = Phase(calm=True)
        self.members = members
        self.tally = tally
        self.seed = seed
        self._stopped = threading.Event()

    @contextmanager
    def running(self, steps: list[Step]) -> Iterator[None]:
        """Each step is a client, which repeats it."""
        pool = ThreadPoolExecutor(len(steps))
        clients = [pool.submit(self._repeat, *each) for each in enumerate(steps)]
        try:
            yield
        finally:
            self._stopped.set()  # no waiting here: a client may be held by a paused node
        for client in clients:
            client.result()

    def any_member(self, rng: random.Random) -> Member:
        return rng.choice([member for member in self.members if member.serving])

    def pause(self, seconds: float) -> bool:
        """False once the run is over."""
        return not self._stopped.wait(seconds)

    def call(
        self,
        kind: str,
        member: Member,
        *request: str,
        refusable: bool = False,
        **arguments: object,
    ) -> Any:
        """The answer; False for a conflict, if `refusable`; or None after an error.

        Only a fault excuses an error, or an answer that is incomplete.
        """
        began = self.phase
        try:
            answer = member.call(*request, **arguments)
        except NotFound:
            answer = {"value": None, "version": None, "complete": True}
        except OverlayError as error:
            if refusable and type(error) is OverlayError:  # the client's class for a 409
                self.tally.count(f"{kind} refused by a conflict")
                return False
            self._excuse(began, f"{kind} that ended in an error", member, *request, error)
            return None
        self.tally.count(kind)
        if not answer.get("complete", True):
            self._excuse(began, f"{kind} marked incomplete", member, *request, "incomplete")
        return answer

    def calm_since(self, began: Phase) -> bool:
        return began.calm and self.phase is began

    def _excuse(self, began: Phase, what: str, member: Member, *details: object) -> None:
        self.tally.count(what)
        report = self.tally.fail if self.calm_since(began) else log.debug
        report(f"{member.name}: {' '.join(map(str, details))}")

    def _repeat(self, client: int, step: Step) -> None:
        rng = random.Random(f"{self.seed}/{client}")
        due = now() + rng.uniform(0, STEP_S)
        while self.pause(due - now()):
            due = now() + STEP_S
            try:
                step(rng)
            except Exception:
                log.exception("a client has stopped")
                raise
