"""Asking hosts that are known by id alone, since a voter outlives its boots and its addresses."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from cachetools import LRUCache

from overlay.consensus.view import VOTERS_MAX
from overlay.core.contact import Contact, id_of
from overlay.core.endpoint import Caller
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.core.wire import Message
from overlay.membership.nearest import Nearest
from overlay.membership.service import Membership

POLL_TIMEOUT = 10 * SECOND

Replies = dict[int, Message]
"""By the id of the host that gave each."""


class AddressBook:
    """The present contacts of voters."""

    def __init__(self, membership: Membership) -> None:
        self.membership = membership
        self._found: LRUCache[int, Contact] | None = None
        """Most nodes never ask a voter anything, and so need none."""
        self._searches: dict[int, Nearest] = {}

    def get(self, host: int) -> Contact | None:
        endpoint, table = self.membership.endpoint, self.membership.table
        if host == table.own_key:
            return endpoint.me
        contact = table.entries.get(host) or (self._found.get(host) if self._found else None)
        return contact if contact and not endpoint.has_failed(contact) else None

    def prefetch(self, hosts: Iterable[int]) -> None:
        for host in hosts:
            if self.get(host) is None:
                self.search(host, lambda _: None)

    def search(self, host: int, then: Callable[[Contact | None], object]) -> None:
        search = self._searches.get(host)
        if search is None:
            self._searches[host] = search = Nearest(self.membership, host, 1, patient=True)
        search.when_done(partial(self._on_searched, host, then))

    def _on_searched(
        self, host: int, then: Callable[[Contact | None], object], search: Nearest
    ) -> None:
        if self._searches.get(host) is search:
            del self._searches[host]
        nearest = [] if search.error else search.result()
        contact = next((each for each in nearest if id_of(each) == host), None)
        if contact:
            self._found = self._found or LRUCache(2 * VOTERS_MAX)
            self._found[host] = contact
        then(contact)


class Poll(Operation[Replies]):
    """Sends one request to several hosts. It ends with the replies so far, and never fails.

    That is when they are `enough`, or when every host has answered or is found to be out of reach.
    """

    def __init__(
        self,
        book: AddressBook,
        hosts: Iterable[int],
        request: Message,
        enough: Callable[[Replies], bool] = lambda _: False,
        *,
        contacts: Mapping[int, Contact] = {},
        timeout: int = POLL_TIMEOUT,
    ) -> None:
        super().__init__(book.membership.runtime, timeout)
        self.book = book
        self.request = request
        self._enough = enough
        self._replies: Replies = {}
        inquiries = {host: _Inquiry(self, host) for host in hosts}
        self._awaited = set(inquiries)
        for host, inquiry in inquiries.items():
            inquiry.start(contacts.get(host) or book.get(host))
        if not inquiries:
            self.finish({})

    def on_outcome(self, host: int, reply: Message | None) -> None:
        if self.done or host not in self._awaited:
            return
        self._awaited.remove(host)
        if reply is not None:
            self._replies[host] = reply
        if self._enough(self._replies) or not self._awaited:
            self.finish(self._replies)

    def on_deadline(self) -> None:
        self.finish(self._replies)


class _Inquiry(Caller):
    """Asks one host where it was last known to be, and failing that, wherever it is now."""

    def __init__(self, poll: Poll, host: int) -> None:
        self._poll = poll
        self._host = host
        self._asked: Contact | None = None
        self._searched = False
        self._pending = 0
        """Requests and searches in progress."""

    def start(self, contact: Contact | None) -> None:
        if contact:
            self._ask(contact)
        else:
            self._search()

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._poll.on_outcome(self._host, reply)

    def on_slow(self, peer: Contact) -> None:
        if self._host not in self._poll.book.membership.table.entries:  # or we would have heard
            self._search()

    def on_timeout(self, peer: Contact) -> None:
        self._search()
        self._count_off()

    def _ask(self, contact: Contact) -> None:
        self._asked = contact
        self._pending += 1
        self._poll.book.membership.endpoint.request(contact, self._poll.request, self)

    def _search(self) -> None:
        if not (self._searched or self._poll.done):
            self._searched = True
            self._pending += 1
            self._poll.book.search(self._host, self._on_found)

    def _on_found(self, contact: Contact | None) -> None:
        if contact and contact != self._asked and not self._poll.done:
            self._ask(contact)
        self._count_off()

    def _count_off(self) -> None:
        self._pending -= 1
        if not self._pending:
            self._poll.on_outcome(self._host, None)
