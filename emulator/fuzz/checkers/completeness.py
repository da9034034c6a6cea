"""A total that says it is complete lacks no steady host, and a lone host knows that it is cut off.

The run's observers judge the hosts that finds and echoes return. This adds the totals that nodes
hold, and the case that those observers excuse: an asker that can reach nobody.
"""

from functools import partial
from typing import Any

from emulator.fleet import Host
from emulator.fuzz.checkers import Checker, Stage, spy
from emulator.fuzz.checkers.agreement import shut_out
from emulator.observers.reachability import STEADY
from overlay.core.contact import hash_id
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.tree.functions.base import COUNT

LOOK_EVERY = SECOND
HOSTS_A_LOOK = 2
ALONE_FOR = 10 * SECOND
"""By then a host must have noticed."""
PEERS_MIN = 2
"""With so many of its peers up elsewhere, a lone host cannot be the larger part of its fleet."""


class Completeness(Checker):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._random = stage.timeline.stream("checkers", "completeness")
        self._alone: dict[Host, tuple[int, list[Host]]] = {}
        """Since when, and the long-standing peers that each had until then."""
        self.fleet.on_rewired.append(self._note_lone_hosts)
        self.fleet.on_down.append(lambda host, _: self._alone.pop(host, None))
        stage.every(LOOK_EVERY, self._look_at_totals)

    def watch(self, host: Host) -> None:
        spy(host.node.discovery, "find", partial(self._on_question, host, "a query"))
        spy(host.node.tree, "echo", partial(self._on_question, host, "an echo"))

    def _look_at_totals(self) -> None:
        live, now = self.fleet.live, self.fleet.engine.now
        for host in [*self._alone, *self._random.sample(live, min(HOSTS_A_LOOK, len(live)))]:
            total = host.node.tree.answer(COUNT)
            if total and total.complete:
                self._require_company(host, "a total", now)
                self._require_steady(host, total.value, now - round(total.age_s * SECOND))

    def _require_steady(self, host: Host, counted: int, sampled_at: int) -> None:
        is_steady = partial(self.stage.reachability.steady, host, since=sampled_at - STEADY)
        # A host whose seeds are gone is no member. `Unity` requires all others to join.
        live, locked = self.fleet.live, shut_out(self.fleet.live)
        members = (each for each in live if (each in locked) == (host in locked))
        steady = sum(is_steady(each) for each in members if each.node.membership.joined)
        if counted < steady and is_steady(host) and self.stage.has_steady_hosts:
            what = f"a complete total on {host.name} counts {counted} hosts"
            self.fail("no-false-complete", f"{what}, and {steady} are steady")

    def _note_lone_hosts(self) -> None:
        fleet = self.fleet
        lone = (host for host in fleet.live if fleet.live_count(host) == 1)
        self._alone = {
            host: self._alone.get(host) or (fleet.engine.now, self._peers_of(host)) for host in lone
        }

    def _peers_of(self, host: Host) -> list[Host]:
        settled, table = (
            self.fleet.up_by(self.fleet.engine.now - STEADY),
            host.node.membership.table,
        )
        peers = [other for other in settled if hash_id(other.name) in table.entries]
        return peers if host in settled else []

    def _on_question(self, host: Host, what: str, asking: Operation[Any], *_: object) -> None:
        asking.when_done(partial(self._on_answer, host, what, self.fleet.engine.now))

    def _on_answer(self, host: Host, what: str, began: int, asking: Operation[Any]) -> None:
        if not asking.error and asking.result().complete:
            self._require_company(host, what, began)

    def _require_company(self, host: Host, what: str, began: int) -> None:
        since, peers = self._alone.get(host, (began, []))
        outnumbered = sum(peer.up for peer in peers) >= PEERS_MIN
        if outnumbered and began - since >= ALONE_FOR and self.fleet.live_count(host) == 1:
            self.fail("no-false-complete", f"{what} on {host.name} is complete, though it is alone")
