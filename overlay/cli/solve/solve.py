"""`overlay solve`: find a configuration that satisfies a ConfSolve model, or check one.

The solver is an extra, so nothing of `overlay.solve` is imported until the command runs.
"""

import json
import os
import re
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

import click

from overlay.cli.common import json_option, show, state_dir_option, warn
from overlay.cli.solve.hosts import HostSources
from overlay.core import collector
from overlay.core.attributes import parse_assignment
from overlay.core.errors import InputError, OverlayError
from overlay.core.runtime import SECOND
from overlay.core.wording import quote
from overlay.files.duration import parse_duration
from overlay.loading.optional import require_extra

WORKERS_MAX = 256

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


@click.command()
@click.argument("model", type=_FILE)
@click.option("--params", "--parameters", type=_FILE, help="The model's parameters, as JSON.")
@click.option(
    "--previous", type=_FILE, help="An earlier solution, to change as little as possible."
)
@click.option("--verify", type=_FILE, help="Check this configuration, and solve nothing.")
@click.option(
    "--time-limit",
    type=parse_duration,
    default="30s",
    show_default=True,
    metavar="T",
    help="Then give the best so far, as Ctrl-C does.",
)
@click.option(
    "--hosts",
    multiple=True,
    metavar="CLASS=EXPR",
    help="Fill a class with the hosts that match. Repeat it for other classes.",
)
@click.option(
    "--inventory",
    multiple=True,
    metavar="[CLASS=]FILE",
    help="Fill a class from a CSV file; or with no class, have --hosts select from the file.",
)
@click.option(
    "--default",
    "defaults",
    multiple=True,
    metavar="ATTR=VALUE",
    help="For the hosts that lack this attribute.",
)
@click.option("--out", type=_FILE, help="Save the solution as JSON, if there is one.")
@click.option("--policy", type=_FILE, help="Write a policy that gives each host its roles.")
@click.option(
    "--attribute",
    default="roles",
    show_default=True,
    metavar="NAME",
    help="The attribute that the policy sets.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, WORKERS_MAX),
    metavar="N",
    help="The solver's threads. By default, it chooses.",
)
@json_option
@state_dir_option
def command(
    model: Path,
    params: Path | None,
    previous: Path | None,
    verify: Path | None,
    time_limit: int,
    hosts: tuple[str, ...],
    inventory: tuple[str, ...],
    defaults: tuple[str, ...],
    out: Path | None,
    policy: Path | None,
    attribute: str,
    workers: int | None,
    as_json: bool,
    state_dir: Path | None,
) -> None:
    """Find a configuration that satisfies MODEL, which is in the ConfSolve language."""
    started = time.monotonic()
    require_extra("solve", "`overlay solve`")
    click.get_current_context().with_resource(collector.tuned_for(collector.SOLVER))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start threads that only spin
    from overlay.cli.solve.output import Watch, solution_output, verification_output
    from overlay.solve import Problem, read_program

    if verify and (out or policy):
        raise InputError("--verify writes nothing; leave out --out and --policy")
    if policy and not (hosts or inventory):
        raise InputError("a policy needs real hosts; add --hosts CLASS=EXPR or --inventory")
    if attribute.lower() == "name" or not re.fullmatch(r"[^\W\d][\w.]{0,63}", attribute):
        raise InputError(f"--attribute {quote(attribute)}: write a word other than `name`")
    sources = HostSources(hosts, inventory, state_dir)
    _check_destinations(out, policy, inputs=[model, params, *sources.files])
    problem = Problem(
        read_program(model),
        parameters=params,
        hosts=sources.read(),
        defaults=dict(map(parse_assignment, defaults)),
        previous=previous,
    )
    verification = problem.verify(verify) if verify else None
    for warning in [*sources.warnings, *problem.warnings]:
        warn(warning)
    if verification:
        return show(verification_output(verification), as_json)

    started += sources.waited_s
    with Watch(started) as watch:
        left_s = max(0.0, started + time_limit / SECOND - time.monotonic())
        solution = problem.solve(left_s, progress=watch.note, stop=watch.stop, workers=workers)
    show(solution_output(solution), as_json)
    if out:
        _write(out, json.dumps(solution.document(), indent=2) + "\n")
    if policy:
        _write(policy, solution.placement.policy(_policy_name(policy), attribute))


def _policy_name(path: Path) -> str:
    return re.sub(r"[^\w.-]+", "-", path.stem).lstrip(".-")[:64] or "placement"


def _check_destinations(*outputs: Path | None, inputs: Iterable[Path | None]) -> None:
    """Before the search, which may be long."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        real = os.path.realpath(path)
        if real in taken:
            raise InputError(f"{path}: this run has another use for that file; choose a new name")
        if os.path.exists(path) and not os.path.isfile(path):
            raise InputError(f"{path}: not a regular file; name one")
        if not os.access(os.path.dirname(real), os.W_OK):
            raise InputError(f"{path}: its directory is missing or cannot be written to")
        taken.add(real)


def _write(path: Path, text: str) -> None:
    """At one stroke, as the file is often the only copy of the previous solution."""
    target = path.resolve()
    draft = target.with_name(f".overlay-{os.getpid()}~")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text)
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OverlayError(f"{path}: {error.strerror}; it is as it was") from None
