"""Whether this node is itself unwell, after Lifeguard's local health (Dadgar and others, 2018).

It is if it keeps stalling, or if it loses many datagrams. Trouble with several peers, which one bad
peer does not explain, prompts a check-up: a round of pings, of which most need a second try if the
fault is ours. An unwell node does not lead, is the last choice as a witness, and is slow to
accuse.
"""

from collections import deque
from itertools import cycle, islice
from typing import NamedTuple

from overlay.core.contact import BOOT, Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.messages import Ping
from overlay.core.runtime import SECOND
from overlay.core.wire import Message
from overlay.membership.table import RoutingTable

TROUBLED_PEERS = 3
TROUBLES_MAX = 32
TROUBLE_WINDOW = 10 * SECOND
CHECK_UP_PINGS = 16
CHECK_UP_TIME = 3 * SECOND
RETRIED_SHARE = 0.6
STALLS = 4
STALLS_WITHIN = 30 * SECOND
CONVALESCENCE = 60 * SECOND


class _Trouble(NamedTuple):
    at: int
    peer: bytes
    replies_before: int


class Health:
    __slots__ = (
        "_ailing_at",
        "_check_up_from",
        "_endpoint",
        "_stalls",
        "_table",
        "_troubles",
        "ailment",
    )

    def __init__(self, endpoint: Endpoint, table: RoutingTable) -> None:
        self.ailment: str | None = None
        """What is wrong, for people."""
        self._endpoint = endpoint
        self._table = table
        self._ailing_at = self._check_up_from = endpoint.runtime.now
        self._troubles: list[_Trouble] = []
        self._stalls: deque[int] | None = None
        endpoint.on_retried.append(self._on_trouble)
        endpoint.paths.on_doubted.append(self._on_trouble)

    def note_stall(self) -> None:
        now = self._endpoint.runtime.now
        stalls = self._stalls = self._stalls or deque(maxlen=STALLS)
        stalls.append(now)
        if len(stalls) == STALLS and now - stalls[0] < STALLS_WITHIN:
            self._diagnose("it is short of CPU")

    def recover(self) -> None:
        if self._endpoint.runtime.now - self._ailing_at > CONVALESCENCE:
            self.ailment = None

    def _diagnose(self, ailment: str) -> None:
        self.ailment, self._ailing_at = ailment, self._endpoint.runtime.now

    def _on_trouble(self, peer: Contact) -> None:
        endpoint, now = self._endpoint, self._endpoint.runtime.now
        if now < self._check_up_from or endpoint.paths.relay_of(peer):
            return
        recent = [each for each in self._troubles[-TROUBLES_MAX:] if now - each.at < TROUBLE_WINDOW]
        self._troubles = recent = [*recent, _Trouble(now, peer[BOOT], endpoint.replies)]
        widespread = len({each.peer for each in recent}) >= min(TROUBLED_PEERS, len(self._table))
        replies = endpoint.replies - recent[0].replies_before
        if widespread and len(self._table) > 1 and len(recent) > max(replies // 2, TROUBLED_PEERS):
            self._troubles = []
            self._check_up_from = now + CHECK_UP_TIME
            self._check_up()

    def _check_up(self) -> None:
        endpoint, table = self._endpoint, self._table
        peers = table.nearest(table.own_key, CHECK_UP_PINGS)
        pings = [_Ping(endpoint, peer) for peer in islice(cycle(peers), CHECK_UP_PINGS)]

        def conclude() -> None:
            answered = [ping for ping in pings if ping.answered]  # the others may be dead
            retried = sum(ping.retried for ping in answered)
            if retried > max(RETRIED_SHARE * len(answered), TROUBLED_PEERS):
                self._diagnose("it loses many datagrams")

        endpoint.runtime.call_at(endpoint.runtime.now + CHECK_UP_TIME, conclude)


class _Ping(Caller):
    def __init__(self, endpoint: Endpoint, peer: Contact) -> None:
        self.answered = self.retried = False
        self._paths = endpoint.paths
        endpoint.request(peer, Ping(), self)

    def on_slow(self, peer: Contact) -> None:
        self.retried = True

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self.answered = not self._paths.relay_of(peer)  # or the link was to blame
