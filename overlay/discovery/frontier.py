"""The zones that a walk has yet to account for, and the hosts that it knows of in each.

A host that answers splits its zone into itself and one smaller zone for each of its buckets, and is
the *witness* of those. So the open zones are the largest that hold no host that has answered, and
they never overlap. Any entry from any source opens its zone, even one that the witness thought
empty: one table's gap is covered by the others.
"""

from bisect import bisect_left, insort
from dataclasses import dataclass, field
from enum import Enum, auto

from overlay.discovery.space import Region
from overlay.discovery.witness import FEW, zone_around
from overlay.membership.table import Route, RoutingTable


class State(Enum):
    NEW = auto()
    QUEUED = auto()
    ASKED = auto()
    SLOW = auto()
    SILENT = auto()
    GONE = auto()
    """It has been declared failed, or has moved to another zone."""
    ANSWERED = auto()


@dataclass(slots=True, eq=False)
class Lead:
    entry: Route
    key: int
    promise: int
    state: State = State.NEW
    zone: "Zone | None" = None
    """None once it has answered, or lies in a zone that the query does not overlap."""


@dataclass(slots=True, eq=False)
class Zone:
    low: int
    free_bits: int
    leads: list[Lead] = field(default_factory=list)
    witness: Route = b""
    listed: list[Lead] = field(default_factory=list)
    """The leads that the witness itself listed."""
    doubted: bool = False
    detoured: bool = False

    def has(self, *states: State) -> bool:
        return any(lead.state in states for lead in self.leads)

    @property
    def is_empty(self) -> bool:
        """Whether, with its leads used up, the witness's word shows that nobody is here."""
        gone = all(lead.state is State.GONE for lead in self.listed)
        return gone and len(self.listed) < FEW and not self.doubted


class Frontier:
    def __init__(self, table: RoutingTable, region: Region) -> None:
        self.zones: dict[tuple[int, int], Zone] = {}
        self._key_of = table.key_of
        self._key_bits = 8 * table.key_bytes
        self._region = region
        self._leads: dict[Route, Lead] = {}
        self._answered: list[int] = []

    def add(self, entry: Route) -> Lead:
        lead = self._leads.get(entry)
        if lead is None:
            key = self._key_of(entry)
            lead = self._leads[entry] = Lead(entry, key, self._region.promise(key))
            self._file(lead)
        return lead

    def split(self, host: Lead, entries: list[Route], doubted: bytes) -> list[Zone]:
        """Take the testimony of a host that has answered. Returns the zones that have changed."""
        parent, leads = host.zone, []
        if parent:
            del self.zones[parent.low, parent.free_bits]
            insort(self._answered, host.key)
            leads = parent.leads
            for lead in leads:
                self._file(lead)
        listed = [self.add(entry) for entry in entries]
        zones = [lead.zone for lead in (*leads, *listed)]
        reach = parent.free_bits if parent else 0
        for lead in listed:
            if lead.zone and not (lead.key ^ host.key) >> reach:
                lead.zone.witness = host.entry
                lead.zone.listed.append(lead)
        for index in doubted:
            if 0 < index <= reach and (zone := self._zone_of(host.key ^ 1 << (index - 1))):
                zone.witness, zone.doubted = host.entry, True
                zones.append(zone)
        return [zone for zone in dict.fromkeys(zones) if zone]

    def _file(self, lead: Lead) -> None:
        lead.zone = self._zone_of(lead.key)
        if lead.zone:
            lead.zone.leads.append(lead)

    def _zone_of(self, key: int) -> Zone | None:
        at = bisect_left(self._answered, key)
        beside = self._answered[max(at - 1, 0) : at + 1]
        distance = min((key ^ other for other in beside), default=1 << self._key_bits)
        if not distance:
            return None
        free_bits = distance.bit_length() - 1
        low, high = zone_around(key, free_bits)
        zone = self.zones.get((low, free_bits))
        if zone is None and self._region.overlaps(low, high):
            zone = self.zones[low, free_bits] = Zone(low, free_bits)
        return zone
