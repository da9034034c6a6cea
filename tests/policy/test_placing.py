"""Where new lines go, and that many edits at once do what each does alone."""

from random import Random

import pytest

from overlay.policy.converge.memory import MemoryFileSystem
from overlay.policy.editing.records import SCANS_MAX, Records
from tests.support.operators import edited, keep, policy, statuses


@pytest.mark.parametrize(
    ("path", "position", "after"),
    [
        ("/etc/services", "", b"z 1\na 1\n"),
        ("/etc/hosts", "", b"z 1\na 1\n"),
        ("/srv/anything", "position = 'end'", b"z 1\na 1\n"),
        ("/etc/hosts", "position = 'sorted'", b"a 1\nz 1\n"),
    ],
)
def test_no_line_is_passed_unless_the_edit_asks_for_sorting(path, position, after):
    files = MemoryFileSystem({path: b"z 1\n"})
    keep(files, f"file = '{path}' | record = {{1 = 'a'}} | line = 'a 1' | {position}")
    assert files.read(path, 99) == after


def test_new_mounts_follow_the_old_ones_and_those_that_hold_them():
    files = MemoryFileSystem({"/etc/fstab": b"x /z\n"})
    mounts = [("a", "/m/n"), ("b", "/m")]
    edit = "file = '/etc/fstab' | record = {{1 = '{0}'}} | line = '{0} {1}'"
    keep(files, *(edit.format(*mount) for mount in mounts))
    assert files.read("/etc/fstab", 99) == b"x /z\nb /m\na /m/n\n"


@pytest.mark.parametrize(
    ("lines", "edit"),
    [
        (["b 0", "k /k", "y 0"], "record = {{1 = '{0}'}} | line = '{0} 1'"),
        (["b = 0", "k = 0", "y ="], "key = '{0}' | value = 1"),
        (["[b]", "[k]", "y=0"], "section = '{0}' | key = 'k' | value = 1"),
    ],
)
def test_one_run_adds_lines_where_separate_runs_do(lines, edit):
    draw = Random(1)
    for _ in range(20):
        start = apart = "\n".join(draw.choices([*lines, "", "# c"], k=4)).encode()
        edits = [f"{edit.format(name)} | position = 'sorted'" for name in draw.sample("acmxz", 3)]
        for each in edits:
            apart = edited(apart, each)
        assert edited(start, *edits) == apart


def test_the_index_selects_what_a_search_does():
    draw = Random(1)
    wishes = ["absent = true", "line = '@ 1'", "make = {2 = 3}"]
    table = "file = '/f' | position = 'end' | record = {1 = '@'} | "
    tables = [(table + wish).replace("@", name) for name in "abcd" for wish in wishes]
    edits = [each.operator.edit for each in policy(*tables).assertions]
    for _ in range(10):
        kept = Records(
            "".join(f"{name} 2\n" for name in draw.choices("abcd#", k=6)), edits[0].syntax
        )
        for edit in draw.choices(edits, k=2 * SCANS_MAX):
            fresh = Records(kept.render(), edit.syntax)
            assert kept.apply(edit) == fresh.apply(edit)
            assert sorted(kept.render().splitlines()) == sorted(fresh.render().splitlines())


@pytest.mark.parametrize(
    ("limit", "edit"),
    [
        ("KEYS_BYTES_MAX", "key = 'k' | value = 1"),
        ("FILE_BYTES_MAX", "record = {1 = 'k'} | line = 'k 1'"),
    ],
)
@pytest.mark.parametrize(("size", "status"), [(96, "repaired"), (97, "failed"), (101, "failed")])
def test_no_edit_takes_a_file_past_its_limit(limit, edit, size, status, monkeypatch):
    monkeypatch.setattr(f"overlay.policy.converge.settle.{limit}", 100)
    files = MemoryFileSystem({"/etc/f": b"\n" * size})
    assert statuses(keep(files, f"file = '/etc/f' | {edit}")) == [status]
    assert len(files.read("/etc/f", 999)) == (100 if status == "repaired" else size)
