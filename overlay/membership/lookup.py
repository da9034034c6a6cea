"""The iterative lookup (Maymounkov and Mazières, section 2.3), for any routing table.

It keeps a few requests in flight and never waits for a round. A slow request frees its place, and
its reply still counts if it comes. After a mass failure a whole page of contacts may be dead, so
the lookup ends only when its nearest informants have told all they know nearer than its result.
"""

from bisect import insort
from collections.abc import Callable, Iterable
from enum import Enum, auto
from operator import attrgetter

from mypy_extensions import mypyc_attr

from overlay.core.contact import CONTACT_BYTES, Contact, is_guest
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.messages import PAGE_MAX, FindNodes, Nodes
from overlay.core.wire import Message, expect
from overlay.membership.table import Route, RoutingTable

PARALLELISM = 3
FIRST_PAGE = 8
SHORT_PAGE = 2
INFORMANTS = 2
"""So many of the nearest nodes that answer are asked for further pages."""
REQUESTS_MAX = 512


class State(Enum):
    NEW = auto()
    ASKED = auto()
    SLOW = auto()
    ANSWERED = auto()


NEW, ASKED, SLOW, ANSWERED = State


@mypyc_attr(acyclic=True)
class Candidate:
    __slots__ = ("distance", "entry", "horizon", "page", "state", "told")

    def __init__(self, distance: int, entry: Route) -> None:
        self.distance = distance
        self.entry = entry
        self.state = NEW
        self.page = FIRST_PAGE
        self.told = 0
        """How many entries it has given, which its next page skips."""
        self.horizon: int | None = None
        """The distance beyond which it knows more than it has told."""


_DISTANCE = attrgetter("distance")


@mypyc_attr(allow_interpreted_subclasses=True)
class Lookup(Caller):
    """Finds the `width` live entries nearest to `target`, and gives them to `on_done`.

    A patient lookup waits for the verdict on slow nodes that would be among them.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        table: RoutingTable,
        target: int,
        width: int,
        on_done: Callable[[list[Route]], object] = lambda _: None,
        *,
        parallelism: int = PARALLELISM,
        patient: bool = True,
    ) -> None:
        self.endpoint = endpoint
        self.table = table
        self.target = target
        self.width = width
        self.done = False
        self._on_done = on_done
        self._parallelism = parallelism
        self._patient = patient
        self._seen: set[Route] = set()
        self._ranking: list[Candidate] = []
        self._asked: dict[Contact, Candidate] = {}
        self._in_flight = 0
        self._requests = 0
        self._began = endpoint.runtime.now

    def start(self, *extra: Route) -> None:
        """Begin from our own table. Pass our own entry if this node may be among the results."""
        self.start_from([*self.table.nearest(self.target, self.width + 2 * FIRST_PAGE), *extra])

    def start_from(self, entries: list[Route]) -> None:
        self._rank(entries)
        self._advance()

    def stop(self) -> None:
        """End without a result."""
        if not self.done:
            self.done = True
            self.endpoint.on_lookup(self.endpoint.runtime.now - self._began)

    def question(self, count: int, skip: int) -> Message:
        """Override to ask more of each node than its contacts."""
        return FindNodes(self.target, count, skip)

    def read(self, entry: Route, reply: Message) -> bytes:
        """The packed entries in a reply. Override with `question`; it may call `stop`."""
        return expect(reply, Nodes).entries

    def accepts(self, entry: Route) -> bool:
        """Override to pass over some entries."""
        return not self.endpoint.has_failed(entry[-CONTACT_BYTES:])

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if self.done:
            return
        candidate = self._asked[peer]
        if (latest := self.endpoint.paths.latest(peer)) is not peer:
            candidate.entry = candidate.entry[:-CONTACT_BYTES] + latest
        entries = self.table.unpack(self.read(candidate.entry, reply))
        del self._asked[peer]
        self._move(candidate, ANSWERED)
        candidate.told += len(entries)
        full = len(entries) >= candidate.page
        candidate.horizon = self.table.key_of(entries[-1]) ^ self.target if full else None
        self._rank(entries)
        self._advance()

    def on_slow(self, peer: Contact) -> None:
        if not self.done:
            self._move(self._asked[peer], SLOW)
            self._advance()

    def on_timeout(self, peer: Contact) -> None:
        if not self.done:
            candidate = self._asked.pop(peer)
            self._move(candidate, SLOW)
            self._ranking = [each for each in self._ranking if each is not candidate]
            self._advance()

    def _rank(self, entries: Iterable[Route]) -> None:
        seen, ranking, target = self._seen, self._ranking, self.target
        accepts, key_of = self.accepts, self.table.key_of
        for entry in entries:
            if entry not in seen:
                seen.add(entry)
                if accepts(entry):
                    insort(ranking, Candidate(key_of(entry) ^ target, entry), key=_DISTANCE)

    def _move(self, candidate: Candidate, state: State) -> None:
        self._in_flight += (state is ASKED) - (candidate.state is ASKED)
        candidate.state = state

    def _ask(self, candidate: Candidate) -> None:
        peer = candidate.entry[-CONTACT_BYTES:]
        if peer in self._asked:  # under another key; its turn comes when that one has answered
            return
        self._requests += 1
        self._asked[peer] = candidate
        self._move(candidate, ASKED)
        self.endpoint.request(peer, self.question(candidate.page, candidate.told), self)

    def _advance(self) -> None:
        """Go down the ranking, ask those whose turn has come, and finish if none is awaited.

        Until the nearest has answered, only the first `parallelism` ranks are worth asking. Once
        it has, we have *arrived*, and all `width` are. A slow candidate takes no place.
        """
        if self.done:
            return
        answered: list[Candidate] = []
        width, parallelism = self.width, self._parallelism
        window = parallelism
        rank = 0
        waiting = False
        reach = 1 << 8 * self.table.key_bytes  # beyond any distance, until `width` have answered
        arrived = False
        for candidate in self._ranking:
            state = candidate.state
            if state is ANSWERED:
                if not rank:  # the nearest has answered: from here on, nobody is asked in vain
                    arrived, window = True, max(width, parallelism)
                answered.append(candidate)
                if len(answered) == width:
                    reach = candidate.distance
                    break
            elif state is SLOW:
                waiting = waiting or self._patient
                continue
            else:
                waiting = True
                if state is NEW and (arrived or self._in_flight < parallelism):
                    if width > FIRST_PAGE and (arrived or not rank):
                        # The nearest node can name all the others, who then have little to add.
                        candidate.page = SHORT_PAGE if arrived else PAGE_MAX
                    self._ask(candidate)
            rank += 1
            if rank == window:
                break
        if arrived:
            waiting |= self._turn_pages(answered, reach)
        if not (waiting or (not answered and self._asked)) or self._requests > REQUESTS_MAX:
            self._finish(answered)

    def _turn_pages(self, answered: list[Candidate], reach: int) -> bool:
        """Ask again those informants that may know nodes within `reach`, once it is settled."""
        if self._in_flight and reach >> 8 * self.table.key_bytes:
            return False  # the replies in flight may yet settle it
        turned = False
        for candidate in answered[:INFORMANTS]:
            if candidate.horizon is not None and candidate.horizon < reach:
                candidate.page = PAGE_MAX
                self._ask(candidate)
                turned = True
        return turned

    def _finish(self, answered: list[Candidate]) -> None:
        self.stop()
        self._seen.clear()  # our owner may keep us for long
        self._ranking.clear()
        # A node that raised its incarnation may have been asked under both contacts.
        found = {self.table.key_of(each.entry): each.entry for each in answered}
        self._on_done([entry for entry in found.values() if not is_guest(entry[-CONTACT_BYTES:])])
