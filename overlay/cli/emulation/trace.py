"""The `--trace` options of `overlay run`."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from emulator.trace import Trace
from overlay.expr import parse
from overlay.files.duration import parse_duration


def trace_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and gives the command their meaning as `trace`."""

    @click.option(
        "--trace",
        "file",
        type=click.Path(dir_okay=False, readable=False, path_type=Path),
        metavar="FILE",
        help="Write the decoded messages here, as JSON lines.",
    )
    @click.option("--trace-nodes", multiple=True, metavar="A,B", help="Only those of these hosts.")
    @click.option("--trace-where", metavar="EXPR", help="Only those of the hosts that match.")
    @click.option("--trace-from", type=parse_duration, metavar="TIME", help="Only from this time.")
    @click.option("--trace-to", type=parse_duration, metavar="TIME", help="Only before this time.")
    @click.option(
        "--trace-kinds", multiple=True, metavar="A,B", help="Only these, as in tree,dht.Write."
    )
    @wraps(command)
    def with_trace(
        file: Path | None,
        trace_nodes: tuple[str, ...],
        trace_where: str | None,
        trace_from: int | None,
        trace_to: int | None,
        trace_kinds: tuple[str, ...],
        **others: Any,
    ) -> None:
        trace = None
        # With its file name left out, `--trace` would take the next flag for one.
        if file and not str(file).startswith("-"):
            where = None if trace_where is None else parse(trace_where)
            trace = Trace(
                file, _split(trace_nodes), where, trace_from or 0, trace_to, _split(trace_kinds)
            )
        elif file or trace_nodes or trace_kinds or {trace_where, trace_from, trace_to} != {None}:
            raise click.UsageError("say where to write the trace, as in --trace trace.jsonl")
        command(trace=trace, **others)

    return with_trace


def _split(lists: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(item.strip() for text in lists for item in text.split(",") if item.strip())
