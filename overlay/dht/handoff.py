"""Gives away entries: all of them when this node leaves, and at any time those outside its range.

Each goes to the few nearest nodes that are staying, whose anti-entropy takes it to the other
replicas. An entry counts as handed off only once they have synced it, or something newer.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import count

from overlay.core.backoff import Pauses
from overlay.core.contact import ID_BITS, Contact, id_of
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Sleep, Steps
from overlay.core.runtime import MILLISECOND, SECOND, Alarm
from overlay.core.window import Job, Window
from overlay.core.wire import Malformed, expect
from overlay.dht.inheritance import JOINING, LEAVING
from overlay.dht.messages import Answer, Deliver, Offer, Read, Scope, Status, Verdict, Wanted
from overlay.dht.neighbours import FULL_MIN, Neighbours
from overlay.dht.records import Slot, take_batch
from overlay.dht.store import Held, Store
from overlay.dht.survey import Context, Search

SUCCESSORS = 3
"""Ours may be the last copy, which must not come to hang on one host."""
WIDTH_AT_FIRST = 8
WIDTH_MAX = 256
SEARCHES_MAX = 8
NO_DEADLINE = 365 * 24 * 3600 * SECOND
ATTEMPT_TIMEOUT = 300 * SECOND
PAUSE = 100 * MILLISECOND
PAUSE_MAX = 4 * SECOND
STRAYS_AFTER = SECOND
STRAYS_EVERY = 30 * SECOND


class Push(Operation[None]):
    """Offers entries to one peer, and delivers those that it wants."""

    def __init__(
        self, context: Context, peer: Contact, parcel: list[Held], on_held: Callable[[Held], object]
    ) -> None:
        self._endpoint = endpoint = context.membership.endpoint
        super().__init__(endpoint.runtime, ATTEMPT_TIMEOUT)
        self.succeeded = False
        self._peer = peer
        self._on_held = on_held
        self._window = Window(endpoint, peer, self._on_closed)
        for batch in _batches(parcel, with_values=False):
            self._window.add(self._offer(batch))
        self._window.run()

    def on_end(self) -> None:
        self._window.close()

    def _offer(self, batch: list[Held]) -> Job:
        now = self._endpoint.runtime.now
        reply = yield Offer([held.at(now).without_value() for held in batch])
        if isinstance(reply, Verdict):
            self._window.close()
            return
        wanted = set(expect(reply, Wanted).indices)
        if wanted and max(wanted) >= len(batch):
            raise Malformed("a peer wants an entry that was not offered")
        for held in (held for index, held in enumerate(batch) if index not in wanted):
            self._on_held(held)
        for part in _batches([batch[index] for index in sorted(wanted)], with_values=True):
            self._window.add(self._deliver(part))

    def _deliver(self, batch: list[Held]) -> Job:
        # Lifetimes are as they will be on arrival, so that the journey does not add to them.
        arrival = self._endpoint.runtime.now + self._endpoint.round_trip(self._peer)
        if expect((yield Deliver([held.at(arrival) for held in batch])), Verdict).accepted:
            for held in batch:
                self._on_held(held)
        else:
            self._window.close()

    def _on_closed(self, succeeded: bool) -> None:
        self.succeeded = succeeded
        self.finish(None)


class FindStayers(Operation[None]):
    """Searches ever more widely around a key, until it has found enough nodes that are staying.

    If it `trusts`, it ends as soon as an in-sync replica has named enough of them.
    """

    def __init__(self, context: Context, slot: Slot, trusts: bool) -> None:
        super().__init__(context.membership.runtime, ATTEMPT_TIMEOUT)
        self.stayers: dict[int, Contact] = {}
        self.key_id = slot[0]
        self.bits = ID_BITS
        """It has heard all the live nodes whose ids differ from the key's in no higher bit."""
        self._context = context
        self._trusts = trusts
        self._question = Read(slot, FULL_MIN if trusts else 1, Scope.VERSION, 1, b"")
        self._seek(WIDTH_AT_FIRST)

    def on_end(self) -> None:
        self._search.stop()

    def _seek(self, width: int) -> None:
        self._width = width
        self._search = Search(
            self._context, self._question, width, self._on_answer, self._on_found, patient=True
        )
        self._search.start()

    def _on_answer(self, peer: Contact, answer: Answer) -> None:
        table = self._context.membership.table
        named = table.unpack(answer.others or b"") if self._trusts and answer.role.in_sync else []
        if len(named) > SUCCESSORS:
            self.stayers = {id_of(each): each for each in (peer, *named)}
            self.bits = max(each ^ self.key_id for each in self.stayers).bit_length() - 1
            self.stayers.pop(table.own_key, None)
            self.finish(None)
        elif not answer.role.leaving and id_of(peer) != table.own_key:
            self.stayers[id_of(peer)] = peer

    def _on_found(self, nearest: list[Contact]) -> None:
        if len(nearest) < self._width:
            self.finish(None)
        elif sum(id_of(each) in self.stayers for each in nearest) < SUCCESSORS and (
            self._width < WIDTH_MAX
        ):
            self._seek(4 * self._width)
        else:
            self.bits = (id_of(nearest[-1]) ^ self.key_id).bit_length() - 1
            self.finish(None)


class HandOff:
    """One attempt to hand off some entries. `pending` ends up with those that were not."""

    def __init__(
        self,
        context: Context,
        neighbours: Neighbours,
        pending: dict[Slot, Held],
        on_handed: Callable[[Held], object] = lambda _: None,
    ) -> None:
        self.pending = pending
        self.found_stayers = False
        self._context = context
        self._neighbours = neighbours
        self._on_handed = on_handed
        self._is_leaving = context.inheritance.state is LEAVING
        self._own_id = context.membership.table.own_key
        self._awaited: Counter[Slot] = Counter()

    def attempt(self, trusts_neighbours: bool, shunned: set[int]) -> Steps[None]:
        """Nodes that fail it are added to `shunned`, and those already there are passed over."""
        parcels: dict[Contact, list[Held]] = defaultdict(list)
        rest = [self.pending[slot] for slot in sorted(self.pending)]
        stayers = {each.id: each.contact for each in self._neighbours if each.is_staying}
        if trusts_neighbours and len(stayers) >= SUCCESSORS:
            covers = self._neighbours.covers
            self._address([each for each in rest if covers(each.slot[0])], stayers, parcels)
            rest = [each for each in rest if not covers(each.slot[0])]
        for searches in count(1):
            if not rest:
                break
            step = -(-len(rest) // min(searches**2, SEARCHES_MAX))
            slots = [each.slot for each in rest[::step]]
            for search in [FindStayers(self._context, slot, trusts_neighbours) for slot in slots]:
                yield search
                willing = {key: each for key, each in search.stayers.items() if key not in shunned}
                self.found_stayers |= bool(search.stayers)
                near = [each for each in rest if not (each.slot[0] ^ search.key_id) >> search.bits]
                rest = [each for each in rest if (each.slot[0] ^ search.key_id) >> search.bits]
                self._address(near, willing, parcels)
        pushes = {peer: Push(self._context, peer, parcels[peer], self._on_held) for peer in parcels}
        for peer, push in pushes.items():
            yield push
            if not push.succeeded:
                shunned.add(id_of(peer))

    def _address(
        self, entries: list[Held], stayers: dict[int, Contact], parcels: dict[Contact, list[Held]]
    ) -> None:
        for held in entries:
            key_id, wanted = held.slot[0], min(held.entry.replicas, SUCCESSORS)
            nearest = sorted(stayers, key=key_id.__xor__)[: max(wanted, held.entry.replicas // 2)]
            if not self._is_leaving:  # the replicas have it already, so ask as few as will do
                nearest.sort(key=lambda each: stayers[each] not in parcels)
            del nearest[wanted:]
            self.found_stayers |= bool(nearest)
            nearer = [each for each in nearest if each ^ key_id < self._own_id ^ key_id]
            if self._is_leaving or len(nearer) == wanted:
                self._awaited[held.slot] = len(nearest)
                for each in nearest:
                    parcels[stayers[each]].append(held)

    def _on_held(self, held: Held) -> None:
        self._awaited[held.slot] -= 1
        if not self._awaited[held.slot]:
            del self.pending[held.slot]
            self._on_handed(held)


class HandOver(Procedure[None]):
    """Ends when nodes that are staying hold every entry, or it is clear that none is staying."""

    def __init__(self, context: Context, neighbours: Neighbours, store: Store) -> None:
        self._pending = {held.slot: held for held in store}
        self.total = len(self._pending)
        self._stuck_at: int | None = None
        super().__init__(context.membership.runtime, NO_DEADLINE, self._run(context, neighbours))

    @property
    def remaining(self) -> int:
        """How many entries no other host is known to hold."""
        return len(self._pending)

    @property
    def is_stuck(self) -> bool:
        """Whether it has found no host that will take the rest. It goes on trying."""
        return self.remaining == self._stuck_at

    def _run(self, context: Context, neighbours: Neighbours) -> Steps[None]:
        shunned: set[int] = set()
        pauses = Pauses(PAUSE, PAUSE_MAX)
        for attempts in count():
            hand_off, before = HandOff(context, neighbours, self._pending), self.remaining
            yield from hand_off.attempt(not attempts, shunned)
            # A replica that has not said that it is leaving may be staying, out of our reach.
            is_last = all(
                each.status >= Status.LEAVING or not (each.is_replica or each.has_asked)
                for each in neighbours
            )
            if not self._pending or (is_last and not hand_off.found_stayers):
                return
            if self.remaining == before and (attempts > 2 or not hand_off.found_stayers):
                self._stuck_at = before
            if attempts % 3 == 2:
                shunned.clear()
            yield Sleep(context.membership.runtime, pauses.next())


class Strays:
    """Hands off, and then drops, the entries that lie outside this node's range."""

    def __init__(self, context: Context, neighbours: Neighbours, store: Store) -> None:
        self._context = context
        self._runtime = context.membership.runtime
        self._neighbours = neighbours
        self._store = store
        self._alarm = Alarm(self._runtime, self._start)
        self._is_running = False
        self._checked = neighbours.wanted
        """There were no strays at the latest check, with this range."""

    def check_soon(self) -> None:
        self._alarm.set_by(self._runtime.now + STRAYS_AFTER)

    def check_if_narrowed(self) -> None:
        """Newcomers have fetched what they displace us from, so there is no hurry."""
        wanted = self._neighbours.wanted
        if self._checked & wanted != self._checked:
            self._alarm.set_by(self._runtime.now + STRAYS_EVERY)
        self._checked = wanted

    def _start(self) -> None:
        if self._context.inheritance.state is LEAVING:
            return
        if self._context.inheritance.state is JOINING or self._is_running:
            self.check_soon()
            return
        strays = self._neighbours.wanted.select(self._store, inside=False)
        if pending := {held.slot: held for held in strays}:
            self._alarm.set(self._runtime.now + STRAYS_EVERY)
            hand_off = HandOff(self._context, self._neighbours, pending, self._drop)
            self._is_running = True
            attempt = Procedure(self._runtime, ATTEMPT_TIMEOUT, hand_off.attempt(True, set()))
            attempt.when_done(self._on_ended)

    def _on_ended(self, _: object) -> None:
        self._is_running = False

    def _drop(self, held: Held) -> None:
        if not self._neighbours.wanted.has(held.slot[0], held.entry.replicas):
            self._store.drop([held.entry])


def _batches(parcel: list[Held], with_values: bool) -> Iterator[list[Held]]:
    entries = (held.entry if with_values else held.entry.without_value() for held in parcel)
    start = 0
    while size := len(take_batch(entries)[0]):
        yield parcel[start : start + size]
        start += size
