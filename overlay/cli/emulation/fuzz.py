"""`overlay fuzz`: search random mixes of faults for a broken invariant, or replay one case."""

import json
from concurrent.futures import Executor
from dataclasses import asdict
from pathlib import Path

import click

from emulator.fuzz import Failure, Outcome, check, draw, search, shrink, to_toml
from emulator.grid import JOBS_MAX, all_cores
from emulator.scenario import load
from overlay.cli.progress import progress_bar
from overlay.core.errors import InputError
from overlay.core.wording import printable, printable_lines

FORMAT = 1
SEEDS_DEFAULT = 100
SEEDS_MAX = 10_000_000
FIRST_SEED_MAX = 2**62


@click.command()
@click.option(
    "--seeds",
    "count",
    type=click.IntRange(1, SEEDS_MAX),
    metavar="N",
    help=f"How many seeds to try. Default: {SEEDS_DEFAULT}, or one with --seed.",
)
@click.option(
    "--seed",
    "first",
    type=click.IntRange(0, FIRST_SEED_MAX),
    metavar="N",
    help="The first seed. Default: 1.",
)
@click.option(
    "--jobs",
    type=click.IntRange(1, JOBS_MAX),
    metavar="N",
    help="Processes at once. Default: one a core.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write each printed scenario here, as fuzz-SEED.toml.",
)
@click.option("--replay", metavar="SCENARIO", help="Check this scenario, and draw none.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    count: int | None,
    first: int | None,
    jobs: int | None,
    out: Path | None,
    replay: str | None,
    as_json: bool,
) -> None:
    """Draw scenarios of mixed faults from seeds, and check the invariants on each.

    For each invariant that breaks, the first case is shrunk and printed as a scenario for --replay.
    The exit status is 1 if any broke, and 2 for bad input.
    """
    if replay is not None:
        if (count, first, jobs, out) != (None,) * 4:
            raise InputError("--replay checks one scenario as it is written; add only --json")
        _replay(replay, as_json)
        return
    count = count or (SEEDS_DEFAULT if first is None else 1)
    first = 1 if first is None else first
    with all_cores(jobs) as executor:
        if executor:
            _search(range(first, first + count), executor, out, as_json)


def _replay(source: str, as_json: bool) -> None:
    outcome = check(load(source))
    if as_json:
        click.echo(json.dumps({"format": FORMAT, **asdict(outcome)}, indent=2))
    elif not outcome.failure:
        click.echo(f"Every invariant held. Converged {outcome.converged_s:g} s after the faults.")
    if failure := outcome.failure:
        click.echo(printable_lines(failure.traceback), err=True, nl=False)
        raise click.ClickException(printable(str(failure)))


def _search(seeds: range, executor: Executor, out: Path | None, as_json: bool) -> None:
    if out:
        _save(out, {})  # a bad folder is refused before the work
    outcomes = _try(seeds, executor)
    failures = {seed: outcome.failure for seed, outcome in outcomes.items() if outcome.failure}
    scenarios = _shrink_firsts(failures, executor)
    slowest_s = max(outcome.converged_s or 0 for outcome in outcomes.values())
    if as_json:
        result = {
            "format": FORMAT,
            "first_seed": seeds.start,
            "seeds": len(seeds),
            "converged_s_max": slowest_s,
            "reseeded": [seed for seed, outcome in outcomes.items() if outcome.reseeded],
            "failures": [
                {"seed": seed, **asdict(failure), "scenario": scenarios.get(seed)}
                for seed, failure in failures.items()
            ],
        }
        click.echo(json.dumps(result, indent=2))
    elif failures:
        click.echo("\n".join(scenarios.values()), nl=False)
    else:
        which = f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]}"
        click.echo(f"Every invariant held on {which}. Slowest convergence: {slowest_s:g} s.")
    if out:
        _save(out, scenarios)
    if failures:
        raise click.ClickException(f"{len(failures):,} of {len(seeds):,} seeds broke an invariant")


def _try(seeds: range, executor: Executor) -> dict[int, Outcome]:
    outcomes = {}
    with progress_bar("Searching", len(seeds), "seeds") as advance:
        for seed, outcome in search(seeds, executor):
            outcomes[seed] = outcome
            advance(len(outcomes))
            if outcome.failure:
                click.echo(printable(f"Seed {seed}: {outcome.failure}"), err=True)
    return outcomes


def _shrink_firsts(failures: dict[int, Failure], executor: Executor) -> dict[int, str]:
    """For the first seed that broke each invariant, the text of a small scenario."""
    firsts = {failure.invariant: seed for seed, failure in reversed(failures.items())}
    shrinking = {
        seed: executor.submit(shrink, draw(seed), failures[seed])
        for seed in sorted(firsts.values())
    }
    scenarios = {}
    for seed, future in shrinking.items():
        click.echo(f"Shrinking seed {seed}.", err=True)
        case, failure = future.result()
        replay = f"Save as fuzz-{seed}.toml; then: overlay fuzz --replay fuzz-{seed}.toml"
        scenarios[seed] = f"# {printable(str(failure))}\n# {replay}\n{to_toml(case)}"
    return scenarios


def _save(out: Path, scenarios: dict[int, str]) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        for seed, text in scenarios.items():
            (out / f"fuzz-{seed}.toml").write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}; choose another folder for --out") from None
