"""Runs an observer of the user's own.

Its `probe` runs where a node does, and its `observe` is given the facts from every process. So it
sees the same however a run is laid out.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Protocol, runtime_checkable

from emulator.fleet import Fleet
from emulator.observers.inside import Inside
from emulator.playback.timeline import OBSERVERS, Timeline
from emulator.scenario import tables
from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest
from overlay.loading.plugins import load_plugin
from overlay.node import Node


@runtime_checkable
class Prober(Protocol):
    def probe(self, node: Node) -> object:
        """A snapshot of one live node, which can be pickled, or None. It must change nothing."""

    def observe(self, time_s: float, facts: Mapping[str, Any]) -> None:
        """Take in what `probe` gave, by the host's name."""


@runtime_checkable
class Inspector(Protocol):
    def inspect(self, inside: Inside) -> None:
        """Read any nodes. It must change nothing."""


class CustomObserver:
    def __init__(self, name: str, table: tables.Observer, fleet: Fleet, timeline: Timeline) -> None:
        self._key = f"observers.{name}"
        self._fleet = fleet
        observer = load_plugin(self._key, table)()
        self._names: Sequence[str] = getattr(observer, "figures", ())
        """The attributes that hold its figures when the run ends: each a number, or None."""
        probes = isinstance(observer, Prober) and hasattr(observer, "figures")
        if not (probes or isinstance(observer, Inspector)) or isinstance(self._names, str):
            needs = (
                "probe(node), observe(time_s, facts), and a tuple of names called figures; "
                "or inspect(inside)"
            )
            raise InputError(f"{self._key}.class: {table} is no observer; give it {needs}")
        self._observer = observer
        self._inside = Inside(fleet)
        timeline.follow(((when, self._look) for when in table.times()), OBSERVERS)

    def check_expected(self, names: Iterable[str]) -> None:
        known = [f"{self._key}.{figure}" for figure in self._names]
        for name in names:
            if name.startswith(f"{self._key}.") and name not in known:
                raise InputError(f"expect.{name}: no such figure; {suggest(name, known)}")

    def figures(self) -> dict[str, float | None]:
        return {name: self._figure(name) for name in self._names}

    def _figure(self, name: str) -> float | None:
        """As a plain number, which NumPy's are not."""
        if not hasattr(self._observer, name):
            known = [each for each in dir(self._observer) if not each.startswith("_")]
            cause = f"its figure {quote(name)} is none of its attributes; {suggest(name, known)}"
            raise InputError(f"{self._key}: {cause}")
        value = getattr(self._observer, name)
        if not isinstance(value, Real | None):
            cause = f"is {quote(value)}; make it an int, a float or None"
            raise InputError(f"{self._key}: the figure {quote(name)} {cause}")
        if value is None or not math.isfinite(value):
            return None
        return int(value) if isinstance(value, Integral) else float(value)

    def _look(self) -> None:
        fleet, observer = self._fleet, self._observer
        if isinstance(prober := observer, Prober):
            facts = fleet.ask(fleet.live, lambda host: prober.probe(host.node))
            prober.observe(fleet.now_s, {host.name: fact for host, fact in facts.items()})
        if isinstance(observer, Inspector):
            observer.inspect(self._inside)
