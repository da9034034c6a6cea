"""Says why two operators do not commute, from what they assert and without seeing any file."""

from collections.abc import Hashable
from functools import lru_cache

from overlay.policy.converge.settle import Content
from overlay.policy.editing.keys import addresses
from overlay.policy.editing.records import disagree, new_record, selects
from overlay.policy.model import (
    AttributeOperator,
    CommandOperator,
    KeyEdit,
    Operator,
    PathOperator,
    RecordEdit,
)
from overlay.policy.system import Failure

_MOVES = "one moves records into or out of the other's selection; select both by the same field"


def clash(p: Operator, q: Operator) -> str | None:
    """For two operators on one attribute, one command, or one path or a path and its ancestor."""
    if isinstance(p, PathOperator) and isinstance(q, PathOperator):
        if p.path != q.path:
            return _nested(p, q) if len(p.path) < len(q.path) else _nested(q, p)
        return _same_path(p, q)
    if isinstance(p, AttributeOperator) and isinstance(q, AttributeOperator):
        return None if p == q else "they give the attribute different values"
    assert isinstance(p, CommandOperator) and isinstance(q, CommandOperator)
    same = (p.probe, p.repair) == (q.probe, q.repair)
    return None if same else "they give one name to different commands"


def _nested(outer: PathOperator, inner: PathOperator) -> str | None:
    if outer.kind == "link" and not outer.absent:
        return (
            f"one decides where {outer.path} leads and the other goes through it; use the real path"
        )
    if outer.is_directory or not inner.requires_presence:
        return None
    wanted = "absent" if outer.absent else "to be a file"
    return f"one wants {outer.path} {wanted}, and the other needs it as a directory"


def _same_path(p: PathOperator, q: PathOperator) -> str | None:
    if p.absent or q.absent:
        present = p.requires_presence or q.requires_presence
        return "one wants it absent, and the other present" if present else None
    if p.kind != q.kind:
        return f"one wants a {p.kind}, and the other a {q.kind}"
    for what, first, second in (
        ("targets" if p.kind == "link" else "content", p.content, q.content),
        ("modes", p.mode, q.mode),
        ("owners", p.owner, q.owner),
        ("groups", p.group, q.group),
    ):
        if first is not None and second is not None and first != second:
            return f"they give it different {what}"
    if p.edit and q.edit:
        return _edits(p.edit, q.edit)
    content, edit = (q.content, p.edit) if p.edit else (p.content, q.edit)
    if edit and content is not None and not _satisfies(content, edit):
        return (
            "one gives the whole content, which the other would edit; put the edit in the content"
        )
    return None


def _satisfies(content: str, edit: RecordEdit | KeyEdit) -> bool:
    try:
        if not _parsed(content).edit(edit):
            return True
    except Failure:
        return False
    _parsed.cache_clear()  # the edit has changed it
    return False


@lru_cache(maxsize=4)
def _parsed(content: str) -> Content:
    return Content(content.encode())


def _edits(p: RecordEdit | KeyEdit, q: RecordEdit | KeyEdit) -> str | None:
    if {p.position, q.position} == {"sorted", "end"} and not (p.removes or q.removes):
        return "they place new lines in different ways; give both one `position`"
    if _reading(p) == _reading(q):
        if isinstance(p, RecordEdit) and isinstance(q, RecordEdit):
            return _records(p, q)
        if isinstance(p, KeyEdit) and isinstance(q, KeyEdit):
            return _keys(p, q)
    return "they read the file in different ways; give both one `format`, `separator` and so on"


def _reading(edit: RecordEdit | KeyEdit) -> Hashable:
    """Only a generic dialect needs `separator` to read a file."""
    if isinstance(edit, KeyEdit) and not edit.syntax.dialect.is_generic:
        return edit.syntax.dialect
    return edit.syntax


def _records(p: RecordEdit, q: RecordEdit) -> str | None:
    """An edit keeps the fields that select for it, so disjoint selections never meet."""
    first, second = dict(p.selection), dict(q.selection)
    if disagree(p.selection, q.selection):
        return None
    if any(field in second and field not in first for field, _ in p.make):
        return _MOVES
    if any(field in first and field not in second for field, _ in q.make):
        return _MOVES
    if q.make and not p.make:
        p, q = q, p
    reason = _make_against(p, q) if p.make else _whole_lines(p, q)
    if reason and first.keys() != second.keys():
        return f"one record could match both, and then {reason}; select both by the same fields"
    return reason


def _whole_lines(p: RecordEdit, q: RecordEdit) -> str | None:
    if p.removes != q.removes:
        return "one wants the record absent, and the other present"
    return None if p.line == q.line else "they give the record different lines"


def _make_against(make: RecordEdit, other: RecordEdit) -> str | None:
    added, others = new_record(make), new_record(other)
    if other.removes:
        if added or set(other.selection) <= set(make.selection):
            return "one wants the record absent, and the other present"
        return None
    if other.make:
        differ = disagree(make.make, other.make)
    else:
        assert others
        differ = selects(make.selection, others) and not selects(make.make, others)
    if differ:
        return "they give a field different values"
    if (
        added
        and others
        and not (selects(other.selection, added) and selects(make.selection, others))
    ):
        return "each may add or replace the other's record"
    return None


def _keys(p: KeyEdit, q: KeyEdit) -> str | None:
    for first, second in zip(p.section, q.section, strict=False):
        one, other = first.having, second.having
        if one and other and one[0] == other[0] and one[1] != other[1]:
            return None
    (p_key, *p_choosing), (q_key, *q_choosing) = addresses(p), addresses(q)
    if p_key in q_choosing or q_key in p_choosing:
        return "one changes the key by which the other chooses its section"
    if p_key != q_key or (p.removes and q.removes):
        return None
    dialect = p.syntax.dialect
    if p.removes or q.removes:
        gone, kept = (p, q) if p.removes else (q, p)
        if not dialect.is_same_key(dialect.split_named(gone.key, "")[0], kept.key):
            return None
    elif not dialect.means_the_same(p.key, q.key):
        return f"in {dialect.name} format, {p.key} and {q.key} set the same thing; keep one"
    elif p.value == q.value:
        return None
    if p.removes or q.removes:
        return "one wants the key absent, and the other present"
    return "they give the key different values"
