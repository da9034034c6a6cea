import difflib
import re
from random import Random

import pytest

from overlay.policy.editing.diff import unified_diff


def patched(old, diff):
    result, used = [], 0
    for line in diff[2:]:
        if header := re.match(r"@@ -(\d+)(,0)?", line):
            start = int(header[1]) - (not header[2])
            assert start >= used
            result += old[used:start]
            used = start
            continue
        if line[0] != "+":
            assert old[used] == line[1:]
            used += 1
        if line[0] != "-":
            result.append(line[1:])
    return result + old[used:]


def test_a_diff_turns_the_old_text_into_the_new():
    draw = Random(1)
    for _ in range(300):
        kinds = draw.choice([2, 10, 1000])
        old = [f"{draw.randrange(kinds)}\n" for _ in range(draw.randrange(40))]
        new = old.copy()
        for _ in range(draw.randint(1, 4)):
            at = draw.randint(0, len(new))
            added = draw.sample([*old, "a\n", "b\n"], draw.randrange(3))
            new[at : at + draw.randrange(3)] = added
        assert patched(old, list(unified_diff(old, new, "f"))) == new


@pytest.mark.parametrize(
    ("old", "new"),
    [("", "a"), ("ab", ""), ("a", "b"), ("abcdefghijklmnop", "aXcdefghijklmnopY"), ("aab", "aac")],
)
def test_the_format_is_that_of_difflib(old, new):
    assert list(unified_diff(old, new, "f")) == list(difflib.unified_diff(old, new, "f", "f"))


def test_many_edits_in_a_long_file_show_only_themselves():
    old = [f"item{number}\n" for number in range(5000)]
    new = [line if number % 20 else f"new {line}" for number, line in enumerate(old)]
    marks = [line[0] for line in unified_diff(old, new, "f")][2:]
    assert marks.count("@") == marks.count("-") == marks.count("+") == 250


def test_a_long_file_with_no_unique_line_is_compared_a_window_at_a_time():
    old = [f"{number % 700}\n" for number in range(3 * 700)]
    new = [*old[:100], "new\n", *old[100:1900], *old[1901:]]
    diff = list(unified_diff(old, new, "f"))
    assert [line for line in diff[2:] if line[0] in "+-"] == ["+new\n", "-500\n"]
    assert patched(old, diff) == new
