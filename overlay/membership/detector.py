"""The one failure detector: SWIM's indirect probes, with Lifeguard's negative acknowledgements.

A suspect is acquitted by any word from it, or by a witness that reaches it, which then becomes its
relay. Silence proves little, as it may be our own fault. So a verdict takes witnesses that heard us
and could not reach the suspect either. They refer us towards the suspect's nearest neighbours, who
know its latest address. Only if no witness answers for a long time does silence decide.

See Das, Gupta and Motivala (2002), and Dadgar, Phillips and Currey (2018).
"""

from collections.abc import Callable

from overlay.core.contact import ADDRESS, BOOT, FLAGS, UNWELL, Address, Contact, id_of, is_dialable
from overlay.core.endpoint import STALL, Endpoint
from overlay.core.listeners import Listeners
from overlay.core.messages import Ping
from overlay.core.round_trips import PATIENCE
from overlay.core.runtime import MILLISECOND, SECOND, Alarm
from overlay.membership.messages import Probe, Reached, Unreached
from overlay.membership.table import RoutingTable

DENIALS = 4
"""With one link in twenty broken, so many witnesses all miss a live host once in 160,000 times."""
DENIALS_AMID_RELAYS = 8
FIRST_WITNESSES = 2
WITNESSES_MAX = 64
SMALL_FLEET = 12
"""With no more witnesses than this, all are heard."""
DEAF_PATIENCE = 5 * SECOND
"""How long a node that hears nobody at all waits for a witness."""
HEARING_PATIENCE = 30 * SECOND
"""The same for one that hears some peers, and so is likelier to be sick than alone."""
WITNESSES_ENOUGH = 3
SILENCE_PER_WITNESS = 600 * MILLISECOND
"""With fewer witnesses, direct tries for so long, or for two timeouts, stand in for each."""
CONGESTED_FACTOR = 2
REHOMING = 6 * SECOND
"""How long a host behind NAT may be out of reach when its home dies."""
REHOMING_PAUSE = 1500 * MILLISECOND


class FailureDetector:
    __slots__ = ("_cases", "_sought", "endpoint", "on_deaf", "on_testing", "table", "unsure")

    def __init__(self, endpoint: Endpoint, table: RoutingTable) -> None:
        self.endpoint = endpoint
        self.table = table
        self.unsure: Callable[[], bool] = lambda: False
        """Whether this node has reason to doubt its own hearing."""
        self.on_deaf: Listeners[[list[Address]]] = Listeners()
        """Neither the suspect at this address nor any witness has answered."""
        self.on_testing: Listeners[[Contact]] = Listeners()
        """The direct way to this suspect, or lost contact, is about to be tried again."""
        self._cases: dict[bytes, _Case] = {}
        self._sought = b""
        endpoint.on_suspect = self._open_case
        endpoint.serve(Reached, self._on_reached)
        endpoint.serve(Unreached, self._on_unreached)

    def seek(self, lost: Contact) -> None:
        """Ask one witness whether it can reach a peer that has failed, and if so return to it."""
        random = self.endpoint.runtime.stream("membership")
        relays = self.endpoint.paths.relays()
        if witnesses := relays[:1] if relays and random.getrandbits(1) else self.witnesses(lost):
            self._sought = lost[BOOT]
            self.endpoint.paths.send_direct(random.choice(witnesses), Probe(lost))

    def witnesses(self, suspect: Contact) -> list[Contact]:
        """The contacts that could be asked, the well and the nearest to the suspect first."""
        key = id_of(suspect)
        nearest = self.table.nearest(key, WITNESSES_MAX)
        able = [each for each in nearest if is_dialable(each) and id_of(each) != key]
        return sorted(able, key=lambda each: each[FLAGS] & UNWELL)

    def is_heir(self, peer: Contact) -> bool:
        """Whether this node is nearer to the peer than any other witness that it knows."""
        key = id_of(peer)
        own = self.table.own_key ^ key
        nearer = self.table.subtree(key, own.bit_length())
        return not any(
            0 < other ^ key < own and is_dialable(self.table.entries[other]) for other in nearer
        )

    def close(self, case: "_Case") -> None:
        if self._cases.get(case.suspect[BOOT]) is case:
            del self._cases[case.suspect[BOOT]]

    def is_open(self, case: "_Case") -> bool:
        boot = case.suspect[BOOT]
        return self._cases.get(boot) is case and boot in self.endpoint.suspects

    def _open_case(self, suspect: Contact) -> None:
        self._cases[suspect[BOOT]] = case = _Case(self, suspect)
        case.take_turn()

    def _on_reached(self, witness: Contact, reached: Reached) -> None:
        endpoint, peer = self.endpoint, reached.suspect
        case = self._cases.get(peer[BOOT])
        if case and self.is_open(case):
            endpoint.paths.follow(case.suspect, peer)
            endpoint.paths.use_relay(peer, witness)
            endpoint.round_trips.forget(peer)
            endpoint.acquit(peer)
        elif peer[BOOT] == self._sought:
            self._sought = b""
            endpoint.paths.use_relay(peer, witness)
            endpoint.request(peer, Ping(), tries=1)

    def _on_unreached(self, witness: Contact, unreached: Unreached) -> None:
        case, tried = self._cases.get(unreached.suspect[BOOT]), unreached.suspect
        if not (case and self.is_open(case)):
            return
        if tried[ADDRESS] == case.suspect[ADDRESS]:
            case.on_denial(witness, unreached)
        elif tried > case.suspect:  # silence at a former address proves nothing
            self.endpoint.paths.follow(case.suspect, tried)
            self._open_case(tried)


class _Case:
    """One suspect, from the first doubt until the verdict."""

    def __init__(self, detector: FailureDetector, suspect: Contact) -> None:
        self.suspect = suspect
        self._detector = detector
        self._endpoint = endpoint = detector.endpoint
        self._runtime = runtime = endpoint.runtime
        self._key = id_of(suspect)
        self._least_silence = endpoint.round_trips.patience
        self._alarm = Alarm(runtime, self.take_turn)
        self._turn_at = runtime.now
        # The timeout may have grown since the two tries that led here.
        self._silent_since = runtime.now - min(2 * endpoint.round_trips.timeout(suspect), PATIENCE)
        self._first_hearing = True
        self._replies_before = endpoint.replies
        self._begin_hearing()
        stand_in = max(SILENCE_PER_WITNESS, 2 * endpoint.round_trips.timeout(suspect))
        self._least_silence += max(WITNESSES_ENOUGH - self._witnesses, 0) * stand_in
        endpoint.paths.drop_relay(suspect)

    def _begin_hearing(self, batch: int = FIRST_WITNESSES) -> None:
        paths = self._endpoint.paths
        relays, others = paths.relays(), self._detector.witnesses(self.suspect)
        self._unasked = [*filter(None, [paths.relay_of(self.suspect)]), *relays[:1], *others]
        self._witnesses = len(others)
        self._asked = {self.suspect[BOOT], self._endpoint.me[BOOT]}
        self._awaited: dict[bytes, Contact] = {}
        self._answers_due = self._runtime.now
        self._denials: set[int] = set()
        self._confirmed = self._endpoint.has_failed(self.suspect)
        """Somebody has held a full hearing lately, so one more denial will do."""
        self._batch = 1 if self._confirmed and self._first_hearing else batch
        # The suspect's nearest neighbour speaks for the fleet, so it looks for even a sole relay.
        speaks_for_all = len(others) <= SMALL_FLEET or self._detector.is_heir(self.suspect)
        self._thorough = speaks_for_all and not self._confirmed

    def take_turn(self) -> None:
        """Try the direct way again, and ask more witnesses in place of those that are silent."""
        detector, now = self._detector, self._runtime.now
        if not detector.is_open(self):
            self._close()
            return
        if now - self._turn_at > STALL:  # we were not running, so the backlog may hold its word
            self._silent_since = now
            self._wake_at(now + self._least_silence)
            return
        if now >= self._answers_due:
            self._batch += len(self._awaited)
            if not self._denials and (self._awaited or not self._witnesses):
                detector.on_deaf([self.suspect[ADDRESS]])
            self._awaited.clear()
        if not self._conclude() and now >= self._answers_due:
            if not self._denials and not self._unasked:
                self._first_hearing = False
                self._begin_hearing(self._batch)
            detector.on_testing(self.suspect)
            self._endpoint.paths.test(self.suspect)
            self._answers_due = now + self._answer_time
            # Where queues overflow, witnesses and relays would only add to the load.
            if (
                now - self._silent_since > CONGESTED_FACTOR * self._least_silence
                or not self._endpoint.round_trips.congested
            ):
                self._ask(min(self._batch, DENIALS_AMID_RELAYS))
        self._await_turn()

    def on_denial(self, witness: Contact, denial: Unreached) -> None:
        if witness[BOOT] not in self._asked:
            return  # left from an earlier hearing; if it prompted questions, they would multiply
        self._awaited.pop(witness[BOOT], None)
        self._denials.add(id_of(witness))
        self._confirmed |= denial.failed
        for referral in denial.referrals:
            if referral[BOOT] not in self._asked and id_of(referral) != self._key:
                self._unasked.insert(0, referral)
        if self._thorough:
            self._ask(WITNESSES_MAX)
        elif not self._heard_enough():
            self._ask(1)
        self._conclude()
        self._await_turn()

    @property
    def _answer_time(self) -> int:
        """For a witness, if there is any, to hear us, wait for the suspect, and answer."""
        if not self._witnesses:
            return self._endpoint.round_trips.timeout(self.suspect)
        return 2 * self._endpoint.round_trips.timeout(b"")

    def _ask(self, count: int) -> None:
        endpoint = self._endpoint
        while self._unasked and count:
            witness = self._unasked.pop(0)
            boot = witness[BOOT]
            if boot not in self._asked and self._is_in_reach(witness):
                self._asked.add(boot)
                self._awaited[boot] = witness
                self._answers_due = self._runtime.now + self._answer_time
                endpoint.paths.send_direct(witness, Probe(self.suspect))
                count -= 1

    def _is_in_reach(self, witness: Contact) -> bool:
        endpoint = self._endpoint
        in_doubt = witness[BOOT] in endpoint.suspects and self._first_hearing
        return not (in_doubt or endpoint.has_failed(witness) or endpoint.paths.relay_of(witness))

    def _heard_enough(self) -> bool:
        if not self._denials:
            return not self._witnesses
        to_come = [each for each in self._unasked if each[BOOT] not in self._asked]
        to_come += self._awaited.values()
        if self._thorough or not to_come:
            return not to_come
        if self._confirmed:
            return True
        nearest = min(denier ^ self._key for denier in self._denials)
        none_nearer = all(id_of(each) ^ self._key > nearest for each in to_come)
        # Links break together, so the first sign of it may come during the hearing.
        wanted = DENIALS_AMID_RELAYS if self._endpoint.paths.relays() else DENIALS
        return none_nearer and len(self._denials) >= wanted

    def _conclude(self) -> bool:
        """Give the verdict if it is due. True if nobody need be asked for now."""
        now = self._runtime.now
        silence = now - self._silent_since
        if not self._heard_enough():
            if self._denials or silence < self._patience():
                return False
        elif silence < self._least_silence and not self._confirmed:
            return self._witnesses >= WITNESSES_ENOUGH
        elif not (is_dialable(self.suspect) or self._confirmed) and silence < REHOMING:
            self._begin_hearing()
            self._answers_due = min(now + REHOMING_PAUSE, self._silent_since + REHOMING)
            return True
        self._endpoint.declare_failed(self.suspect)
        return True

    def _patience(self) -> int:
        if self._endpoint.replies > self._replies_before:
            return HEARING_PATIENCE
        least = max(DEAF_PATIENCE, self._least_silence, 5 * self._answer_time)
        return least * (2 if self._detector.unsure() else 1)

    def _await_turn(self) -> None:
        now, verdict_due = self._runtime.now, self._silent_since + self._least_silence
        if not self._detector.is_open(self):
            self._close()
        else:
            ahead = (when for when in (self._answers_due, verdict_due) if when > now)
            self._wake_at(min(ahead, default=now))

    def _close(self) -> None:
        self._alarm.cancel()  # or it and this case would keep each other in memory
        self._detector.close(self)

    def _wake_at(self, when: int) -> None:
        self._turn_at = when
        self._alarm.set(when)
