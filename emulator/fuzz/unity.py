"""The hosts come to form one overlay, in which neighbours know each other and no bucket has a gap.

No protocol can join two groups if neither has an address in the other, as when both sides of a
partition were restarted with seeds of their own. The checker then does what an operator must.
"""

from emulator.fleet import Fleet, Host
from emulator.fuzz.checker import Checker
from overlay.core.contact import ADDRESS, Address, id_of


class Unity(Checker):
    goal = "one-overlay"

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(fleet)
        self.reseeded = 0
        self._lost: dict[Host, set[Address]] = {}
        """The contacts that each host's node has dropped, other than for a goodbye."""

    def watch(self, host: Host) -> None:
        self._lost[host] = lost = set()
        host.node.membership.on_removed.append(lambda contact: lost.add(contact[ADDRESS]))
        host.node.membership.on_left.append(lambda contact: lost.discard(contact[ADDRESS]))

    def unmet(self) -> str | None:
        nodes = {id_of(host.node.endpoint.me): host.node for host in self.fleet.live}
        nearest = {
            own: sorted(nodes, key=own.__xor__)[1 : 1 + node.membership.table.neighbours]
            for own, node in nodes.items()
        }
        for own, node in nodes.items():
            if not node.membership.joined:
                return f"{node.name} has not joined"
            table = node.membership.table
            known = {key for key in nodes if table.entries.get(key) == nodes[key].endpoint.me}
            buckets = set(map(table.bucket_of, known))
            for key in sorted(nodes.keys() - known - {own}):
                if key in nearest[own] and own in nearest[key]:
                    return f"{node.name} does not know its neighbour {nodes[key].name}"
                if table.bucket_of(key) not in buckets:
                    return f"{node.name} has no way to {nodes[key].name}"
        return None

    def reseed_strangers(self) -> None:
        """Restart the members to which no chain of addresses leads from the oldest host."""
        live = self.fleet.live
        if not all(host.node.membership.joined for host in live):
            return
        ties = {host: self._addresses(host) for host in live}
        group, strangers = [live[0]], dict.fromkeys(live[1:])
        for member in group:
            for host in list(strangers):
                if host.machine.address in ties[member] or member.machine.address in ties[host]:
                    group.append(host)
                    del strangers[host]
        self.reseeded += len(strangers)
        self.fleet.kill(*strangers)
        self.fleet.start(*strangers)

    def _addresses(self, host: Host) -> set[Address]:
        membership = host.node.membership
        known = (contact[ADDRESS] for contact in membership.table.entries.values())
        return {*known, *self._lost[host], *membership.joining.seeds}
