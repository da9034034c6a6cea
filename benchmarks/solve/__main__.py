"""Time and peak memory of the whole `overlay solve` command: `python -m benchmarks.solve`.

Each model runs in a process of its own, and its answer is checked here. Prints a JSON line for
each, and exits 1 if any answer is wrong or misses its target. Use a quiet machine.

Where CP-SAT is needed it runs in a second process. CPU time is that of both, and peak memory that
of the larger.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import click

from benchmarks.solve.models import Case, WrongAnswer, cases, require

INSTANCES = Path(__file__).resolve().parents[3] / "shared/data/packing"
OVERLAY = [sys.executable, "-m", "overlay"]
MEMORY_MAX_MB = 1000
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


def judge(case: Case, answer: dict[str, Any]) -> None:
    require(answer["status"] in ("optimal", "feasible"), "no solution")
    objective = case.check(answer["values"])
    if objective is not None:
        require(objective == answer["objective"], f"the objective is really {objective}")
        require(answer["status"] != "optimal" or objective == case.optimum, "not the optimum")
        require(objective <= case.objective_max, f"objective over {case.objective_max}")


def measure(case: Case, directory: Path, time_limit_s: float) -> dict[str, Any]:
    model = directory / f"{case.name}.csm"
    model.write_text(case.text)
    command = [*OVERLAY, "solve", model, "--json", "--time-limit", f"{time_limit_s:g}s"]
    with tempfile.TemporaryFile("w+") as errors:
        began_s = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
            output = process.stdout.read()
            _, _, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - began_s
        errors.seek(0)
        if not output:
            return {"model": case.name, "missed": errors.read().strip()[-500:] or "no output"}
    answer, peak_mb = json.loads(output), usage.ru_maxrss * MAXRSS_BYTES / 1e6
    row = {
        "model": case.name,
        "wall_s": round(wall_s, 2),
        "cpu_s": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_mb": round(peak_mb),
        "status": answer["status"],
    }
    if case.optimum is not None:
        row |= {
            "objective": answer["objective"],
            "target": case.objective_max,
            "optimum": case.optimum,
        }
    try:
        judge(case, answer)
        require(wall_s <= (case.seconds_max or wall_s), f"over {case.seconds_max} s")
        require(peak_mb <= MEMORY_MAX_MB, f"over {MEMORY_MAX_MB} MB")
    except WrongAnswer as miss:
        row["missed"] = str(miss)
    return row


@click.command(help=__doc__)
@click.option("--only", default="*", help="Run the models whose names match, such as 'slides-*'.")
@click.option("--time-limit", default=55.0, show_default=True, help="Seconds for each search.")
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="Save models here.")
def main(only: str, time_limit: float, keep: Path | None) -> None:
    if not INSTANCES.exists():
        click.echo(f"Skipping the packing instances: {INSTANCES} is absent.", err=True)
    chosen = [case for case in cases(INSTANCES) if fnmatch(case.name, only)]
    if not chosen:
        raise click.BadParameter("no model has such a name", param_hint="--only")
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        directory = keep or Path(scratch)
        directory.mkdir(parents=True, exist_ok=True)
        for case in chosen:
            row = measure(case, directory, time_limit)
            click.echo(json.dumps(row))
            missed |= "missed" in row
    sys.exit(missed)


if __name__ == "__main__":
    main()
