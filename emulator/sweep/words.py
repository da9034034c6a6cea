"""A sweep in words and tables, for the terminal and the report. The files hold every measure."""

from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase

from emulator.report.summary import UNMEASURED, Summary, Table, number
from emulator.sweep.axes import label
from emulator.sweep.outcome import Estimate, Outcome
from overlay.core.wording import printable

HEADLINES = (
    *("tree.tta_s.p50", "tree.count_error.mean", "load.received_per_s.max"),
    *("events.*.heal_s", "events.*.recall", "events.*.latency_s.p50", "events.*.overhead"),
    *("standing.*.error.mean", "observers.*"),
)
COLUMNS_MAX = 3
"""Of measures in one table, so that it fits a terminal."""
FAILURES_SHOWN_MAX = 20


def summarize(outcome: Outcome) -> Summary:
    runs, seeds, failed = outcome.runs, outcome.seeds, outcome.failed
    cpu_s = sum(run.result["cpu_s"] for run in runs if run.result)
    basis = f"Seed {seeds[0]} alone; for confidence intervals, add --seeds"
    if len(seeds) > 1:
        basis = f"Means over seeds {seeds[0]} to {seeds[-1]}, ± their 95% confidence intervals"
    varied = " \N{MULTIPLICATION SIGN} ".join(axis.key for axis in outcome.axes) or "seeds"
    fixed = f" With {', '.join(outcome.overrides)}." if outcome.overrides else ""
    tables = [*_estimates(outcome), _expectations(outcome), _failures(outcome)]
    return Summary(
        title=printable(f"{outcome.name}: a sweep over {varied}"),
        headlines=[],
        tables=[table for table in tables if table.rows],
        missed=list(_misses(outcome)),
        footer=printable(f"{basis}. {len(runs):,} runs took {number(cpu_s)} CPU s.{fixed}"),
        partial_notice=f"{len(failed):,} of {len(runs):,} runs failed." if failed else None,
    )


def measured(outcome: Outcome) -> list[str]:
    """The measures for which some run gave a value."""
    cells = outcome.estimates.values()
    return [name for name in outcome.measures if any(each[name].n for each in cells)]


def _estimates(outcome: Outcome) -> Iterator[Table]:
    shown = [
        name for name in measured(outcome) if any(fnmatchcase(name, each) for each in HEADLINES)
    ] or ["datagrams"] * bool(outcome.measures)
    title, seeds = printable(", ".join(axis.key for axis in outcome.axes)), len(outcome.seeds)
    for start in range(0, len(shown), COLUMNS_MAX):
        names = shown[start : start + COLUMNS_MAX]
        rows = [
            [
                printable(", ".join(map(label, cell.settings.values()))) or "all seeds",
                *(_in_words(estimates[name], seeds) for name in names),
            ]
            for cell, estimates in outcome.estimates.items()
        ]
        yield Table(title, [printable(name.removeprefix("events.")) for name in names], rows)


def _in_words(estimate: Estimate, seeds: int) -> str:
    if estimate.mean is None:
        return UNMEASURED
    margin = (
        "" if estimate.ci95_high is None else f" ± {number(estimate.ci95_high - estimate.mean)}"
    )
    basis = f" ({estimate.n} of {seeds})" if estimate.n < seeds else ""
    return number(estimate.mean) + margin + basis


def _misses(outcome: Outcome) -> Counter[str]:
    return Counter(printable(name) for run in outcome.runs for name in run.missed)


def _expectations(outcome: Outcome) -> Table:
    rows = [[name, f"{n:,} of {len(outcome.runs):,} runs"] for name, n in _misses(outcome).items()]
    return Table("Expectations", ["missed in"], rows)


def _failures(outcome: Outcome) -> Table:
    shown = outcome.failed[:FAILURES_SHOWN_MAX]
    rows = [[printable(str(run)), printable(run.error or "")] for run in shown]
    return Table("Failed runs", ["cause"], rows)
