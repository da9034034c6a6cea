"""The invariants that a run's own observers judge: histories, false failures and completeness."""

from collections.abc import Iterator

from emulator.fuzz.checkers import Failure, Invariant, Stage
from emulator.fuzz.checkers.counts import Counts
from emulator.fuzz.checkers.searches import Searches
from emulator.run import Result

_OF_VIOLATION: dict[str, Invariant] = {
    "lost_write": "no-lost-write",
    "double_winner": "one-winner",
    "false_conflict": "no-false-conflict",
    "false_absence": "no-false-absence",
    "stale_read": "no-stale-read",
}
_OF_ONE_FLEET = ("double_winner", "false_conflict", "false_absence", "stale_read")


def failures_in(result: Result, stage: Stage, founded_anew_s: float) -> Iterator[Failure]:
    """Those that the result only counts are dated at the run's end."""
    violations = result["violations"]
    # A fleet that was founded anew knows neither the old voters nor the old records.
    anew = [each for each in violations if each["at_s"] >= founded_anew_s]
    excused = {(each["key"], each["at_s"]) for each in anew if each["kind"] in _OF_ONE_FLEET}
    for violation in violations:
        if (violation["key"], violation["at_s"]) in excused:
            continue
        detail = f"{violation['key']}: {violation['detail']}"
        yield Failure(_OF_VIOLATION[violation["kind"]], violation["at_s"], detail)
    if not stage.has_steady_hosts:
        return
    end_s, settings = result["virtual_s"], stage.fleet.settings
    if times := result["membership"]["false_failures"]:
        detail = f"healthy hosts were declared failed ({times} in false_failures.csv)"
        yield Failure("no-false-failure", end_s, detail)
    promised = {"find": Searches.applies(settings), "aggregate": Counts.applies(settings)}
    for name, event in result["events"].items():
        if promised.get(event["do"]) and (times := event["false_complete"]):
            detail = f"complete answers to {name} lack a steady host ({times} in operations.jsonl)"
            yield Failure("no-false-complete", end_s, detail)
