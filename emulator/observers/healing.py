"""How far each fault throws the fleet's count of itself, and how soon that heals.

A fleet that is left alone has healed once its count is exact, and stays so until the next fault.
Under churn or gossip it never stays exact, so there it has healed once its error has been back for
`HOLD` within the *usual* error: the worst of the calm before the fault.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf

from emulator.observers.raw import RawFiles, as_text
from emulator.scenario import Scenario
from emulator.scenario.events import Fault
from overlay.core.runtime import SECOND

CALM_SAMPLES = 80
"""The usual error is the worst of this many calm samples, which span 20 s."""
HOLD = 5 * SECOND
JOINS_SETTLE = 8 * SECOND
"""The calm begins this long after the last of the first hosts has started."""


@dataclass
class _Aftermath:
    """From one beginning of a fault until the next fault."""

    event: Fault
    hosts: int
    start: int
    usual_error: float
    right_since: float = inf
    held: bool = False
    lowest: float = inf
    worst_error: float = 0

    @property
    def lifted(self) -> int:
        """When a fault that lasts `for` some time ends. Healing is timed from then."""
        length: int = getattr(self.event, "length", None) or 0
        return self.start + length

    def tolerates(self, answer: int, live: int) -> bool:
        """The usual error is rounded up to whole hosts, as the fleet may have shrunk."""
        return abs(answer - live) <= ceil(round(self.usual_error * live, 6))


@dataclass
class _Worst:
    """Over an event's repeats."""

    hosts: int = 0
    heal: float = 0
    lowest: float = inf
    worst_error: float = 0
    usual_error: float = 0


class Healing:
    def __init__(self, scenario: Scenario, raw: RawFiles) -> None:
        self._write = raw.table("faults.csv", "event", "at_s", "hosts", "healed_at_s", "until_s")
        self._restless = bool(scenario.churn) or scenario.overlay.tree.pattern == "gossip"
        self._calm_from = scenario.join_over + JOINS_SETTLE
        self._calm: deque[float] = deque(maxlen=CALM_SAMPLES)
        self._open: list[_Aftermath] = []
        """Those of the faults that began last, all at one time."""
        self._worst: dict[str, _Worst] = {}

    def note_fault(self, now: int, event: Fault, hosts: int) -> None:
        if self._open and self._open[0].start != now:
            self.close(now)
        self._open.append(_Aftermath(event, hosts, now, max(self._calm, default=0)))

    def note_sample(self, now: int, counts: Sequence[tuple[int, int]]) -> None:
        """Each node's answer, or zero if it has none, and the truth for that node."""
        shares = [answer / live for answer, live in counts]
        lowest, error = min(shares), max(abs(share - 1) for share in shares)
        calm = now >= self._calm_from and all(each.held for each in self._open)
        if self._restless and calm and lowest:
            self._calm.append(error)
        for each in self._open:
            each.lowest = min(each.lowest, lowest)
            each.worst_error = max(each.worst_error, error)
            if each.held or now < each.lifted:
                continue
            right = lowest > 0 and all(each.tolerates(*count) for count in counts)
            each.right_since = min(each.right_since, now) if right else inf
            all_hit = each.lifted + each.event.over
            each.held = self._restless and now >= max(each.right_since, all_hit) + HOLD

    def close(self, now: int) -> None:
        for each in self._open:
            healed_at_s = each.right_since / SECOND if each.right_since < inf else None
            name = each.event.name
            self._write((as_text(name), each.start / SECOND, each.hosts, healed_at_s, now / SECOND))
            worst = self._worst.setdefault(name, _Worst())
            worst.hosts = max(worst.hosts, each.hosts)
            if each.lowest < inf:
                worst.heal = max(worst.heal, each.right_since - each.lifted)
                worst.lowest = min(worst.lowest, each.lowest)
                worst.worst_error = max(worst.worst_error, each.worst_error)
                worst.usual_error = max(worst.usual_error, each.usual_error)
        self._open = []

    def figures(self, event: str) -> dict[str, float | None]:
        worst = self._worst.get(event)
        figures: dict[str, float | None] = {"hosts": worst.hosts if worst else None}
        if worst is None or worst.lowest == inf:
            return figures | dict.fromkeys(("heal_s", "lowest", "worst_error", "usual_error"))
        return figures | {
            "heal_s": worst.heal / SECOND if worst.heal < inf else None,
            "lowest": worst.lowest,
            "worst_error": worst.worst_error,
            "usual_error": worst.usual_error,
        }
