"""Reads an aggregate as users write it: `count()`, `avg(load1)` or `quantile(0.99, load1)`."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from overlay.core.errors import InputError
from overlay.core.wording import nearest, quote
from overlay.expr import parse_name, quote_name
from overlay.tree.functions.base import COUNT, Aggregate, Average, Fold
from overlay.tree.functions.statistics import TOP_MAX, Deviation, Quantile, Top

_CALL = re.compile(r"(\w+)\s*\((.*)\)", re.DOTALL)
_OF_ONE_ATTRIBUTE: dict[str, Callable[[str, str], Aggregate[Any]]] = {
    "sum": partial(Fold, fold=sum),
    "avg": partial(Average, fold=sum),
    "min": partial(Fold, fold=min),
    "max": partial(Fold, fold=max),
    "stddev": Deviation,
}
_FUNCTIONS = ("count", *_OF_ONE_ATTRIBUTE, "quantile", "top")
_KNOWN_AS = {"mean": "avg", "average": "avg", "total": "sum", "median": "quantile(0.5, x)"}


@lru_cache(maxsize=256)
def parse_call(text: str) -> Aggregate[Any]:
    """The result's `text` is the same however the call was spelled."""
    call = _CALL.fullmatch(text.strip())
    if not call:
        raise InputError(f"{quote(text)} is not an aggregate; write one like count() or sum(cores)")
    function, arguments = call[1].lower(), call[2].strip()
    if function not in _FUNCTIONS:
        near = _KNOWN_AS.get(function) or nearest(function, _FUNCTIONS)
        hint = near or f"one of {', '.join(_FUNCTIONS)}"
        raise InputError(f"unknown function {quote(function)} in {quote(text)}; try {hint}")
    if function == "count":
        if arguments:
            raise InputError(f"count takes no attribute; write count() for {quote(text)}")
        return COUNT
    if function == "quantile":
        return _quantile(arguments)
    if function == "top":
        return _top(arguments)
    if not arguments:
        raise InputError(f"{function} needs an attribute, as in {function}(cores)")
    attribute = parse_name(arguments)
    return _OF_ONE_ATTRIBUTE[function](f"{function}({quote_name(attribute)})", attribute)


def _quantile(arguments: str) -> Quantile:
    advice = "quantile takes a share from 0 to 1 and an attribute, as in quantile(0.99, load1)"
    share, attribute = _number_and_name(arguments, 0, 1, advice)
    return Quantile(f"quantile({share:.15g}, {quote_name(attribute)})", attribute, share)


def _top(arguments: str) -> Top:
    advice = f"top takes a count from 1 to {TOP_MAX:,} and an attribute, as in top(5, load1)"
    length, attribute = _number_and_name(arguments, 1, TOP_MAX, advice)
    if not length.is_integer():
        raise InputError(advice)
    return Top(f"top({length:.0f}, {quote_name(attribute)})", attribute, int(length))


def _number_and_name(arguments: str, least: int, most: int, advice: str) -> tuple[float, str]:
    number, _, name = arguments.partition(",")
    with suppress(ValueError):
        if name and least <= float(number) <= most:
            return float(number), parse_name(name)
    raise InputError(advice)
