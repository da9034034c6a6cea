"""The attribute space may waste a visit, but may never rule out a match."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from overlay.discovery.settings import DiscoverySettings
from overlay.discovery.space import KEY_BITS, MAYBE, NO, YES, Space
from overlay.expr import parse, quote_value

INDEXES = [
    DiscoverySettings(index=("a", "b")),
    DiscoverySettings(index=("a", "b"), cells={"a": (0, 8, 16, 32), "b": (8,)}),
    DiscoverySettings(index=("a", "b", *(f"x{number}" for number in range(30)))),
]

literals = (
    st.sampled_from([0, 8, 16, 32, 7.999, 2**60, 2**60 + 1, "", "x", "y"])
    | st.integers(-2, 40)
    | st.floats(allow_nan=False, allow_infinity=False)
)
hosts = st.dictionaries(
    st.sampled_from("abc"), literals | st.sampled_from([math.nan, math.inf, -math.inf])
)
expressions = st.recursive(
    st.builds(
        "{} {} {}".format,
        st.sampled_from("abc"),
        st.sampled_from(["==", "!=", "<", "<=", ">", ">="]),
        literals.map(quote_value),
    )
    | st.sampled_from(["a / b < 1", "-a > 8", "a > b", "b + 8 == 16", "a >= 2 * 8"]),
    lambda inner: (
        inner.map("not ({})".format)
        | st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=4,
)


def key_of(space, host):
    return int.from_bytes(space.point(host)) << 64


@settings(max_examples=400)
@given(st.sampled_from(INDEXES), st.sampled_from(INDEXES), expressions, hosts)
def test_every_zone_that_holds_a_match_overlaps_the_query(askers, own, text, host):
    key = key_of(Space(own), host)
    expression = parse(text if parse(text).matches(host) else f"not ({text})")
    region = Space(askers).region(expression)
    for free_bits in range(KEY_BITS + 1):
        low = key >> free_bits << free_bits
        assert region.overlaps(low, low | (1 << free_bits) - 1)


@pytest.mark.parametrize(
    ("index", "text", "host"),
    [
        (0, "a >= 192", {"a": 128}),
        (0, "a > 0", {"a": 0}),
        (0, "a > 0", {}),
        (0, "not a >= 8", {"a": 8}),
        (0, 'a == "nancy"', {"a": "lyon"}),
        (0, "a < 8 and c > 1", {"a": 8}),
        (0, "a >= 2 * 96 and a / b > 1", {"a": 128}),
        (1, "8 <= a < 16", {"a": 16}),
        (1, "8 <= a < 16", {"a": 7.9}),
    ],
)
def test_other_cells_are_ruled_out(index, text, host):
    space = Space(INDEXES[index])
    key = key_of(space, host)
    assert not space.region(parse(text)).overlaps(key, key)


def test_hints_rank_hosts_within_a_cell_and_never_exclude_one():
    space = Space(INDEXES[1])
    region = space.region(parse("a >= 20.1"))
    keys = [key_of(space, {"a": value}) for value in (17, 20.11, 30)]
    assert [region.promise(key) for key in keys] == [NO, MAYBE, YES]
    assert all(region.overlaps(key, key) for key in keys)
    assert space.same_cell(space.point({"a": 17}), space.point({"a": 30}))
    assert not space.same_cell(space.point({"a": 17}), space.point({"a": 32}))


def test_settings_ignore_letter_case():
    assert DiscoverySettings(("Cores",), {"CORES": (8,)}) == DiscoverySettings(
        ("cores",), {"cores": (8.0,)}
    )


@pytest.mark.parametrize(
    ("index", "cells", "cause"),
    [
        (("a", "A"), {}, "twice"),
        (("a",), {"b": (1,)}, "not in index"),
        (("a",), {"a": ()}, "cut points"),
        (("a",), {"a": (2, 1)}, "rise"),
        (("a",), {"a": (math.nan,)}, "finite"),
        (tuple(map(str, range(33))), {}, "limit"),
    ],
)
def test_bad_settings_are_refused(index, cells, cause):
    with pytest.raises(ValueError, match=cause):
        DiscoverySettings(index, cells)
