"""What a sweep shows about TTA, recall and hotspot load, or that its seeds are too few to tell.

Two cells differ only if their 95% confidence intervals do not overlap. That is stricter than a
t-test, which suits a comparison between cells that were picked as the best and the worst.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from emulator.report.page import Measure
from emulator.report.summary import UNMEASURED, counted
from emulator.report.titles import HOTSPOT, LOWEST_RECALL, RECALL, TTA, Title, describe
from emulator.sweep.axes import Cell
from emulator.sweep.outcome import Estimate, Outcome, Run
from overlay.core.wording import printable

MAIN = {"tree.tta_s.p50": TTA, LOWEST_RECALL: RECALL, "load.received_per_s.max": HOTSPOT}
"""The three measures, and their definitions."""


def main_figure(run: Run, name: str) -> float | None:
    if name != LOWEST_RECALL:
        return run.figures.get(name)
    events = run.result["events"].values() if run.result else ()
    return min((each["recall"] for each in events if each.get("recall") is not None), default=None)


def main_estimates(outcome: Outcome, name: str) -> dict[Cell, Estimate]:
    return {
        cell: Estimate.of([value for run in runs if (value := main_figure(run, name)) is not None])
        for cell, runs in outcome.runs_by_cell.items()
    }


def conclusions(outcome: Outcome) -> Iterator[Measure]:
    for name, definition in MAIN.items():
        title = describe(name)
        estimates = {cell: each for cell, each in main_estimates(outcome, name).items() if each.n}
        yield Measure(title.words, *_conclude(title, estimates, len(outcome.seeds)), definition)


def in_words(title: Title, estimate: Estimate, seeds: int) -> str:
    words = title.amount(estimate.mean)
    if estimate.mean is not None and estimate.ci95_high is not None and estimate.stdev:
        margin = title.amount(estimate.ci95_high - estimate.mean)
        words = f"{words.removesuffix(title.unit).rstrip()} ± {margin}"
    return words + f" ({estimate.n} of {seeds} seeds)" * (0 < estimate.n < seeds)


def _conclude(title: Title, estimates: dict[Cell, Estimate], seeds: int) -> tuple[str, str]:
    """A few words, and the sentences behind them."""
    if not estimates:
        return UNMEASURED, "No run measured it."
    lowest, *_, highest = sorted([*estimates] * 2, key=lambda cell: estimates[cell].mean or 0)
    low, high = (in_words(title, estimates[cell], seeds) for cell in (lowest, highest))
    if len(estimates) == 1:
        doubt = "One seed is too few to tell how much it varies."
        return low, f"The mean over {counted(seeds, 'seed')}." if estimates[lowest].n > 1 else doubt
    extremes = printable(f"from {low} ({lowest}) to {high} ({highest})")
    if seeds > 1 and len({(each.mean, each.stdev) for each in estimates.values()}) == 1:
        return "No difference", f"It is {low} with every setting."
    if not _any_apart(estimates.values()):
        verb = "is" if seeds == 1 else "are"
        doubt = f"{counted(seeds, 'seed')} {verb} too few to tell the settings apart"
        return "Too few seeds to tell", f"{doubt}: it runs {extremes}."
    keys = [key for key, _ in lowest.assignments]
    varied = [key for key in keys if len({dict(it.assignments)[key] for it in estimates}) > 1]
    telling = [key for key in varied if _matters(key, estimates)]
    unsure = [key for key in varied if key not in telling]
    finding = f"It runs {extremes}."
    if telling and unsure:
        finding += printable(f" The seeds are too few to tell whether {', '.join(unsure)} matters.")
    return printable(f"Depends on {' and '.join(telling) or 'the settings'}"), finding


def _matters(key: str, estimates: dict[Cell, Estimate]) -> bool:
    """Whether two cells differ that are alike in every other key."""
    groups = defaultdict(list)
    for cell, estimate in estimates.items():
        groups[tuple(pair for pair in cell.assignments if pair[0] != key)].append(estimate)
    return any(map(_any_apart, groups.values()))


def _any_apart(estimates: Iterable[Estimate]) -> bool:
    intervals = [
        (each.ci95_low, each.ci95_high)
        for each in estimates
        if each.ci95_low is not None and each.ci95_high is not None
    ]
    return bool(intervals) and min(high for _, high in intervals) < max(low for low, _ in intervals)
