"""The packing heuristics, against brute force and against published results."""

import csv
import itertools
import random
from pathlib import Path

import pytest

from benchmarks.solve.models import read_instance
from overlay.solve.packing import Bin, Item, Problem, first_fit, improve, lower_bound

INSTANCES = Path(__file__).parents[3] / "shared/data/packing"


def kinds_by_copy(kinds):
    return [index for index, kind in enumerate(kinds) for _ in range(kind.count)]


def is_valid(problem, assignment):
    bin_kinds, held = kinds_by_copy(problem.bins), {}
    for kind, bin in zip(kinds_by_copy(problem.items), assignment, strict=True):
        held.setdefault(bin, []).append(kind)
    for bin, kinds in held.items():
        items = [problem.items[kind] for kind in kinds]
        capacity = problem.bins[bin_kinds[bin]].capacity
        if (
            bin < 0
            or any(sum(item.size[d] for item in items) > most for d, most in enumerate(capacity))
            or any(i.allowed is not None and bin_kinds[bin] not in i.allowed for i in items)
            or any(sum(kind in group for kind in kinds) > 1 for group in problem.apart)
        ):
            return False
    return True


def small_problem(rng):
    dimensions = rng.randrange(3)

    def vector(low, high):
        return tuple(rng.randint(low, high) for _ in range(dimensions))

    bins = [Bin(vector(3, 12), count, rng.randrange(5)) for count in (2, 1, rng.randrange(2))]
    allowed = [None, None, frozenset(rng.sample(range(3), 2))]
    items = [
        Item(vector(0, 6), count, rng.choice(allowed)) for count in (2, 1, 1, rng.randrange(2))
    ]
    return Problem(items, bins, [rng.sample(range(4), 2) for _ in range(rng.randrange(3))])


def best_of(problem, **options):
    start = first_fit(problem)
    return [start, *improve(problem, start, **options)][-1]


def triplets(bins, seed):
    """Items that fill `bins` bins of 100 by 100 exactly."""
    rng, items = random.Random(seed), []
    for _ in range(bins):
        two = [(rng.randint(20, 45), rng.randint(20, 45)) for _ in range(2)]
        items += [*map(Item, two), Item(tuple(100 - a - b for a, b in zip(*two, strict=True)))]
    return items


def test_answers_are_valid_and_the_bound_holds_on_small_problems():
    solvable = optimal = 0
    for seed in range(120):
        problem = small_problem(random.Random(seed))
        bins, items = len(kinds_by_copy(problem.bins)), len(kinds_by_copy(problem.items))
        every = itertools.product(range(bins), repeat=items)
        least = min((problem.cost(each) for each in every if is_valid(problem, each)), default=None)
        start = first_fit(problem)
        found = [start] * (start is not None) + list(improve(problem, start))
        costs = [problem.cost(assignment) for assignment in found]
        assert all(is_valid(problem, assignment) for assignment in found), seed
        assert costs == sorted(set(costs), reverse=True), seed
        if least is not None:
            assert lower_bound(problem) <= least, seed
            solvable += 1
            optimal += least in costs
    assert optimal > 0.9 * solvable > 50


def test_rules_hold_through_a_long_search():
    rng = random.Random(0)
    items = [Item(item.size, 1, frozenset(rng.sample(range(3), 2))) for item in triplets(15, 0)]
    bins = [Bin((100, 100), 9, 2), Bin((150, 150), 9, 3), Bin((60, 200), 9, 2)]
    problem = Problem(items, bins, [rng.sample(range(45), 6) for _ in range(10)])
    found = list(improve(problem, first_fit(problem), patience=500))
    assert found
    assert all(is_valid(problem, assignment) for assignment in found)


def test_a_perfect_fit_is_found_where_first_fit_fails():
    problem = Problem(triplets(6, seed=1), [Bin((100, 100), 6)])
    assert first_fit(problem) is None
    assert is_valid(problem, best_of(problem))


def test_one_large_bin_gives_way_to_a_cheaper_small_one():
    problem = Problem([Item((6,), 3)], [Bin((12,), 5, cost=10), Bin((6,), 5, cost=7)])
    assert problem.cost(best_of(problem)) == 17


def test_items_stay_where_they_were_while_they_fit():
    problem = Problem([Item((2,), 3), Item((5,))], [Bin((6,), 4)])
    assert first_fit(problem, previous=[3, None, 2, 2]) == [3, 1, 2, 0]


def test_the_seed_decides_the_search_and_stop_ends_it():
    problem = Problem(triplets(20, seed=2), [Bin((100, 100), 60, cost=1)])
    assert best_of(problem, seed=3, patience=200) == best_of(problem, seed=3, patience=200)
    assert best_of(problem, stop=lambda: True) == first_fit(problem)


def test_the_bound_counts_items_that_cannot_share():
    assert lower_bound(Problem([Item((51, 1), 7)], [Bin((100, 100), 9, cost=3)])) == 21
    assert lower_bound(Problem([Item((1,), 4)], [Bin((100,), 9, cost=1)], [[0]])) == 4


def test_nothing_to_bin_and_nowhere_to_bin_it():
    assert best_of(Problem([], [])) == best_of(Problem([], [Bin((1,), cost=1)])) == []
    assert best_of(Problem([Item((1,))], [])) is None


def test_thousands_of_items_fill_their_bins_exactly():
    problem = Problem([Item((1, 3), 2500), Item((3, 1), 2500)], [Bin((4, 4), 2500)])
    assert is_valid(problem, first_fit(problem))


@pytest.mark.skipif(not INSTANCES.exists(), reason="the shared packing instances are absent")
def test_no_more_bins_than_the_best_published_heuristic():
    for row in csv.DictReader((INSTANCES / "optima.csv").read_text().splitlines()):
        capacity, sizes = read_instance(INSTANCES / row["file"])
        problem = Problem([Item(size) for size in sizes], [Bin(capacity, len(sizes), cost=1)])
        assignment = best_of(problem, patience=2000)
        assert is_valid(problem, assignment)
        assert lower_bound(problem) <= int(row["optimum_bins"])
        assert problem.cost(assignment) <= int(row["best_heuristic_bins"]), row["file"]
