"""A protocol of one's own: every node learns the fleet's highest value of an attribute, by gossip.

Run it with `overlay run examples/highest.toml`. docs/reference/emulator/extending.md explains it.
"""

from overlay.core.endpoint import Caller
from overlay.core.runtime import SECOND, Duration
from overlay.core.wire import Message


class Rumour(Message, tag=128):
    value: float


class Highest(Caller):
    """Each period, a node swaps the best value that it knows with a random contact."""

    def __init__(self, node, attribute: str, period: Duration = SECOND):
        self.node, self.period = node, period
        self.attribute, self.best = attribute, float("-inf")
        node.endpoint.serve(Rumour, self.on_rumour)
        node.on_start.append(self.tick)

    def tick(self):
        runtime = self.node.runtime
        self.best = max(self.best, self.node.attributes.values.get(self.attribute, self.best))
        if contacts := list(self.node.membership.table.entries.values()):
            self.node.endpoint.request(runtime.random.choice(contacts), Rumour(self.best), self)
        runtime.call_at(runtime.now + self.period, self.tick)

    def on_rumour(self, sender, rumour):
        self.best = max(self.best, rumour.value)
        return Rumour(self.best)

    def on_reply(self, peer, reply):
        if isinstance(reply, Rumour):
            self.best = max(self.best, reply.value)


class Agreement:
    """Measures what share of the nodes are right, and since when all have been."""

    figures = ("share", "since_s")
    share = since_s = None

    def probe(self, node):
        service = node.services["highest"]
        return node.attributes.values[service.attribute], service.best

    def observe(self, time_s, facts):
        if facts:
            truth = max(own for own, _ in facts.values())
            self.share = sum(best == truth for _, best in facts.values()) / len(facts)
            self.since_s = (self.since_s or time_s) if self.share == 1 else None
