"""The expression language, against Python's own logic and against hostile text."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from overlay.core.errors import InputError
from overlay.expr import EXPRESSION_BYTES_MAX, NESTING_MAX, parse, quote_name, quote_value
from overlay.policy.consistency.hosts import can_hold

HOST = {"name": "web-1", "cores": 32, "load": 0.5, "site": "nancy", "odd": float("nan")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cores >= 32 and load < 1", True),
        ("16 <= cores <= 40", True),
        ("16 <= cores < 32", False),
        ("40 > cores", True),
        ("cores == 32.0 and cores > -1e3 and load == .5", True),
        ('site in ("nancy", "lyon",)', True),
        ("site not in ('lyon')", True),
        ("site in ()", False),
        ('CORES > 1 AND Site == "nancy"', True),
        ('site == "Nancy"', False),
        ('site > "lyon"', True),
        ("gpus != 1", False),
        ("gpus not in (1)", False),
        ("not gpus > 0", True),
        ("site != 3", False),
        ('cores != "32"', False),
        ("odd != 1", False),
        ("true or true and false", True),
        ("not false and false", False),
        ("(true or true)\n and false", False),
        ("load / cores < 0.1", True),
        ("load < cores", True),
        ("((cores + 8) * 2 == 80) and (cores) -2 in (30)", True),
        ("cores / (load - 0.5) != 1", False),
        ("not cores % 0 == 1", True),
        ("site * 1 != 1", False),
        ("gpus + 1 != 1", False),
        ("cores * 1e308 * 10 > 1", True),
    ],
)
def test_meaning(text, expected):
    assert parse(text).matches(HOST) is expected


@pytest.mark.parametrize(
    ("text", "column", "advice"),
    [
        ("  ", 1, "empty"),
        ("cores = 8", 7, "write =="),
        ("cores => 8", 7, "write >="),
        ("cores > 8 && gpus > 0", 11, "write `and`"),
        ("site == nancy", 9, "in quotes"),
        ('site == "nancy', 9, "never closed"),
        ('site == "a\\qb"', 11, "escape"),
        ('site == "\\ud800"', 9, "Unicode"),
        ("memory > 8GiB", 10, "unit"),
        ("memory > 1e999", 10, "too large"),
        ("day == 2024-01-31", 8, "in quotes"),
        ("mount == /data", 10, "in quotes"),
        ('cores + "a" > 1', 9, "not text"),
        ('cores + 1 == "a"', 14, "not text"),
        ("cores > 1 / 0", 9, "zero"),
        ("cores + > 1", 9, "a number"),
        ("cores", 6, "expected =="),
        ("1 < 2", 5, "name"),
        ("(cores > 8", 11, "closing bracket"),
        ("cores > 8 gpus > 0", 11, "`and`"),
        ("cores in [1, 2]", 10, "round brackets"),
        ("__import__('os')", 11, "expected =="),
    ],
)
def test_errors_point_at_the_column(text, column, advice):
    with pytest.raises(InputError) as caught:
        parse(text)
    headline, excerpt, caret = str(caught.value).split("\n")
    assert f"column {column}:" in headline
    assert advice in headline
    assert excerpt == f"  {text}"
    assert caret.index("^") == column + 1


def test_an_error_is_short_and_carries_no_terminal_escape():
    with pytest.raises(InputError) as caught:
        parse("a > 1 and " * 500 + "\x1b[2J")
    assert "\x1b" not in str(caught.value)
    assert len(str(caught.value)) < 300


def test_limits():
    assert parse("(" * NESTING_MAX + "true" + ")" * NESTING_MAX).matches({})
    assert parse(" or ".join(f"cores == {count}" for count in range(3000))).matches(HOST)
    assert parse("(" * NESTING_MAX + "cores" + " + 1)" * NESTING_MAX + " > 1").matches(HOST)
    assert parse("cores" + " + 1" * 10_000 + " == 10032").matches(HOST)
    for text in ("(" * 5000, "not " * 5000, "a > " + "-" * 5000, "a > " + "(" * 5000):
        with pytest.raises(InputError, match="nest"):
            parse(text)
    with pytest.raises(InputError, match="limit"):
        parse(" " * EXPRESSION_BYTES_MAX + "true")


@given(st.text() | st.text("ab1e.-+*/%()<>=!,\"'`\\ ") | st.from_regex(r"(a|not|in|or|[(<),1]| )+"))
def test_any_text_parses_or_is_refused_cleanly(text):
    try:
        expression = parse(text)
    except InputError:
        return
    assert expression.matches(HOST) in (True, False)


@given(
    st.text(min_size=1) | st.sampled_from(["and", "True", "a`b", "1st"]),
    st.text() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
)
def test_quoted_names_and_values_stay_what_they_are(name, value):
    condition = parse(f"{quote_name(name)} == {quote_value(value)}").condition
    assert (condition.name, condition.operator, condition.value) == (name.lower(), "==", value)


@given(st.data(), st.fixed_dictionaries(dict.fromkeys("abc", st.integers(0, 3))))
def test_logic_and_precedence_agree_with_python(data, host):
    atoms = st.from_regex(
        r"[abc] (==|!=|<|<=|>|>=) [0-3]|[0-3] <=? [abc] <=? [0-3]|[abc] (not )?in \([0-3], [0-3]\)",
        fullmatch=True,
    )
    formulas = st.recursive(
        atoms,
        lambda inner: (
            inner.map("not {}".format)
            | inner.map("({})".format)
            | st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner)
        ),
        max_leaves=8,
    )
    text = data.draw(formulas)
    assert parse(text).matches(host) == eval(text, {}, host)


@given(st.data(), st.fixed_dictionaries(dict.fromkeys("abc", st.integers(-3, 3))))
def test_arithmetic_agrees_with_python(data, host):
    sums = st.recursive(
        st.sampled_from("abc123"),
        lambda inner: (
            inner.map("-{}".format)
            | inner.map("({})".format)
            | st.builds("{} {} {}".format, inner, st.sampled_from("+-*/%"), inner)
        ),
        max_leaves=6,
    )
    text = f"{data.draw(sums)} < a + {data.draw(sums)}"
    try:
        expected = eval(text, {}, host)
    except ZeroDivisionError:
        with suppress(InputError):  # a constant that divides by zero is refused
            assert not parse(text).matches(host)
    else:
        assert parse(text).matches(host) == expected


def test_constants_are_folded_so_that_an_index_can_use_them():
    assert parse("2 * (60 + 4) <= memory").condition == parse("memory >= 128").condition


@pytest.mark.parametrize(
    ("text", "possible"),
    [
        ("a / b < 0.1 and a / b >= 0.1", False),
        ("a > b and not a > b", False),
        ("a / b < 0.1 and a / b < 0.2", True),
        ("a / b < 0.1 and a == 1 and b == 20", True),
    ],
)
def test_the_consistency_check_reads_arithmetic(text, possible):
    assert can_hold(parse(text).condition, {}) is possible
