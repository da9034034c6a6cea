"""No host is counted twice on `zones`, and the totals come to be exact.

A bare count could hide one host counted twice behind another left out, so the checker reads a roll
call, `count() by name`, which shows how often each host is in the total.
"""

from functools import partial

from emulator.fleet import Host
from emulator.fuzz.checkers import Checker, Group, Stage, differences, spy
from overlay.core.errors import OverlayError
from overlay.core.operation import Operation
from overlay.settings import Settings
from overlay.tree.functions.answer import Answer
from overlay.tree.functions.selection import Question, compile_question

ROLL_CALL = Question("count()", by="name")


class Counts(Checker):
    goal = "exact-totals"
    holds_apart = True

    @staticmethod
    def applies(settings: Settings) -> bool:
        return settings.tree.shape == "zones" and settings.tree.pattern != "gossip"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._roll_call = compile_question(ROLL_CALL)

    def watch(self, host: Host) -> None:
        host.node.tree.totals.on_newer.append(partial(self._on_totals, host))
        spy(host.node.tree, "echo", partial(self._on_echo, host))

    def unmet(self, group: Group) -> str | None:
        if (roots := sum(host.node.tree.is_root for host in group)) != 1:
            return f"the tree has {roots} roots"
        for host in group:
            if (size := host.node.tree.fleet_size()) != len(group):
                return f"{host.name} counts {size} hosts of {len(group)}"
        for host in group:
            roll = host.node.tree.answer(self._roll_call)
            if roll and (wrong := self._differences(roll, group)):
                return f"the roll call on {host.name} {wrong}"
        return None

    def probe(self, group: Group) -> str | None:
        host = group[-1]
        roll = self.await_result(host.node.tree.echo(ROLL_CALL))
        if isinstance(roll, OverlayError) or not roll.complete:
            return f"an echo from {host.name} is incomplete"
        if wrong := self._differences(roll, group):
            self.fail(self.goal, f"a complete echo from {host.name} {wrong}")
        return None

    def _differences(self, roll: Answer, group: Group) -> str:
        return differences(set(roll.value or ()), {host.name for host in group})

    def _on_totals(self, host: Host, _urgent: bool) -> None:
        tree = host.node.tree
        if not tree.is_root:  # the others hold copies of what a root has shown
            return
        roll = tree.answer(self._roll_call)
        if roll:
            self._require_once(roll, f"the total at {host.name}")
        hosts = roll.nodes if roll and roll.value else len(self.fleet.hosts)
        if (size := tree.fleet_size() or 0) > hosts:
            self.fail("no-double-count", f"the total at {host.name} counts {size} of {hosts} hosts")

    def _on_echo(self, host: Host, echo: Operation[Answer], question: Question, *_: object) -> None:
        if question == ROLL_CALL:
            echo.when_done(partial(self._on_echoed, host))

    def _on_echoed(self, host: Host, echo: Operation[Answer]) -> None:
        if not echo.error:
            self._require_once(echo.result(), f"an echo from {host.name}")

    def _require_once(self, roll: Answer, source: str) -> None:
        for name, times in (roll.value or {}).items():
            if times > 1:
                self.fail("no-double-count", f"{source} counts {name} {times} times")
