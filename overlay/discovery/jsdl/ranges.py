"""JSDL's range values: each is a union of intervals."""

import math
from typing import NamedTuple

from overlay.core.wording import quote
from overlay.discovery.jsdl.document import Element

_LOWER = ("LowerBound", "LowerBoundedRange")
_UPPER = ("UpperBound", "UpperBoundedRange")


class Interval(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    low_excluded: bool = False
    high_excluded: bool = False
    is_exact: bool = False
    """Whether it is an `Exact` value with its epsilon."""

    def holds(self, value: float) -> bool:
        above = value > self.low if self.low_excluded else value >= self.low
        return above and (value < self.high if self.high_excluded else value <= self.high)

    def condition(self, name: str) -> str:
        """As an expression on an attribute."""
        below, above = ("<" if out else "<=" for out in (self.low_excluded, self.high_excluded))
        if self.low == self.high:
            return f"{name} == {literal(self.low)}"
        if self.low == -math.inf and self.high < math.inf:
            return f"{name} {above} {literal(self.high)}"
        if self.high == math.inf:
            low = self.low if self.low > -math.inf else 0  # no resource is negative
            return f"{name} {below.replace('<', '>')} {literal(low)}"
        return f"{literal(self.low)} {below} {name} {above} {literal(self.high)}"


class RangeValue(tuple[Interval, ...]):
    def holds(self, value: float) -> bool:
        return any(interval.holds(value) for interval in self)

    @property
    def least(self) -> float:
        return min(interval.low for interval in self)

    @property
    def most(self) -> float:
        return max(interval.high for interval in self)

    def condition(self, name: str) -> str:
        return " or ".join(interval.condition(name) for interval in self)


def read_range(resource: Element, unit: float) -> RangeValue:
    """The values that a resource allows, divided by `unit`. Empty if it states none."""
    above = [_between([bound], []) for bound in resource.take("LowerBoundedRange")]
    below = [_between([], [bound]) for bound in resource.take("UpperBoundedRange")]
    if above and below and _meet(min(above), max(below)):
        resource.refuse(
            "allows every value, since LowerBoundedRange and UpperBoundedRange are alternatives; "
            "for 'between', use one Range with a LowerBound and an UpperBound"
        )
    intervals = [*below, *above, *map(_exact, resource.take("Exact"))]
    pairs = [(each.take(*_LOWER), each.take(*_UPPER)) for each in resource.take("Range")]
    pairs.append((resource.take("LowerBound"), resource.take("UpperBound")))  # Range left out
    intervals += [_between(lower, upper) for lower, upper in pairs if lower or upper]
    if resource.text:
        # A bare count is exact. Nobody who writes a bare size or speed minds having more.
        bare = _exact(resource)
        intervals.append(bare if resource.name.endswith("Count") else Interval(bare.low))
    return RangeValue(
        each._replace(low=each.low / unit, high=each.high / unit) for each in intervals
    )


def read_number(element: Element, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        element.refuse(f"has {quote(text)} for a number; write one such as 2.5e9, with no unit")
    return number


def read_boolean(element: Element, text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0"):
        element.refuse(f"has {quote(text)} where true or false belongs")
    return text.lower() in ("true", "1")


def literal(number: float) -> str:
    return repr(number).removesuffix(".0")


def _meet(above: Interval, below: Interval) -> bool:
    return above.low < below.high or above.holds(below.high) or below.holds(above.low)


def _exact(element: Element) -> Interval:
    value = read_number(element, element.text)
    epsilon = read_number(element, element.attributes.get("epsilon", "0"))
    if math.isinf(abs(value) + epsilon) or epsilon < 0:
        element.refuse("needs a finite value, and a finite epsilon of 0 or more")
    return Interval(value - epsilon, value + epsilon, is_exact=True)


def _between(lower: list[Element], upper: list[Element]) -> Interval:
    (low, low_out), (high, high_out) = _bound(lower, -math.inf), _bound(upper, math.inf)
    if low > high or (low == high and (low_out or high_out or math.isinf(low))):
        [*lower, *upper][0].refuse("leaves no value in its range; check the order of the bounds")
    return Interval(low, high, low_out, high_out)


def _bound(elements: list[Element], default: float) -> tuple[float, bool]:
    if not elements:
        return default, False
    bound, *others = elements
    if others:
        others[0].refuse("is given twice; put each pair of bounds in a Range of its own")
    excluded = read_boolean(bound, bound.attributes.get("exclusiveBound", "false"))
    return read_number(bound, bound.text), excluded
