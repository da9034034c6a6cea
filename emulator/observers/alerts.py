"""Holds an alert against the truth: crossings that it missed, and times that it cried wolf."""

from dataclasses import dataclass

from emulator.fleet import Fleet, Host
from emulator.observers.distribution import Distribution
from emulator.observers.size import UPTIME_MIN
from overlay.core.runtime import SECOND
from overlay.tree.functions.answer import Answer
from overlay.tree.standing.register import StandingQuery

LASTING_PERIODS = 3
"""A crossing this long must be caught. An alert this long after the last crossing is false."""


@dataclass
class _Crossing:
    began: int
    lasted_until: int
    unaware: list[Host]
    """Those that have yet to show the alert."""
    told_by: int | None = None


class AlertJudge:
    def __init__(self, query: StandingQuery, fleet: Fleet) -> None:
        self._query = query
        self._aggregate = query.compile()
        self._fleet = fleet
        self._period = fleet.settings.tree.period
        self._current: _Crossing | None = None
        self._pending: list[_Crossing] = []
        """Crossings that have lasted long enough, and have no verdict yet."""
        self._crossed_at: int | None = None
        self._raised: bool | None = None
        self._counts = dict.fromkeys(("crossings", "missed", "alerts", "false_alerts"), 0)
        self._delays = Distribution()

    def look(self, truth: float | None, answer: Answer | None) -> None:
        now = self._fleet.engine.now
        self._follow_truth(now, truth is not None and self._is_past(truth))
        for crossing in filter(None, (self._current, *self._pending)):
            self._poll(now, crossing)
        self._pending = [each for each in self._pending if not self._decide(now, each)]
        if answer and answer.alert:
            self._follow_alert(now, answer)

    def figures(self) -> dict[str, object]:
        return {**self._counts, "raise_s": self._delays.spread()}

    def _is_past(self, value: float) -> bool:
        above, below = self._query.above, self._query.below
        return (above is not None and value > above) or (below is not None and value < below)

    def _follow_truth(self, now: int, past: bool) -> None:
        if crossing := self._current:
            lasting_at = crossing.began + LASTING_PERIODS * self._period
            if crossing.lasted_until < lasting_at <= now:
                self._pending.append(crossing)
            crossing.lasted_until = now
        if not past:
            self._current = None
            return
        self._crossed_at = now
        if not crossing:
            self._current = _Crossing(now, now, list(self._fleet.up_by(now - UPTIME_MIN)))

    def _poll(self, now: int, crossing: _Crossing) -> None:
        if crossing.told_by is None:
            shown = self._fleet.ask([host for host in crossing.unaware if host.up], self._shows)
            crossing.unaware = [host for host, raised in shown.items() if not raised]
            if not crossing.unaware:
                crossing.told_by = now

    def _shows(self, host: Host) -> bool:
        answer = host.node.tree.answer(self._aggregate)
        return answer is not None and answer.alert == "raised"

    def _decide(self, now: int, crossing: _Crossing) -> bool:
        """Every host must show the alert by one period after the crossing ends."""
        if crossing.told_by is not None:
            self._delays.add((crossing.told_by - crossing.began) / SECOND)
        elif now >= crossing.lasted_until + self._period:
            self._counts["missed"] += 1
        else:
            return False
        self._counts["crossings"] += 1
        return True

    def _follow_alert(self, now: int, answer: Answer) -> None:
        was_raised, self._raised = self._raised, answer.alert == "raised"
        if self._raised and was_raised is False:
            since = now - max(LASTING_PERIODS * self._period, round(answer.age_s * SECOND))
            self._counts["alerts"] += 1
            self._counts["false_alerts"] += self._crossed_at is None or self._crossed_at < since
