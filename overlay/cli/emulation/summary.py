"""Prints the summary of a run, or of an experiment."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from emulator.report.summary import Summary


def show(summary: Summary) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # only a terminal has a width to wrap at
    console.print(summary.title, style="bold")
    if summary.partial_notice:
        console.print(summary.partial_notice, style="yellow")
    if summary.headlines:
        console.print()
    for title, value, detail in summary.headlines:
        console.print(
            Text.assemble(f"{title:<26}", (f"{value:>8}  ", "bold cyan"), (detail, "dim"))
        )
    for title, columns, rows in summary.tables:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        table.add_column(title, overflow="fold")
        for column in columns:
            table.add_column(column, justify="right", overflow="fold")
        for row in rows:
            table.add_row(*row, style="bold red" if row[0] in summary.missed else None)
        console.print()
        console.print(table)
    console.print()
    console.print(summary.footer, style="dim")
