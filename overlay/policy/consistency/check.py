"""Finds the pairs of assertions that do not commute on some host.

Only pairs that could meet are compared: they are gathered by what they touch, and then joined on
the exact values and ranges in their `where`, and on their selection. Identical operators are never
compared.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from overlay.core import errors
from overlay.core.wording import printable
from overlay.expr import EVERY_HOST, And, Comparison, Condition, Expression, Not, Or
from overlay.policy.consistency.commute import clash
from overlay.policy.consistency.hosts import Pins, bands, can_hold, pins
from overlay.policy.consistency.join import Keyed, join
from overlay.policy.editing.keys import addresses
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

CONFLICTS_MAX = 100
PAIRS_MAX = 1_000_000


class Conflict(NamedTuple):
    first: Assertion
    second: Assertion
    reason: str

    def __str__(self) -> str:
        return f"{self.first} conflicts with {self.second}: {self.reason}"


class _Claim(NamedTuple):
    """An operator on the hosts that meet all its conditions, and have certain exact values."""

    rank: int
    assertion: Assertion
    operator: Operator
    where: Expression
    scope: Expression
    """The `where` of its policy."""
    unnamed: Condition = EVERY_HOST.condition
    """Leaves out the hosts that `by_host` names."""
    pinned: Pins = {}


_Pairs = Iterator[tuple[_Claim, _Claim]]
_Entry = Keyed[_Claim]


def conflicts(policies: Sequence[Policy]) -> list[Conflict]:
    """Within and across the policies, in the order of their assertions; at most CONFLICTS_MAX."""
    found: dict[tuple[int, int], Conflict] = {}
    pairs = _candidates(_claims(policies))
    for pair in islice(pairs, PAIRS_MAX):
        p, q = pair if pair[0].rank < pair[1].rank else pair[::-1]
        if p.rank == q.rank or (p.rank, q.rank) in found:
            continue
        reason = clash(p.operator, q.operator)
        if reason and _share_a_host(p, q):
            found[p.rank, q.rank] = Conflict(p.assertion, q.assertion, printable(reason))
            if len(found) == CONFLICTS_MAX:
                break
    if not found and (unchecked := next(pairs, None)):
        raise errors.InputError(
            f"{unchecked[0].assertion}: more than {PAIRS_MAX:,} pairs of assertions could meet; "
            "tell them apart by == in `where`, or select their records by the same fields"
        )
    return [conflict for _, conflict in sorted(found.items())]


def require_writable(policy: Policy) -> None:
    """Refuses an edit that would fail on every host, whatever its file holds."""
    for assertion in policy.assertions:
        edit = _edit_of(assertion)
        if isinstance(edit, KeyEdit) and edit.flaw and not assertion.template:
            raise errors.InputError(f"{assertion}: {printable(edit.flaw)}")


def require_consistent(policy: Policy, with_edits: bool = True) -> None:
    found = conflicts([policy])
    if not with_edits:
        found = [each for each in found if not (_edit_of(each.first) or _edit_of(each.second))]
    if found:
        lines = [f"the policy {policy.name} conflicts with itself:", *map(str, found)]
        raise errors.Conflict("\n  ".join(lines))


def _edit_of(assertion: Assertion) -> KeyEdit | RecordEdit | None:
    return assertion.operator.edit if isinstance(assertion.operator, PathOperator) else None


def _share_a_host(p: _Claim, q: _Claim) -> bool:
    """The later conditions may list thousands of hosts, so the earlier are first tried alone."""
    wheres, scopes = (p.where.condition, q.where.condition), (p.scope.condition, q.scope.condition)
    stages = wheres, (*wheres, *scopes), (*wheres, *scopes, p.unnamed, q.unnamed)
    return all(can_hold(And(stage), p.pinned | q.pinned) for stage in stages)


def _claims(policies: Sequence[Policy]) -> Iterator[_Claim]:
    """Identical assertions count as one."""
    scoped = [(policy.where, assertion) for policy in policies for assertion in policy.assertions]
    seen: set[Hashable] = set()
    for rank, (scope, assertion) in enumerate(scoped):
        operator, where = assertion.operator, assertion.where or EVERY_HOST
        said = repr(operator) if isinstance(operator, AttributeOperator) else operator
        if (identity := (scope.text, where.text, said)) in seen:
            continue
        seen.add(identity)
        if isinstance(operator, AttributeOperator) and operator.by_host:
            for host, value in operator.by_host.items():
                own = AttributeOperator(operator.name, value, {})
                yield _Claim(rank, assertion, own, where, scope, pinned={"name": host})
            named = Or(tuple(Comparison("name", "==", host) for host in operator.by_host))
            yield _Claim(rank, assertion, operator._replace(by_host={}), where, scope, Not(named))
        else:
            yield _Claim(rank, assertion, operator, where, scope)


def _candidates(claims: Iterable[_Claim]) -> _Pairs:
    paths: dict[str, list[_Claim]] = {}
    others: dict[tuple[bool, str], list[_Claim]] = {}
    obstacles: dict[str, list[_Claim]] = {}  # to the paths below
    for claim in claims:
        operator = claim.operator
        if isinstance(operator, PathOperator):
            paths.setdefault(operator.path, []).append(claim)
            if not operator.is_directory:
                obstacles.setdefault(operator.path, []).append(claim)
        else:
            is_command = isinstance(operator, CommandOperator)
            others.setdefault((is_command, operator.name), []).append(claim)
    for group in others.values():
        yield from join(_in_bands(group))
    below: dict[str, list[_Claim]] = {}
    for path, group in paths.items():
        if len(group) > 1:
            yield from _on_one_path(_in_bands(group))
        while path := path.rpartition("/")[0]:
            if path in obstacles:
                below.setdefault(path, []).extend(group)
    for path, group in below.items():
        is_one_scope = _have_one_scope(obstacles[path] + group)
        yield from join(_by_host(obstacles[path], is_one_scope), _by_host(group, is_one_scope))


def _on_one_path(entries: list[_Entry]) -> _Pairs:
    """Edits meet each other only through a record, a key, their syntax or the file's access."""
    whole: list[_Entry] = []
    edits: list[_Entry] = []
    removals: list[_Entry] = []
    settings: list[_Entry] = []
    manners: dict[Hashable, _Entry] = {}
    keys: dict[Hashable, list[_Entry]] = {}
    for entry in entries:
        pinned, operator, claim = entry
        assert isinstance(operator, PathOperator)
        edit = operator.edit
        (edits if edit else whole).append(entry)
        if not edit:
            continue
        access = operator.mode, operator.owner, operator.group
        manner = (edit.syntax, edit.position, edit.removes, access)
        hosts = (claim.scope.text, claim.where.text, *pinned.items())
        manners.setdefault((manner, hosts), Keyed(pinned, manner, claim))
        if isinstance(edit, RecordEdit):
            values: dict[Any, Any] = {**pinned, **dict(edit.selection)}
            (removals if edit.removes else settings).append(Keyed(values, operator, claim))
        else:
            steps = enumerate(edit.section)
            values = {(n, step.having[0]): step.having[1] for n, step in steps if step.having}
            own, *choosing = addresses(edit)
            keys.setdefault(own, []).append(Keyed(values | pinned, operator, claim))
            for address in choosing:  # two that only read a key do not meet through it
                keys.setdefault(address, []).append(Keyed(values | pinned, None, claim))
    yield from join(whole)
    yield from join(whole, edits)
    yield from join(list(manners.values()))
    yield from join(settings)
    yield from join(settings, removals)
    for sharing in keys.values():
        yield from join(sharing)


def _have_one_scope(claims: list[_Claim]) -> bool:
    return len({claim.scope.text for claim in claims}) == 1


def _in_bands(claims: list[_Claim]) -> list[_Entry]:
    """As `_by_host`, with ranges that do not overlap told apart too."""
    entries = _by_host(claims, _have_one_scope(claims))
    wheres = [And((each.item.scope.condition, each.item.where.condition)) for each in entries]
    return [
        each._replace(values={**each.values, **placed}) if placed else each
        for each, placed in zip(entries, bands(wheres), strict=True)
    ]


def _by_host(claims: list[_Claim], is_one_scope: bool) -> list[_Entry]:
    """Each claim, once for each set of exact values. A scope that all share tells none apart."""
    entries = []
    for claim in claims:
        operator, where = claim.operator, claim.where.condition
        label = operator.value if isinstance(operator, AttributeOperator) else operator
        condition = where if is_one_scope else And((claim.scope.condition, where))
        for pinned in [claim.pinned] if claim.pinned else pins(condition):
            entries.append(Keyed(pinned, label, claim._replace(pinned=pinned)))
    return entries
