"""Narrows an aggregate to the hosts that match an expression, and splits it by an attribute."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import Annotated, Any, Generic

from msgspec import Meta, Struct
from msgspec.structs import replace

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.core.wire import Natural, encode
from overlay.expr import parse, parse_name, quote_name
from overlay.tree.functions.base import Aggregate, Headcount, S, Summary, headcount, plain
from overlay.tree.functions.calls import parse_call

GROUPS_MAX = 1000
GROUPS_BYTES_MAX = 192 * 1024
_NAMES_TRACKED = 63


class Question(Struct, array_like=True, frozen=True):
    expr: str
    where: str | None = None
    by: str | None = None


class Groups(Summary, Generic[S], frozen=True, gc=False):
    unmatched: Headcount
    groups: Annotated[list[tuple[Value | None, S]], Meta(max_length=GROUPS_MAX)] | None
    """In order of their labels; None once there are too many."""
    seen: Natural = 2**_NAMES_TRACKED - 1
    """A bit for each attribute that `where` mentions, set if any host has it."""

    @property
    def hosts(self) -> int:
        return self.covered + self.excluded + self.unmatched


class Selection(Aggregate[Groups[Any]]):
    """With no `by`, all its hosts are one group."""

    def __init__(self, inner: Aggregate[Any], where: str | None, by: str | None) -> None:
        self._inner = inner
        self._where = None if where is None else parse(where)
        self.by = None if by is None else parse_name(by)
        self._mentioned = self._where.names[:_NAMES_TRACKED] if self._where else ()
        self.summary_type = Groups[inner.summary_type]  # type: ignore[name-defined]
        clauses = [inner.text]
        if self._where:
            clauses.append(f"where {self._where.text.strip()}")
        if self.by is not None:
            clauses.append(f"by {quote_name(self.by)}")
        super().__init__(" ".join(clauses), inner.attribute)

    def sample(self, attributes: Mapping[str, Value]) -> Groups[Any]:
        seen = sum(1 << bit for bit, name in enumerate(self._mentioned) if name in attributes)
        if self._where and not self._where.matches(attributes):
            return Groups(0, 0, 1, [], seen)
        label = None if self.by is None else _label(attributes.get(self.by))
        summary = self._inner.sample(attributes)
        if not summary.covered or (label is None and self.by is not None):
            return Groups(0, 1, 0, [], seen)
        return Groups(1, 0, 0, [(label, summary)], seen)

    def merge(self, summaries: Sequence[Groups[Any]]) -> Groups[Any]:
        return Groups(
            *headcount(summaries),
            sum(each.unmatched for each in summaries),
            self._merge_groups(summaries),
            reduce(or_, (each.seen for each in summaries), 0),
        )

    def value(self, summary: Groups[Any]) -> Any:
        if summary.groups is None:
            raise InputError(
                f"{self.text} has more than {GROUPS_MAX:,} groups, or its answer takes more than "
                f"{GROUPS_BYTES_MAX // 1024} KiB; narrow it with --where, or group by an "
                "attribute that has fewer values"
            )
        if self.by is None:
            if self._unknown_names(summary):
                return None
            return self._inner.value(self._inner.merge([each for _, each in summary.groups]))
        return {label: self._inner.value(each) for label, each in summary.groups}

    def note(self, summary: Groups[Any]) -> str | None:
        if summary.covered or not summary.hosts:
            return None
        if unknown := self._unknown_names(summary):
            return f"no host has the attribute {' or '.join(map(quote_name, unknown))}"
        if not summary.excluded:
            return "no host matches"
        needs = [f"a number for {quote_name(self.attribute)}"] if self.attribute else []
        needs += [] if self.by is None else [f"the attribute {quote_name(self.by)}"]
        return f"no {'matching ' if self._where else ''}host has {' and '.join(needs)}"

    def placeholder(self, summary: Groups[Any]) -> Groups[Any]:
        return replace(summary, groups=None)

    def _unknown_names(self, summary: Groups[Any]) -> list[str]:
        """If nothing matched, the attributes in `where` that no host has."""
        if summary.covered or summary.excluded:
            return []
        return [name for bit, name in enumerate(self._mentioned) if not summary.seen >> bit & 1]

    def _merge_groups(self, summaries: Sequence[Groups[Any]]) -> list[tuple[Any, Any]] | None:
        parts: dict[Value | None, list[Summary]] = {}
        for summary in summaries:
            if summary.groups is None:
                return None
            for label, part in summary.groups:
                parts.setdefault(label, []).append(part)
        if len(parts) > GROUPS_MAX:
            return None
        labels = sorted(parts, key=lambda label: (label is None, isinstance(label, str), label))
        groups = [(label, self._inner.merge(parts[label])) for label in labels]
        fit = all(self._inner.fits(part) for _, part in groups)
        return groups if fit and len(encode(groups)) <= GROUPS_BYTES_MAX else None


def _label(value: Value | None) -> Value | None:
    """8.0 and 8 are one group, and NaN is none."""
    return plain(value) if isinstance(value, float) else value


@lru_cache(maxsize=256)
def compile_question(question: Question) -> Aggregate[Any]:
    inner = parse_call(question.expr)
    if question.where is None and question.by is None and not inner.grows:
        return inner
    return Selection(inner, question.where, question.by)
