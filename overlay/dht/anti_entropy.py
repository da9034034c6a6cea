"""The one loop that moves records: it compares what is with what should be, and mends the rest.

Each step reviews the neighbours, and starts an exchange with every one that is *due*: one that a
round awaits, one that has never been asked, a silent one whose turn has come, or the one that
routine has reached. Membership's events and the messages marked as hints only make a step, or an
exchange, come sooner.
"""

from collections import deque
from collections.abc import Iterable

from overlay.core.contact import ID_BITS, Contact, id_of
from overlay.core.listeners import Listeners
from overlay.core.runtime import MILLISECOND, SECOND, Alarm
from overlay.dht.absence import Absence
from overlay.dht.exchange import Cause, Exchange, Exchanges, Outcome
from overlay.dht.inheritance import JOINING, LEASE, LEAVING, Inheritance
from overlay.dht.messages import (
    Announce,
    Behind,
    Compare,
    Profile,
    Silent,
    Status,
    Summary,
    Verdict,
)
from overlay.dht.neighbours import NEVER, Neighbour, Neighbours
from overlay.dht.store import Store
from overlay.membership.service import Membership

GATHER = 50 * MILLISECOND
SPREAD_AFTER = SECOND // 2
ROUTINE = 12 * SECOND
PROBE_EVERY = 2 * SECOND
"""One neighbour that is silent, or still joining, is asked this often."""
GREET_AFTER = 3 * SECOND
"""A newcomer asks us first, as a rule."""
RETRY_FULL_STORE = 10 * SECOND
EXCHANGES_MAX = 32
SILENCES_TOLD = 3
"""More silent neighbours than this are a mass failure, in which every node checks them all."""
SCOUTS = 4
"""So many are asked at once by a newcomer that knows no replica yet."""
SOURCES = 2
"""So many nodes of a bucket are asked for what one that has gone from it used to hold."""


def _staying(neighbours: Iterable[Neighbour]) -> list[Neighbour]:
    return [each for each in neighbours if each.is_staying]


class AntiEntropy:
    def __init__(
        self,
        membership: Membership,
        store: Store,
        neighbours: Neighbours,
        inheritance: Inheritance,
    ) -> None:
        self._membership = membership
        self._endpoint = endpoint = membership.endpoint
        self._runtime = runtime = membership.runtime
        self._random = runtime.stream("dht")
        self._neighbours = neighbours
        self._inheritance = inheritance
        self.absence = Absence(runtime, store)
        self.exchanges = Exchanges(endpoint, store, neighbours, inheritance)
        self.exchanges.on_summary.append(self._on_summary)
        self.exchanges.on_end.append(self._on_exchanged)
        self.on_step: Listeners[[]] = Listeners()
        self.on_reunion: Listeners[[]] = Listeners()
        """A silent neighbour has answered again."""
        self._alarm = Alarm(runtime, self._step)
        self._spread_alarm = Alarm(runtime, lambda: self._prompt(_staying(neighbours)))
        self._prompted: dict[Neighbour, Cause] = {}
        """Due because of a hint or of routine."""
        self._served: deque[int] = deque(maxlen=EXCHANGES_MAX)
        self._repaired = neighbours.wanted
        self._status = Status.JOINING
        self._last_tick = self._probe_at = self._confirm_at = self._fetch_at = runtime.now
        self._routine_at = runtime.now + ROUTINE + self._random.randrange(ROUTINE)
        self._routines = 0
        membership.on_tick.append(self._on_tick)
        membership.on_joined.append(self._step)
        membership.on_added.append(self._on_added)
        membership.on_returned.append(self._on_added)
        membership.on_removed.append(self._on_removed)
        membership.on_left.append(self._on_left)
        endpoint.serve(Compare, self._on_compare, Summary)
        endpoint.serve(Behind, self._on_behind, Verdict)
        endpoint.serve(Silent, self._on_silent, Verdict)
        endpoint.serve(Announce, self._on_announce)

    def wake(self) -> None:
        self._alarm.set_by(self._runtime.now + GATHER)

    def spread(self) -> None:
        """This node has been given entries that the other replicas may lack."""
        self._spread_alarm.set_by(self._runtime.now + SPREAD_AFTER)

    def announce(self, status: Status) -> None:
        self._status = status
        announcement = Announce(Profile(status, self._neighbours.wanted.counts))
        for each in self._neighbours:
            if each.silent_since is None:
                self._endpoint.send(each.contact, announcement)

    # The loop

    def _on_tick(self) -> None:
        now, last_tick = self._runtime.now, self._last_tick
        self._last_tick = now
        if now - last_tick > LEASE:
            self.absence.note(now - last_tick)
            self._served.clear()
            self._inheritance.lapse()
        if now >= self._routine_at or not self._inheritance.is_steady:
            self._step()

    def _step(self) -> None:
        inheritance, now = self._inheritance, self._runtime.now
        if not self._membership.joined or self._membership.confined or inheritance.state is LEAVING:
            return
        self._alarm.clear()
        inheritance.review(self._settle_absence())
        if (status := inheritance.profile.status) is not self._status:
            self.announce(status)
            self.absence.inherit(self._served)
        if now >= self._confirm_at and inheritance.needs_evidence():
            self._confirm_at = now + PROBE_EVERY
            inheritance.quorum.confirm().when_done(lambda _: self.wake())
        self._repair()
        self._probe()
        self._keep_routine()
        self.exchanges.fetch()
        self._start_exchanges()
        self.on_step()
        if inheritance.round_due is not None:
            self._alarm.set_by(min(inheritance.round_due, self._routine_at))

    def _settle_absence(self) -> bool:
        """Whether the store holds all that it should offer. After a long absence it must ask."""
        inheritance = self._inheritance
        if not self.absence.is_pending:
            return True
        awaited = any(map(inheritance.awaits, self._neighbours))
        if (
            inheritance.round_began is not None
            and not awaited
            and self.absence.settle(self._served)
        ):
            inheritance.restart_round()
        return False

    def _repair(self) -> None:
        """Copy what a departed replica held. All the nodes of its bucket hold that too."""
        before, wanted = self._repaired, self._neighbours.wanted
        self._repaired = wanted
        if before == wanted or self._inheritance.state is JOINING:
            return
        for bucket in range(ID_BITS + 1 - len(before.counts), ID_BITS + 1):
            if wanted.count(bucket) < before.count(bucket):
                sources = _staying(each for each in self._neighbours if each.bucket == bucket)
                if len(sources) < SOURCES or before.count(bucket) - wanted.count(bucket) >= SOURCES:
                    self._inheritance.plan_round()
                else:
                    self._make_due(self._random.sample(sources, SOURCES))

    def _probe(self) -> None:
        now, admitted = self._runtime.now, Status.ADMITTED
        unsettled = [
            each
            for each in self._neighbours
            if each.silent_since is not None or each.status is not admitted
        ]
        if unsettled and now >= self._probe_at:
            self._probe_at = now + PROBE_EVERY
            oldest = min(unsettled, key=lambda each: max(each.tried_at, each.met_at))
            if now - max(oldest.tried_at, oldest.met_at) >= PROBE_EVERY:
                self._make_due([oldest])
        if unsettled:
            self._alarm.set_by(self._probe_at)

    def _keep_routine(self) -> None:
        """By turns the next node by id, so that each has a watcher, and the longest unasked."""
        if self._runtime.now < self._routine_at:
            return
        self._routine_at = self._runtime.now + ROUTINE
        self._routines += 1
        own_id = self._membership.table.own_key
        if live := [each for each in self._neighbours if each.silent_since is None]:
            if self._routines % 2:
                chosen = min(live, key=lambda each: (each.id - own_id) % (1 << ID_BITS))
            else:
                chosen = min(live, key=lambda each: (each.tried_at, each.id ^ own_id))
            self._make_due([chosen], Cause.ROUTINE)

    def _prompt(self, neighbours: Iterable[Neighbour], cause: Cause = Cause.CHANGE) -> None:
        self._make_due(neighbours, cause)
        self.wake()

    def _make_due(self, neighbours: Iterable[Neighbour], cause: Cause = Cause.CHANGE) -> None:
        """Within a step this is enough, as the step goes on to start the exchanges."""
        for each in neighbours:
            self._prompted[each] = max(cause, self._prompted.get(each, cause))

    def _candidates(self) -> list[Neighbour]:
        """Those that could be due, nearest first. Between rounds, few are."""
        own_id, prompted = self._membership.table.own_key, self._prompted
        if self._inheritance.round_began is not None:
            return self._neighbours.nearest(own_id)
        unsettled = [
            each
            for each in self._neighbours
            if each in prompted
            or not each.is_staying
            or (each.tried_at == NEVER and not each.has_asked)
        ]
        return sorted(unsettled, key=lambda each: each.id ^ own_id)

    def _is_due(self, neighbour: Neighbour) -> bool:
        inheritance, now = self._inheritance, self._runtime.now
        if neighbour in self._prompted or inheritance.awaits(neighbour):
            return True
        if neighbour.silent_since is not None:
            when = inheritance.write_off_at(neighbour)
            return neighbour.tried_at == NEVER or (
                when is not None and neighbour.tried_at < when <= now
            )
        if neighbour.status is Status.LEAVING:
            return not neighbour.drained
        if neighbour.tried_at != NEVER or neighbour.has_asked:
            return False
        if inheritance.state is JOINING:
            return self._is_lost
        if now < neighbour.met_at + GREET_AFTER:
            self._alarm.set_by(neighbour.met_at + GREET_AFTER)
            return False
        return neighbour.is_stranger or neighbour.is_replica

    @property
    def _is_lost(self) -> bool:
        """It knows no replica yet. The first will show which nodes are worth asking."""
        return self._inheritance.state is JOINING and self._neighbours.wanted.size == 1

    def _start_exchanges(self) -> None:
        neighbours, now = self._neighbours, self._runtime.now
        if now < self._fetch_at:
            self._alarm.set_by(self._fetch_at)
            return
        room = (SCOUTS if self._is_lost else EXCHANGES_MAX) - len(self.exchanges.running)
        for each in self._candidates():
            if room > 0 and each not in self.exchanges.running and self._is_due(each):
                room -= 1
                self.exchanges.start(each, self._prompted.pop(each, Cause.CHANGE))
        self._prompted = {
            each: cause
            for each, cause in self._prompted.items()
            if neighbours.by_id.get(each.id) is each
        }

    def _on_summary(self, exchange: Exchange) -> None:
        summary = exchange.summary
        neighbour = self._hear(exchange.contact, summary.profile)
        if neighbour and neighbour.silent_since is not None:  # one is back, so others may be too
            neighbour.silent_since, recent = None, self._runtime.now - PROBE_EVERY
            silent = (each for each in self._neighbours if each.silent_since is not None)
            self._prompt(each for each in silent if each.tried_at < recent)
            self.on_reunion()
        self._neighbours.learn(summary.introductions, self._inheritance.state is JOINING)
        for ghost in self._neighbours.ghosts(summary.introductions):
            self._endpoint.send(exchange.contact, Silent(ghost))
        self._served.append(summary.served)
        self.wake()

    def _on_exchanged(self, exchange: Exchange, outcome: Outcome) -> None:
        if outcome is Outcome.REFUSED:
            self._fetch_at = self._runtime.now + RETRY_FULL_STORE
        elif outcome is Outcome.SILENT and (neighbour := self._neighbours.find(exchange.contact)):
            self._note_silence(neighbour)
        elif exchange.found_gap and exchange.cause is not Cause.CHANGE:
            self.spread()
        elif (
            outcome is Outcome.FETCHED
            and exchange.cause is Cause.ROUTINE
            and exchange.neighbour.is_staying
            and self._inheritance.is_idle
            and not self._prompted
        ):
            return  # the usual case at rest, which leaves nothing to review
        self.wake()

    # What neighbours say, and hints

    def _hear(self, contact: Contact, profile: Profile) -> Neighbour | None:
        before = self._neighbours.by_id.get(id_of(contact))
        status = before and before.status
        neighbour = self._neighbours.hear(contact, profile)
        if status is None and profile.status is Status.JOINING and self._inheritance.is_idle:
            self._alarm.set_by(self._runtime.now + PROBE_EVERY)  # it changes no range as yet
        elif status is not (neighbour and neighbour.status):
            self.wake()
        if (
            neighbour
            and neighbour.silent_since is not None
            and neighbour not in self.exchanges.running
        ):
            self._prompt([neighbour])  # only its reply shows that the way works in both directions
        return neighbour

    def _note_silence(self, neighbour: Neighbour) -> None:
        """Tell the node nearest to it, which tells the rest."""
        if neighbour.silent_since is not None:
            return
        neighbour.silent_since = self._runtime.now
        self.wake()
        silent = sum(each.silent_since is not None for each in self._neighbours)
        if neighbour.status is Status.ADMITTED and silent <= SILENCES_TOLD:
            others = _staying(self._neighbours.nearest(neighbour.id))
            own_distance = self._membership.table.own_key ^ neighbour.id
            if others and others[0].id ^ neighbour.id < own_distance:
                del others[1:]
            for each in others:
                self._endpoint.send(each.contact, Silent(neighbour.id))

    def _on_compare(self, sender: Contact, compare: Compare) -> Summary:
        if neighbour := self._hear(sender, compare.profile):
            neighbour.has_asked = True
        return self.exchanges.summarise(sender, compare, self.absence.served)

    def _on_behind(self, sender: Contact, _: Behind) -> Verdict:
        if neighbour := self._neighbours.find(sender):
            self._prompt([neighbour], Cause.BEHIND)
        return Verdict(neighbour is not None)

    def _on_silent(self, _: Contact, silent: Silent) -> Verdict:
        neighbour = self._neighbours.by_id.get(silent.node_id)
        if neighbour and neighbour.silent_since is None and neighbour not in self.exchanges.running:
            self._prompt([neighbour])
        return Verdict(neighbour is not None)

    def _on_announce(self, sender: Contact, announce: Announce) -> None:
        if neighbour := self._hear(sender, announce.profile):
            neighbour.has_asked = True

    def _on_added(self, contact: Contact) -> None:
        neighbour = self._neighbours.by_id.get(id_of(contact))
        if neighbour and neighbour.silent_since is not None:
            self._prompt([neighbour])
        elif self._membership.table.bucket_of(id_of(contact)) <= self._neighbours.radius:
            if neighbour is None and self._inheritance.is_idle and self._neighbours.meet(contact):
                self._alarm.set_by(self._runtime.now + GREET_AFTER)  # it changes no range as yet
            else:
                self.wake()

    def _on_removed(self, contact: Contact) -> None:
        if (neighbour := self._neighbours.find(contact)) and self._endpoint.has_failed(contact):
            self._note_silence(neighbour)

    def _on_left(self, contact: Contact) -> None:
        neighbour = self._neighbours.find(contact)
        if neighbour and self._inheritance.awaits(neighbour):
            self._inheritance.restart_round()  # what it held is now with those that we have asked
        if neighbour:
            self._neighbours.remove(contact)
            self.wake()
