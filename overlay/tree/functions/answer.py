"""What a question about the fleet returns."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Answer:
    value: Any
    """None if no host has the attribute."""
    nodes: int
    """Hosts whose values are in it."""
    excluded: int
    age_s: float
    """The age of its oldest sample."""
    complete: bool
    standing: bool = False
    """Whether the node held it already, and so asked nobody."""
    note: str | None = None
    """Why there is no value."""
    error_max: float | None = None
    """With a tolerance or an alert, the most that filters can be hiding, whatever the data."""
    alert: Literal["raised", "clear"] | None = None
