from hypothesis import given
from hypothesis import strategies as st

from overlay.core.contact import id_of, make_contact
from overlay.membership.table import BUCKET_SIZE, RoutingTable

# Clustered ids as well as spread ones, so that near buckets fill too.
ids = st.integers(0, 2**64 - 1) | st.integers(0, 255) | st.integers(2**63 - 64, 2**63 + 64)


def entry(key):
    return make_contact(key, 1, bytes(8), bytes(18))


def offer(table, keys):
    for key in keys:
        if key not in table.entries and table.wants(key):
            table.put(entry(key))
            table.trim()


@given(ids, st.sets(ids, max_size=200), ids, st.integers(0, 40))
def test_nearest_equals_a_full_sort(own, keys, target, count):
    table = RoutingTable(own)
    for key in keys - {own}:
        table.put(entry(key))
    expected = sorted(keys - {own}, key=lambda key: key ^ target)[:count]
    assert [id_of(contact) for contact in table.nearest(target, count)] == expected


@given(ids, st.randoms(use_true_random=True), st.integers(0, 2000))
def test_the_neighbourhood_is_whole_and_far_buckets_are_bounded(own, random, count):
    keys = [key for key in (random.getrandbits(64) for _ in range(count)) if key != own]
    table = RoutingTable(own)
    offer(table, keys)
    assert set(sorted(keys, key=own.__xor__)[:20]) <= set(table.keys)
    assert all(size <= BUCKET_SIZE for size in table.sizes[table.radius + 1 :])


@given(ids, st.lists(ids, max_size=100), st.lists(ids, max_size=100))
def test_the_radius_follows_additions_and_removals(own, added, removed):
    table = RoutingTable(own, neighbours=5)
    offer(table, added)
    for key in removed + added[::2]:
        if key in table.entries:
            table.remove(key)
    buckets = sorted(map(table.bucket_of, table.keys))
    assert table.radius == (buckets[4] if len(buckets) >= 5 else 64)
    assert table.keys == sorted(table.entries)


def test_a_far_bucket_ends_with_one_key_in_each_eighth():
    table = RoutingTable(0, neighbours=1)
    offer(table, [1])
    offer(table, [2**63 + index for index in range(20)])
    offer(table, [2**63 + (eighth << 60) for eighth in range(8)])
    assert [key >> 60 for key in table.bucket(64)] == list(range(8, 16))


def test_a_full_bucket_wants_an_eighth_again_once_its_last_key_has_gone():
    table = RoutingTable(0, neighbours=1)
    lowest, highest = 2**63, 2**64 - 1
    for key in [1, *range(lowest, lowest + BUCKET_SIZE), highest - 1, highest - 2]:
        table.put(entry(key))
    table.remove(highest - 1)
    assert not table.wants(highest)
    table.remove(highest - 2)
    assert table.wants(highest)
    assert not table.wants(lowest + BUCKET_SIZE)
