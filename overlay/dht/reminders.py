"""Tells replicas that were silent during a write to catch up.

A short outage evicts nobody, so nothing else would tell them. A reminder carries no data, and one
covers any number of writes. After a longer outage the replica has lost contacts, and knows itself.
"""

from functools import partial

from overlay.core.contact import Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.runtime import SECOND
from overlay.core.wire import Message
from overlay.dht.messages import Missed

PAUSES = (0, 0, 0, SECOND, 2 * SECOND, 4 * SECOND)
"""Before each try."""
PEERS_MAX = 256


class Reminders(Caller):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._tries: dict[Contact, int] = {}

    def remind(self, peer: Contact) -> None:
        if peer in self._tries:
            self._tries[peer] = 0
        elif len(self._tries) < PEERS_MAX:
            self._tries[peer] = 0
            self._try_later(peer)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        del self._tries[peer]

    def on_timeout(self, peer: Contact) -> None:
        self._try_later(peer)

    def _try_later(self, peer: Contact) -> None:
        tries, runtime = self._tries[peer], self._endpoint.runtime
        if tries == len(PAUSES):
            del self._tries[peer]
            return
        self._tries[peer] += 1
        send = partial(self._endpoint.request, peer, Missed(), self)
        runtime.call_at(runtime.now + PAUSES[tries], send)
