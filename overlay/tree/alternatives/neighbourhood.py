"""GAP's neighbourhood table: a row for each linked host, with its latest beacon.

The links are the listed neighbours. Where every host can reach every other, each host picks a few
at random from its routing table. A link is two-way, whichever end made it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from overlay.core.contact import ADDRESS, BOOT, Contact, id_of
from overlay.core.endpoint import Caller
from overlay.core.messages import Ping, Pong, Welcome
from overlay.core.runtime import SECOND, Alarm
from overlay.core.wire import Message, Natural
from overlay.membership.service import Membership
from overlay.tree.messages import Span
from overlay.tree.settings import TreeSettings
from overlay.tree.shape import hold_time

ROWS_MAX = 2048
PICKS_MIN = 2
ROWS_PER_PICK = 4
"""A host declines links past twice the mean number, or the first hosts would be hotspots."""


class Beacon(Message, tag=84):
    """Where the sender stands in the tree."""

    level: Span | None
    """Its distance from the root, or None if it has no way there."""
    parent: Natural | None
    sequence: Span
    """The root's latest sequence number that reached the sender through a parent."""
    highest_sequence: Span
    """The highest that the sender has heard of in any way. A restarted root continues from it."""


class AskBeacon(Message, tag=85):
    """Asks for a beacon without making a link."""


@dataclass(slots=True)
class Row:
    contact: Contact
    beacon: Beacon
    heard_at: int


class Neighbourhood(Caller):
    def __init__(
        self,
        membership: Membership,
        settings: TreeSettings,
        on_change: Callable[[Row | None, Row | None], object],
    ) -> None:
        """`on_change` gets a row as it was and as it is."""
        self.rows: dict[int, Row] = {}
        self.beacon = Beacon(None, None, 0, 0)
        self._membership = membership
        self._endpoint = membership.endpoint
        self._runtime = membership.runtime
        self._period = settings.period
        self._picks_wanted = max(settings.fan_out // 2, PICKS_MIN)
        self._picks: set[int] = set()
        self._rows_max = ROWS_MAX if membership.confined else ROWS_PER_PICK * self._picks_wanted
        self._on_change = on_change
        self._repeat = Alarm(self._runtime, self.announce)

    def start(self) -> None:
        self._endpoint.serve(Beacon, self._on_beacon, Pong)
        self._endpoint.serve(AskBeacon, lambda _sender, _request: self.beacon)
        self._tick()
        self.announce()

    def announce(self) -> None:
        """Send our beacon on every link, and again if the root's next one is late."""
        for row in self.rows.values():
            self._endpoint.send(row.contact, self.beacon)
        self._repeat.set(self._runtime.now + self._period * 5 // 4)

    def remove(self, contact: Contact) -> None:
        host = id_of(contact)
        row = self.rows.get(host)
        if row and row.contact == contact:
            del self.rows[host]
            self._on_change(row, None)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if isinstance(reply, Welcome):
            self._link(peer)
        elif isinstance(reply, Beacon):
            self._record(peer, reply)

    def _link(self, peer: Contact) -> None:
        if id_of(peer) != id_of(self._endpoint.me):
            self._endpoint.request(peer, self.beacon, self)

    def _on_beacon(self, sender: Contact, beacon: Beacon) -> Beacon | Pong:
        if id_of(sender) not in self.rows and len(self.rows) >= self._rows_max:
            return Pong()
        self._record(sender, beacon)
        return self.beacon

    def _record(self, sender: Contact, beacon: Beacon) -> None:
        host = id_of(sender)
        old = self.rows.get(host)
        if old and old.contact[BOOT] != sender[BOOT]:
            self.remove(old.contact)
            old = None
        self.rows[host] = row = Row(sender, beacon, self._runtime.now)
        if not old:  # it may hold a beacon of ours from before the link was made
            self._endpoint.send(sender, self.beacon)
        if not old or old.beacon != beacon:
            self._on_change(old, row)

    def _tick(self) -> None:
        now = self._runtime.now
        self._runtime.call_at(now + min(self._period, SECOND), self._tick)
        for row in list(self.rows.values()):
            if now - row.heard_at > hold_time(self._period):
                self.remove(row.contact)  # it lives, but has dropped its end of the link
            elif now - row.heard_at > self._period * 3 // 2:
                self._endpoint.request(row.contact, Ping())
        if self._membership.confined:
            self._greet_listed()
        else:
            self._pick_links()

    def _greet_listed(self) -> None:
        linked = {row.contact[ADDRESS] for row in self.rows.values()}
        for address in self._membership.joining.seeds:
            if address not in linked:
                self._endpoint.hello(address, self, tries=1)

    def _pick_links(self) -> None:
        self._picks.intersection_update(self.rows)
        missing = self._picks_wanted - len(self._picks)
        if not missing and self.beacon.level is not None:
            return
        table, random = self._membership.table, self._runtime.stream("tree")
        strangers = [host for host in table.keys if host not in self.rows]
        if missing:
            for host in random.sample(strangers, min(missing, len(strangers))):
                self._picks.add(host)
                self._link(table.entries[host])
        elif strangers:  # after a partition, every link may lead to our own side
            stranger = table.entries[random.choice(strangers)]
            self._endpoint.request(stranger, AskBeacon(), _Linker(self._link), tries=1)


class _Linker(Caller):
    """Links to a host if it has a way to the root."""

    def __init__(self, link: Callable[[Contact], object]) -> None:
        self._link = link

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if isinstance(reply, Beacon) and reply.level is not None:
            self._link(peer)
