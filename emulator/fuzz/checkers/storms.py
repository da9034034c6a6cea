"""Datagrams never multiply without bound, which would also keep a trial from ending."""

from collections import deque

from emulator.fuzz.checkers import Checker, Stage
from overlay.core.runtime import SECOND

LOOKS_A_SECOND = 10
SENT_A_SECOND_MAX = 10_000
"""By each host, on average over the fleet."""


class Storms(Checker):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._totals = deque([0], maxlen=LOOKS_A_SECOND + 1)
        stage.every(SECOND // LOOKS_A_SECOND, self._look)

    def _look(self) -> None:
        hosts = self.fleet.numbered
        self._totals.append(sum(host.machine.sent for host in hosts))
        if (sent := self._totals[-1] - self._totals[0]) > SENT_A_SECOND_MAX * len(hosts):
            self.fail("no-storm", f"{len(hosts)} hosts sent {sent:,} datagrams within a second")
