"""How a node is reached and how it reaches its peers, in words for people."""

from dataclasses import dataclass

from overlay.core.contact import ADDRESS, Contact, format_address, id_of
from overlay.membership.service import Membership
from overlay.roster.service import Roster


@dataclass(frozen=True, slots=True)
class Connectivity:
    """A peer is given by its name if this node holds its record, and otherwise by its address."""

    home: str | None
    """The peer that passes datagrams on to this node, if it cannot be dialled."""
    relayed_peers: list[str]
    narrow_peers: list[str]
    """Those to which large datagrams get lost, so that only small ones are sent."""
    ailment: str | None

    @property
    def reached(self) -> str:
        return f"through {self.home}" if self.home else "directly"


def connectivity(membership: Membership, roster: Roster) -> Connectivity:
    names, paths = roster.names_by_id(), membership.endpoint.paths

    def label(peer: Contact) -> str:
        return names.get(id_of(peer)) or format_address(peer[ADDRESS])

    home = membership.reachability.home
    return Connectivity(
        label(home) if home else None,
        sorted(label(path.contact) for path in paths.by_boot.values() if path.relay),
        sorted(map(label, paths.narrowed())),
        membership.health.ailment,
    )
