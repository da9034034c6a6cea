"""Entering an overlay through seed addresses.

A node first looks up its own id as a guest, whom nobody records. If another boot goes by its name
and answers at its address, the newcomer stops. Otherwise it takes the next incarnation, and looks
itself up again, which makes it known to its neighbours; so does a member that has had to raise its
incarnation. Seeds are retried for ever, because a seed may be the only link to the other side of a
long partition.
"""

from collections.abc import Callable, Sequence
from itertools import chain

from overlay.core import contact as contacts
from overlay.core.backoff import Backoff
from overlay.core.contact import ADDRESS, BOOT, ID, Address, Contact, is_guest
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND
from overlay.core.wire import Message
from overlay.membership.lookup import Lookup
from overlay.membership.name import Name
from overlay.membership.table import Route, RoutingTable

FOUND_AFTER = 2 * SECOND
"""How long a node that may be the first listens for others, before `found_if_alone`."""
RETRY_MAX = 3 * SECOND
RECHECK_EVERY = 20 * SECOND
AWAIT_SEED_FOR = 300 * SECOND
RECHECKS = 4
"""However large the fleet, about this many of its nodes ask a seed each time."""
SEEDS_AT_ONCE = 3
SEEDS_PER_SOURCE_MAX = 32
SCOUT_WIDTH = 2
GIVEN, REMEMBERED = "given", "remembered"
"""Sources of seeds: those that a node starts with, and its peers before it restarted."""


class SelfLookup(Lookup):
    """A lookup of our own id, which notes the other boots that go by it."""

    def __init__(
        self,
        endpoint: Endpoint,
        table: RoutingTable,
        width: int,
        on_done: Callable[[list[Route]], object],
        on_conflict: Callable[[Contact], object],
    ) -> None:
        super().__init__(endpoint, table, table.own_key, width, on_done, patient=False)
        self._on_conflict = on_conflict

    def accepts(self, entry: Route) -> bool:
        if contacts.id_of(entry) == self.target:
            self._on_conflict(entry)
            return False
        return not self.endpoint.has_failed(entry)


class Joining(Caller):
    def __init__(
        self,
        endpoint: Endpoint,
        table: RoutingTable,
        seeds: Sequence[Address],
        on_announced: Callable[[], object],
    ) -> None:
        self.seeds = list(seeds)
        self.expects_seeds = bool(seeds)
        self.name = Name(endpoint, self._on_name_settled)
        self.on_unanswered: Listeners[[list[Address]]] = Listeners()
        """No seed has answered yet. Told of those that are being greeted."""
        self.on_strangers: Listeners[[list[Contact]]] = Listeners()
        """A repeated lookup found close neighbours that we did not know."""
        self._endpoint = endpoint
        self._table = table
        self._by_source: dict[object, Sequence[Address]] = {GIVEN: seeds}
        self._on_announced = on_announced
        self._random = endpoint.runtime.stream("membership")
        self._retries = Backoff(
            endpoint.runtime, self._random, self._call_seeds, SECOND // 2, RETRY_MAX
        )
        self._awaited: dict[Address, int] = {}
        """The seeds that have gone, and until when each is called often."""
        self._rechecked_at = endpoint.runtime.now
        self._caller: Contact | None = None
        self._greetings = 0
        self._seed_answered = False
        self._is_seed = False
        self._announced = False
        self._lookup: Lookup | None = None
        self._guides: list[Contact] = []
        self._known_neighbours: list[Contact] = []
        endpoint.on_misdirected = self._on_called

    def start(self) -> None:
        self._random.shuffle(self.seeds)
        if self.expects_seeds:
            self._call_seeds()
        else:
            self._found()

    def offer(self, source: object, addresses: Sequence[Address]) -> list[Address]:
        """Replace one source's seeds. A lone node greets the new ones, and returns them."""
        known = set(self.seeds)
        self._by_source[source] = addresses = addresses[:SEEDS_PER_SOURCE_MAX]
        seeds = list(dict.fromkeys(chain.from_iterable(self._by_source.values())))
        if set(seeds) != known:
            self._random.shuffle(seeds)
            self.seeds = seeds
        is_looking = self.expects_seeds and not self._table
        greeted = [each for each in addresses if is_looking and each not in known]
        for address in greeted:
            self._endpoint.hello(address, self, tries=1)
        return greeted

    def found_if_alone(self) -> None:
        """Be the first of an overlay, unless the way into one has been found."""
        if is_guest(self._endpoint.me) and self._idle:
            self._found()

    def enter(self, *guides: Contact) -> None:
        """Find our neighbours among the nodes that the guides know, and make ourselves known."""
        if not self._idle:
            return
        self._guides = list(guides)
        if is_guest(self._endpoint.me):
            self._look(SCOUT_WIDTH, self._on_scouted)
        else:
            self._look(self._table.neighbours, self._on_neighbours)

    def await_seed(self, gone: Contact) -> None:
        """A first host that comes back with no state calls nobody, so it must be called."""
        if gone[ADDRESS] in self.seeds and self._announced:
            self._awaited[gone[ADDRESS]] = self._endpoint.runtime.now + AWAIT_SEED_FOR
            self._retries.hasten()

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._awaited.pop(peer[ADDRESS], None)
        if peer[BOOT] == self._endpoint.me[BOOT]:
            self._is_seed = True
        elif peer[ID] == self._endpoint.me[ID]:
            self.name.dispute(peer)
        elif not self._settled and (self._idle or peer in self._guides):
            self._seed_answered = True
            self.enter(peer)
        elif self._idle:
            self._guides = [peer]
            self._look(1, self._on_rechecked)

    @property
    def _idle(self) -> bool:
        return not self._lookup or self._lookup.done

    @property
    def _settled(self) -> bool:
        return self._seed_answered and bool(self._table) and not is_guest(self._endpoint.me)

    def _on_called(self, caller: Contact) -> None:
        """A node that looks for our former boot is a way in, even if every seed is gone."""
        self._caller = caller

    def _call_seeds(self) -> None:
        if self._settled:
            self._recheck_seeds()
        elif not self._greetings:
            self._greet_seeds(1)
        else:
            all_greeted = self._greetings >= len(self.seeds)
            if self._is_seed and all_greeted and is_guest(self._endpoint.me):
                self._found()  # one of the seeds has to be the first
            if (greeted := self._greet_seeds(SEEDS_AT_ONCE)) and not self._table:
                self.on_unanswered(greeted)
            if self._caller and is_guest(self._endpoint.me):
                self._endpoint.greet(self._caller, tries=1)  # a guest follows any member's reply
        self._retries.wait()

    def _recheck_seeds(self) -> None:
        now = self._endpoint.runtime.now
        self._awaited = {seed: until for seed, until in self._awaited.items() if now < until}
        if not self._awaited:
            self._retries.pauses.upcoming = RECHECK_EVERY
        elif self._random.randrange(len(self._table)) < RECHECKS:
            for seed in list(self._awaited)[:SEEDS_AT_ONCE]:
                self._endpoint.hello(seed, self, tries=1)
        if not self._awaited or now - self._rechecked_at >= RECHECK_EVERY:
            self._rechecked_at = now
            if self._random.randrange(self._table.estimate_size()) < RECHECKS:
                self._greet_seeds(1)

    def _greet_seeds(self, count: int) -> list[Address]:
        """Greet the next few in turn, and return them."""
        seeds, first = self.seeds, self._greetings + 1
        greeted = [seeds[(first + step) % len(seeds)] for step in range(min(count, len(seeds)))]
        self._greetings += max(len(greeted), 1)
        for seed in greeted:
            self._endpoint.hello(seed, self, tries=1)
        return greeted

    def _on_rechecked(self, nearest: list[Route]) -> None:
        if nearest and nearest[0] not in self._known_neighbours:
            self.enter(*nearest)  # the seed is in another overlay

    def _found(self) -> None:
        if not self.name.disputed:
            self.name.claim()
            self._announce()

    def _look(self, width: int, on_done: Callable[[list[Route]], object]) -> None:
        self._known_neighbours = self._table.nearest(self._table.own_key, self._table.neighbours)
        self._lookup = SelfLookup(self._endpoint, self._table, width, on_done, self.name.dispute)
        self._lookup.start_from(self._guides)

    def _on_scouted(self, nearest: list[Route]) -> None:
        self._guides = nearest or self._guides
        self._on_name_settled()

    def _on_name_settled(self) -> None:
        if self.name.disputed:
            return
        if is_guest(self._endpoint.me):
            if not self._lookup or not self._lookup.done:
                return  # the scouting may yet find a rival
            self.name.claim()
        elif self._lookup:
            self._lookup.stop()  # those whom it has asked know us by our former incarnation
        self.enter(*self._guides, *self._table.entries.values())

    def _on_neighbours(self, neighbours: list[Route]) -> None:
        closest = neighbours[: self._table.neighbours // 2]
        if self._announced:
            self.on_strangers([each for each in closest if each not in self._known_neighbours])
        self._announce()

    def _announce(self) -> None:
        self._announced = True
        self._on_announced()
