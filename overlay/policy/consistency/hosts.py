"""Decides whether two conditions can hold on one host."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from overlay.core.attributes import Value
from overlay.expr import And, Calculation, Comparison, Condition, Not, Or

STEPS_MAX = 200_000
"""Comparisons judged for one question. Past it, the conditions are taken to overlap."""
ALTERNATIVES_MAX = 10_000

Pins = dict[str, Value]
Bands = dict[tuple[str, str], int]
_End = tuple[Any, int]
"""A number, and whether the range ends just below it, at it, or just above it."""
_OPENNESS = {"<": -1, "<=": 0, ">=": 0, ">": 1}


def pins(condition: Condition) -> list[Pins]:
    """Sets of exact values. Every host that meets the condition has all those of some set."""
    if isinstance(condition, Comparison) and condition.operator == "==":
        return [{condition.name: condition.value}]
    if isinstance(condition, Or):
        alternatives = [pinned for term in condition.terms for pinned in pins(term)]
        return alternatives if all(alternatives) and len(alternatives) <= ALTERNATIVES_MAX else [{}]
    found: list[Pins] = [{}]
    if isinstance(condition, And):
        for options in map(pins, condition.terms):
            if len(found) * len(options) <= ALTERNATIVES_MAX:
                found = [pinned | option for pinned in found for option in options]
    return found


def bands(conditions: Sequence[Condition]) -> list[Bands]:
    """Numbers the runs of overlapping ranges of each attribute, and places each condition in them.

    No host meets two conditions that lie in different bands of one attribute.
    """
    ranges: dict[str, list[tuple[_End, _End, int]]] = {}
    for index, condition in enumerate(conditions):
        ends: dict[str, tuple[_End, _End]] = {}
        for bound in _bounds(condition):
            low, high = ends.get(bound.name, ((-math.inf, 0), (math.inf, 0)))
            end = bound.value, _OPENNESS[bound.operator]
            is_low = bound.operator.startswith(">")
            ends[bound.name] = (max(low, end), high) if is_low else (low, min(high, end))
        for name, (low, high) in ends.items():
            ranges.setdefault(name, []).append((low, high, index))
    placed: list[Bands] = [{} for _ in conditions]
    for name, spans in ranges.items():
        spans.sort()
        band, reach, numbers = 0, spans[0][1], {}
        for low, high, index in spans:
            band += low > reach
            reach, numbers[index] = max(reach, high), band
        for index, number in numbers.items() if band else ():  # a single band tells none apart
            placed[index]["band", name] = number
    return placed


def _bounds(condition: Condition) -> Iterator[Comparison]:
    """The comparisons with numbers, by order, that must all hold."""
    if isinstance(condition, And):
        for term in condition.terms:
            yield from _bounds(term)
    elif (
        isinstance(condition, Comparison)
        and condition.operator in _OPENNESS
        and not isinstance(condition.value, str)
    ):
        yield condition


def can_hold(condition: Condition, known: Pins) -> bool:
    """Whether some host that has the known values meets the condition."""
    comparisons = list(_comparisons(condition))
    constants: dict[str, list[Value]] = {}
    for comparison in comparisons:
        if comparison.name not in known:
            constants.setdefault(comparison.name, []).append(comparison.value)
    names = list(constants)
    pending: list[dict[str, Value | None]] = [dict(known)]
    for _ in range(STEPS_MAX // (len(comparisons) + 1)):
        if not pending:
            return False
        host = pending.pop()
        verdict = _judge(condition, host)
        if verdict:
            return True
        if verdict is None:
            name = names[len(host) - len(known)]
            pending += [host | {name: value} for value in _candidates(constants[name])]
    return True


def _candidates(constants: list[Value]) -> list[Value | None]:
    """A value from every stretch between and beyond the constants, and absence."""
    values: list[Value | None] = [None, ""]
    for value in constants:
        if isinstance(value, str):
            values += [value + "\0", value]
        else:
            values += [math.nextafter(value, -math.inf), math.nextafter(value, math.inf), value]
    return list(dict.fromkeys(values))


def _judge(condition: Condition, host: Mapping[str, Value | None]) -> bool | None:
    """None if it depends on an attribute that is not chosen yet."""
    if isinstance(condition, Calculation):
        condition = _as_comparison(condition)
    if isinstance(condition, Comparison):
        if condition.name not in host:
            return None
        value = host[condition.name]
        return value is not None and condition.holds({condition.name: value})
    if isinstance(condition, Not):
        verdict = _judge(condition.term, host)
        return None if verdict is None else not verdict
    verdicts = {_judge(term, host) for term in condition.terms}
    decisive = isinstance(condition, Or)
    return decisive if decisive in verdicts else None if None in verdicts else not decisive


def _as_comparison(calculation: Calculation) -> Comparison:
    """Takes its result for an attribute that is free of all others, which errs towards overlap.

    The names have capitals, so no real attribute has one.
    """
    left, operator, right = calculation.left, calculation.operator, calculation.right
    if isinstance(right, int | float):
        return Comparison(repr(left), operator, float(right))
    return Comparison(f"{left!r} - {right!r}", operator, 0)


def _comparisons(condition: Condition) -> Iterator[Comparison]:
    if isinstance(condition, Comparison):
        yield condition
    elif isinstance(condition, Calculation):
        yield _as_comparison(condition)
    else:
        for term in [condition.term] if isinstance(condition, Not) else condition.terms:
            yield from _comparisons(term)
