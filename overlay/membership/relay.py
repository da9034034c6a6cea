"""What a node does for peers that cannot reach each other: it is a witness, a relay and a home.

It passes a frame on only to a boot that it has heard itself, so it cannot be aimed at a stranger.
A home keeps, for each host behind NAT, the address at which that host's router lets it in.
"""

from typing import Any, NamedTuple

from cachetools import FIFOCache, LRUCache

from overlay.core.contact import BOOT, ID, Address, Contact, id_of, is_dialable
from overlay.core.endpoint import STALL, Caller, Endpoint
from overlay.core.listeners import Listeners
from overlay.core.messages import Relay, Relayed
from overlay.core.runtime import SECOND, Alarm
from overlay.core.wire import Frame, Malformed, Message
from overlay.membership.messages import Dialled, Knock, Opened, Probe, Reached, Unreached
from overlay.membership.table import RoutingTable

RELAYED_PER_S_MAX = 20_000
"""Datagrams that a node sends on others' behalf. It drops the rest."""
ENDS_MAX = 4096
LODGERS_MAX = 4096
LODGING = 30 * SECOND
"""How long a home goes on after the last knock."""


class _Lodger(NamedTuple):
    address: Address
    until: int


class Relaying:
    __slots__ = (
        "_allowance",
        "_endpoint",
        "_ends",
        "_lodgers",
        "_second",
        "_table",
        "on_unreached",
        "passed_on",
    )

    def __init__(self, endpoint: Endpoint, table: RoutingTable) -> None:
        self.on_unreached: Listeners[[Contact]] = Listeners()
        """This node did not reach a suspect either."""
        self.passed_on = 0
        self._endpoint = endpoint
        self._table = table
        self._ends: LRUCache[bytes, Contact] | None = None
        """The peers between which it relays, by boot. Most nodes never have any."""
        self._lodgers: FIFOCache[bytes, _Lodger] | None = None
        self._second = self._allowance = 0
        endpoint.intercept = self._intercept
        endpoint.decode_too(Knock)
        endpoint.serve(Probe, self._on_probe)
        endpoint.serve(Relay, self._on_relay)

    def testify(self, prober: Contact, suspect: Contact, answer: Contact | None) -> None:
        """Tell the prober who answered for the suspect, if anybody did."""
        endpoint = self._endpoint
        if answer and answer[BOOT] == suspect[BOOT]:
            ends = self._ends = self._ends or LRUCache(ENDS_MAX)
            ends[prober[BOOT]], ends[answer[BOOT]] = prober, answer
            endpoint.send(prober, Reached(answer))
            return
        failed = endpoint.has_failed(suspect) or bool(answer and answer[ID] == suspect[ID])
        relays = [endpoint.paths.relay_of(suspect), *endpoint.paths.relays()[:1]]
        referrals = [*filter(None, [self._nearer_witness(suspect), *relays])]
        endpoint.send(prober, Unreached(suspect, failed, referrals))
        self.on_unreached(suspect)

    def _nearer_witness(self, suspect: Contact) -> Contact | None:
        key, endpoint = id_of(suspect), self._endpoint
        for contact in self._table.nearest(key, 6):
            distance = id_of(contact) ^ key
            usable = is_dialable(contact) and contact[BOOT] not in endpoint.suspects
            if usable and 0 < distance < self._table.own_key ^ key:
                return contact
        return None

    def _on_probe(self, prober: Contact, probe: Probe) -> None:
        endpoint, suspect = self._endpoint, probe.suspect
        if not self._spend():
            return
        known = self._table.entries.get(id_of(suspect), suspect)
        if known[BOOT] == suspect[BOOT]:
            suspect = max(suspect, known)
        is_silent = suspect[BOOT] in endpoint.suspects or endpoint.has_failed(suspect)
        if is_silent or endpoint.paths.relay_of(suspect):
            self.testify(prober, suspect, None)
        else:
            endpoint.greet(suspect, _Greeting(self, endpoint, prober, suspect), tries=1)

    def _on_relay(self, sender: Contact, relay: Relay) -> None:
        if not self._ends or relay.boot not in self._ends:
            raise _NotRelayed
        if self._spend():
            self._ends[sender[BOOT]] = sender
            self._endpoint.paths.send_direct(self._ends[relay.boot], Relayed(relay.frame))

    def _intercept(self, frame: Frame[Any], datagram: bytes, source: Address) -> bool:
        runtime = self._endpoint.runtime
        if isinstance(frame.body, Knock):
            if source and frame.sender[BOOT] != self._endpoint.me[BOOT]:
                self._on_knock(frame.sender, frame.body, source)
            return True
        lodger = self._lodgers.get(frame.receiver_boot) if self._lodgers else None
        if lodger is None or runtime.now >= lodger.until:
            return False
        if self._spend():
            runtime.send(lodger.address, datagram)
        return True

    def _on_knock(self, sender: Contact, knock: Knock, source: Address) -> None:
        """Until the source is proved, it gets one small datagram for each knock."""
        endpoint, boot = self._endpoint, sender[BOOT]
        runtime = endpoint.runtime
        admitted = knock.proof == source + endpoint.me[BOOT] and is_dialable(endpoint.me)
        if admitted:
            lodgers = self._lodgers = self._lodgers or FIFOCache(LODGERS_MAX)
            lodgers[boot] = _Lodger(source, runtime.now + LODGING)
            if not is_dialable(sender):
                endpoint.paths.found_at(sender, source)
        if knock.dial and knock.dial != source:
            runtime.send(knock.dial, endpoint.frame(boot, Dialled()))
        runtime.send(source, endpoint.frame(boot, Opened(knock.door, source, admitted)))

    def _spend(self) -> bool:
        second = self._endpoint.runtime.now // SECOND
        if second != self._second:
            self._second, self._allowance = second, RELAYED_PER_S_MAX
        if not self._allowance:
            self._endpoint.dropped["relay_rate"] += 1
            return False
        self._allowance -= 1
        self.passed_on += 1
        return True


class _NotRelayed(Malformed):
    reason = "not_relayed"


class _Greeting(Caller):
    """A witness's one try. It denies after the usual timeout, and takes that back if it must."""

    __slots__ = ("_denial", "_due", "_prober", "_relaying", "_runtime", "_suspect")

    def __init__(
        self, relaying: Relaying, endpoint: Endpoint, prober: Contact, suspect: Contact
    ) -> None:
        self._relaying, self._prober, self._suspect = relaying, prober, suspect
        self._runtime = runtime = endpoint.runtime
        self._due = runtime.now + endpoint.round_trips.timeout(suspect)
        self._denial = Alarm(runtime, self._deny)
        self._denial.set(self._due)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._denial.cancel()
        self._relaying.testify(self._prober, self._suspect, peer)

    def _deny(self) -> None:
        self._denial.cancel()
        if self._runtime.now - self._due <= STALL:  # or the reply may be in our backlog
            self._relaying.testify(self._prober, self._suspect, None)
