"""The attribute space: where a host sits in it, and which parts of it a query overlaps.

The nested cells of XtreemOS's Resource Selection Service, as a prefix tree. A host's key is

    fingerprint of its index | cell bits, interleaved | hint bits, interleaved | id

and all that precedes the id is its *point*. Hints are set when a host enters its cell and may go
stale, so they only rank hosts. Keys with another fingerprint cannot be read, so every query
overlaps them: hosts whose settings differ cost visits, and are never missed.
"""

import hashlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

import msgspec

from overlay.core.attributes import Value
from overlay.core.contact import ID_BITS, hash_id
from overlay.core.runtime import Duration
from overlay.discovery.axis import HINT_BITS, Axis, Span
from overlay.discovery.settings import DiscoverySettings, Method
from overlay.expr import And, Calculation, Comparison, Condition, Expression, Not, Or

_LAYOUT_VERSION = 1  # part of the fingerprint; raise it with any change to how ids are made
_COORDINATE_BITS = 128
_FINGERPRINT_BYTES = 4
_REGIONS_KEPT = 64
_FINGERPRINT_SHIFT = _COORDINATE_BITS + ID_BITS
POINT_BYTES = _FINGERPRINT_BYTES + _COORDINATE_BITS // 8
KEY_BITS = POINT_BYTES * 8 + ID_BITS
UNPLACED = bytes(POINT_BYTES)  # under no index's fingerprint, so every query comes here

# Three-valued logic: `and` is the minimum, `or` the maximum, and `not` is YES minus the verdict.
NO, MAYBE, YES = 0, 1, 2


class _Test(NamedTuple):
    """A comparison in terms of keys. Masking out the other axes' bits keeps the order of codes."""

    mask: int
    possible: list[Span]
    certain: list[Span]

    def verdict(self, low: int, high: int) -> int:
        low &= self.mask
        high &= self.mask
        for first, last in self.certain:
            if first <= low and high <= last:
                return YES
        for first, last in self.possible:
            if first <= high and low <= last:
                return MAYBE
        return NO


_UNKNOWN = _Test(0, [(0, 0)], [])
_FALSE = _Test(0, [], [])


class _Formula:
    """A condition whose comparisons have been turned into tests."""

    def __init__(self, condition: Not | And | Or, test: Callable[[Comparison], _Test]) -> None:
        self._kind = type(condition)
        terms = (condition.term,) if isinstance(condition, Not) else condition.terms
        self._terms = [_compile(term, test) for term in terms]

    def verdict(self, low: int, high: int) -> int:
        if self._kind is Not:
            return YES - self._terms[0].verdict(low, high)
        decisive = NO if self._kind is And else YES
        verdict = YES - decisive
        for term in self._terms:
            found = term.verdict(low, high)
            if found == decisive:
                return found
            if found == MAYBE:
                verdict = MAYBE
        return verdict


def _compile(condition: Condition, test: Callable[[Comparison], _Test]) -> _Test | _Formula:
    if isinstance(condition, Calculation):  # it may hold in any cell
        return _UNKNOWN
    return test(condition) if isinstance(condition, Comparison) else _Formula(condition, test)


class Region:
    """The keys at which a match may be. This base class reads no key, and so rules out none."""

    def overlaps(self, low: int, high: int) -> bool:
        """Whether a match may be in the zone whose first and last keys these are."""
        return True

    def promise(self, key: int) -> int:
        """Whether the host at `key` looks like a match: NO, MAYBE or YES. Only a guess."""
        return MAYBE


class _AttributeRegion(Region):
    def __init__(self, fingerprint: int, cells: _Test | _Formula, hints: _Test | _Formula) -> None:
        self._fingerprint = fingerprint
        self._cells = cells
        self._hints = hints

    def overlaps(self, low: int, high: int) -> bool:
        readable = low >> _FINGERPRINT_SHIFT == self._fingerprint == high >> _FINGERPRINT_SHIFT
        return not readable or self._cells.verdict(low, high) != NO

    def promise(self, key: int) -> int:
        readable = key >> _FINGERPRINT_SHIFT == self._fingerprint
        return self._hints.verdict(key, key) if readable else MAYBE


class Strangers(Region):
    """The hosts that are not placed under one fingerprint."""

    def __init__(self, fingerprint: int) -> None:
        self._fingerprint = fingerprint

    def overlaps(self, low: int, high: int) -> bool:
        return not low >> _FINGERPRINT_SHIFT == self._fingerprint == high >> _FINGERPRINT_SHIFT


class _IdRegion(Region):
    def __init__(self, names: _Test | _Formula) -> None:
        self._names = names

    def overlaps(self, low: int, high: int) -> bool:
        return self._names.verdict(low, high) != NO

    def promise(self, key: int) -> int:
        return self._names.verdict(key, key)


@lru_cache(maxsize=_REGIONS_KEPT)
def id_region(expression: Expression) -> Region:
    """A query's part of the id space, which is all of it unless the query lists names."""
    return _IdRegion(_compile(expression.condition, _test_id))


def _test_id(comparison: Comparison) -> _Test:
    match comparison:
        case Comparison("name", "==", str(name)):
            # A host's id follows from its name as written, which may be in either form.
            ids = sorted({hash_id(name), hash_id(normalize("NFD", name))})
            return _Test((1 << ID_BITS) - 1, [(each, each) for each in ids], [])
    return _UNKNOWN


def possible_cells(expression: Expression, name: str, axis: Axis) -> list[int]:
    """The cells of one attribute in which a match may be, whatever its other attributes."""

    def test(comparison: Comparison) -> _Test:
        if comparison.name != name:
            return _UNKNOWN
        return _Test((1 << axis.cell_bits) - 1, *axis.spans(comparison, axis.cell_bits))

    formula = _compile(expression.condition, test)
    return [cell for cell in range(1 << axis.cell_bits) if formula.verdict(cell, cell) != NO]


class Space:
    """The layout of keys under one index. Immutable, so nodes in one process share it."""

    def __init__(self, settings: DiscoverySettings) -> None:
        layout = [(name, settings.cells.get(name)) for name in settings.index]
        # Only hosts that publish alike are in one SWORD index, so all others must be strangers.
        publishing = [int(settings.period)] if settings.method == "sword" else []
        described = msgspec.msgpack.encode([_LAYOUT_VERSION, layout, *publishing])
        digest = hashlib.blake2b(described, digest_size=_FINGERPRINT_BYTES).digest()
        self.fingerprint = int.from_bytes(digest) or 1
        self.region = lru_cache(_REGIONS_KEPT)(self._region)
        self._axes = {name: Axis(cuts) for name, cuts in layout}
        # Each axis takes the next free bit in turn. When the bits run out, hints go first.
        turns = [
            name
            for level in range(max((axis.cell_bits for axis in self._axes.values()), default=0))
            for name, axis in self._axes.items()
            if level < axis.cell_bits
        ]
        self._hints_shift = _FINGERPRINT_SHIFT - min(len(turns), _COORDINATE_BITS)
        turns += list(self._axes) * HINT_BITS
        self._positions: dict[str, list[int]] = {name: [] for name in self._axes}
        for turn, name in enumerate(turns[:_COORDINATE_BITS], 1):
            self._positions[name].append(_FINGERPRINT_SHIFT - turn)

    def point(self, attributes: Mapping[str, Value]) -> bytes:
        key = self.fingerprint << _FINGERPRINT_SHIFT
        for name, axis in self._axes.items():
            positions = self._positions[name]
            code = axis.code(attributes.get(name))
            key |= _spread(code >> (axis.bits - len(positions)), positions)
        return (key >> ID_BITS).to_bytes(POINT_BYTES)

    def same_cell(self, point: bytes, other: bytes) -> bool:
        return not (int.from_bytes(point) ^ int.from_bytes(other)) << ID_BITS >> self._hints_shift

    def narrows(self, expression: Expression) -> bool:
        """Whether this space is a better guide than the id space, and holds every match."""
        if not any(name in self._axes for name in expression.names):
            return False
        lists_names = not id_region(expression).overlaps(0, 0)  # an id that no name has
        bare = _compile(expression.condition, lambda it: _UNKNOWN if it.name == "name" else _FALSE)
        return not lists_names and bare.verdict(0, 0) == NO

    def _region(self, expression: Expression) -> Region:
        return _AttributeRegion(
            self.fingerprint,
            cells=_compile(expression.condition, lambda each: self._test(each, 0)),
            hints=_compile(expression.condition, lambda each: self._test(each, HINT_BITS)),
        )

    def _test(self, comparison: Comparison, hint_bits: int) -> _Test:
        axis = self._axes.get(comparison.name)
        if axis is None:
            return _UNKNOWN
        positions = self._positions[comparison.name][: axis.cell_bits + hint_bits]
        possible, certain = (
            [
                (_spread(first, positions), _spread(last, positions))
                for first, last in spans
                if first <= last
            ]
            for spans in axis.spans(comparison, len(positions))
        )
        return _Test(sum(1 << position for position in positions), possible, certain)


def _spread(code: int, positions: list[int]) -> int:
    """Move the bits of a code, highest first, to the given positions."""
    return sum((code >> bit & 1) << position for bit, position in enumerate(reversed(positions)))


def space_of(settings: DiscoverySettings) -> Space:
    return _shared_space(
        settings.index, tuple(settings.cells.items()), settings.method, settings.period
    )


@lru_cache(maxsize=8)
def _shared_space(
    index: tuple[str, ...],
    cells: tuple[tuple[str, tuple[float, ...]], ...],
    method: Method,
    period: Duration,
) -> Space:
    return Space(DiscoverySettings(index, dict(cells), method, period))
