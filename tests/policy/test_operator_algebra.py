"""Couch and Sun's laws, and the checker's verdicts, against what the operators really do."""

import random
from contextlib import closing
from itertools import combinations, count, permutations

import pytest

from overlay.host.policy.disk import Disk
from overlay.policy.consistency.check import conflicts
from overlay.policy.converge.memory import MemoryFileSystem
from overlay.policy.system import Access
from tests.support.operators import keep, policy, snapshot


def on_file(*edits):
    """Sorted, as only then do additions by separate runs commute byte for byte."""
    position = {True: " | position = 'sorted'", False: ""}
    return [f"file = '/etc/f' | {e}" + position["record" in e or "key" in e] for e in edits]


RECORDS = on_file(
    "record = {1 = 'a'} | line = 'a x z'",
    "record = {1 = 'a'} | line = 'a y'",
    "record = {1 = 'b'} | line = 'b x'",
    "record = {1 = 'c'} | line = 'c y'",
    "record = {1 = 'a'} | absent = true",
    "record = {2 = 'x'} | absent = true",
    "record = {1 = 'a', 2 = 'y'} | absent = true",
    "record = {1 = 'a'} | make = {2 = 'x'}",
    "record = {1 = 'a'} | make = {3 = 'w'}",
    "record = {2 = 'x'} | make = {3 = 'z'}",
    'content = "a x z\\nb x\\n"',
    "mode = '0600'",
    "absent = true",
)
KEYS = on_file(
    "section = 's' | key = 'a' | value = 1",
    "section = 's' | key = 'a' | value = 2",
    "section = 's' | key = 'a' | absent = true",
    "section = 's' | key = 'b' | value = 1",
    "section = 't' | key = 'a' | value = 2",
    "section = 'r' | key = 'a' | value = 2",
    "section = 's[a=1]' | key = 'c' | value = 1",
    "key = 'a' | value = 3",
    'content = "[s]\\na=1\\n"',
)
BLOCKS = on_file(
    *(
        f"format = 'nginx' | {edit}"
        for edit in [
            "section = ['h', 's'] | key = 'a' | value = 1",
            "section = ['h', 's'] | key = 'a' | absent = true",
            "section = ['h', 's'] | key = 'z' | value = 1",
            "section = ['h', 't'] | key = 'a' | value = 2",
            "section = 'h' | key = 'a' | value = 2",
            "key = 'a' | value = 2",
        ]
    )
)
PATHS = [
    *on_file("content = 'x'", "content = 'y'", "mode = '0600'", "mode = '0640'", "absent = true"),
    "directory = '/etc/f'",
    "directory = '/etc/f' | mode = '0700'",
    "directory = '/etc/f/d'",
    "file = '/etc/f/g' | content = 'x'",
    "file = '/etc/g' | content = 'x'",
]
LINKS = [
    "link = '/etc/f' | target = 'g'",
    "link = '/etc/f' | target = 'h'",
    "link = '/etc/f' | absent = true",
    "file = '/etc/f' | absent = true",
]
WITH_DUPLICATES = [b"a y q\nz 0\na x q\n", b"[s]\na=1\n[t]\n[s]\na=0\n"]
FAMILIES = {
    "records": (
        RECORDS,
        [
            None,
            b"a y q\n",
            b"b x q\n",
            b"a x q\n# end\n",
            b"# \xff\r\nz 1\r\na\tx  q # c\r\nb y q",
            WITH_DUPLICATES[0],
        ],
    ),
    "keys": (KEYS, [None, b"; c\r\n[s]\r\n  z = 0\r\n\r\n[u]\r\nk: v", WITH_DUPLICATES[1]]),
    "blocks": (
        BLOCKS,
        [b"", b"h { s { m 1; } }", b"h {\n\ts {\n\t\ta 0; # c\n\t}\n\ts {\n\t}\n}\n"],
    ),
    "paths": (PATHS, [None, b"old"]),
    "links": (LINKS, [None]),
}


def after(files, start, *assertions):
    """The state after separate runs of the assertions, and whether all of those succeeded."""
    if start is not None:
        files.write("/etc/f", start, Access(0o644))
    failed = [keep(files, assertion).counts()["failed"] for assertion in assertions]
    return snapshot(files), not any(failed)


def in_memory(start, *assertions):
    return after(MemoryFileSystem(), start, *assertions)


@pytest.fixture
def on_disk(tmp_path):
    roots = (tmp_path / str(n) for n in count())

    def run(start, *assertions):
        ((root := next(roots)) / "etc").mkdir(parents=True)
        with closing(Disk(root=root)) as disk:
            return after(disk, start, *assertions)

    return run


def assert_same(one, other, start, p, q):
    """Byte for byte, but a removed line can shift or indent one that a separate run adds."""
    edits = [text for text in (p, q) if "record" in text or "key" in text]
    if len(edits) == 2 and ("absent" in p + q or start in WITH_DUPLICATES):
        one, other = (
            [sorted(map(bytes.strip, data.splitlines())) for _, data in s.values()]
            for s in (one, other)
        )
    assert one == other, (start, p, q)


def check_laws(run, start, p, q):
    assert run(start, p, p)[0] == run(start, p)[0], (start, p)
    if any("select" in c.reason or "chooses" in c.reason for c in conflicts([policy(p, q)])):
        return  # one changes what the other selects, which is why the checker refuses them
    (state, succeeded), (again, too) = run(start, q, p), run(start, p, q, p)
    if succeeded and too:
        assert_same(state, again, start, p, q)


@pytest.mark.parametrize("family", FAMILIES)
def test_operators_are_idempotent_and_stateless(family):
    operators, starts = FAMILIES[family]
    for p, q in permutations(operators, 2):
        for start in starts:
            check_laws(in_memory, start, p, q)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_laws_hold_on_real_files_which_end_as_those_in_memory(family, on_disk):
    operators, starts = FAMILIES[family]
    rng = random.Random(7)
    for _ in range(10):
        start, (p, q) = rng.choice(starts), rng.sample(operators, 2)
        check_laws(on_disk, start, p, q)
        assert on_disk(start, p, q) == in_memory(start, p, q)


@pytest.mark.parametrize("family", FAMILIES)
def test_operators_commute_exactly_when_the_checker_says_that_they_agree(family):
    operators, starts = FAMILIES[family]
    for p, q in combinations(operators, 2):
        orders = [(in_memory(start, p, q), in_memory(start, q, p)) for start in starts]
        if conflicts([policy(p, q)]):
            never_both = not any(one[1] or other[1] for one, other in orders)
            assert never_both or any(one != other for one, other in orders), (p, q)
            continue
        for start, ((one, succeeded), (other, too)) in zip(starts, orders, strict=True):
            if succeeded and too:  # else a precondition was unmet
                assert_same(one, other, start, p, q)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("unsorted_share", [0, 0.5, 1])
def test_the_order_within_a_run_never_changes_a_byte(family, unsorted_share):
    operators, starts = FAMILIES[family]
    rng = random.Random(7)
    for _ in range(30):
        start, chosen = rng.choice(starts), rng.sample(operators, 4)
        for n in range(round(unsorted_share * len(chosen))):
            chosen[n] = chosen[n].removesuffix(" | position = 'sorted'")
        states = []
        for order in (chosen, chosen[::-1]):
            files = MemoryFileSystem({} if start is None else {"/etc/f": start})
            keep(files, *order)
            states.append(snapshot(files))
        assert states[0] == states[1], (start, chosen)


@pytest.mark.parametrize(
    ("lines", "edit"),
    [
        (["b 0", "k /k", "y 0"], "record = {{1 = '{0}'}} | line = '{0} {1}'"),
        (["b=0", "k=0", "y=0"], "key = '{0}' | value = '{1}'"),
    ],
)
def test_lines_added_by_separate_runs_end_in_the_same_places(lines, edit):
    rng = random.Random(7)
    for _ in range(40):
        start = "\n".join(rng.choices([*lines, "", "# c"], k=rng.randrange(5))).encode()
        names = rng.sample("acmxz", 3)
        added = on_file(*(edit.format(name, rng.choice(["1", "/a", "/z"])) for name in names))
        states = [in_memory(start, *order) for order in permutations(added)]
        assert all(state == states[0] for state in states), start


def test_pairs_that_cannot_conflict_do_not_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr("overlay.policy.consistency.check.PAIRS_MAX", 10)
    same = [f"file = '/etc/f' | content = 'x' | where = 'cores > {n}'" for n in range(20)]
    owners = [f"directory = '/etc' | owner = {n} | where = 'rack == {n}'" for n in range(20)]
    assert not conflicts([policy(*same, *owners)])
