"""CP-SAT's process: it ends when its caller loses interest, and what befalls it is reported."""

import itertools
import subprocess
import threading

import pytest

pytest.importorskip("ortools")

from overlay.solve import Problem, parse_program
from overlay.solve.cpsat import solver as cpsat
from overlay.solve.cpsat import worker

STALLS = """var x as -1000000000..1000000000; var y as -1000000000..1000000000; var k as 1..2;
    y mod 3 - 3 * y >= -3; x + y <= -5; 2 * y - x + x / 2 == 2; x * k - 2 * x - 2 * y < -8;"""
RULER = """class Mark { var at as 0..200; } var marks as Mark[10]; minimize marks[9].at;"""
RULER += "".join(f"marks[{n}].at < marks[{n + 1}].at;" for n in range(9))
RULER += "".join(
    f"marks[{b}].at - marks[{a}].at != marks[{d}].at - marks[{c}].at;"
    for (a, b), (c, d) in itertools.combinations(itertools.combinations(range(10), 2), 2)
)
EASY = "var x as 0..9; var y as 0..9; x + 2 * y == 11; x != y; maximize x + y;"


def solve(text, **options):
    return Problem(parse_program(text)).solve(workers=1, **options)


@pytest.fixture
def children(monkeypatch):
    """The processes that are started from here on."""
    started, start = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    worker.end_idle()
    return started


def test_a_search_that_ignores_its_limit_is_ended(children):
    threads = set(threading.enumerate())
    assert solve(STALLS, time_limit_s=1).reason == "the time limit was reached"
    assert [child.poll() for child in children] == [-9]
    assert not set(threading.enumerate()) - threads  # those of earlier tests may end meanwhile


def test_a_stop_keeps_what_the_search_had_found(children):
    stop = threading.Event()
    solution = solve(RULER, stop=stop, progress=lambda news: news.objective and stop.set())
    assert (solution.status, solution.reason) == ("feasible", "the search was stopped")
    assert [child.poll() for child in children] == [-9]


def test_a_child_that_dies_leaves_the_best_so_far(children):
    solution = solve(RULER, progress=lambda news: news.objective and children[0].kill())
    assert (solution.status, solution.reason) == ("feasible", cpsat.LOST)


def test_an_exception_in_the_search_reaches_the_caller(monkeypatch):
    monkeypatch.setitem(cpsat.SETTINGS, "no_such_setting", 1)
    with pytest.raises(AttributeError, match="no_such_setting"):
        solve(EASY)


def test_no_file_beside_the_callers_program_hides_a_standard_module(
    children, tmp_path, monkeypatch
):
    (tmp_path / "resource.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert solve(EASY).objective == 10 and children


def test_one_child_serves_quick_searches_and_ends_with_its_parent(children, monkeypatch):
    monkeypatch.setattr(worker, "REUSE_S_MAX", 600)
    assert [solve(EASY).objective for _ in range(3)] == [10] * 3
    (child,) = worker._idle.values()
    child.connection.close()
    assert child.process.wait(30) == 1 and children == [child.process]
    assert solve(EASY).objective == 10
