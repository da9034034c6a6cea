"""The functions whose summary is more than one number: `stddev`, `quantile` and `top`.

A quantile's sketch counts values by their first seven significant bits, so a bucket stands for its
members to within 0.8%, and for whole numbers up to 128 exactly. Buckets are never widened to save
room: their bounds are fixed and their counts whole, so every order of merging gives the same bytes.
"""

import math
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Annotated

from msgspec import Meta, Struct

from overlay.core.attributes import Value
from overlay.tree.functions.base import Aggregate, Headcount, Summary, headcount, number_in, plain

TOP_MAX = 1000
BUCKETS_MAX = 2**15
"""Room for 150 powers of ten, positive and negative together."""
_PER_OCTAVE = 64
_EXPONENT_MIN = sys.float_info.min_exp - sys.float_info.mant_dig
_BUCKET_MAX = (sys.float_info.max_exp - _EXPONENT_MIN + 1) * _PER_OCTAVE - 1


class Moments(Summary, frozen=True, gc=False):
    mean: float = 0.0
    deviation: float = 0.0


class Deviation(Aggregate[Moments]):
    """The population standard deviation. It squares only distances from a mean, to stay precise."""

    summary_type = Moments

    def sample(self, attributes: Mapping[str, Value]) -> Moments:
        number = number_in(attributes, self.attribute)
        return Moments(0, 1) if number is None else Moments(1, 0, number)

    def merge(self, summaries: Sequence[Moments]) -> Moments:
        covered, excluded = headcount(summaries)
        parts = [(each.covered / covered, each) for each in summaries if each.covered]
        if not parts:
            return Moments(0, excluded)
        pivot = parts[0][1].mean
        mean = pivot + sum(share * (each.mean - pivot) for share, each in parts)
        spreads = (
            math.sqrt(share) * math.hypot(each.deviation, each.mean - mean) for share, each in parts
        )
        return Moments(covered, excluded, mean, math.hypot(*spreads))

    def value(self, summary: Moments) -> float | None:
        return plain(summary.deviation) if summary.covered else None


class Sketch(Summary, frozen=True, gc=False):
    least: float = 0.0
    greatest: float = 0.0
    buckets: Annotated[tuple[tuple[int, Headcount], ...], Meta(max_length=BUCKETS_MAX)] = ()
    """Pairs of the gap from the previous bucket's number, which encodes briefly, and a count."""

    def counts(self) -> Iterator[tuple[int, int]]:
        bucket = 0
        for gap, count in self.buckets:
            bucket += gap
            yield bucket, count


class Quantile(Aggregate[Sketch]):
    """The least value that at least the given share of the hosts do not exceed."""

    summary_type = Sketch
    grows = True

    def __init__(self, text: str, attribute: str, share: float) -> None:
        super().__init__(text, attribute)
        self._share = Fraction(repr(share))  # as written: 0.07 of 100 is 7, and not a little more

    def sample(self, attributes: Mapping[str, Value]) -> Sketch:
        number = number_in(attributes, self.attribute)
        if number is None:
            return Sketch(0, 1)
        return Sketch(1, 0, number, number, ((_bucket(number), 1),))

    def merge(self, summaries: Sequence[Sketch]) -> Sketch:
        parts = [each for each in summaries if each.covered]
        counts: Counter[int] = Counter()
        for part in parts:
            counts.update(dict(part.counts()))
        steps = pairwise([0, *sorted(counts)])
        return Sketch(
            *headcount(summaries),
            min((each.least for each in parts), default=0.0),
            max((each.greatest for each in parts), default=0.0),
            tuple((bucket - last, counts[bucket]) for last, bucket in steps),
        )

    def fits(self, summary: Sketch) -> bool:
        return len(summary.buckets) <= BUCKETS_MAX

    def value(self, summary: Sketch) -> float | None:
        if not summary.covered:
            return None
        rank = math.ceil(self._share * summary.covered)
        if rank <= 1:
            return plain(summary.least)
        if rank < summary.covered:
            for bucket, count in summary.counts():
                rank -= count
                if rank <= 0:
                    return plain(min(max(_middle(bucket), summary.least), summary.greatest))
        return plain(summary.greatest)


def _bucket(number: float) -> int:
    """Buckets are in the order of their numbers, and zero has its own."""
    if not number:
        return 0
    fraction, exponent = math.frexp(abs(number))
    bucket = (exponent - _EXPONENT_MIN - 1) * _PER_OCTAVE + round(2 * _PER_OCTAVE * fraction)
    return bucket if number > 0 else -bucket


def _middle(bucket: int) -> float:
    if not bucket:
        return 0.0
    octave, step = divmod(min(abs(bucket), _BUCKET_MAX), _PER_OCTAVE)
    fraction = (_PER_OCTAVE + step) / (2 * _PER_OCTAVE)
    return math.copysign(math.ldexp(fraction, octave + _EXPONENT_MIN), bucket)


class Contender(Struct, array_like=True, frozen=True, gc=False):
    name: str
    number: float


class Ranking(Summary, frozen=True, gc=False):
    leaders: Annotated[tuple[Contender, ...], Meta(max_length=TOP_MAX)] = ()


class Top(Aggregate[Ranking]):
    """The hosts with the greatest values. Equal ones go by name."""

    summary_type = Ranking
    grows = True

    def __init__(self, text: str, attribute: str, length: int) -> None:
        super().__init__(text, attribute)
        self._length = length

    def sample(self, attributes: Mapping[str, Value]) -> Ranking:
        number = number_in(attributes, self.attribute)
        if number is None:
            return Ranking(0, 1)
        return Ranking(1, 0, (Contender(str(attributes["name"]), number),))

    def merge(self, summaries: Sequence[Ranking]) -> Ranking:
        contenders = [each for summary in summaries for each in summary.leaders]
        contenders.sort(key=lambda each: (-each.number, each.name))
        return Ranking(*headcount(summaries), tuple(contenders[: self._length]))

    def value(self, summary: Ranking) -> list[dict[str, Value | None]] | None:
        return [
            {"name": each.name, "value": plain(each.number)} for each in summary.leaders
        ] or None
