"""Once the faults are over, the hosts agree on their voters, and all kinds of write succeed.

The checker helps in one way only, as an operator would: it runs `overlay forget --failed` if the
voters have lost their majority to deaths and wipes.
"""

from collections.abc import Collection
from functools import partial
from itertools import count
from math import inf

from emulator.fleet import Host
from emulator.fuzz.checkers import Checker, Group, Stage
from emulator.observers.history.recorder import is_complete
from overlay.consensus.view import Voter, majority_of
from overlay.core.errors import OverlayError

FORGET_AGAIN_S = 30


class Writes(Checker):
    goal = "writes-resume"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self.founded_anew_s = inf
        """When a second group of voters arose. Two groups promise each other nothing."""
        self._groups: set[int] = set()
        self._left: set[Host] = set()
        self._forgot_s = -inf
        self._keys = (f"probe/{number}" for number in count())
        self.fleet.on_down.append(self._on_down)

    def watch(self, host: Host) -> None:
        self._left.discard(host)
        host.node.consensus.group.on_view.append(partial(self._on_view, host))
        host.node.on_goodbye.append(partial(self._on_goodbye, host))

    def unmet(self, group: Group) -> str | None:
        first = group[0]
        for host in group:
            if host.node.consensus.group.stamp != first.node.consensus.group.stamp:
                return f"{host.name} and {first.name} know different voters"
        if self._is_majority_lost(first) and self.fleet.now_s >= self._forgot_s + FORGET_AGAIN_S:
            self._forgot_s = self.fleet.now_s
            self.fleet.forget_failed(first)
        return next((f"{host.name} is cut off" for host in group if host.node.cut_off), None)

    def probe(self, group: Group) -> str | None:
        key, first, last = next(self._keys), group[0], group[-1]
        version = self.await_result(put := first.node.dht.put(key, b"plain"))
        if isinstance(version, OverlayError) or not is_complete(put):
            return f"a put from {first.name} fails or is incomplete"
        swapped = self.await_result(last.node.dht.put(key, b"conditional", expect=version))
        if isinstance(swapped, OverlayError):
            return f"a conditional put from {last.name} fails ({swapped})"
        return None

    def _is_majority_lost(self, witness: Host) -> bool:
        view = witness.node.consensus.group.view
        if view is None:
            return True
        # A voter that left politely is no excuse, as it should have handed its vote over.
        members = [host.node.consensus.group for host in (*self.fleet.live, *self._left)]
        present = {member.me for member in members}
        in_sync = {each.me for each in members if each.stamp == view.stamp and each.in_sync}
        has_state = _has_majority(view.voters, in_sync) or _has_majority(view.former, present)
        return not (has_state and _has_majority(view.voters, present))

    def _on_down(self, host: Host, up_since: int) -> None:
        """Once a majority is lost, nobody can take over the vote of a host that leaves."""
        if host.machine.running and (view := host.node.consensus.group.view):
            within_reach = filter(partial(self.fleet.reaches, host), self.fleet.live)
            present = {each.node.consensus.group.me for each in (host, *within_reach, *self._left)}
            if _has_majority(view.voters, present):
                self._left.add(host)

    def _on_goodbye(self, host: Host) -> None:
        """A partition that began while it was leaving may have kept it from handing over."""
        if self.fleet.engine.network.cuts and not host.node.quorum.vouched:
            self._left.discard(host)

    def _on_view(self, host: Host, _replaced: object) -> None:
        if stamp := host.node.consensus.group.stamp:
            self._groups.add(stamp.group)
        if len(self._groups) > 1:
            self.founded_anew_s = min(self.founded_anew_s, self.fleet.now_s)


def _has_majority(voters: Collection[Voter], among: set[Voter]) -> bool:
    return len(among.intersection(voters)) >= majority_of(voters)
