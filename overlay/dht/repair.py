"""Keeps this node's store equal to its fellow replicas', and knows for which keys it is.

Each node pulls for itself. All the nodes of a bucket are nearer than we are to the keys on their
side, so any one of them holds whatever we should hold there: a round of one exchange a bucket
covers everything, and a death calls for one exchange in the dead node's bucket.

A node is in sync for a key only if it has been a replica of it ever since a round began that has
now ended. It is in sync for nothing after a start, a pause, a partition or a missed write.
"""

from random import Random

from overlay.core.contact import Contact, id_of
from overlay.core.messages import Pong
from overlay.core.runtime import SECOND, Alarm
from overlay.dht.absence import Absence
from overlay.dht.exchange import Exchange, answer_pull, digest
from overlay.dht.handoff import HandOff
from overlay.dht.messages import Compare, Missed, Offer, Pull, Pulled, Summary
from overlay.dht.ranges import Census, ReplicaRange
from overlay.dht.store import Store
from overlay.membership.service import Membership
from overlay.membership.table import BUCKET_SIZE, RoutingTable

GATHER_CHANGES = 2 * SECOND
"""Changes come in bursts, and one round can deal with all of them."""
REST = 8 * SECOND
"""Between two rounds that are not urgent, however much keeps changing."""
RESUME_REST = 20 * SECOND
"""A starved host seems to resume at every tick. Unless read from, it catches up this often."""
ROUTINE_TICKS = 45
OFFERS_MAX = 32


class Repair:
    def __init__(self, membership: Membership, store: Store, replicas: int) -> None:
        self._membership = membership
        self._endpoint = endpoint = membership.endpoint
        self._runtime = runtime = membership.runtime
        self._table = membership.table
        self._store = store
        self._census = Census(self._table, replicas)
        self.absence = Absence(runtime, store)
        self._alarm = Alarm(runtime, self._start_round)
        self._last_tick = self._rested_at = runtime.now
        self._resume_rested_at = runtime.now
        self._put_off = False
        """We have resumed again and again, so the round that is due waits until it is needed."""
        self._ticks = runtime.random.randrange(ROUTINE_TICKS)

        self._caught_up: ReplicaRange | None = None
        """Where we have been a replica since the last finished round began."""
        self._catching_up: ReplicaRange | None = None
        """The same, since the present round began."""
        self._in_sync: ReplicaRange | None = None
        """A cache of `_caught_up`, narrowed by the nodes that have joined since."""

        self._due: dict[int, Contact | None] = {}
        """The buckets for the next round, each with the node to ask, if it matters which."""
        self._all_due = True
        self._shed_due = False
        self._offers: dict[Contact, None] = {}
        self._round: _Round | None = None

        membership.on_joined.append(self.fall_behind)
        membership.on_resumed.append(self._on_resumed)
        membership.on_returned.append(self._on_returned)
        membership.on_added.append(self._on_added)
        membership.on_removed.append(self._on_removed)
        membership.on_tick.append(self._on_tick)
        endpoint.serve(Compare, self._on_compare, Summary)
        endpoint.serve(Pull, self._on_pull, Pulled)
        endpoint.serve(Offer, self._on_offer)
        endpoint.serve(Missed, self._on_missed, Pong)

    def is_in_sync(self, place: int, replicas: int) -> bool:
        if self._in_sync is None:
            if self._caught_up is None:
                if self._put_off:
                    self._catch_up_now()
                return False
            self._in_sync = self._caught_up & self._census.in_sync_range()
        # The last quarter might have been displaced by newcomers that they have yet to meet.
        return self._in_sync.rank(place) < replicas - replicas // 4

    def fall_behind(self) -> None:
        """Be out of sync until a whole round, begun from now, has ended."""
        self._fall_out_of_sync()
        self._catch_up_now()

    def _fall_out_of_sync(self) -> None:
        self._caught_up = self._catching_up = self._in_sync = None
        self._all_due = True

    def _catch_up_now(self) -> None:
        self._put_off = False
        self._alarm.set_by(self._runtime.now)

    def _soon(self) -> None:
        self._alarm.set_by(max(self._runtime.now + GATHER_CHANGES, self._rested_at))

    def _on_resumed(self) -> None:
        now = self._runtime.now
        self.absence.note(now - self._last_tick)
        if now >= self._resume_rested_at:
            self._resume_rested_at = now + RESUME_REST
            self.fall_behind()
        elif self._caught_up or self._catching_up:
            self._fall_out_of_sync()
            self._put_off = True
            self._alarm.set_by(self._resume_rested_at)

    def _on_returned(self, contact: Contact) -> None:
        bucket = self._table.bucket_of(id_of(contact))
        if self._census.matters(bucket):
            self._due[bucket] = contact
            self.fall_behind()

    def _on_added(self, contact: Contact) -> None:
        self._in_sync = None
        if len(self._table) == 1:
            self.fall_behind()  # we were alone, which proves nothing about the fleet
        elif self._store:
            bucket = self._table.bucket_of(id_of(contact))
            # In a crowded bucket, it has others to learn from and to teach.
            if self._table.sizes[bucket] < BUCKET_SIZE and self._census.matters(bucket):
                self._due[bucket] = contact
                self._soon()

    def _on_removed(self, contact: Contact) -> None:
        bucket = self._table.bucket_of(id_of(contact))
        if not self._census.matters(bucket):
            return
        before = self._census.in_sync_range(departed_from=bucket)
        self._census.note_departure(bucket)
        self._caught_up = self._caught_up and self._caught_up & before
        self._catching_up = self._catching_up and self._catching_up & before
        self._in_sync = None
        self._due.setdefault(bucket, None)
        self._all_due |= not self._table.sizes[bucket]
        self._soon()

    def _on_tick(self) -> None:
        self._last_tick = self._runtime.now
        self._ticks += 1
        turn, ticks = divmod(self._ticks, ROUTINE_TICKS)
        if ticks or not (buckets := self._census.buckets()):
            return
        inner, outer = buckets[:-2], buckets[-2:]
        # The outer two decide what we keep, so a stale count there could keep our store empty.
        self._due.setdefault(outer[turn % len(outer)], None)
        if self._store and inner:
            self._due.setdefault(self._runtime.random.choice(inner), None)
        self._shed_due = any(self._census.to_hold().select(self._store, inside=False))
        self._soon()

    def _on_compare(self, sender: Contact, compare: Compare) -> Summary:
        wanted = ReplicaRange(id_of(sender), compare.reach).select(self._store)
        return Summary(
            self._census.to_hold().counts,
            digest(wanted) if self._store else None,
            self._round is None and not self._due and not self._all_due,
            self.absence.served,
        )

    def _on_pull(self, sender: Contact, pull: Pull) -> Pulled:
        return answer_pull(self._store, self._runtime.now, sender, pull)

    def _on_offer(self, sender: Contact, _: Offer) -> None:
        if len(self._offers) < OFFERS_MAX:
            self._offers[sender] = None
            self._alarm.set_by(self._runtime.now)

    def _on_missed(self, _sender: Contact, _missed: Missed) -> Pong:
        self.fall_behind()
        return Pong()

    def _start_round(self) -> None:
        if self._round or not self._membership.joined:
            return
        self._put_off = False
        census, caught_up = self._census, self._caught_up
        if caught_up:
            self._rested_at = self._runtime.now + REST
        self._catching_up = reach = census.in_sync_range()
        agenda = {
            bucket: self._due.get(bucket)
            for bucket in census.buckets()
            if self._all_due
            or caught_up is None
            or bucket in self._due
            or reach.count(bucket) < caught_up.count(bucket)
            or census.is_unknown(bucket)
            or (self._shed_due and census.is_sampled(bucket))
        }
        self._round = _Round(agenda, list(self._offers), whole=self._all_due)
        self._due, self._offers, self._all_due = {}, {}, False
        self._next_exchange()

    def _next_exchange(self) -> None:
        assert self._round
        peer = self._round.next_peer(self._table, self._runtime.random)
        if peer:
            Exchange(self._endpoint, self._store, self._census, peer, self._on_exchanged)
        else:
            self._end_round(self._round)

    def _on_exchanged(self, exchange: Exchange) -> None:
        current, summary = self._round, exchange.summary
        assert current
        current.note(exchange)
        if summary and exchange.peer_lacks and not current.was_offered(exchange.peer):
            self._endpoint.send(exchange.peer, Offer())
        if exchange.surprised and self._store:
            self._due.setdefault(exchange.bucket, None)
        if summary and exchange.news:
            if current.was_offered(exchange.peer):
                self._all_due = True  # pass it on: the others may lack it too
            elif not summary.settled:
                self._due.setdefault(exchange.bucket, None)  # there may be more where it came from
        self._next_exchange()

    def _end_round(self, ended: "_Round") -> None:
        self._round = self._in_sync = None
        if ended.whole and not self.absence.settle(ended.served):
            self._all_due = True
        elif self._catching_up:
            self._caught_up = self._catching_up
        if self._caught_up is None and self._table:
            self._alarm.set_by(self._resume_rested_at if self._put_off else self._runtime.now)
        elif self._due or self._all_due or self._offers:
            self._soon()
        elif self._shed_due:
            self._shed_due = False
            strays = self._census.to_hold().select(self._store, inside=False)
            HandOff(self._membership, self._store, strays)


class _Round:
    """Whom to ask next: each node that made an offer, then one that answers in each bucket."""

    def __init__(self, agenda: dict[int, Contact | None], offers: list[Contact], whole: bool):
        self.whole = whole
        self.served: list[int] = []
        self._agenda = agenda
        self._offers = offers
        self._asked: set[Contact] = set()

    def was_offered(self, peer: Contact) -> bool:
        return peer in self._offers

    def note(self, exchange: Exchange) -> None:
        if exchange.summary:
            self.served.append(exchange.summary.served)
            self._agenda.pop(exchange.bucket, None)

    def next_peer(self, table: RoutingTable, random: Random) -> Contact | None:
        choices = [peer for peer in self._offers if peer not in self._asked]
        while not choices and self._agenda:
            bucket, preferred = next(iter(self._agenda.items()))
            members = (table.entries[key] for key in table.bucket(bucket))
            choices = [peer for peer in members if peer not in self._asked]
            if preferred in choices:
                choices = [preferred]
            elif not choices:
                del self._agenda[bucket]
        if not choices:
            return None
        peer = random.choice(choices)
        self._asked.add(peer)
        return peer
