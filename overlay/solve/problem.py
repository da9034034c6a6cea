"""A model with its inputs, ready to be solved or to judge a configuration.

No solution leaves here until the plain evaluator, which shares nothing with the solver, accepts it.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from overlay.core.attributes import Value
from overlay.core.errors import InputError, OverlayError
from overlay.core.wording import quote, suggest
from overlay.solve import language
from overlay.solve.hosts import HostClass, Hosts
from overlay.solve.language import Configuration, Document, Model, Program
from overlay.solve.language.documents import as_document
from overlay.solve.language.world import SetOf, domain
from overlay.solve.placement import Placement, find_placement, host_names
from overlay.solve.saved import Saved
from overlay.solve.solution import Constraint, Solution

if TYPE_CHECKING:
    from overlay.solve.compiler import Progress

TIME_LIMIT_S = 30.0

Data: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Solution
"""A JSON file, or what it would hold."""


class Verification(NamedTuple):
    violations: list[Constraint]
    objective: int | None
    truncated: bool = False
    """Whether there are more violations than these."""

    @property
    def valid(self) -> bool:
        return not self.violations


class Problem:
    """`hosts` fills classes, each by its name. `defaults` stand in for missing attributes."""

    def __init__(
        self,
        model: str | os.PathLike[str] | Program,
        *,
        parameters: Data | None = None,
        hosts: Mapping[str, Hosts] | None = None,
        defaults: Mapping[str, Value] | None = None,
        previous: Data | None = None,
    ) -> None:
        program = model if isinstance(model, Program) else language.read_program(Path(model))
        classes = _host_classes(program, hosts or {}, defaults or {})
        self.warnings = [warning for each in classes.values() for warning in each.warnings()]
        self._model = language.build_model(
            program,
            None if parameters is None else _read(parameters, "the parameters"),
            {name: each.hosts() for name, each in classes.items()},
            changing=previous is not None,
        )
        self._hosts = host_names(self._model)
        for name in classes:
            if made := [each for each in self._model.classes[name].objects if each.host is None]:
                self.warnings.append(
                    f"the model also creates {made[0]}, a {name} that is no host; "
                    "a role that is placed there will run nowhere"
                )
        self._previous: Configuration | None = None
        self._before: Placement | None = None
        if previous is not None:
            saved = self._load(previous, "the previous solution")
            self._previous = language.previous_from_json(self._model, saved.document)
            self._before = Placement(saved.roles, []) if saved.roles else None

    def solve(
        self,
        time_limit_s: float | None = TIME_LIMIT_S,
        *,
        progress: "Callable[[Progress], None] | None" = None,
        stop: threading.Event | None = None,
        workers: int | None = None,
    ) -> Solution:
        """At the time limit, or once `stop` is set, it gives the best so far."""
        from overlay.solve import compiler  # late, as verifying needs no compiler

        outcome = compiler.solve(
            self._model,
            previous=self._previous,
            time_limit_s=time_limit_s,
            progress=progress,
            stop=stop,
            workers=workers,
        )
        if outcome.status == "infeasible":
            places = [statement.place for statement in outcome.conflict]
            conflict = [Constraint.at(place, f"{place}: {place.text}") for place in places]
            return Solution(outcome.status, conflict=conflict or list(_unfillable(self._model)))
        if (configuration := outcome.configuration) is None:
            return Solution(outcome.status, bound=outcome.bound, reason=outcome.reason)
        verdict = language.evaluate(self._model, configuration, self._previous)
        if verdict.violations:
            raise OverlayError(
                f"the solver's answer is withheld, as it breaks {verdict.violations[0]}\n  "
                "This is a fault in Overlay, not in the model; please report it."
            )
        placement = find_placement(self._model, configuration)
        return Solution(
            outcome.status,
            verdict.objective,
            language.to_json(self._model, configuration),
            bound=outcome.bound,
            changes=outcome.changes,
            reason=outcome.reason,
            hosts=self._hosts,
            placement=placement,
            moves=placement.moves_since(self._before) if self._before else [],
        )

    def verify(self, configuration: Data) -> Verification:
        saved = self._load(configuration, "the configuration")
        if saved.lost:
            place, cause = saved.document.name, "is in use, but is no longer among the hosts"
            gone = [Constraint(f"{place}: {quote(host)} {cause}") for host in saved.lost]
            return Verification(gone, None)
        values = language.from_json(self._model, saved.document)
        verdict = language.evaluate(self._model, values, self._previous)
        broken = [Constraint.at(each.place, self._named(str(each))) for each in verdict.violations]
        return Verification(broken, verdict.objective, verdict.truncated)

    def _load(self, data: Data, description: str) -> Saved:
        document = _read(data, description)
        saved = Saved(document, self._model)
        if saved.by_position:
            self.warnings.append(f"{document.name} names no hosts; they are matched by position")
        return saved

    def _named(self, message: str) -> str:
        """With each host's name beside its path."""

        def named(path: re.Match[str]) -> str:
            return f"{path[0]} ({self._hosts[path[0]]})" if path[0] in self._hosts else path[0]

        return re.sub(r"(?<![\w.])\w+\[\d+\](?!\.)", named, message)


def _host_classes(
    program: Program, hosts: Mapping[str, Hosts], defaults: Mapping[str, Value]
) -> dict[str, HostClass]:
    owners: dict[str, str] = {}
    for name, members in hosts.items():
        if name not in program.classes:
            fix = suggest(name, program.classes)
            raise InputError(f"the model has no class {quote(name)} to fill with hosts; {fix}")
        for host in members:
            if (first := owners.setdefault(host, name)) != name:
                raise InputError(
                    f"host {quote(host)} would be in both {first} and {name}, "
                    "and so be counted twice; select it for only one"
                )
    return {name: HostClass(program.classes[name], hosts[name], defaults) for name in hosts}


def _unfillable(model: Model) -> Iterator[Constraint]:
    """The declarations that ask for more values than there are."""
    for member in dict.fromkeys(variable.member for variable in model.variables):
        needed = member.type.size_min if isinstance(member.type, SetOf) else 1
        if (choices := domain(member.type)) is not None and len(choices[:needed]) < needed:
            cause = f"{member.name} must choose {needed:,}, but has {len(choices):,} to choose from"
            yield Constraint.at(member.place, f"{member.place}: {cause}")


def _read(data: Data, description: str) -> Document:
    if isinstance(data, Solution):
        data = data.document()
    if isinstance(data, Mapping):
        return as_document(description, dict(data))
    return language.read_document(Path(data))
