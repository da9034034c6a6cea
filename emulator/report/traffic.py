"""What a run's traffic was made of, and why its busiest nodes were busy."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from pathlib import Path

from emulator.observers.raw import from_text
from emulator.report.chart import COLORS, TIME, Axis, Chart, Color, Series
from emulator.report.page import Block, Fold, Grid, Link, Panels, Text
from emulator.report.series import by_rank, ranked_loads, rows
from emulator.report.summary import UNMEASURED, Figures, number
from overlay.core.wording import printable

BUSIEST_SHOWN = 5
OTHERS = "other kinds"

Row = dict[str, str]


def traffic_blocks(folder: Path, result: Figures) -> Iterator[Block]:
    start_s, end_s = (
        result["measure"]["from_s"],
        min(result["measure"]["to_s"], result["virtual_s"]),
    )
    palette = _Palette()
    if end_s > start_s:
        yield from _hotspots(folder, start_s, end_s, palette)
    if stack := _stack(list(rows(folder / "traffic.csv")), "datagrams", palette):
        yield Chart(
            "All traffic, by kind", TIME, Axis("datagrams sent a second"), stack, timed=True
        )
    if end_s > start_s:
        yield Panels(list(_ranked(folder, end_s - start_s)))


class _Palette:
    """Gives a kind one color in all charts, for as long as there are enough."""

    def __init__(self) -> None:
        self._given: dict[str, Color] = {}

    def choose(self, kinds: list[str]) -> dict[str, Color]:
        chosen: dict[str, Color] = {}
        for kind in sorted(kinds, key=lambda kind: kind not in self._given):
            free = [each for each in COLORS[:-1] if each not in chosen.values()]
            unused = [each for each in free if each not in self._given.values()]
            usual = self._given.get(kind)
            chosen[kind] = usual if usual and usual in free else (unused or free)[0]
        self._given = chosen | self._given
        return {kind: chosen[kind] for kind in kinds} | {OTHERS: COLORS[-1]}


def _hotspots(folder: Path, start_s: float, end_s: float, palette: _Palette) -> Iterator[Block]:
    hosts = list(rows(folder / "nodes.csv"))
    busiest = nlargest(BUSIEST_SHOWN, hosts, key=lambda host: int(host["window_received"]))
    peaks = nlargest(1, hosts, key=lambda host: int(host.get("window_peak", 0)))
    busiest += [host for host in peaks if host not in busiest and "window_peak" in host]
    followed: dict[str, list[Row]] = {host["name"]: [] for host in busiest}
    for row in rows(folder / "hotspots.csv"):
        followed.get(row["node"], []).append(row)
    table, folds = [], []
    for rank, host in enumerate(busiest):
        name, seen = printable(from_text(host["name"])), followed[host["name"]]
        within = [
            row for row in seen if start_s < float(row["to_s"]) and float(row["from_s"]) < end_s
        ]
        table.append(
            [
                Link(name, f"#busy-{rank}") if seen else name,
                number(int(host["window_received"]) / (end_s - start_s)),
                number(int(host["window_peak"])) if "window_peak" in host else UNMEASURED,
                _role(within),
                _main_kinds(within),
            ]
        )
        if seen:
            chart = Chart(
                f"What {name} received, by kind",
                TIME,
                Axis("datagrams a second"),
                _stack(seen, "received", palette),
                "A time when it was not among the busiest shows as one flat step at its mean, or "
                "before the window as a gap.",
                timed=True,
            )
            folds.append(Fold(name, [chart], f"busy-{rank}", open=not rank))
    columns = ["received a second", "busiest second", "role in the tree", "mostly"]
    yield Text(
        "The nodes that received most within the window, and the one with the busiest second."
    )
    yield Grid("Busiest nodes", columns, table)
    yield from folds


def _role(seen: list[Row]) -> str:
    """The role in which it received most."""
    roles = _totals(seen, "role", "received")
    if not roles:
        return UNMEASURED
    role = max(roles, key=roles.__getitem__)
    children = max(int(row["children"]) for row in seen if row["role"] == role)
    words = f"{role}, up to {children:,} children" if children else role
    return words + "".join(f"; at times {other}" for other in roles.keys() & {"root"} - {role})


def _main_kinds(seen: list[Row]) -> str:
    kinds = _totals(seen, "kind", "received")
    shares = (f"{printable(kind)} {n / kinds.total():.0%}" for kind, n in kinds.most_common(2))
    return ", ".join(shares) or UNMEASURED


def _totals(seen: Iterable[Row], by: str, column: str) -> Counter[str]:
    totals: Counter[str] = Counter()
    for row in seen:
        totals[row[by]] += int(row[column])
    return totals


def _stack(seen: list[Row], column: str, palette: _Palette) -> list[Series]:
    """The rate of each of the main kinds, in steps."""
    totals = _totals(seen, "kind", column)
    colors = palette.choose([kind for kind, _ in totals.most_common(len(COLORS) - 1)])
    rates: defaultdict[float, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in seen:
        from_s, to_s = float(row["from_s"]), float(row["to_s"])
        kind = row["kind"] if row["kind"] in colors else OTHERS
        rates[from_s][kind] += int(row[column]) / (to_s - from_s)
        rates.setdefault(to_s, defaultdict(float))  # zero, unless another interval follows
    times = sorted(rates)
    return [
        Series(printable(kind), times, [round(rates[at][kind], 2) for at in times], "stack", color)
        for kind, color in colors.items()
        if kind in totals or len(totals) >= len(colors)
    ]


def _ranked(folder: Path, window_s: float) -> Iterator[Chart]:
    loads, ranks = ranked_loads(folder), Axis("nodes, busiest first", log=True)
    received, sent = (
        [count / window_s for count in loads[f"window_{way}"]] for way in ("received", "sent")
    )
    yield Chart(
        "Load by node",
        ranks,
        Axis("datagrams a second"),
        [by_rank("received", received, "blue"), by_rank("sent", sent, "orange", dashed=True)],
        "Within the window. A flat curve is an even load, and a peak on the left is a hotspot.",
    )
    if any(loads["queries"]):
        queries = [by_rank("queries", loads["queries"], "blue")]
        yield Chart("Queries by node", ranks, Axis("queries handled"), queries, "In the whole run.")
