"""`overlay fuzz`: search random mixes of faults for a broken invariant, or replay one case."""

import json
from collections import Counter
from concurrent.futures import Executor
from dataclasses import asdict
from pathlib import Path

import click

from emulator.fuzz import Failure, Invariant, Outcome, check, draw, search, shrink, to_toml
from emulator.grid import JOBS_MAX, all_cores
from emulator.scenario import load
from overlay.cli.progress import progress_bar
from overlay.core.errors import InputError
from overlay.core.wording import printable, printable_lines

FORMAT = 2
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
    help="Also write each printed scenario here, as fuzz-SEED-INVARIANT.toml.",
)
@click.option("--no-shrink", is_flag=True, help="Name the failures, and print no scenarios.")
@click.option("--replay", metavar="SCENARIO", help="Check this scenario, and draw none.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    count: int | None,
    first: int | None,
    jobs: int | None,
    out: Path | None,
    no_shrink: bool,
    replay: str | None,
    as_json: bool,
) -> None:
    """Draw scenarios of mixed faults from seeds, and check the invariants on each.

    For each invariant that breaks, the first case is shrunk and printed as a scenario for --replay.
    The exit status is 1 if any broke, and 2 for bad input.
    """
    if replay is not None:
        if (count, first, jobs, out) != (None,) * 4 or no_shrink:
            raise InputError("--replay checks one scenario as it is written; add only --json")
        _replay(replay, as_json)
        return
    count = count or (SEEDS_DEFAULT if first is None else 1)
    first = 1 if first is None else first
    with all_cores(jobs) as executor:
        if executor:
            _search(range(first, first + count), executor, out, not no_shrink, as_json)


def _replay(source: str, as_json: bool) -> None:
    outcome = check(load(source))
    if as_json:
        click.echo(json.dumps({"format": FORMAT, **asdict(outcome)}, indent=2))
    elif not outcome.failure:
        click.echo(f"Every invariant held. Converged {outcome.converged_s:g} s after the faults.")
    if failures := outcome.failures:
        click.echo(
            printable_lines("".join(each.traceback for each in failures)), err=True, nl=False
        )
        raise click.ClickException("\n".join(printable(str(each)) for each in failures))


def _search(
    seeds: range, executor: Executor, out: Path | None, shrinks: bool, as_json: bool
) -> None:
    if out:
        _save(out, {})  # a bad folder is refused before the work
    outcomes = _try(seeds, executor)
    failures = [(seed, each) for seed, outcome in outcomes.items() for each in outcome.failures]
    broken = dict(Counter(failure.invariant for _, failure in failures).most_common())
    scenarios = _shrink_firsts(failures if shrinks else [], executor)
    slowest_s = max(outcome.converged_s or 0 for outcome in outcomes.values())
    if as_json:
        result = {
            "format": FORMAT,
            "first_seed": seeds.start,
            "seeds": len(seeds),
            "converged_s_max": slowest_s,
            "apart": [seed for seed, outcome in outcomes.items() if outcome.apart],
            "broken": broken,
            "failures": [
                {"seed": seed, **asdict(failure), "scenario": scenarios.get(_file(seed, failure))}
                for seed, failure in failures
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
        failed = sum(bool(outcome.failures) for outcome in outcomes.values())
        counts = ", ".join(f"{invariant} on {count:,}" for invariant, count in broken.items())
        raise click.ClickException(
            f"{failed:,} of {len(seeds):,} seeds broke an invariant: {counts}"
        )


def _try(seeds: range, executor: Executor) -> dict[int, Outcome]:
    outcomes = {}
    with progress_bar("Searching", len(seeds), "seeds") as advance:
        for seed, outcome in search(seeds, executor):
            outcomes[seed] = outcome
            advance(len(outcomes))
            for failure in outcome.failures:
                click.echo(printable(f"Seed {seed}: {failure}"), err=True)
    return outcomes


def _shrink_firsts(failures: list[tuple[int, Failure]], executor: Executor) -> dict[str, str]:
    """For the first seed that broke each invariant, the text of a small scenario, by file name."""
    firsts: dict[Invariant, tuple[int, Failure]] = {}
    for seed, failure in failures:
        firsts.setdefault(failure.invariant, (seed, failure))
    shrinking = [
        (seed, each, executor.submit(shrink, draw(seed), each)) for seed, each in firsts.values()
    ]
    scenarios = {}
    for seed, found, future in shrinking:
        click.echo(f"Shrinking seed {seed}, for {found.invariant}.", err=True)
        (case, failure), file = future.result(), _file(seed, found)
        replay = f"Save as {file}; then: overlay fuzz --replay {file}"
        scenarios[file] = f"# {printable(str(failure))}\n# {replay}\n{to_toml(case)}"
    return scenarios


def _file(seed: int, failure: Failure) -> str:
    return f"fuzz-{seed}-{failure.invariant}.toml"


def _save(out: Path, scenarios: dict[str, str]) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        for file, text in scenarios.items():
            (out / file).write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}; choose another folder for --out") from None
