"""A result in words and tables, as plain text. The terminal and the report both show this."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from overlay.core.wording import printable

Figures = dict[str, Any]

UNMEASURED = "-"


class Headline(NamedTuple):
    title: str
    value: str
    detail: str


class Table(NamedTuple):
    """The first column names the row."""

    title: str
    columns: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Summary:
    title: str
    headlines: list[Headline]
    tables: list[Table]
    missed: list[str]
    footer: str
    partial_notice: str | None


def summarize(result: Figures) -> Summary:
    tables = [
        _fleet(result),
        _operations(result),
        _queries(result),
        fault_table(result),
        _histories(result),
        _lookups(result),
        _echoes(result),
        _membership(result),
        _standing(result),
        _alerts(result),
        _policies(result),
        _unsettled(result),
        _queues(result),
        _observers(result),
        _expectations(result["expect"]),
    ]
    stopped = f"Partial result: the run was interrupted at {seconds(result['virtual_s'])}."
    return Summary(
        title=(
            f"{printable(result['scenario'])}: {result['nodes']:,} nodes for "
            f"{seconds(result['virtual_s'])}, seed {result['seed']}"
        ),
        headlines=[_tta(result), _recall(result), _hotspot(result), _age(result)],
        tables=[table for table in tables if table.rows],
        missed=[
            printable(name) for name, verdict in result["expect"].items() if not verdict["met"]
        ],
        footer=(
            f"{result['datagrams']:,} datagrams in {number(result['cpu_s'])} CPU s and "
            f"{number(result['peak_rss_mib'])} MiB; digest {result['digest']}"
        ),
        partial_notice=stopped if result["partial"] else None,
    )


def events_with(result: Figures, figure: str) -> dict[str, Figures]:
    """The events that have this figure, by name: `recall` picks operations, `heal_s` faults."""
    return {name: event for name, event in result["events"].items() if figure in event}


def number(value: float | None, unit: str = "") -> str:
    if value is None:
        return UNMEASURED
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}") + unit


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def seconds(value: float | None) -> str:
    return number(value, " s")


def share(value: float | None) -> str:
    """Rounded down, so that 100% means all."""
    return UNMEASURED if value is None else f"{math.floor(round(value * 1e4, 6)) / 100:g}%"


def percent(value: float | None) -> str:
    """For errors, of which a small one must not read as none."""
    return UNMEASURED if value is None else number(100 * value, "%")


def _tta(result: Figures) -> Headline:
    tta = result["tree"]["tta_s"]
    detail = f"median; p99 {seconds(tta['p99'])}, worst {seconds(tta['max'])}"
    if tta["p50"] is None:
        detail = "no total was completed in the measured window"
    return Headline("Time to aggregation (TTA)", seconds(tta["p50"]), detail)


def _age(result: Figures) -> Headline:
    age = result["tree"]["age_s"]
    detail = f"median; p99 {seconds(age['p99'])}, worst {seconds(age['max'])}"
    if age["p50"] is None:
        detail = "no total was sampled in the measured window"
    return Headline("Age of totals at nodes", seconds(age["p50"]), detail)


def _recall(result: Figures) -> Headline:
    recalls = {
        name: event["recall"]
        for name, event in events_with(result, "recall").items()
        if event["recall"] is not None
    }
    if not recalls:
        return Headline("Recall", UNMEASURED, "no operation was measured")
    lowest = sorted(recalls, key=recalls.__getitem__)[:3]
    each = ", ".join(f"{printable(name)} {share(recalls[name])}" for name in lowest)
    return Headline("Recall", share(recalls[lowest[0]]), f"lowest event; {each}")


def _hotspot(result: Figures) -> Headline:
    received = result["load"]["received_per_s"]
    mean, peak = number(received["mean"], "/s"), number(received["peak"])
    detail = f"datagrams into one node; mean {mean}, busiest second {peak}"
    if received["max"] is None:
        detail = "the run ended before the measured window"
    return Headline("Hotspot load", number(received["max"], "/s"), detail)


def _fleet(result: Figures) -> Table:
    load, error = result["load"], result["tree"]["count_error"]
    rows = [
        [label, number(load[key]["mean"]), number(load[key]["max"])]
        for label, key in (
            ("datagrams sent by a node, a second", "sent_per_s"),
            ("datagrams received by a node, a second", "received_per_s"),
            ("bytes sent by a node, a second", "bytes_per_s"),
        )
        if load[key]["max"] is not None
    ]
    if error["max"] is not None:
        percents = (percent(error[key]) for key in ("mean", "max"))
        rows.append(["error in the fleet's count of itself", *percents])
    start, end = (seconds(result["measure"][key]) for key in ("from_s", "to_s"))
    return Table(f"From {start} to {end}", ["mean", "max"], rows)


def _queues(result: Figures) -> Table:
    rows = [
        [
            name,
            number(queue["served"]),
            number(queue["dropped"]),
            *(seconds(queue["delay_s"][key]) for key in ("p50", "p99", "max")),
            printable(queue["worst_host"] or UNMEASURED),
        ]
        for name, queue in result.get("queues", {}).items()
        if queue["served"] or queue["dropped"]
    ]
    return Table("Queues", ["served", "dropped", "delay p50", "p99", "max", "worst host"], rows)


def _observers(result: Figures) -> Table:
    rows = [
        [printable(f"{name}.{figure}"), UNMEASURED if value is None else f"{value:,.6g}"]
        for name, figures in result.get("observers", {}).items()
        for figure, value in figures.items()
    ]
    return Table("Observers", ["value"], rows)


def _operations(result: Figures) -> Table:
    rows = [
        [
            printable(name),
            event["do"],
            number(event["count"]),
            number(event["left_out"]),
            share(event["recall"]),
            *(seconds(event["latency_s"][key]) for key in ("p50", "p99")),
            number(event["datagrams_per_op"]),
        ]
        for name, event in events_with(result, "recall").items()
    ]
    columns = ["do", "count", "left out", "recall", "p50", "p99", "datagrams/op"]
    return Table("Operations", columns, rows)


def _queries(result: Figures) -> Table:
    counts = ("overhead", "busiest", "wrong", "false_complete")
    rows = [
        [printable(name), *(number(event[key]) for key in counts)]
        for name, event in events_with(result, "overhead").items()
    ]
    return Table(
        "Queries", ["wasted visits", "most at one node", "wrong hosts", "falsely complete"], rows
    )


def _echoes(result: Figures) -> Table:
    counts = ("checked", "wrong", "false_complete", "workload")
    rows = [
        [printable(name), share(event["complete"]), *(number(event[key]) for key in counts)]
        for name, event in events_with(result, "workload").items()
    ]
    columns = ["complete", "values checked", "wrong", "falsely complete", "most legs at one node"]
    return Table("Echoes", columns, rows)


def fault_table(result: Figures) -> Table:
    rows = [
        [
            printable(name),
            event["do"],
            seconds(event["at_s"]),
            UNMEASURED if event["do"] == "heal" else number(event["hosts"]),
            _healing(event),
            *(percent(event[key]) for key in ("worst_error", "usual_error")),
            share(event["lowest"]),
        ]
        for name, event in events_with(result, "heal_s").items()
    ]
    columns = ["do", "at", "hosts", "healed after", "worst error", "usual error", "lowest count"]
    return Table("Faults", columns, rows)


def _healing(fault: Figures) -> str:
    unhealed = fault["heal_s"] is None and fault["lowest"] is not None
    return "not healed" if unhealed else seconds(fault["heal_s"])


def _histories(result: Figures) -> Table:
    faults = ("lost_writes", "double_winners", "false_conflicts", "false_absences", "stale_reads")
    rows = [
        [
            printable(name),
            *(percent(event["refused"]), share(event["complete"])),
            *(number(event[key]) for key in faults),
        ]
        for name, event in events_with(result, "lost_writes").items()
    ]
    columns = ["refused", "complete", *(key.replace("_", " ") for key in faults)]
    return Table("Histories", columns, rows)


def _lookups(result: Figures) -> Table:
    rows = [
        [
            printable(name),
            share(event["consistent"]),
            *map(number, (*event["hops"].values(), event["stretch"]["p50"])),
        ]
        for name, event in events_with(result, "hops").items()
    ]
    return Table("Lookups", ["found the right node", "mean hops", "most", "median stretch"], rows)


def _membership(result: Figures) -> Table:
    figures = result["membership"]
    rows = [
        [label, words(value)]
        for label, words, value in (
            ("times that a healthy host was listed as failed", number, figures["false_failures"]),
            ("median time to detect a crash", seconds, figures["detect_s"]["p50"]),
            ("crashes that no node detected", number, figures["undetected"]),
        )
        if value
    ]
    return Table("Membership", ["value"], rows)


def _policies(result: Figures) -> Table:
    rows = [
        [
            printable(name),
            event["do"],
            number(event["hosts"]),
            share(event["complied"]),
            seconds(event["comply_s"]["p50"]),
            seconds(event["all_comply_s"]),
        ]
        for name, event in events_with(result, "complied").items()
    ]
    return Table("Policies", ["do", "hosts", "complied", "half after", "all after"], rows)


def _unsettled(result: Figures) -> Table:
    chances = ("measured", "simple_bound", "bound")
    rows = [
        [
            printable(name),
            number(event["operators"]),
            intervals,
            *(UNMEASURED if row[key] is None else f"{row[key]:.3g}" for key in chances),
        ]
        for name, event in events_with(result, "unsettled").items()
        for intervals, row in event["unsettled"].items()
    ]
    columns = ["operators", "intervals", "measured", "simple bound", "bound"]
    return Table("Chance of being unsettled", columns, rows)


def _standing(result: Figures) -> Table:
    rows = [
        [printable(name), *map(number, (query["updates"], *query["error"].values()))]
        for name, query in result["standing"].items()
    ]
    return Table("Standing queries", ["value updates", "mean error", "p99", "max"], rows)


def _alerts(result: Figures) -> Table:
    counts = ("crossings", "missed", "alerts", "false_alerts")
    rows = [
        [printable(name), *(number(query[key]) for key in counts), seconds(query["raise_s"]["max"])]
        for name, query in result["standing"].items()
        if "missed" in query
    ]
    return Table("Alerts", ["crossings", "missed", "raised", "false", "slowest"], rows)


def _expectations(verdicts: dict[str, Figures]) -> Table:
    rows = []
    for name, verdict in verdicts.items():
        bounds = ((">=", verdict["min"]), ("<=", verdict["max"]))
        wanted = ", ".join(f"{sign} {bound}" for sign, bound in bounds if bound is not None)
        value = UNMEASURED if verdict["value"] is None else f"{verdict['value']:.6g}"
        rows.append([printable(name), wanted, value, "met" if verdict["met"] else "MISSED"])
    return Table("Expectations", ["wanted", "measured", "verdict"], rows)
