"""The hosts come to form one overlay, in which neighbours know each other and no bucket has a gap.

No protocol can join two groups if neither has an address in the other, as when both sides of a
partition were wiped, and restarted with seeds of their own. Each group is then judged by itself.
"""

from collections.abc import Sequence

from emulator.fleet import Host
from emulator.fuzz.checkers import Checker, Group, Stage
from emulator.fuzz.checkers.agreement import shut_out
from overlay.core.contact import ADDRESS, Address, Contact, id_of


class Unity(Checker):
    goal = "one-overlay"
    holds_apart = True

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._lost: dict[Host, set[Address]] = {}
        """The contacts that each host's node has dropped, other than for a goodbye."""

    def watch(self, host: Host) -> None:
        self._lost[host] = lost = set[Address]()
        membership, leavers = host.node.membership, set[Contact]()
        membership.on_left.append(leavers.add)
        membership.on_removed.append(
            lambda peer: lost.update(() if peer in leavers else [peer[ADDRESS]])
        )

    def unmet(self, group: Group) -> str | None:
        nodes = {id_of(host.node.endpoint.me): host.node for host in group}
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

    def groups(self) -> list[Group]:
        """The live hosts by group, less any that is alone and waits for seeds that are gone."""
        ties = self._ties(self.fleet.live)
        groups: list[Group] = []
        while ties:
            group = [next(iter(ties))]
            for member in group:
                group += [host for host in ties.pop(member) if host not in group]
            if len(group) > 1 or group[0].node.membership.joined:
                groups.append(sorted(group, key=self.fleet.live.index))
        return groups

    def strands_a_leaver(self) -> bool:
        """Whether a host still waits to hand over its records, with no tie to any that stays."""
        leavers = [host for host in self.fleet.numbered if host.dead and host.machine.running]
        ties = self._ties([*self.fleet.live, *leavers]) if leavers else {}
        return any(not any(peer.up for peer in ties[leaver]) for leaver in leavers)

    def _ties(self, hosts: Sequence[Host]) -> dict[Host, dict[Host, None]]:
        """Two hosts are tied if one lists the other as it runs now, or could dial it."""
        by_address = {host.machine.address: host for host in hosts if host.dialable}
        by_contact = {host.node.endpoint.me: host for host in hosts}
        ties: dict[Host, dict[Host, None]] = {host: {} for host in hosts}
        locked = shut_out(hosts)
        for host in hosts:
            membership = host.node.membership
            contacts = membership.table.entries.values()
            known = (contact[ADDRESS] for contact in contacts)
            addresses = [*known, *self._lost[host], *membership.joining.seeds]
            peers = [*map(by_address.get, addresses), *map(by_contact.get, contacts)]
            for peer in filter(None, peers):
                if (host in locked) == (peer in locked):
                    ties[host][peer] = ties[peer][host] = None
        return ties
