"""`overlay top`: the fleet's totals and its busiest hosts, live.

The totals are already on the node, and cost nothing. The list asks every host, so it is fetched
less often as the fleet grows.
"""

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click
from rich.columns import Columns
from rich.console import Console, Group, JustifyMethod, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from overlay.cli.common import Output, cell, client_command, hosts, table
from overlay.client import Client
from overlay.core.errors import OverlayError

REFRESH_S = 1
HOSTS_ASKED_PER_S = 50
HOSTS_LISTED_MAX = 2000
COLUMNS = ("cpu_pct", "load1", "cores", "memory_free_gib", "memory_gib", "disk_free_gib")
BAR_WIDTH = 12
CELL_WIDTH_MAX = 40
COLUMN_GAP = 2

Snapshot = dict[str, Any]


@click.command()
@click.option("--sort", default="cpu_pct", show_default=True, metavar="ATTR", help="Highest first.")
@click.option("--where", metavar="EXPR", help="List only the hosts that match.")
@click.option("--once", is_flag=True, help="Print one reading, as into a pipe or with --json.")
@client_command
def command(client: Client, sort: str, where: str | None, once: bool) -> Output:
    """Watch the fleet's totals and its busiest hosts. Press q to quit."""
    view = View(client, sort.lower(), where)
    view.refresh()
    as_json = click.get_current_context().params["as_json"]
    if once or as_json or not (sys.stdout.isatty() and sys.stdin.isatty()):
        return Output(view.snapshot, view.lines())
    client.wait_s, client.on_slow = 0, lambda: None
    with suppress(KeyboardInterrupt):
        _watch(view)
    return Output({})


class View:
    def __init__(self, client: Client, sort: str, where: str | None) -> None:
        self.snapshot: Snapshot = {}
        self._client = client
        self._sort = sort
        self._where = where
        self._columns = list(dict.fromkeys(["name", sort, *COLUMNS]))
        self._list_due = 0.0

    def refresh(self) -> None:
        call = self._client.call
        self.snapshot |= {"status": call("GET", "status"), **call("GET", "totals")}
        if time.monotonic() >= self._list_due:
            found = call("GET", "hosts", where=self._where, limit=HOSTS_LISTED_MAX)
            found["hosts"].sort(key=self._rank, reverse=True)
            self.snapshot |= {"hosts": found["hosts"], "complete": found["complete"]}
            self._list_due = time.monotonic() + len(found["hosts"]) / HOSTS_ASKED_PER_S

    def lines(self) -> Iterator[str]:
        yield self._headline()
        yield from table(*self._totals())
        yield ""
        yield from table([column.upper() for column in self._columns], *self._rows())

    def screen(self, width: int, height: int, trouble: str) -> RenderableType:
        figures = (
            Text.assemble((f"{cell(text)} ", "dim"), (cell(value), "bold cyan"))
            for text, value in self._totals()
        )
        totals = Columns(figures, padding=(0, 3))
        notice = Text(cell(trouble or self._caveat()), "bold red")
        headline = Text.assemble((cell(self._headline()), "bold"), ("   q quits", "dim"))
        return Group(headline, totals, notice, self._listing(width, height))

    def _listing(self, width: int, height: int) -> Table:
        """Columns that do not fit are dropped from the right."""
        titles = [Text(cell(column.upper())) for column in self._columns]
        rows = [list(map(_styled, self._columns, row)) for row in self._rows()[:height]]
        listing = Table(box=None, pad_edge=False, header_style="reverse")
        for title, *cells in zip(titles, *rows, strict=True):
            needed = min(max(text.cell_len for text in (title, *cells)), CELL_WIDTH_MAX)
            if listing.columns and needed > width:
                break
            justify: JustifyMethod = "right" if listing.columns else "left"
            listing.add_column(title, justify=justify, width=needed, no_wrap=True)
            width -= needed + COLUMN_GAP
        for row in rows:
            listing.add_row(*row[: len(listing.columns)])
        return listing

    def _headline(self) -> str:
        status = self.snapshot["status"]
        size = "- hosts" if status["fleet_nodes"] is None else hosts(status["fleet_nodes"])
        return (
            f"{size} up, {cell(status['failed_nodes'])} failed, "
            f"{cell(status['left_nodes'])} left; seen from {status['name']}"
        )

    def _caveat(self) -> str:
        if self.snapshot["status"]["cut_off"]:
            return "This node is cut off from most of its fleet."
        if len(self.snapshot["hosts"]) >= HOSTS_LISTED_MAX:
            return f"Ranking a sample of {hosts(HOSTS_LISTED_MAX)}; narrow it with --where."
        return "" if self.snapshot["complete"] else "Some hosts did not answer."

    def _totals(self) -> list[tuple[str, object]]:
        """Those that are one figure: groups and rankings would fill the screen."""
        values = ((text, each["value"]) for text, each in self.snapshot["totals"].items())
        return [(text, _rounded(it)) for text, it in values if not isinstance(it, dict | list)]

    def _rows(self) -> list[list[object]]:
        return [
            [_rounded(host["attributes"].get(column)) for column in self._columns]
            for host in self.snapshot["hosts"]
        ]

    def _rank(self, host: Any) -> tuple[bool, float]:
        value = host["attributes"].get(self._sort)
        return (True, value) if isinstance(value, int | float) else (False, 0)


def _rounded(value: object) -> object:
    return round(value, 2) if isinstance(value, float) else value


def _styled(column: str, value: object) -> Text:
    if column != "cpu_pct" or not isinstance(value, int | float):
        return Text(cell(value))
    filled = round(min(max(value, 0), 100) / 100 * BAR_WIDTH)
    colour = "green" if value < 60 else "yellow" if value < 85 else "red"
    return Text.assemble(
        f"{value:.0f} ", ("━" * filled, colour), ("─" * (BAR_WIDTH - filled), "dim")
    )


def _watch(view: View) -> None:
    """A node that stops or restarts leaves the last reading on the screen."""
    console, trouble = Console(), ""
    with _single_keys() as keyboard, Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            live.update(view.screen(*console.size, trouble), refresh=True)
            pressed = select.select([keyboard], [], [], REFRESH_S)[0]
            if pressed and os.read(keyboard, 1) in (b"q", b"Q", b""):
                return
            try:
                view.refresh()
                trouble = ""
            except OverlayError as error:
                trouble = f"Not live: {error}"


@contextmanager
def _single_keys() -> Iterator[int]:
    keyboard = sys.stdin.fileno()
    usual = termios.tcgetattr(keyboard)
    tty.setcbreak(keyboard)
    try:
        yield keyboard
    finally:
        termios.tcsetattr(keyboard, termios.TCSADRAIN, usual)
