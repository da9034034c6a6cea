"""The page of one run."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from emulator.report.charts import age_charts, count_charts, depth_chart, latency_charts
from emulator.report.faults import Faults, read_pictures
from emulator.report.page import Block, Code, Fold, Grid, Measure, Page, Section, Text, Verdict
from emulator.report.series import Ages
from emulator.report.summary import (
    Figures,
    Summary,
    counted,
    events_with,
    fault_table,
    seconds,
    summarize,
)
from emulator.report.titles import AGE, HOTSPOT, RECALL, TTA, describe
from emulator.report.traffic import traffic_blocks
from emulator.stored import scenario_file
from overlay.core.wording import printable

MISSES_NAMED_MAX = 3


def run_page(folder: Path, result: Figures) -> Page:
    summary, faults, window = summarize(result), Faults(folder, result), result["measure"]
    ages = Ages(folder, result["virtual_s"], window["from_s"], window["to_s"])
    tables = [
        Grid(*table, summary.missed) for table in summary.tables if table != fault_table(result)
    ]
    return Page(
        title=printable(result["scenario"]),
        lead=_what_ran(result),
        verdicts=list(_verdicts(result, summary)),
        measures=_measures(result, summary, ages),
        sections=[
            Section("Healing", [*faults.table(), *count_charts(folder, result)]),
            Section("The tree", [*_tree(folder), *age_charts(ages), *depth_chart(ages)]),
            Section("Hotspots", list(traffic_blocks(folder, result))),
            Section("Operations", [*latency_charts(folder, result), *_violations(result)]),
            Section("Figures", tables),
            Section("Repeat it", list(_recipe(folder, result))),
        ],
        footer=summary.footer,
        clock=faults.clock(),
    )


def _what_ran(result: Figures) -> str:
    faults = len(events_with(result, "heal_s"))
    parts = ["steady churn"] if result["churn"] else []
    parts.append(counted(faults, "fault"))
    operations = sum(event["count"] for event in events_with(result, "recall").values())
    seeds = result["seeds"]
    joining = "were handed live seeds" if seeds == "live" else f"had {counted(seeds, 'fixed seed')}"
    return (
        f"{counted(result['nodes'], 'emulated host')} ran for {seconds(result['virtual_s'])} on "
        f"seed {result['seed']}, with {', '.join(parts)} and {counted(operations, 'operation')}. "
        f"Joining hosts {joining}."
    )


def _verdicts(result: Figures, summary: Summary) -> Iterator[Verdict]:
    if summary.partial_notice:
        yield Verdict(summary.partial_notice, good=False)
    expected = result["expect"]
    missed = [_miss(name, each) for name, each in expected.items() if not each["met"]]
    if missed:
        named = "; ".join(missed[:MISSES_NAMED_MAX]) + "; …" * (len(missed) > MISSES_NAMED_MAX)
        total = counted(len(expected), "expectation")
        yield Verdict(f"Missed {len(missed):,} of {total}. {named}.", good=False)
    elif expected:
        total = counted(len(expected), "expectation")
        yield Verdict(f"Met {len(expected):,} of {total}.", good=True)
    else:
        yield Verdict("The scenario sets no expectations.")


def _miss(name: str, verdict: Figures) -> str:
    title, value = describe(name), verdict["value"]
    if value is None:
        return f"{title.words} was not measured"
    too_high = verdict["max"] is not None and value > verdict["max"]
    side, bound = ("above", verdict["max"]) if too_high else ("below", verdict["min"])
    return f"{title.words} was {title.amount(value)}, {side} {title.amount(bound)}"


def _measures(result: Figures, summary: Summary, ages: Ages) -> list[Measure]:
    start_s, end_s = (
        result["measure"]["from_s"],
        min(result["measure"]["to_s"], result["virtual_s"]),
    )
    window = f"Covers {seconds(start_s)} to {seconds(end_s)}."
    if end_s <= start_s:
        window = f"The window was to open at {seconds(start_s)}."

    def beyond(figure: str, worst_s: float) -> str:
        """The chart shows the whole run, so say so where that was worse than the window."""
        worse = worst_s > 1.01 * (result["tree"][figure]["max"] or 0)
        return f"{window} Outside that, it reached {seconds(worst_s)}." if worse else window

    worst_tta_s = max([ages.at_root.highest, *(age_s for _, _, age_s in ages.overdue)])
    definitions = (
        f"{TTA} {beyond('tta_s', worst_tta_s)}",
        f"{RECALL} Covers the whole run.",
        f"{HOTSPOT} {window}",
        f"{AGE} {beyond('age_s', ages.at_nodes.highest)}",
    )
    return [Measure(*line, text) for line, text in zip(summary.headlines, definitions, strict=True)]


def _tree(folder: Path) -> Iterator[Block]:
    if pictures := read_pictures(folder):
        yield pictures


def _violations(result: Figures) -> Iterator[Block]:
    rows = [
        [
            each["kind"].replace("_", " "),
            seconds(each["at_s"]),
            each["key"],
            printable(each["detail"]),
        ]
        for each in result["violations"]
    ]
    if rows:
        table = Grid("Violation", ["at", "key", "what happened"], rows)
        yield Fold(f"{counted(len(rows), 'violation')} in the history", [table])


def _recipe(folder: Path, result: Figures) -> Iterator[Block]:
    path = scenario_file(folder)
    if path is None:
        made = f"Overlay {result['version']}" if result["version"] else "an earlier release"
        yield Text(printable(f"This run was made by {made}, and its scenario was not saved."))
        return
    overrides = shlex.join(part for each in result["overrides"] for part in ("--set", each))
    applied = f"the seed and {printable(overrides)}" if overrides else "the seed"
    yield Text(
        f"Overlay {printable(result['version'])} made this run. The scenario below has {applied} "
        "applied. In the run's folder, that version repeats it exactly with:"
    )
    yield Code(f"overlay run {path.name} --out again")
    yield Fold(path.name, [Code(path.read_text("utf-8"))])
