"""The store and the arithmetic of reach, with no network."""

import gc
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulator.engine.events import Engine
from overlay.core.runtime import SECOND
from overlay.dht.exchange import digest
from overlay.dht.ranges import ReplicaRange
from overlay.dht.records import TOMBSTONE_LIFETIME, Entry, Version
from overlay.dht.store import SLEEP_MAX, Store, StoreFull

ids = st.integers(0, 2**64 - 1)


def entry(key="k", counter=1, value=b"v", ttl=None):
    return Entry("", key, "", Version(counter, 0), value, ttl, 20)


def make_store(engine):
    machine = engine.add_machine()
    machine.boot()
    return Store(machine, 1 << 20)


@given(
    st.lists(
        st.builds(entry, st.sampled_from("abc"), st.integers(1, 3), st.sampled_from([b"v", None]))
    ),
    st.randoms(),
)
def test_stores_agree_whatever_the_order_of_writes(entries, random):
    one, other = make_store(Engine(1)), make_store(Engine(2))
    one.merge(entries)
    for each in random.sample(entries, len(entries)):
        other.merge([each])
    assert [held.entry for held in one.after(None)] == [held.entry for held in other.after(None)]
    assert (digest([*one]), one.used_bytes) == (digest([*other]), other.used_bytes)


def test_a_value_expires_into_a_tombstone_that_lasts_a_day():
    engine = Engine(1)
    store, slot = make_store(engine), entry().slot
    store.merge([entry(counter=2, ttl=10 * SECOND)])
    engine.run_until(9 * SECOND)
    assert store.merge([entry(counter=2, ttl=10 * SECOND)]) == []
    engine.run_until(9 * SECOND + TOMBSTONE_LIFETIME)
    assert store.merge([entry(counter=1)]) == []
    assert store.get(slot) == entry(counter=2, value=None, ttl=SECOND)
    engine.run_until(10 * SECOND + TOMBSTONE_LIFETIME)
    assert (len(store), store.used_bytes) == (0, 0)


def test_a_renewed_value_outlives_its_earlier_lifetimes():
    engine = Engine(1)
    store = make_store(engine)
    for counter in range(1, 20):
        store.merge([entry(counter=counter, ttl=5 * SECOND)])
        engine.run_until(counter * 3 * SECOND)
        assert store.get(entry().slot).value == b"v"


@pytest.mark.uncompiled
def test_no_timer_keeps_the_store_of_a_dead_node_in_memory():
    engine = Engine(1)
    store = make_store(engine)
    store.merge([entry("brief", ttl=SECOND), entry("lasting", ttl=TOMBSTONE_LIFETIME)])
    engine.run_until(2 * SECOND)
    [machine] = engine.machines.values()
    machine.kill()
    store = weakref.ref(store)
    engine.run_until(engine.now + SLEEP_MAX)
    gc.collect()
    assert store() is None


def test_what_the_journal_refuses_is_not_stored():
    class FullDisk:
        def save(self, entries):
            raise StoreFull("its disk is full")

    store = make_store(Engine(1))
    store.merge([entry()])
    store.journal = FullDisk()
    with pytest.raises(StoreFull):
        store.merge([entry(counter=2, value=b"new")])
    assert store.get(entry().slot) == entry()


@given(st.lists(ids, min_size=1, unique=True), ids)
def test_rank_from_bucket_counts_equals_that_of_a_full_sort(nodes, place):
    owner, counts = nodes[0], bytearray(64)
    for node in nodes[1:]:
        counts[64 - (node ^ owner).bit_length()] += 1
    assert ReplicaRange(owner, bytes(counts)).rank(place) == sorted(nodes, key=place.__xor__).index(
        owner
    )


def test_a_full_store_drops_its_oldest_tombstones_first_and_says_how_old_they_were():
    engine, evictions = Engine(1), []
    store = make_store(engine)
    store.on_evicted.append(lambda *eviction: evictions.append(eviction))
    for hour in range(10):
        keys = (f"{hour}-{number}" for number in range(190))
        store.merge(entry(key, value=None, ttl=TOMBSTONE_LIFETIME) for key in keys)
        engine.run_until((hour + 1) * 3600 * SECOND)
    store.merge([entry("live", value=bytes(60_000))])
    ((count, age),) = evictions
    assert count < 190 and age == 10 * 3600 * SECOND
    assert sum(held.entry.key.startswith("0-") for held in store) == 190 - count


def test_a_store_that_is_full_of_values_keeps_its_tombstones_when_it_refuses_a_write():
    store = make_store(Engine(1))
    store.merge([entry("gone", value=None, ttl=TOMBSTONE_LIFETIME)])
    with pytest.raises(StoreFull):
        for number in range(20):
            store.merge([entry(str(number), value=bytes(60_000))])
    assert store.get(entry("gone").slot)
