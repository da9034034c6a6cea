"""The one place that tunes Python's garbage collector, with a threshold for each kind of work."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

COMMAND = (50_000,)
"""Imports make many objects and little garbage, so the usual threshold only rescans them."""
NODE = (700,)
"""Python 3.11's default. A node runs for months, so its garbage must not pile up."""
EMULATION = (50_000, 20, 20)
"""Reference counts free most of what a run allocates, so collections only rescan the fleet."""
SOLVER = (500_000,)
"""A large model is many objects that all stay alive."""


@contextmanager
def tuned_for(thresholds: tuple[int, ...]) -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(*thresholds)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def skip_at_exit() -> None:
    """Leave the heap to the system, which frees it faster than a last collection can."""
    atexit.register(gc.freeze)


def run_at_exit() -> None:
    """Undo `skip_at_exit`. Only that last collection flushes files that were left open."""
    atexit.unregister(gc.freeze)
