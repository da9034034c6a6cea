"""Chooses, among a job's matches, hosts whose number and sums are what it asks for.

Sums within bounds are a subset-sum problem. The preferred hosts are tried first, and then a bounded
search that counts interchangeable hosts by kind, of which real fleets have few.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from overlay.core.errors import InputError
from overlay.discovery.jsdl.ranges import Interval, RangeValue
from overlay.discovery.jsdl.resources import Job
from overlay.discovery.query import Found, Host, check_limit

SEARCH_STEPS_MAX = 10_000
"""The search runs on the node's own loop."""
_DIGITS = 9  # sums of tenths are not exact

_Amounts = tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Chosen:
    hosts: list[Host]
    complete: bool
    where: str
    """The expression that the fleet was asked."""
    checks: list[str]
    """What the asker required of the matches besides."""
    ignored: list[str]
    """Each constraint that could not be honoured in full."""
    unmet: str | None
    """Why no choice satisfies the job. `hosts` then holds what matches there were."""


def matches_needed(job: Job, limit: int | None) -> int | None:
    """After how many matches the query may stop, if any will do."""
    check_limit(limit)
    if limit and job.count and limit < job.count.least:
        raise InputError(f"the limit of {limit} is below TotalResourceCount; leave the limit out")
    return None if job.checks or job.totals else _most_hosts(job, limit)


def choose(job: Job, found: Found, limit: int | None) -> Chosen:
    """The hosts of `found` are in order of preference, which the choice keeps."""
    matches = [host for host in found.hosts if _is_fit(job, host)]
    offered = matches[: _most_hosts(job, limit)]
    sizes = [size for size in range(1, len(offered) + 1) if not job.count or job.count.holds(size)]
    hosts: list[Host] | None = offered[: max(sizes, default=0)]
    ignored, unmet = list(job.ignored), None
    if job.count and not sizes and not job.count.holds(0):
        unmet = f"{len(matches):,} of the hosts match, and the job needs {job.count.condition('N')}"
    elif job.totals:
        # With no ceiling, more hosts are never worse. Under one, the job is after the fewest.
        capped = any(total.most < math.inf for total in job.totals.values())
        hosts = _Search(job, matches, job.totals).run(sizes if capped else sizes[-1:])
        asked = ", ".join(total.condition(f"sum({name})") for name, total in job.totals.items())
        if hosts is None and capped:
            floors = {name: _floor(total) for name, total in job.totals.items()}
            if hosts := _Search(job, matches, floors).run(sizes):
                ignored.append(f"found no whole hosts with {asked}; those chosen have more")
        if hosts is None:
            unmet = f"found no choice among the {len(matches):,} matching hosts with {asked}"
    listed = offered if unmet or hosts is None else hosts
    return Chosen(listed, found.complete, job.where, list(job.checks), ignored, unmet)


def _most_hosts(job: Job, limit: int | None) -> int | None:
    most = min(job.count.most if job.count else math.inf, limit or math.inf)
    return int(most) if most < 2**63 else None


def _is_fit(job: Job, host: Host) -> bool:
    amounts = (host.attributes.get(name) for name in job.totals)
    summable = all(isinstance(each, int | float) and math.isfinite(each) for each in amounts)
    return summable and all(check(host.attributes) for check in job.checks.values())


def _floor(total: RangeValue) -> RangeValue:
    lowest = min(total)
    return RangeValue([Interval(lowest.low, low_excluded=lowest.low_excluded)])


class _Search:
    def __init__(self, job: Job, hosts: list[Host], totals: dict[str, RangeValue]) -> None:
        self._hosts = hosts
        self._totals = list(totals.values())
        self._bounds = [(total.least, total.most) for total in self._totals]
        self._amounts = [
            tuple(job.takes(name, float(host.attributes[name])) for name in totals)
            for host in hosts
        ]
        self._members: dict[_Amounts, list[int]] = {}
        for index, amounts in enumerate(self._amounts):
            self._members.setdefault(amounts, []).append(index)
        self._kinds = sorted(self._members, key=self._usefulness, reverse=True)
        self._steps_left = SEARCH_STEPS_MAX
        # From each kind on: how many hosts there are, and the least and most that one can add.
        last_first = self._kinds[::-1]
        self._supply = list(accumulate(len(self._members[kind]) for kind in last_first))[::-1]
        self._least = list(accumulate(last_first, lambda a, b: tuple(map(min, a, b))))[::-1]
        self._most = list(accumulate(last_first, lambda a, b: tuple(map(max, a, b))))[::-1]

    def run(self, sizes: Sequence[int]) -> list[Host] | None:
        """Hosts with the right sums, of the first size that has any."""
        columns = list(zip(*self._amounts, strict=True))
        preferred = _running_sums(columns)
        smallest = _running_sums([sorted(column) for column in columns])
        largest = _running_sums([sorted(column, reverse=True) for column in columns])
        for size in sizes:
            if self._fits(preferred[size - 1]):
                return self._hosts[:size]
            if self._may_fit(smallest[size - 1], largest[size - 1]) and (found := self._pick(size)):
                return [self._hosts[index] for index in sorted(found)]
        return None

    def _pick(self, size: int) -> list[int] | None:
        """Depth first, one level a kind."""
        levels = [self._options(0, size, (0.0,) * len(self._totals))]
        counts: list[int] = []
        while levels and self._steps_left > 0:
            option = next(levels[-1], None)
            del counts[len(levels) - 1 :]
            if option is None:
                levels.pop()
                continue
            count, wanted, sums = option
            counts.append(count)
            if wanted:
                levels.append(self._options(len(counts), wanted, sums))
            elif self._fits(sums):
                taken = zip(self._kinds, counts, strict=False)
                return [index for kind, count in taken for index in self._members[kind][:count]]
        return None

    def _options(
        self, level: int, wanted: int, sums: _Amounts
    ) -> Iterator[tuple[int, int, _Amounts]]:
        """How many of a kind to take, most first; the hosts then wanted; and the sums."""
        self._steps_left -= 1
        if level == len(self._kinds) or self._supply[level] < wanted:
            return
        ends = (_add(sums, each[level], wanted) for each in (self._least, self._most))
        if self._may_fit(*ends):
            kind = self._kinds[level]
            for count in range(min(wanted, len(self._members[kind])), -1, -1):
                yield count, wanted - count, _add(sums, kind, count)

    def _usefulness(self, kind: _Amounts) -> float:
        return sum(each / max(low, 1) for each, (low, _) in zip(kind, self._bounds, strict=True))

    def _fits(self, sums: _Amounts) -> bool:
        pairs = zip(self._totals, sums, strict=True)
        return all(total.holds(round(each, _DIGITS)) for total, each in pairs)

    def _may_fit(self, lows: _Amounts, highs: _Amounts) -> bool:
        return all(
            round(low, _DIGITS) <= most and round(high, _DIGITS) >= least
            for low, high, (least, most) in zip(lows, highs, self._bounds, strict=True)
        )


def _running_sums(columns: Sequence[Sequence[float]]) -> list[_Amounts]:
    return list(zip(*map(accumulate, columns), strict=True))


def _add(sums: _Amounts, amounts: _Amounts, times: int) -> _Amounts:
    return tuple(total + times * amount for total, amount in zip(sums, amounts, strict=True))
