"""A run's folder: its result, in any format so far, and the scenario that repeats it."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from emulator.scenario import Scenario
from overlay import __version__
from overlay.core.errors import InputError

FORMAT = 2
"""The version of the result and of the raw files."""
RESULT, REPORT = "result.json", "report.html"
SCENARIOS = "scenario.toml", "scenario.resolved.toml"
"""The second is used if the folder has a scenario.toml of the user's own."""
_HEADER = "# Written by Overlay"

Result = dict[str, Any]


def begin_folder(folder: Path, scenario: Scenario) -> None:
    """Clear what was derived from the raw files of an earlier run, and save the scenario."""
    import tomlkit  # slow to import

    folder.mkdir(parents=True, exist_ok=True)
    for name in (RESULT, REPORT):
        (folder / name).unlink(missing_ok=True)
    while earlier := scenario_file(folder):
        earlier.unlink()
    free = [folder / name for name in SCENARIOS if not (folder / name).exists()]
    if scenario.source and free:
        header = f"{_HEADER} {__version__}. `overlay run` repeats the run from this file.\n"
        text = header + tomlkit.dumps(scenario.source.resolved)
        free[0].write_text(text, "utf-8", errors="replace")  # a file's name need not be UTF-8


def scenario_file(folder: Path) -> Path | None:
    for path in (folder / name for name in SCENARIOS):
        if path.is_file() and path.read_bytes().startswith(_HEADER.encode()):
            return path
    return None


def write_result(folder: Path, result: Result) -> None:
    (folder / RESULT).write_text(json.dumps(result, indent=2) + "\n", "utf-8")


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turn what goes wrong over a folder's damaged files into an error for the user."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or folder}: {error.strerror}") from None
    except (
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        ArithmeticError,
        csv.Error,
    ) as error:
        cause = f"a file is not as Overlay wrote it ({type(error).__name__}: {error})"
        raise InputError(f"{folder}: {cause}; repeat the run") from None


def read_document(path: Path, newest: int) -> dict[str, Any]:
    """A JSON file of ours, in a `format` from 1 to `newest`."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}; repeat the run") from None
    version = document.get("format") if isinstance(document, dict) else None
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path}: it has no `format`, so Overlay did not write it")
    if version > newest:
        raise InputError(f"{path}: format {version} is from a later release; upgrade Overlay")
    return dict(document)


def read_result(folder: Path) -> Result:
    return upgraded(read_document(folder / RESULT, FORMAT))


def upgraded(result: Result) -> Result:
    """With today's keys. What an earlier format did not measure is None, and `format` stays."""
    if result["format"] > 1:
        return result
    load = result["load"]
    events = {name: _unmeasured(event) | event for name, event in result["events"].items()}
    return result | {
        "version": None,
        "overrides": None,
        "seeds": "live",
        "churn": None,
        "tree": result["tree"] | {"age_s": dict.fromkeys(("p50", "p99", "max"))},
        "membership": {
            "false_failures": None,
            "detect_s": dict.fromkeys(("p50", "p99", "max")),
            "undetected": None,
        },
        "load": load | {"received_per_s": load["received_per_s"] | {"peak": None}, "by_kind": {}},
        "events": events,
        "violations": [],
    }


def _unmeasured(event: dict[str, Any]) -> dict[str, None]:
    if "heal_s" in event:
        return dict.fromkeys(("hosts", "worst_error", "usual_error"))
    return dict.fromkeys(("complete", "false_complete")) if "wrong" in event else {}
