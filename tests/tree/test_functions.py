"""The aggregate functions, merged in every order and grouping, against exact arithmetic."""

import math
import statistics
from fractions import Fraction
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from overlay.core import wire
from overlay.core.errors import InputError
from overlay.tree.functions import statistics as summaries
from overlay.tree.functions.selection import Question, compile_question

NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-300, 300)
SEEDS = st.integers(0, 2**32)


def gather(hosts, *question, seed=0):
    """Merge up a random tree, with every summary passing through its wire form."""
    aggregate, random = compile_question(Question(*question)), Random(seed)
    parts = [aggregate.sample({"name": f"n{n}", **host}) for n, host in enumerate(hosts)]
    random.shuffle(parts)
    while len(parts) > 1:
        size = random.randint(2, 9)
        merged = wire.encode(aggregate.merge(parts[-size:]))
        parts[-size:] = []
        parts.insert(random.randint(0, len(parts)), wire.decode(merged, aggregate.summary_type))
    return aggregate, parts[0]


def value(numbers, expr, seed=0):
    aggregate, summary = gather([{"x": x} for x in numbers], expr, seed=seed)
    return aggregate.value(summary)


@given(st.lists(NUMBERS, min_size=1), st.integers(0, 100), SEEDS)
def test_a_quantile_is_within_one_percent(numbers, percent, seed):
    exact = Fraction(sorted(numbers)[max(-(-percent * len(numbers) // 100) - 1, 0)])
    found = value(numbers, f"quantile({percent / 100}, x)", seed)
    assert abs(Fraction(found) - exact) <= abs(exact) / 128


@given(NUMBERS)
def test_no_number_is_far_from_its_bucket(x):
    found = value([-1.7976931348623157e308, x, 1.7976931348623157e308], "quantile(0.5, x)")
    assert abs(Fraction(found) - Fraction(x)) <= abs(Fraction(x)) / 128


@pytest.mark.parametrize("expr", ["quantile(0.9, x)", "top(3, x)"])
@given(st.lists(st.tuples(NUMBERS | st.just("text"), st.sampled_from([1, 1.0, "a"])), min_size=1))
def test_the_bytes_do_not_depend_on_the_order_of_merging(expr, pairs):
    hosts = [{"x": x, "rack": rack} for x, rack in [*pairs, (0.0, 1), (-0.0, 1)]]
    forms = {wire.encode(gather(hosts, expr, None, "rack", seed=seed)[1]) for seed in range(4)}
    assert len(forms) == 1


def test_small_whole_numbers_and_the_extremes_are_exact():
    assert [value(range(1, 101), f"quantile({q}, x)") for q in (0.07, 0.5, 0.99)] == [7, 50, 99]
    assert [value([0.123, 5, 987.6], f"quantile({q}, x)") for q in (0, 1)] == [0.123, 987.6]


def test_a_sketch_grows_with_the_range_and_not_with_the_fleet():
    random = Random(1)
    hosts = [{"x": random.uniform(1, 100)} for _ in range(5000)]
    assert len(wire.encode(gather(hosts, "quantile(0.5, x)")[1])) < 1400


def test_a_sketch_past_its_bound_is_refused_and_never_blurred(monkeypatch):
    monkeypatch.setattr(summaries, "BUCKETS_MAX", 5)
    with pytest.raises(InputError, match="narrow it"):
        value(range(9), "quantile(0.5, x)")


@pytest.mark.parametrize(("offset", "spread"), [(0, 1), (1.7e9, 1), (1e200, 1e195), (0, 1e-200)])
def test_stddev_loses_nothing_to_a_large_mean_or_scale(offset, spread):
    random = Random(1)
    numbers = [random.gauss(offset, spread) for _ in range(500)]
    assert math.isclose(value(numbers, "stddev(x)"), statistics.pstdev(numbers), rel_tol=1e-6)


@given(NUMBERS, st.integers(1, 30), SEEDS)
def test_equal_values_have_no_deviation(x, count, seed):
    assert value([x] * count, "stddev(x)", seed) == 0


def test_top_names_hosts_and_breaks_ties_by_name():
    found = value([1, 7.5, "many", 7.5, math.inf, 9], "top(3, x)")
    assert [tuple(each.values()) for each in found] == [("n5", 9), ("n1", 7.5), ("n3", 7.5)]


def test_names_are_written_as_in_expressions():
    hosts = [{"disk (/, `a`)": 2, "row 1": "a"}, {"disk (/, `a`)": 3, "row 1": "a"}]
    aggregate, summary = gather(hosts, " TOP( 1.0 ,`Disk (/, ``a``)` )", None, "`Row 1`")
    assert aggregate.text == "top(1, `disk (/, ``a``)`) by `row 1`"
    assert aggregate.value(summary) == {"a": [{"name": "n1", "value": 3}]}


@pytest.mark.parametrize(
    ("question", "empty", "note"),
    [
        *(
            ((f"{call}nope)",), None, "no host has a number for nope")
            for call in ("sum(", "avg(", "min(", "stddev(", "quantile(0.5, ", "top(2, ")
        ),
        (("count()", None, "nope"), {}, "no host has the attribute nope"),
        (("count()", "x > 0 and nope > 0"), None, "no host has the attribute nope"),
        (("sum(nope)", "x > 1"), None, "no matching host has a number for nope"),
        (("sum(x)", "x > 9"), None, "no host matches"),
        (("count()", "x > 9"), 0, "no host matches"),
        (("count()", "not nope > 0"), 2, None),
    ],
)
def test_an_empty_answer_says_why(question, empty, note):
    aggregate, summary = gather([{"x": 1}, {"x": 2}], *question)
    assert (aggregate.value(summary), aggregate.note(summary)) == (empty, note)


@pytest.mark.parametrize(
    ("question", "advice"),
    [
        (("median(x)",), r"try quantile\(0.5"),
        (("frob(x)",), "one of count, sum, avg, min, max, stddev, quantile, top"),
        *(((f"quantile({bad})",), "from 0 to 1") for bad in ("x", "99, x", "nan, x", "x, 0.5")),
        *(((f"top({bad})",), "from 1 to 1,000") for bad in ("0, x", "2.5, x", "1001, x", "5")),
        *(((f"sum({bad})",), "not an attribute's name") for bad in ("a + b", '"a"', "a, b", "1")),
        (("sum(`\udcff`)",), "not valid Unicode"),
        (("count()", None, "a,b"), "not an attribute's name"),
        (("count()", None, "a" * 300_000), "1,024 characters"),
    ],
)
def test_a_bad_question_is_explained(question, advice):
    with pytest.raises(InputError, match=advice):
        compile_question(Question(*question))


def test_a_count_too_large_to_add_to_is_malformed():
    count = compile_question(Question("count()"))
    with pytest.raises(wire.Malformed):
        wire.decode(wire.encode([2**64 - 1, 0]), count.summary_type)
