"""Bugs to plant in the product, one for each invariant of the fault search."""

import dataclasses

from msgspec.structs import replace

from overlay.core.contact import hash_id, id_of
from overlay.core.errors import Conflict
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.dht.records import HOSTS
from overlay.dht.service import Dht
from overlay.dht.store import Store, StoreFull
from overlay.directory.catalogue import Catalogue
from overlay.discovery.service import Discovery
from overlay.discovery.witness import Witness
from overlay.keys.holder import KeyHolder
from overlay.keys.messages import UseKey
from overlay.membership.service import Membership
from overlay.node import Node
from overlay.replication.map import ReplicatedMap
from overlay.roster.service import FAILED, LEFT
from overlay.tree.service import Tree
from overlay.tree.vertex import Vertices
from overlay.tree.zones import Zones


def wrap(monkeypatch, owner, name, wrapper):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **more: wrapper(original, *args, **more))


def leaders_add_their_own_sample(monkeypatch):
    def merge(original, self, vertex, aggregate):
        total = original(self, vertex, aggregate)
        own = aggregate.sample(self._attributes.values)
        return aggregate.merge([total, own]) if vertex.slots else total

    wrap(monkeypatch, Vertices, "_merge", merge)


def replicas_acknowledge_without_storing(monkeypatch):
    monkeypatch.setattr(Store, "write", lambda *_: None)


def an_overwrite_drops_the_record(monkeypatch):
    def place(original, self, slot, entry, *blind):
        known = self.get(slot)
        original(self, slot, entry)
        if known:
            self.drop([entry])

    wrap(monkeypatch, Store, "_place", place)


def hosts_answer_from_their_first_attributes(monkeypatch):
    def answer(original, self, ask, expression):
        first = vars(self).setdefault("first", self._attributes.values)
        match = first if expression.matches(first) else None
        return replace(original(self, ask, expression), attributes=match)

    wrap(monkeypatch, Discovery, "_answer", answer)


def a_failure_raises(monkeypatch):
    monkeypatch.setattr(Membership, "_on_failed", lambda *_: {}["contact"])


def the_failed_are_shunned(monkeypatch):
    def add(original, self, contact):
        if contact not in vars(self).setdefault("seen", set()):
            self.seen.add(contact)
            original(self, contact)

    wrap(monkeypatch, Membership, "_add", add)


def silent_slots_stay(monkeypatch):
    monkeypatch.setattr(Zones, "_check_slot", lambda *_: None)


def repair_keeps_nothing(monkeypatch):
    monkeypatch.setattr(Store, "merge", lambda *_: [])


def witnesses_name_nobody(monkeypatch):
    wrap(monkeypatch, Witness, "entries", lambda entries, self, region, _: entries(self, region, 0))


def totals_lose_a_host(monkeypatch):
    def answer(original, self, aggregate):
        total = original(self, aggregate)
        is_count = total and isinstance(total.value, int)
        return dataclasses.replace(total, value=total.value - 1) if is_count else total

    wrap(monkeypatch, Tree, "answer", answer)


def a_peer_is_blamed_for_nothing(monkeypatch):
    def blame(node):
        for contact in list(node.membership.table.entries.values())[:1]:
            node.endpoint.declare_failed(contact)

    after_start(monkeypatch, 33, blame)


def those_who_left_are_later_called_failed(monkeypatch):
    def rewrite(node):
        for entry in [held.entry for held in node.dht.store if held.entry.value == LEFT]:
            node.dht.put(entry.key, FAILED, namespace=HOSTS)

    after_start(monkeypatch, 44, rewrite)


def old_values_are_written_back(monkeypatch):
    def put(original, self, key, value, *rest, **more):
        first = vars(self).setdefault("first", {}).setdefault(key, value)
        putting = original(self, key, value, *rest, **more)
        if first != value and not rest and not more:
            putting.when_done(lambda _: original(self, key, first))
        return putting

    wrap(monkeypatch, Dht, "put", put)


def gets_are_cached_for_ever(monkeypatch):
    def get(original, self, key, **more):
        cache = vars(self).setdefault("cache", {})
        known = cache.get(key)
        if not (known and known.done and not known.error and known.result()):
            cache[key] = original(self, key, **more)
        return cache[key]

    wrap(monkeypatch, Dht, "get", get)


def gets_look_under_another_key(monkeypatch):
    wrap(monkeypatch, Dht, "get", lambda get, self, key, **more: get(self, key + "?", **more))


def conditions_are_ignored(monkeypatch):
    def put(original, *args, expect=None, **more):
        return original(*args, **more)

    wrap(monkeypatch, Dht, "put", put)


def every_condition_fails(monkeypatch):
    def put(original, self, *args, **more):
        if "expect" not in more:
            return original(self, *args, **more)
        return failed(self, Conflict("it has changed"))

    wrap(monkeypatch, Dht, "put", put)


def copies_never_age(monkeypatch):
    def place(original, self, slot, entry, *blind):
        original(self, slot, entry if entry.ttl is None else replace(entry, ttl=100 * entry.ttl))

    wrap(monkeypatch, Store, "_place", place)


def an_empty_store_is_full(monkeypatch):
    wrap(monkeypatch, Dht, "put", lambda _, self, *a, **k: failed(self, StoreFull("no room")))


def policies_stay_where_they_were_published(monkeypatch):
    monkeypatch.setattr(ReplicatedMap, "merge", lambda *_: None)


def one_host_keeps_its_key(monkeypatch):
    def after(original, self, order):
        deaf = isinstance(order, UseKey) and id_of(self._endpoint.me) == hash_id("node-0")
        return self.ring if deaf else original(self, order)

    wrap(monkeypatch, KeyHolder, "_after", after)


def jobs_are_not_indexed(monkeypatch):
    monkeypatch.setattr(Catalogue, "_hints", lambda *_: [])


def every_datagram_is_sent_back_twice(monkeypatch):
    def reflect(node):
        node.runtime.deliver = lambda data, source: [node.runtime.send(source, data) for _ in "12"]

    after_start(monkeypatch, 2, reflect)


def after_start(monkeypatch, delay_s, act):
    def start(original, node):
        original(node)
        node.runtime.call_at(node.runtime.now + delay_s * SECOND, lambda: act(node))

    wrap(monkeypatch, Node, "start", start)


def failed(dht, error):
    operation = Operation(dht.store._runtime, SECOND)
    operation.fail(error)
    return operation
