"""What both replicated maps get from their base class."""

from itertools import permutations

import pytest

from overlay.core.errors import InputError, OverlayError
from overlay.replication.map import ReplicatedMap


class Versions(ReplicatedMap):
    """Entries are (key, version, text). It has room for two keys."""

    def __init__(self):
        super().__init__()
        self.news = []
        self.on_change.append(self.news.append)

    def read(self, entry):
        if entry[1] < 0:
            raise InputError("a negative version")
        return entry[0], entry

    def entry_of(self, value):
        return value

    def rank(self, value):
        return value[1:]

    def hash_held(self):
        return repr(sorted(self.everything())).encode()

    def require_room(self, held, new):
        if len({*held, new[0]}) > 2:
            raise InputError("no room")


A1, A2, A2_RIVAL, B1 = ("a", 1, b"z"), ("a", 2, b"x"), ("a", 2, b"y"), ("b", 1, b"")


def test_the_highest_rank_wins_in_any_order_and_only_winners_are_news():
    for entries in permutations([A1, A2, A2_RIVAL, B1, ("b", -1, b"")]):
        copy = Versions()
        copy.merge(entries)
        copy.merge(entries)
        assert copy.held == {"a": A2_RIVAL, "b": B1}
        assert list(map(sorted, copy.news)) == [[A2_RIVAL, B1]]


def test_a_write_is_refused_where_a_merge_carries_on():
    def full_disk(_):
        raise OverlayError("the disk is full")

    copy = Versions()
    copy.merge([A1, B1])
    copy.save = full_disk
    for entry, cause in [(A2, "disk is full"), (("c", 1, b""), "no room")]:
        with pytest.raises(OverlayError, match=cause):
            copy.write(entry)
    assert (copy.everything(), len(copy.news)) == ([A1, B1], 1)
    copy.merge([("c", 1, b""), A2])
    assert copy.everything() == [A2, B1]
