"""The charts of a run's count, ages and operations. One with nothing to show is left out."""

from collections.abc import Iterator
from pathlib import Path

from emulator.report.chart import TIME, Axis, Chart, Series, color
from emulator.report.series import POINTS_MAX, Ages, FleetSize, read_latencies, true_sizes
from emulator.report.summary import Figures
from overlay.core.wording import printable

EVENTS_DRAWN_MAX = 16


def count_charts(folder: Path, result: Figures) -> Iterator[Chart]:
    size, truth = FleetSize(folder, result["virtual_s"]), true_sizes(folder, result["virtual_s"])
    answered = size.reported.highest > 0
    answers = []
    if answered:  # a band would fill the space between the sides of a partition
        answers.append(size.reported.peaks("highest answer", "blue"))
        answers.append(size.reported.troughs("lowest answer, if it differs", "teal"))
    if answers or truth:
        yield Chart(
            "The fleet's count of itself",
            TIME,
            Axis("hosts"),
            [*answers, *truth],
            "Eight random nodes are asked four times a second. "
            "During a partition each side has its own true size.",
            timed=True,
        )
    if answered:
        yield Chart(
            "Error of the count",
            TIME,
            Axis("error (%)"),
            [size.error_percent.band("error", "blue")],
            "Each answer against the true size of its node's side. Above zero, it counts too many.",
            timed=True,
        )


def age_charts(ages: Ages) -> Iterator[Chart]:
    if not ages.at_root:
        return
    series = [ages.at_root.peaks("TTA, at the root", "blue")]
    if ages.overdue:
        times: list[float] = []
        values: list[float | None] = []
        for from_s, to_s, age_s in sorted(ages.overdue, key=lambda it: -it[2])[:POINTS_MAX]:
            times += from_s, to_s, to_s
            values += age_s - (to_s - from_s), age_s, None
        series.append(Series("TTA, while the next total is overdue", times, values, "line", "red"))
    if ages.at_nodes:
        series.insert(0, ages.at_nodes.band("age at nodes", "orange"))
    yield Chart(
        "How old totals are",
        TIME,
        Axis("age (s)"),
        series,
        "The age of the oldest sample in each total as a root completes it, and in the totals that "
        "the sampled nodes hold.",
        timed=True,
    )


def depth_chart(ages: Ages) -> Iterator[Chart]:
    if depths := sorted(ages.by_depth):
        series = [
            Series(
                name,
                depths,
                [ages.by_depth[depth].percentile(percent) for depth in depths],
                "line+dots",
                color(rank),
            )
            for rank, (name, percent) in enumerate((("median", 50), ("p99", 99)))
        ]
        ticks = [(depth, str(depth)) for depth in depths[:: 1 + len(depths) // 12]]
        yield Chart(
            "Age of partial totals, by depth",
            Axis("depth (0 is the root)", ticks=ticks),
            Axis("age (s)"),
            series,
            "Within the measured window. Each sum counts once, however long it stood.",
        )


def latency_charts(folder: Path, result: Figures) -> Iterator[Chart]:
    latencies = read_latencies(folder, result["virtual_s"])
    names = [name for name in result["events"] if name in latencies]
    cdfs, over_time = [], []
    for rank, name in enumerate(names[:EVENTS_DRAWN_MAX]):
        event, label = latencies[name], f"{printable(name)} ({result['events'][name]['do']})"
        values, shares = zip(*event.all.cdf(POINTS_MAX // 2), strict=True)
        percents = [0, *(round(100 * share, 3) for share in shares)]
        cdfs.append(Series(label, [values[0], *values], percents, "steps", color(rank), rank >= 8))
        if event.answered:
            over_time.append(event.answered.peaks(label, color(rank)))
        if event.failed:
            over_time.append(failed := event.failed.peaks(f"{label}, failed", "ink"))
            failed.hollow = [True] * len(failed.x)
    if not names:
        return
    cut = f" Only the first {EVENTS_DRAWN_MAX} events are drawn." * (len(names) > EVENTS_DRAWN_MAX)
    yield Chart(
        "Latency, as a CDF",
        Axis("latency (s)"),
        Axis("operations ended (%)"),
        cdfs,
        f"The share of each event's operations that had ended, well or not, within a time.{cut}",
    )
    yield Chart(
        "Latency over time",
        TIME,
        Axis("latency (s)"),
        over_time,
        "By when each operation began. Of those that began close together, the slowest is drawn.",
        timed=True,
    )
