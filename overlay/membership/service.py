"""The one owner of who is alive and how to reach them, and of this node's own contact."""

from collections.abc import Callable, Iterable, Sequence

from overlay.core.contact import (
    ADDRESS,
    BOOT,
    CONTACT_BYTES,
    FLAGS,
    UNDIALABLE,
    UNWELL,
    WILL_NOT_LEAD,
    Address,
    Contact,
    id_of,
    is_dialable,
    is_guest,
)
from overlay.core.endpoint import STALL, Endpoint
from overlay.core.errors import InputError
from overlay.core.listeners import Listeners
from overlay.core.messages import Goodbye, NameConflict, Ping, Pong
from overlay.core.runtime import SECOND
from overlay.core.wire import Malformed
from overlay.membership.detector import FailureDetector
from overlay.membership.health import Health
from overlay.membership.id_table import IdTable
from overlay.membership.joining import Joining
from overlay.membership.lost import Lost
from overlay.membership.maintainer import Maintainer
from overlay.membership.majority import Majority
from overlay.membership.messages import Moved, Suspect
from overlay.membership.reachability import Reachability
from overlay.membership.relay import Relaying
from overlay.membership.settings import RoutingSettings
from overlay.membership.table import Route, RoutingTable

TICK = SECOND


class Membership:
    def __init__(
        self,
        endpoint: Endpoint,
        seeds: Sequence[Address],
        neighbours: int,
        settings: RoutingSettings,
        confined: bool = False,
    ) -> None:
        self.confined = confined
        """Only the seeds are within reach. The table stays empty, so no lookup sends anything."""
        self.endpoint = endpoint
        self.runtime = endpoint.runtime
        self.table = table = RoutingTable(
            id_of(endpoint.me), neighbours=neighbours, bucket_size=settings.bucket_size
        )
        self.ids = IdTable(endpoint, table, settings.gossip)
        self.maintainers: list[Maintainer] = [self.ids]
        """One for each key space in which this node keeps a routing table."""
        self.partners: list[Callable[[], Iterable[Contact]]] = []
        """Each names peers that may be in no table, and yet depend on this node."""
        self.joining = Joining(endpoint, table, seeds, self._on_announced)
        self.detector = FailureDetector(endpoint, table)
        self.lost = Lost(self.detector)
        self.relaying = Relaying(endpoint, table)
        self.reachability = Reachability(endpoint, table, self._restate)
        self.health = Health(endpoint, table)
        self.joined = False
        self.majority = Majority(endpoint)
        self.on_joined: Listeners[[]] = Listeners()
        self.on_added: Listeners[[Contact]] = Listeners()
        self.on_removed: Listeners[[Contact]] = Listeners()
        """A contact failed, left, or was replaced by a newer boot."""
        self.on_left: Listeners[[Contact]] = Listeners()
        self.on_lost: Listeners[[Maintainer, Route]] = Listeners()
        """An entry has left a table because its host failed."""
        self.on_returned: Listeners[[Contact]] = Listeners()
        """A boot that had failed is back: a pause or a partition has ended."""
        self.on_moved: Listeners[[Contact]] = Listeners()
        """A boot, which may be ours, has this later contact: another address, or other flags."""
        self.on_restated: Listeners[[Contact]] = Listeners()
        """This node has replaced that contact of its own."""
        self.on_resumed: Listeners[[]] = Listeners()
        """This node was paused for long enough that others may have given up on it."""
        self.on_advice: Listeners[[Contact, Suspect]] = Listeners()
        self.on_tick: Listeners[[]] = Listeners()
        self._tick_due = 0
        self._latest_leaver = b""
        self.ids.on_evicted.append(self.on_removed)
        self.ids.on_replaced.append(self.lost.add)
        self.detector.unsure = lambda: bool(self.health.ailment or self.reachability.home)
        if not confined:
            self.detector.on_deaf.append(self.reachability.test)
            self.joining.on_unanswered.append(self.reachability.test)
        endpoint.on_heard = self._on_heard
        endpoint.on_failed.append(self._on_failed)
        endpoint.paths.on_moved.append(self._on_moved)
        endpoint.serve(Ping, lambda _sender, _ping: Pong(), Pong)
        endpoint.serve(Goodbye, self._on_goodbye)
        endpoint.serve(Moved, self._on_move_announced, Pong)

    def start(self) -> None:
        self._tick_due = self.runtime.now + self.runtime.stream("membership").randrange(TICK)
        self.runtime.call_at(self._tick_due, self._tick)
        if self.confined:
            self.joining.found_if_alone()
        else:
            self.joining.start()

    def require_routing(self, feature: str) -> None:
        if self.confined:
            raise InputError(
                f"{feature} needs every host to reach every other, and this one lists "
                "tree.neighbours; totals and `aggregate` do work, as in top(10, cores)"
            )

    def acquaintances(self) -> list[Contact]:
        """The peers that should hear at once when this node leaves or moves."""
        contacts = [
            *(
                entry[-CONTACT_BYTES:]
                for each in self.maintainers
                for entry in each.acquaintances()
            ),
            *(contact for partners in self.partners for contact in partners()),
        ]
        by_boot = {contact[BOOT]: contact for contact in contacts}
        by_boot.pop(self.endpoint.me[BOOT], None)
        return list(by_boot.values())

    def say_goodbye(self) -> None:
        for contact in self.acquaintances():
            self.endpoint.send(contact, Goodbye())

    def _on_goodbye(self, sender: Contact, _: Goodbye) -> None:
        self._latest_leaver = sender[BOOT]
        self.on_left(sender)
        self.endpoint.declare_failed(sender)

    def _on_move_announced(self, sender: Contact, moved: Moved) -> Pong:
        if moved.former[BOOT] != sender[BOOT]:
            raise Malformed("only a boot itself says that it has moved")
        self.endpoint.paths.follow(moved.former, sender)
        return Pong()

    def _on_moved(self, _: Contact, contact: Contact) -> None:
        for maintainer in self.maintainers:
            maintainer.follow(contact)
        self.on_moved(contact)

    def _on_heard(self, contact: Contact) -> None:
        key, table = id_of(contact), self.table
        known = table.entries.get(key)
        if known == contact or key == table.own_key or is_guest(contact) or self.confined:
            return
        if known is None:
            if table.wants(key):
                self._add(contact)
        elif known[BOOT] == contact[BOOT]:
            self.endpoint.paths.follow(known, contact)
        elif contact > known:
            self.endpoint.heard_lately.discard(known)
            self.ids.evict(known)
            self._add(contact)
            if known[ADDRESS] != contact[ADDRESS] or not is_dialable(known):
                self.endpoint.send(known, NameConflict(contact))
        else:
            self.endpoint.send(contact, NameConflict(known))
        if self.lost.found(contact):
            self.on_returned(contact)
        if not self.joined and is_guest(self.endpoint.me):
            self.joining.enter(contact)

    def _add(self, contact: Contact) -> None:
        self.table.put(contact)
        if contact not in self.table.trim():
            self.on_added(contact)

    def _on_failed(self, contact: Contact) -> None:
        may_return = contact[BOOT] != self._latest_leaver
        for maintainer in self.maintainers:
            for entry in maintainer.entries_of(contact):
                if may_return and maintainer is self.ids:
                    self.lost.add(entry)
                maintainer.evict(entry)
                self.on_lost(maintainer, entry)

    def _restate(self) -> None:
        """Bring our own contact into line with how we are reached, and how well we are."""
        former, reachability = self.endpoint.me, self.reachability
        flags = former[FLAGS] & WILL_NOT_LEAD
        flags |= (UNDIALABLE if reachability.home else 0) | (UNWELL if self.health.ailment else 0)
        if (flags, reachability.address) != (former[FLAGS], former[ADDRESS]):
            self.joining.name.restate(reachability.address, flags)
            if not is_guest(former):
                self.on_restated(former)
                self.on_moved(self.endpoint.me)

    def _on_announced(self) -> None:
        if not self.joined:
            self._drop_far_seeds()
        self.ids.refill(max(self.table.bucket_size // 2, 1))
        if not self.joined:
            self.joined = True
            self.ids.start()
            self.on_joined()

    def _drop_far_seeds(self) -> None:
        """Every newcomer meets a seed. If all kept it, it would get the whole fleet's gossip."""
        table = self.table
        for key, contact in list(table.entries.items()):
            if contact[ADDRESS] in self.joining.seeds and table.bucket_of(key) > table.radius:
                table.remove(key)

    def _tick(self) -> None:
        now = self.runtime.now
        stalled = now - self._tick_due > STALL
        self._tick_due = due = now + TICK
        self.runtime.call_at(due, self._tick)
        if stalled:
            self.endpoint.note_stall()
            self.health.note_stall()
        self.reachability.check()
        if self.health.ailment:
            self.health.recover()
            self._restate()
        if not self.joined:
            self.endpoint.heard_lately.clear()
            return
        if stalled:
            self.on_resumed()
        for listener in self.on_tick:
            listener()
