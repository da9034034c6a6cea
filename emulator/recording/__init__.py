"""Captures a real fleet as a scenario. docs/guides/recording.md is its manual.

It uses only a node's HTTP API, through `overlay.client`. Wherever the scenario is not a true copy
of the fleet, a note at its top says so.
"""

from collections.abc import Callable
from pathlib import Path

from emulator.recording.delays import measure_delays
from emulator.recording.history import History, watch
from emulator.recording.writing import Destination, Recording, write_recording
from overlay.client import Client
from overlay.core.errors import InputError, NotFound, OverlayError

__all__ = ["Recording", "record"]

LENGTH_S = 30.0
SAMPLES_MAX = 10_000
PERIOD_MIN_S = 0.1


def record(
    target: str | Path,
    client: Client | None = None,
    length_s: float = LENGTH_S,
    period_s: float | None = None,
    progress: Callable[[str, float], object] = lambda _stage, _share: None,
) -> Recording:
    """Watch the fleet, measure its delays, and write a new file `NAME.toml`, or a folder.

    Ctrl-C, or the loss of the node, cuts a stage short and keeps what it has gathered.
    """
    period_s = _period_s(length_s, period_s)
    destination = Destination.reserve(Path(target))
    client = client or Client()
    try:
        settings = client.call("GET", "settings")
    except NotFound:
        raise OverlayError("this node is too old to record its fleet; upgrade it") from None
    standing = client.call("GET", "standing")["queries"]
    registered = [each["query"] for each in standing if each["state"] == "registered"]
    history = History()
    watch(client, history, length_s, period_s, lambda share: progress("Watching", share))
    delays = measure_delays(client, history, lambda share: progress("Measuring delays", share))
    return write_recording(destination, history, delays, settings, registered)


def _period_s(length_s: float, given_s: float | None) -> float:
    """By default a sample every 2 s, or 1,000 in a long recording."""
    if given_s is None:
        return max(2.0, length_s / 1000)
    if given_s < (least_s := max(PERIOD_MIN_S, length_s / SAMPLES_MAX)):
        raise InputError(f"--every: too often for a recording this long; give {least_s:g}s or more")
    return given_s
