"""No query returns a false match, and queries come to return every match."""

from collections.abc import Mapping
from functools import partial

from emulator.fleet import Host
from emulator.fuzz.checkers import Checker, Group, Stage, differences, spy
from overlay.core.attributes import Value
from overlay.core.errors import OverlayError
from overlay.discovery.query import Query
from overlay.expr import EVERY_HOST, Expression
from overlay.settings import Settings

EXPRESSIONS_PROBED = 4


class Searches(Checker):
    goal = "exact-search"

    @staticmethod
    def applies(settings: Settings) -> bool:
        return settings.discovery.method == "walk"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._states: dict[Query, list[Mapping[str, Value]]] = {}
        """For each open query, the attributes that live hosts have had since it began."""
        self._asked = {EVERY_HOST.text: EVERY_HOST}
        self.fleet.on_change.append(self._on_change)

    def watch(self, host: Host) -> None:
        host.node.attributes.on_change.append(lambda _urgent: self._on_change(host))
        spy(host.node.discovery, "find", partial(self._on_find, host))

    def probe(self, group: Group) -> str | None:
        for turn, where in enumerate(list(self._asked.values())[:EXPRESSIONS_PROBED]):
            host = group[-turn % len(group)]
            found = self.await_result(host.node.discovery.find(where))
            what = f"query for {where.text!r} from {host.name}"
            if isinstance(found, OverlayError) or not found.complete:
                return f"a {what} is incomplete"
            due = {other.name for other in group if where.matches(other.node.attributes.values)}
            if wrong := differences({match.name for match in found.hosts}, due):
                self.fail(self.goal, f"a complete {what} {wrong}")
        return None

    def _on_change(self, host: Host) -> None:
        if host.up:
            for states in self._states.values():
                states.append(host.node.attributes.values)

    def _on_find(
        self, host: Host, query: Query, where: Expression = EVERY_HOST, *_: object
    ) -> None:
        self._asked.setdefault(where.text, where)
        self._states[query] = [other.node.attributes.values for other in self.fleet.live]
        query.when_done(partial(self._on_found, host, where))

    def _on_found(self, host: Host, where: Expression, query: Query) -> None:
        states = self._states.pop(query)
        for match in [] if query.error else query.result().hosts:
            what = f"a query for {where.text!r} from {host.name} returns {match.name}"
            if not where.matches(match.attributes):
                self.fail("no-false-match", f"{what}, which does not match")
            elif match.attributes not in states:
                self.fail("no-false-match", f"{what}, which was not up with those attributes")
