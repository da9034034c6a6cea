"""Brings one path to the fixed point of all its operators, in memory.

So a file is read once and written once, however many assertions it has. Operators run in an order
that depends only on what they say, never on where they were written.
"""

import stat
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from itertools import filterfalse
from typing import Any, NamedTuple

from overlay.policy import FILE_BYTES_MAX
from overlay.policy.editing.keys import Keys
from overlay.policy.editing.records import Records
from overlay.policy.model import Columns, KeyEdit, Layout, PathOperator, RecordEdit
from overlay.policy.report import State
from overlay.policy.system import Access, Failure

REPAIRS_MAX = 3
"""An operator that must repair more often than this in one run is being undone."""
KEYS_BYTES_MAX = 8 << 20
"""Of a file whose keys are edited, as its tree takes some thirty times its size."""
DEFAULT_MODES = {"file": 0o644, "directory": 0o755, "link": 0o777}

_BYTE_ORDER_MARK = "\ufeff"


class Settled(NamedTuple):
    """Operators are known by their index."""

    state: State | None
    repaired: Set[int] = frozenset()
    failures: dict[int, str] = {}
    fighting: Set[int] = frozenset()
    content: "Content | None" = None
    """That of the state, which may be parsed already."""


class _Spoilt(Failure):
    """The edits so far must not be written, as the file would not read back as they left it."""


class Content:
    """A file's bytes. They are parsed at the first edit, and rendered when they are asked for."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._unedited_bytes = len(data)
        self._syntax: Columns | Layout | None = None
        self._document: Any = None
        self._mark = ""
        self._is_edited = False
        self._rendered: tuple[Layout, int] | None = None
        """How the keys were read, and how many there were, when they were last rendered."""

    def data(self) -> bytes:
        if self._is_edited:
            self._data = (self._mark + self._document.render()).encode(errors="surrogateescape")
            if isinstance(self._syntax, Layout):
                self._rendered = self._syntax, self._document.size()
            self._is_edited, self._syntax, self._document = False, None, None
        return self._data

    def edit(self, edit: RecordEdit | KeyEdit) -> bool:
        changed: bool = self._read_as(edit.syntax).apply(edit)
        self._is_edited |= changed
        return changed

    def keys(self, layout: Layout) -> Keys:
        self.data()
        keys: Keys = self._read_as(layout)
        return keys

    def _read_as(self, syntax: Columns | Layout) -> Any:
        if syntax != self._syntax:
            self._parse(syntax)
        if isinstance(self._document, Failure):
            raise Failure(*self._document.args)
        return self._document

    def _parse(self, syntax: Columns | Layout) -> None:
        most = FILE_BYTES_MAX if isinstance(syntax, Columns) else KEYS_BYTES_MAX
        if len(self.data()) > most:
            if self._unedited_bytes <= most:
                raise _Spoilt(f"the edits would take it past the limit of {most >> 20} MiB")
            raise Failure(f"it is larger than the limit of {most >> 20} MiB for such edits")
        text = self._data.decode(errors="surrogateescape")
        self._mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
        text, self._syntax = text.removeprefix(self._mark), syntax
        try:
            if self._data.startswith((b"\xff\xfe", b"\xfe\xff")):
                raise Failure("it is in UTF-16, which cannot be edited; convert it to UTF-8")
            self._document = (
                Records(text, syntax) if isinstance(syntax, Columns) else Keys(text, syntax)
            )
        except Failure as failure:
            self._document = failure
        rendered, self._rendered = self._rendered, None
        if rendered and rendered[0] == syntax:
            self._require_size(rendered[1])

    def _require_size(self, size: int) -> None:
        if isinstance(self._document, Failure) or self._document.size() != size:
            raise _Spoilt(
                "the edits would change how other lines are read; look for uneven indentation, "
                "a last backslash or a lone carriage return"
            )


class _Subject:
    """What is at the path while the operators work on it."""

    def __init__(self, state: State | None) -> None:
        self._state = state
        self.content = Content(state.content) if state and state.content is not None else None

    def state(self) -> State | None:
        content = self.content.data() if self.content else None
        return self._state and self._state._replace(content=content)

    def apply(self, operator: PathOperator) -> bool:
        """Owners are numbers by now. A Failure leaves the subject as it was."""
        old, content = self._state, self.content
        if old and not _can_handle(operator, old):
            raise Failure(f"it is a {old.kind}, not a {operator.kind}; move it away")
        if old and old.kind == "file" and operator.mode is None and operator.sets_owners:
            _check_handover(operator, old.access)
        if operator.absent or not (old or operator.requires_presence):
            self._state = self.content = None
            return old is not None
        state = old
        if not state or state.kind != operator.kind:
            dialect = operator.edit and operator.edit.syntax.dialect
            mode = dialect.new_mode if dialect else DEFAULT_MODES[operator.kind]
            state = State(operator.kind, Access(mode))
            content = None if operator.kind == "directory" else Content(b"")
        changed = state is not old
        if operator.edit:
            assert content
            changed |= content.edit(operator.edit)
        elif operator.content is not None:
            wanted = operator.content.encode()
            if not content or content.data() != wanted:
                content, changed = Content(wanted), True
        if (asked := (operator.mode, operator.owner, operator.group)) != (None, None, None):
            merged: list[Any] = [
                own if new is None else new for own, new in zip(state.access, asked, strict=True)
            ]
            changed |= Access(*merged) != state.access
            state = state._replace(access=Access(*merged))
        self._state, self.content = state, content
        return changed


def settle(
    state: State | None, operators: Sequence[PathOperator], failed: Mapping[int, str] = {}
) -> Settled:
    """Operators that keep undoing each other are all left out, as are those that have `failed`."""
    order = list(filterfalse(failed.__contains__, range(len(operators))))
    if len(order) > 1:
        order.sort(key=lambda index: _precedence(operators[index]))
    fighting: set[int] = set()
    while (settled := _iterate(state, operators, order)).fighting:
        fighting |= settled.fighting
        order = [index for index in order if index not in fighting]
    if not failed and not fighting:
        return settled
    return settled._replace(failures={**settled.failures, **failed}, fighting=fighting)


def _iterate(start: State | None, operators: Sequence[PathOperator], order: list[int]) -> Settled:
    subject, repairs = _Subject(start), Counter[int]()
    while True:
        changed, failures = [], {}
        for index in order:
            try:
                if subject.apply(operators[index]):
                    changed.append(index)
            except _Spoilt as failure:
                suspects = {operators[n].edit for n in (*repairs, *changed)} - {None}
                failures = {n: str(failure) for n in order if operators[n].edit in suspects}
                return _without(failures, start, operators, order)
            except Failure as failure:
                failures[index] = str(failure)
        state = subject.state()  # rendered, so the next round judges what would be written
        if not changed:
            if late := failures and {n: cause for n, cause in failures.items() if n in repairs}:
                return _without(late, start, operators, order)  # what fails must change nothing
            return Settled(state, set(repairs), failures, set(), subject.content)
        repairs.update(changed)
        if any(repairs[index] > REPAIRS_MAX for index in changed):
            return Settled(state, set(), {}, set(changed))


def _without(
    failures: dict[int, str],
    start: State | None,
    operators: Sequence[PathOperator],
    order: list[int],
) -> Settled:
    rest = _iterate(start, operators, [index for index in order if index not in failures])
    return rest._replace(failures=rest.failures | failures)


def _precedence(operator: PathOperator) -> tuple[int, str]:
    """Whole content, then removals, then the edits that may add lines."""
    edit = operator.edit
    return (0 if not edit else 1 if edit.removes else 2), repr(edit or operator[1:])


def _check_handover(operator: PathOperator, access: Access) -> None:
    """Keeping these bits would let whoever set them run the file as its new owner."""
    if (access.mode & stat.S_ISUID and operator.owner not in (None, access.uid)) or (
        access.mode & stat.S_ISGID and operator.group not in (None, access.gid)
    ):
        raise Failure("it is setuid or setgid; give its `mode` together with the new owner")


def _can_handle(operator: PathOperator, state: State) -> bool:
    """A link may replace a file, and a link is removed as a file is. Nothing else gives way."""
    if operator.absent:
        return state.kind in (operator.kind, "link")
    return state.kind == operator.kind or (operator.kind, state.kind) == ("link", "file")
