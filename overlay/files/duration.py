"""Durations as users write them: a number of seconds, or text with a unit."""

import math
import re

from overlay.core.runtime import MILLISECOND, SECOND, Duration, Period
from overlay.core.wording import quote

_UNITS = {
    "us": 1,
    "ms": MILLISECOND,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
    "d": 86400 * SECOND,
}
_DURATION = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(us|ms|s|m|h|d)?\s*")


def parse_duration(value: object) -> Duration:
    """Microseconds from a number of seconds, or from text such as "250ms"."""
    microseconds = math.nan
    if isinstance(value, str) and (match := _DURATION.fullmatch(value)):
        microseconds = float(match[1]) * _UNITS[match[2] or "s"]
    elif isinstance(value, int | float) and not isinstance(value, bool):
        microseconds = value * SECOND
    if not 0 <= microseconds < 2**63:
        raise ValueError(
            f"{quote(value)} is not a duration; write a number of seconds, zero or more, "
            'or text such as "250ms", "30s", "5m" or "48h"'
        )
    return Duration(round(microseconds))


def decode_hook(kind: type, value: object) -> object:
    """For msgspec: builds a Duration, or any other type that takes one argument, such as a Path."""
    if kind is Period:
        if (period := parse_duration(value)) < MILLISECOND:
            raise ValueError(f"{quote(value)} is too short; write 1ms or more")
        return Period(period)
    return parse_duration(value) if kind is Duration else kind(value)
