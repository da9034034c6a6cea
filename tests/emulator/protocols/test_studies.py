"""What a study needs round a protocol: workloads, level churn, and a look inside."""

import json
import sys
from collections import Counter
from random import Random
from statistics import fmean

import pytest

from emulator.scenario.tables import SessionLength, ShapeAndScale
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND

SMALL = """
duration = 20
nodes = { count = 12, join_over = 1, attributes.site.choice = ["a", "b"] }
overlay.tree.fan_out = 2
"""
PEEK = """
seen = {}

class Peek:
    def __init__(self, whom: str = ""):
        self.whom = whom

    def inspect(self, inside):
        seen[inside.time_s] = {
            name: (inside.contacts(name), inside.place(name), inside.read(name, lambda it: it.name))
            for name in [*inside.live, self.whom]
        }
"""


def operations(out, event):
    lines = map(json.loads, (out / "operations.jsonl").read_text().splitlines())
    return [line for line in lines if line["event"] == event]


def test_workloads_take_keys_popularity_and_origins(emulate):
    result, out = emulate(
        SMALL
        + """events = [
          { at = 8, do = "put", keys = 20, origins = "name in ('node-1', 'node-2')" },
          { at = 10, do = "put", name = "own" },
          { at = 12, over = 2, do = "get", count = 150, keys = 10, zipf = 2 },
          { at = 12, do = "get", name = "nobody", count = 3, origins = "site == 'c'" },
          { at = 15, do = "lookup", count = 20 },
        ]"""
    )
    puts = operations(out, "put")
    assert len({put["key"] for put in puts}) == len(puts) == 20
    assert {put["origin"] for put in puts} == {"node-1", "node-2"}
    assert all(put["key"] != put["origin"] for put in operations(out, "own"))
    reads = Counter(get["key"] for get in operations(out, "get"))
    assert set(reads) <= {put["key"] for put in puts[:10]}
    assert reads[puts[0]["key"]] / 150 == pytest.approx(0.645, abs=0.1)
    assert result["events"]["nobody"]["left_out"] == 3
    # Among twelve hosts each knows all, so a lookup takes one round trip.
    assert result["events"]["lookup"]["stretch"]["p50"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("length", "remainder_s"),
    [
        (SessionLength(exponential=10 * SECOND), 10),
        (SessionLength(weibull=ShapeAndScale(shape=0.5, scale=10 * SECOND)), 60),
        (SessionLength(pareto=ShapeAndScale(shape=5, scale=10 * SECOND)), 20 / 3),
    ],
)
def test_the_mean_remainder_of_a_session_is_that_of_renewal_theory(length, remainder_s):
    random = Random(1)  # the mean square, over twice the mean
    mean = fmean(length.draw_remainder(random) for _ in range(10_000))
    assert mean / SECOND == pytest.approx(remainder_s, rel=0.06)


def test_replaced_hosts_die_at_a_level_rate_from_the_start(emulate):
    _, out = emulate("""
        duration = 21
        nodes = { count = 600, join_over = 1 }
        overlay.builtin = false
        [churn]
        replace = true
        uptime.pareto = { shape = 3, scale = 20 }
        downtime.exponential = 10
    """)
    rows = [line.split(",") for line in (out / "uptime.csv").read_text().splitlines()[1:]]
    for second in (1, 11):  # a place turns over every 40 s, and is filled for 30 of them
        up = sum(float(start) <= second < float(end) for _, start, end in rows)
        deaths = sum(second <= float(end) < second + 10 for _, _, end in rows)
        assert (up, deaths) == (pytest.approx(450, rel=0.1), pytest.approx(150, rel=0.2))


def test_an_observer_looks_inside_at_given_times_and_changes_nothing(emulate, tmp_path):
    (tmp_path / "peeking.py").write_text(PEEK)
    text = SMALL + "events = [{ at = 16, do = 'kill', where = \"name == 'node-3'\" }]\n"
    table = f"[observers.peek]\nfile = '{tmp_path}/peeking.py'\nclass = 'Peek'\nat = [20, 15]\n"
    result, _ = emulate(f"{text}{table}settings.whom = 'node-3'")
    seen = sys.modules["peeking"].seen
    assert list(seen) == [15, 20]
    assert seen[20]["node-3"] == (None, None, None)
    assert [place.role for _, place, _ in seen[15].values()].count("root") == 1
    for name, (contacts, place, own_name) in seen[15].items():
        assert (own_name, set(contacts)) == (name, set(seen[15]) - {name})
        assert place.role == "root" or name in seen[15][place.parent][1].children
    assert result["digest"] == emulate(text)[0]["digest"]
    assert 0 < result["membership"]["detect_s"]["max"] < 4
    with pytest.raises(InputError, match="no host is called 'nod-3'"):
        emulate(f"{text}{table}settings.whom = 'nod-3'")
