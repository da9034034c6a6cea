"""Finds the pairs of assertions that do not commute on some host.

Only pairs that could meet are compared: they are gathered by what they touch, and then joined on
the exact values in their `where` and their selection. Identical assertions count as one.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import combinations, combinations_with_replacement, islice, product
from typing import Any, NamedTuple

from overlay.core import errors
from overlay.expr import And, Comparison, Condition, Not, Or
from overlay.policy.commute import clash, key_addresses
from overlay.policy.hosts import Pins, can_hold, pins
from overlay.policy.model import (
    Assertion,
    AttributeOperator,
    CommandOperator,
    KeyEdit,
    Operator,
    PathOperator,
    Policy,
    RecordEdit,
)
from overlay.wording import printable

CONFLICTS_MAX = 100
PAIRS_MAX = 1_000_000


class Conflict(NamedTuple):
    first: Assertion
    second: Assertion
    reason: str

    def __str__(self) -> str:
        return f"{self.first} conflicts with {self.second}: {self.reason}"


class _Claim(NamedTuple):
    """An operator on the hosts that have certain exact values, and meet a condition."""

    rank: int
    assertion: Assertion
    operator: Operator
    condition: Condition
    pinned: Pins


_Keyed = list[tuple[dict[Any, Any], _Claim]]
_Pairs = Iterator[tuple[_Claim, _Claim]]


def conflicts(policies: Sequence[Policy]) -> list[Conflict]:
    """Within and across the policies, in the order of their assertions; at most CONFLICTS_MAX."""
    found: dict[tuple[int, int], Conflict] = {}
    pairs = _candidates(_claims(policies))
    for pair in islice(pairs, PAIRS_MAX):
        p, q = pair if pair[0].rank < pair[1].rank else pair[::-1]
        if p.rank == q.rank or (p.rank, q.rank) in found:
            continue
        reason = clash(p.operator, q.operator)
        if reason and can_hold(And((p.condition, q.condition)), p.pinned | q.pinned):
            found[p.rank, q.rank] = Conflict(p.assertion, q.assertion, printable(reason))
            if len(found) == CONFLICTS_MAX:
                break
    if not found and (unchecked := next(pairs, None)):
        raise errors.InputError(
            f"{unchecked[0].assertion}: more than {PAIRS_MAX:,} pairs of assertions could meet; "
            "tell them apart by == in `where`, or select their records by the same fields"
        )
    return [conflict for _, conflict in sorted(found.items())]


def require_consistent(policy: Policy) -> None:
    if found := conflicts([policy]):
        lines = [f"the policy {policy.name} conflicts with itself:", *map(str, found)]
        raise errors.Conflict("\n  ".join(lines))


def _claims(policies: Sequence[Policy]) -> Iterator[_Claim]:
    scoped = [(policy.where, assertion) for policy in policies for assertion in policy.assertions]
    seen: set[Hashable] = set()
    for rank, (scope, assertion) in enumerate(scoped):
        operator, where = assertion.operator, assertion.where
        identity = (scope.text, where and where.text, repr(operator))
        if identity in seen:
            continue
        seen.add(identity)
        condition = And((scope.condition, where.condition)) if where else scope.condition
        if isinstance(operator, AttributeOperator) and operator.by_host:
            for host, value in operator.by_host.items():
                own = AttributeOperator(operator.name, value, {})
                yield _Claim(rank, assertion, own, condition, {"name": host})
            named = Or(tuple(Comparison("name", "==", host) for host in operator.by_host))
            operator, condition = operator._replace(by_host={}), And((condition, Not(named)))
        for pinned in pins(condition):
            yield _Claim(rank, assertion, operator, condition, pinned)


def _candidates(claims: Iterable[_Claim]) -> _Pairs:
    paths: dict[str, list[_Claim]] = {}
    others: dict[tuple[bool, str], list[_Claim]] = {}
    for claim in claims:
        operator = claim.operator
        if isinstance(operator, PathOperator):
            paths.setdefault(operator.path, []).append(claim)
        else:
            is_command = isinstance(operator, CommandOperator)
            others.setdefault((is_command, operator.name), []).append(claim)
    for group in others.values():
        yield from _join(_by_host(group))
    for path, group in paths.items():
        if len(group) > 1:
            yield from _on_one_path(group)
        while path := path.rpartition("/")[0]:
            if path in paths:
                yield from _join(_by_host(paths[path]), _by_host(group))


def _on_one_path(claims: list[_Claim]) -> _Pairs:
    """Edits meet each other only through a record, a key, their syntax or the file's access."""
    whole = []
    removals: _Keyed = []
    settings: _Keyed = []
    manners: dict[Hashable, list[_Claim]] = {}
    keys: dict[tuple[str, ...], _Keyed] = {}
    for claim in claims:
        operator = claim.operator
        assert isinstance(operator, PathOperator)
        edit = operator.edit
        if not edit:
            whole.append(claim)
            continue
        manner = (edit.syntax, edit.removes, operator.mode, operator.owner, operator.group)
        manners.setdefault(manner, []).append(claim)
        if isinstance(edit, RecordEdit):
            keyed: dict[Any, Any] = {**claim.pinned, **dict(edit.selection)}
            (removals if edit.removes else settings).append((keyed, claim))
        elif isinstance(edit, KeyEdit):
            steps = enumerate(edit.section)
            keyed = {(n, step.having[0]): step.having[1] for n, step in steps if step.having}
            for address in key_addresses(edit):
                keys.setdefault(address, []).append((keyed | claim.pinned, claim))
    yield from _join(_by_host(whole))
    for group in manners.values():
        yield from _join(_by_host(whole), _by_host(group))
    for first, second in combinations(manners.values(), 2):
        yield from _join(_by_host(_one_a_scope(first)), _by_host(_one_a_scope(second)))
    yield from _join(settings)
    yield from _join(settings, removals)
    for sharing in keys.values():
        yield from _join(sharing)


def _one_a_scope(claims: list[_Claim]) -> list[_Claim]:
    return list({(repr(claim.pinned), claim.condition): claim for claim in claims[::-1]}.values())


def _by_host(claims: list[_Claim]) -> _Keyed:
    return [(claim.pinned, claim) for claim in claims]


def _join(left: _Keyed, right: _Keyed | None = None) -> _Pairs:
    """The pairs, across two lists or within one, whose values agree on the keys that they share."""
    if right is None and len(left) < 2:
        return
    shapes = _by_shape(left).items()
    if right is None:
        meetings: Any = combinations_with_replacement(shapes, 2)
    else:
        meetings = product(shapes, _by_shape(right).items())
    for (first_keys, first), (second_keys, second) in meetings:
        shared = list(first_keys & second_keys)
        buckets = _by_values(first, shared)
        if first is second:
            for bucket in buckets.values():
                yield from combinations(bucket, 2)
        else:
            for values, bucket in _by_values(second, shared).items():
                yield from product(buckets.get(values, ()), bucket)


def _by_shape(keyed: _Keyed) -> dict[frozenset[Any], _Keyed]:
    shapes: dict[frozenset[Any], _Keyed] = {}
    for values, claim in keyed:
        shapes.setdefault(frozenset(values), []).append((values, claim))
    return shapes


def _by_values(keyed: _Keyed, keys: list[Any]) -> dict[tuple[Any, ...], list[_Claim]]:
    buckets: dict[tuple[Any, ...], list[_Claim]] = {}
    for values, claim in keyed:
        buckets.setdefault(tuple([values[key] for key in keys]), []).append(claim)
    return buckets
