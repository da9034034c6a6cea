"""Reading a value, or a page of sub-keys.

A read gives the newest of all that it hears. It ends as soon as it is sure. Failing that, it seeks
out the nearest nodes that are alive, and ends incomplete.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from overlay.core.backoff import Pauses
from overlay.core.contact import ID_BITS, Contact, id_of
from overlay.core.errors import Unreachable
from overlay.core.procedure import Procedure, Sleep, Steps, result_of
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.dht.messages import Answer, Read, Scope, Tags
from overlay.dht.records import Entry, Page, Record, Slot, newest
from overlay.dht.survey import PATIENCE, RETRY_PAUSE, TIMEOUT, Context, Search, Survey

WIDTH_MIN = 4
"""Even with one replica, a search must be wide enough to get round a dead end."""
HOLDERS_ENOUGH = 3
"""With so many copies in hand, a read that cannot be sure does not hold out for more."""
NEARBY = 30 * MILLISECOND
SLOW_FOR = SECOND
"""How long a read that is not sure waits for replies that are late."""

T = TypeVar("T")


class Reading(Survey[T]):
    limit = 1

    def __init__(self, context: Context, slot: Slot, replicas: int) -> None:
        super().__init__(context, slot, replicas)
        self._routes: dict[int, Contact] = {}
        """Nodes on the way to the key, until one of them has named its replicas."""
        self._is_named = self._has_topped_up = False
        self._fetched: dict[int, tuple[Answer, int]] = {}
        """By digest, an answer that came with its entries, and when."""
        self._fetching: dict[int, int] = {}
        """The digest that each node has been asked to send the entries of."""
        self._search: Search | None = None

    def conclude(self) -> T:
        raise NotImplementedError

    def start(self) -> None:
        if self.done:
            return
        membership = self.context.membership
        if not membership.joined:
            self.runtime.call_at(self.runtime.now + RETRY_PAUSE, self.start)
            return
        self.began = self.runtime.now
        own = self.context.replica.answer(self.question(b"", whole=True))
        self.take(self.endpoint.me, own)
        if not self._is_named or not own.role.in_sync:
            self._follow(membership.table.nearest(self.slot[0], self.replicas // 2 + WIDTH_MIN))
        self.advance()

    def targets(self) -> list[Contact]:
        """Whom a write should go to, nearest first."""
        answers = self.answers
        staying = [each for each in self.asked if each not in self.silent]
        staying = [each for each in staying if each not in answers or self.counts(answers[each])]
        chosen = {*self.nearest(staying), *self.nearest(set(staying) - self.slow)}
        chosen |= {each for each, answer in answers.items() if answer.role.in_sync}
        return [self.asked[each] for each in sorted(chosen, key=self.slot[0].__xor__)]

    def unsure(self) -> Unreachable:
        heard, replicas = self.tally()
        return Unreachable(
            f"cannot tell whether {self.slot[2]!r} has a value, as only {heard} of its {replicas} "
            "replicas answered and are in sync; try again, or ask another host"
        )

    def question(self, asked: Tags, whole: bool = False) -> Read:
        return Read(self.slot, self.replicas, self.scope, self.limit, asked, whole)

    def quorum_of(self, replicas: int) -> int:
        return replicas - replicas // 2

    def counts(self, answer: Answer) -> bool:
        return not answer.role.leaving and answer.digest in self._fetched

    def take(self, peer: Contact, answer: Answer) -> None:
        super().take(peer, answer)
        self._fetching.pop(id_of(peer), None)
        if answer.entries is not None:
            self._fetched[answer.digest] = answer, self.runtime.now
        if answer.others is not None:
            self._is_named = True
        elif not self._is_named and not self._search:
            self._follow(self.context.membership.table.unpack(answer.contacts))

    def advance(self) -> None:
        if self.done or not self.answers:
            return
        self._fetch()
        if self.is_sure() and not self._fetching.keys() & self.awaited:
            self.complete = True
            self.finish(self.conclude())
            return
        self._route()
        self._top_up()
        if self.awaited or (self._search and not self._search.done):
            return
        if not self._search and self._may_be_elsewhere():
            self._seek()
        elif not self.lingers():
            self.finish(self.conclude())

    def is_frugal(self) -> bool:
        """Far away, it pays to ask all the replicas and go on with the quickest."""
        return self.endpoint.round_trip(self.asked[min(self.spare)]) < NEARBY

    def lingers(self) -> bool:
        """Whether it is worth waiting, though it has heard all that it could expect."""
        if self.slow and self.runtime.now < self.began + SLOW_FOR:
            self.call_by(self.began + SLOW_FOR)
            return True
        has_enough = (self.slow or self.silent) and self._holders() >= HOLDERS_ENOUGH
        return not has_enough and self.wait_for_settling()

    def entries(self) -> list[Entry]:
        """As they are now, for some may have expired while it waited."""
        return [
            entry.aged(self.runtime.now - heard_at)
            for answer, heard_at in self._fetched.values()
            for entry in answer.entries or ()
        ]

    def on_end(self) -> None:
        super().on_end()
        if self._search:
            self._search.stop()
        self._search = None  # it refers back to us
        for answer in (*self.answers.values(), *self._bodies()):
            answer.entries = None  # a late timer keeps this read in memory, but not its values

    def _holders(self) -> int:
        return sum(answer.entries != [] for answer in self.answers.values())

    def _may_be_elsewhere(self) -> bool:
        """Whether nodes that nobody has named may hold the key, as after a mass failure."""
        if not self._is_named:
            return True
        return bool(self.slow or self.silent) and self._holders() < HOLDERS_ENOUGH

    def _bodies(self) -> list[Answer]:
        return [answer for answer, _ in self._fetched.values()]

    def _follow(self, contacts: list[Contact]) -> None:
        """Those that are likely to be replicas need not wait to be named."""
        fleet_size, key_id = self.context.membership.table.estimate_size(), self.slot[0]
        self._routes.update((id_of(each), each) for each in contacts)
        near = (self.replicas << ID_BITS) // fleet_size
        self.enlist(each for each in contacts if id_of(each) ^ key_id < near)

    def _route(self) -> None:
        if not self._is_named and not self._search:
            failed, has_failed = self.slow | self.silent, self.endpoint.has_failed
            routes = self._routes
            live = [each for each in routes if each not in failed and not has_failed(routes[each])]
            nearest = sorted(live, key=self.slot[0].__xor__)[: self.context.parallelism]
            self.enlist(routes[each] for each in nearest)
            self.ask([each for each in nearest if each in self.spare])

    def _top_up(self) -> None:
        """At first as few as could make it sure, if that saves more work than it loses time."""
        if not self.spare:
            return
        if self.slow or self.silent or not self.is_frugal():
            self.ask_spares()
        elif self._is_named and not self._has_topped_up:
            self._has_topped_up = True
            heard, replicas = self.tally()
            self.ask_spares(max(self.quorum_of(replicas) - heard - len(self.awaited), 1))
        elif not self.awaited:
            self.ask_spares()

    def _fetch(self) -> None:
        """Ask one node for each set of entries that was left out for its size."""
        coming = {digest for each, digest in self._fetching.items() if each in self.awaited}
        for node_id, answer in self.answers.items():
            digest = answer.digest
            if not (digest in self._fetched or digest in coming or node_id in self._fetching):
                coming.add(digest)
                self._fetching[node_id] = digest
                self.awaited.add(node_id)
                self.endpoint.request(self.asked[node_id], self.question(self.tags, True), self)

    def _seek(self) -> None:
        width, question = max(self.replicas, WIDTH_MIN), self.question(self.tags)
        self._search = Search(
            self.context, question, width, self.on_reply, lambda _: self.advance(), patient=False
        )
        self._search.start(self.endpoint.me)


class ReadEntry(Reading[Entry | None]):
    """Gives the newest entry that it can reach, be it a tombstone."""

    def conclude(self) -> Entry | None:
        return newest(self.entries())


class ReadVersion(ReadEntry):
    """What a put begins with. One in-sync replica is enough, as the write will hear the rest."""

    scope = Scope.VERSION

    def quorum_of(self, replicas: int) -> int:
        return 1

    def is_frugal(self) -> bool:
        return True

    def lingers(self) -> bool:
        return False


class ReadPage(Reading[Page]):
    scope = Scope.SUB_KEYS

    def __init__(self, context: Context, slot: Slot, replicas: int, limit: int) -> None:
        super().__init__(context, slot, replicas)
        self.limit = limit

    def conclude(self) -> Page:
        by_sub: dict[str, list[Entry]] = defaultdict(list)
        for entry in self.entries():
            by_sub[entry.sub].append(entry)
        ends = [each.entries[-1].sub for each in self._bodies() if each.more and each.entries]
        subs = sorted(by_sub)
        if len(subs) > self.limit:
            ends.append(subs[self.limit - 1])
        # Past the end of the shortest answer, a newer version could be hiding.
        end = min(ends, default=None)
        entries = (newest(by_sub[sub]) for sub in subs if end is None or sub <= end)
        records = [record for each in entries if each and (record := each.record(self.complete))]
        return Page(records, end, self.complete)


class Insisting(Procedure[T]):
    """Reads until it has something to show, or is sure that there is nothing."""

    def __init__(self, context: Context, make_read: Callable[[], Reading[Any]]) -> None:
        self.complete = False
        self._context = context
        self._unsure: Unreachable | None = None
        super().__init__(context.membership.runtime, TIMEOUT, self._insist(make_read))

    def show(self, found: Any) -> tuple[T, bool]:
        """The result, and whether there is anything in it."""
        raise NotImplementedError

    def on_deadline(self) -> None:
        if self._unsure:
            self.fail(self._unsure)
        super().on_deadline()

    def _insist(self, make_read: Callable[[], Reading[Any]]) -> Steps[T]:
        runtime = self._context.membership.runtime
        began, pauses = runtime.now, Pauses(RETRY_PAUSE, TIMEOUT, 1.6)
        while True:
            read = make_read()
            read.start()
            found = yield from result_of(read)
            self.complete = read.complete
            result, has_content = self.show(found)
            if read.complete or has_content:
                return result
            self._unsure = read.unsure()
            if self._context.inheritance.quorum.cut_off and runtime.now - began >= PATIENCE:
                raise self._unsure
            yield Sleep(runtime, pauses.next())


class Get(Insisting[Record | None]):
    def show(self, found: Entry | None) -> tuple[Record | None, bool]:
        record = found.record(self.complete) if found else None
        return record, record is not None


class GetPage(Insisting[Page]):
    def show(self, found: Page) -> tuple[Page, bool]:
        return found, bool(found.records or found.after)
