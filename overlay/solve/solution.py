"""What solving gives, and its form as JSON."""

from typing import Any, NamedTuple

from msgspec import Struct

from overlay.solve.language import Place
from overlay.solve.placement import Move, Placement


class Constraint(NamedTuple):
    """One that is broken, or that conflicts with others."""

    message: str
    text: str | None = None
    """As the model has it."""
    line: int | None = None
    column: int | None = None

    @classmethod
    def at(cls, place: Place, message: str) -> "Constraint":
        return cls(message, place.text, place.line, place.column)

    def __str__(self) -> str:
        return self.message


class Solution(Struct, frozen=True):
    status: str
    """`optimal`, `feasible`, `infeasible` or `unknown`."""
    objective: int | None = None
    values: dict[str, Any] | None = None
    """As JSON; None unless the status is `optimal` or `feasible`."""
    bound: int | None = None
    """No solution has a better objective."""
    changes: int | None = None
    """From the previous solution."""
    reason: str | None = None
    """Why the search ended without a proof."""
    conflict: list[Constraint] = []
    hosts: dict[str, str] = {}
    """The name of the host at each path."""
    placement: Placement = Placement({}, [])
    moves: list[Move] = []

    def document(self) -> dict[str, Any]:
        """What `overlay solve --json` prints."""
        where_known = {"bound": self.bound, "changes": self.changes, "reason": self.reason}
        where_any = {
            "conflict": [each._asdict() for each in self.conflict],
            "hosts": self.hosts,
            "roles": self.placement.roles,
            "moves": [each._asdict() for each in self.moves],
        }
        return {
            "status": self.status,
            "objective": self.objective,
            "values": self.values,
            **{key: value for key, value in where_known.items() if value is not None},
            **{key: value for key, value in where_any.items() if value},
        }
