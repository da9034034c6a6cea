"""A grid of settings times seeds, with confidence intervals.

docs/reference/emulator/sweeps.md is its manual.

Each run's result is stored as it ends, so an interrupted sweep continues where it stopped. It
imports the scenario, the grid of runs and the report.
"""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import nullcontext
from pathlib import Path

from emulator.grid import local_cores
from emulator.sweep.axes import Axis, as_toml
from emulator.sweep.outcome import Outcome
from emulator.sweep.plan import Sweep
from overlay.core.errors import InputError

__all__ = ["Outcome", "sweep"]


def sweep(
    scenario: str | Path,
    vary: Mapping[str, Iterable[object]],
    seeds: int = 1,
    *,
    fixed: Mapping[str, object] = {},
    out: str | Path | None = None,
    executor: Executor | None = None,
) -> Outcome:
    """Run every combination of `vary` on each seed, as `overlay sweep` does.

    Runs have processes of their own, so a script must call this under `if __name__ == "__main__"`.
    """
    for key, values in vary.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"{key}: give a list of values to vary, or move it to `fixed`")
    axes = [Axis.of(key, values) for key, values in vary.items()]
    overrides = [f"{key}={as_toml(key, value)}" for key, value in fixed.items()]
    planned = Sweep(str(scenario), axes, seeds, overrides, None if out is None else Path(out))
    with nullcontext(executor) if executor else local_cores() as workers:
        return planned.conduct(workers)
