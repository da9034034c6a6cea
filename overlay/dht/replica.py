"""Answers the reads and writes that other nodes send to this one, and takes their hand-offs.

Whatever it acknowledges has been synced first. A node that is leaving takes nothing new, so that
what it has handed over stays all that it holds.
"""

from functools import partial
from itertools import islice, takewhile

from overlay.core.contact import ID_BITS, Contact
from overlay.core.endpoint import Reply
from overlay.core.errors import OverlayError
from overlay.core.listeners import Listeners
from overlay.core.wire import Malformed, Message
from overlay.dht.anti_entropy import AntiEntropy
from overlay.dht.exchange import digest
from overlay.dht.inheritance import JOINING, LEAVING, Inheritance
from overlay.dht.messages import (
    TAG,
    TROUBLE_CHARACTERS_MAX,
    Answer,
    Deliver,
    Offer,
    Read,
    Role,
    Scope,
    Tags,
    Verdict,
    Wanted,
    Write,
)
from overlay.dht.neighbours import Neighbours
from overlay.dht.records import take_batch
from overlay.dht.store import Store, StoreFull
from overlay.membership.service import Membership

ROUTES = 8
"""So many contacts lead a reader on, if this node does not know the replicas."""
INLINE_BYTES_MAX = 800
"""Larger entries are sent on request, so that a read fetches them from only one replica."""


class Replica:
    def __init__(
        self,
        membership: Membership,
        store: Store,
        neighbours: Neighbours,
        inheritance: Inheritance,
        anti_entropy: AntiEntropy,
    ) -> None:
        self.on_stray: Listeners[[]] = Listeners()
        """It has stored an entry that lies outside its range."""
        self._runtime = membership.runtime
        self._clock = membership.endpoint.clock
        self._table = membership.table
        self._store = store
        self._neighbours = neighbours
        self._inheritance = inheritance
        self._anti_entropy = anti_entropy
        endpoint = membership.endpoint
        endpoint.serve(Read, self._on_read, Answer)
        endpoint.serve_later(Write, self._on_write, Answer)
        endpoint.serve_later(Offer, self._on_offer, Wanted, Verdict)
        endpoint.serve_later(Deliver, self._on_deliver, Verdict)

    def answer(self, read: Read) -> Answer:
        slot, now = read.slot, self._runtime.now
        answer = self._describe(slot[0], read.replicas, read.asked)
        if read.count:
            answer.contacts = self._table.page(slot[0], read.count, read.skip)
        if read.scope is Scope.SUB_KEYS:
            subs = takewhile(lambda held: held.slot[:3] == slot[:3], self._store.after(slot))
            found = list(islice(subs, read.limit))
            entries, answer.more = take_batch((held.at(now) for held in found), read.limit)
        else:
            found = self._store.find(slot)
            entries = [held.at(now) for held in found]
        if read.scope is Scope.VERSION:
            entries = [entry.without_value() for entry in entries]
        answer.digest = digest(found[: len(entries)]) ^ answer.more
        fits = read.whole or sum(entry.size_bytes for entry in entries) <= INLINE_BYTES_MAX
        answer.entries = entries if fits else None
        return answer

    def _describe(self, key_id: int, replicas: int, asked: Tags) -> Answer:
        if self._inheritance.hurry(replicas):
            self._anti_entropy.wake()
        role, neighbours = self._inheritance.role(key_id, replicas), self._neighbours
        is_lost = self._inheritance.state is JOINING and neighbours.assigned.size == 1
        if is_lost or not neighbours.covers(key_id):
            return Answer(role, None)
        return Answer(role, self._others(key_id, replicas, role, asked))

    def _others(self, key_id: int, replicas: int, role: Role, asked: Tags) -> bytes:
        """The nearest nodes that are staying, and the admitted ones that those will replace."""
        own_distance, contacts = self._table.own_key ^ key_id, []
        staying = admitted = 0
        is_counted = role.leaving
        for each in self._neighbours.nearest(key_id):
            if not is_counted and each.id ^ key_id > own_distance:
                is_counted, staying = True, staying + 1
                admitted += self._inheritance.state is not JOINING
            if admitted >= replicas:
                break
            if each.is_staying:
                is_replica = each.is_replica
                if (is_replica or staying < replicas) and each.contact[TAG] not in asked:
                    contacts.append(each.contact)
                staying, admitted = staying + 1, admitted + is_replica
        return b"".join(contacts)

    def _on_read(self, _: Contact, read: Read) -> Answer:
        if read.slot[0] >> ID_BITS:
            raise Malformed("a key lies outside the id space")
        answer = self.answer(read)
        if answer.others is None and not read.count:
            answer.contacts = self._table.page(read.slot[0], ROUTES, 0)
        return answer

    def _on_write(self, _: Contact, write: Write, reply: Reply) -> None:
        entry, slot = write.entry, write.entry.slot
        key_id = slot[0]
        answer = self._describe(key_id, entry.replicas, write.asked)

        def respond(error: OverlayError | None) -> None:
            answer.trouble = str(error or "")[:TROUBLE_CHARACTERS_MAX]
            reply(answer)

        if answer.role.leaving:
            respond(None)
            return
        age = self._clock.now - entry.version.counter
        if self._anti_entropy.absence.rules_out(age):
            return
        try:
            self._store.write(entry, write.blind)
        except StoreFull as error:
            respond(error)
            return
        answer.outdated = any(
            held.entry.version > entry.version and self._runtime.now - held.since >= write.waited
            for held in self._store.find(slot)
        )
        self._store.sync(respond)
        if not self._neighbours.wanted.has(key_id, entry.replicas):
            self.on_stray()

    def _on_offer(self, _: Contact, offer: Offer, reply: Reply) -> None:
        if self._inheritance.state is LEAVING:
            reply(Verdict(False))
        else:
            wanted = [at for at, entry in enumerate(offer.entries) if self._store.wants(entry)]
            self._store.sync(partial(_reply_if_synced, reply, Wanted(wanted)))

    def _on_deliver(self, _: Contact, deliver: Deliver, reply: Reply) -> None:
        try:
            if self._inheritance.state is LEAVING:
                raise StoreFull("it is leaving")
            news = self._store.merge(deliver.entries)
        except StoreFull:
            reply(Verdict(False))
            return
        self._store.sync(partial(_reply_if_synced, reply, Verdict(True)))
        if news:
            self._anti_entropy.spread()
            self.on_stray()


def _reply_if_synced(reply: Reply, message: Message, error: OverlayError | None) -> None:
    reply(Verdict(False) if error else message)
