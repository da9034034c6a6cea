"""Gives a section's new keys and sections their places, indentation and spacing.

A new key follows the section's last one, and a new section ends its parent. They go higher only
if their edit asks for sorting, or if the program would not heed them there.
"""

import re
from functools import partial

from overlay.policy.dialects.dialect import Dialect, matches
from overlay.policy.editing.placing import BLANKS, place
from overlay.policy.editing.sections import Item, Section, Setting, is_comment
from overlay.policy.model import Layout


def arranged(section: Section, layout: Layout, newline: str) -> list[Item]:
    """Its items, without those that were removed, and with the new ones in place."""
    items: list[Item] = list(filter(None, map(_what_is_left, section.items)))
    if not section.added:
        return items
    dialect = layout.dialect
    places = [n for n, item in enumerate(items) if isinstance(item, Setting)]
    old = [item for item in items if isinstance(item, Setting)]
    indent = old[-1].indent if old else _first_indent(section, dialect)
    gap = _gap(old, layout)
    settings: list[Setting] = []
    sections: list[Section] = []
    for new in section.added:
        if isinstance(new, Section):
            _frame(new, indent if dialect.nests else "", dialect, newline)
            sections.append(new)
        elif not new.is_removed:
            new.indent, new.gap = indent, gap if new.value else empty_gap(dialect, new.key, gap)
            settings.append(new)
    breaks = (n for n, item in enumerate(items) if not is_comment(item))
    end = places[-1] + 1 if places else next(breaks, len(items))
    rank = partial(_key_rank, indent)
    place(items, end, *_by_position(settings), rank)
    if sections:
        _place_sections(items, sections, dialect)
    return _with_definitions_first(items, settings, dialect) if dialect.leading else items


def empty_gap(dialect: Dialect, key: str, gap: str) -> str:
    """What stands after a key that has no value."""
    is_bare = dialect.empty == "bare" and dialect.variable(key) not in dialect.never_bare
    return "" if is_bare else gap.rstrip(BLANKS)


def _by_position(new: list[Setting] | list[Section]) -> tuple[list[Item], list[Item]]:
    return [each for each in new if each.sorts], [each for each in new if not each.sorts]


def _gap(old: list[Setting], layout: Layout) -> str:
    """That of the last key, without the padding that lined its value up with others."""
    mark = "" if layout.dialect.other_separator else layout.separator.strip()
    for each in reversed(old):
        if each.value[:1].strip() and each.gap and mark in each.gap:
            return re.sub(r"\s+", lambda blanks: "\t" if blanks[0][0] == "\t" else " ", each.gap)
    return layout.separator


def _frame(section: Section, indent: str, dialect: Dialect, newline: str) -> None:
    section.opening = indent + dialect.opening.replace("%", section.name) + newline
    if closing := dialect.closing.replace("%", section.name.split()[0]):
        section.closing = indent + closing + newline


def _first_indent(section: Section, dialect: Dialect) -> str:
    opening = section.opening
    return opening and opening.removesuffix(opening.lstrip(BLANKS)) + dialect.indent


def _place_sections(items: list[Item], new: list[Section], dialect: Dialect) -> None:
    def rank(item: Item) -> list[str]:
        if not isinstance(item, Section):
            return []
        is_last = dialect.last_section and is_a(dialect.last_section, item)
        return ["last" if is_last else "", item.name.strip()]

    def is_a(pattern: str, item: Item) -> bool:
        return isinstance(item, Section) and matches(pattern, dialect.section_name(item.name))

    if dialect.first_section and (first := [s for s in new if is_a(dialect.first_section, s)]):
        start = next((n for n, item in enumerate(items) if isinstance(item, Section)), len(items))
        place(items, start, [], list[Item](first), rank)
        new = [each for each in new if each not in first]
    end = len(items) - (bool(items) and is_a(dialect.last_section, items[-1]))
    place(items, end, *_by_position(new), rank)


def _with_definitions_first(items: list[Item], new: list[Setting], dialect: Dialect) -> list[Item]:
    """Move each new leading key up to the first item that may use it, and above its comments."""
    names = ((dialect.identity(each.key, each.value), each) for each in new)
    leading = {name: each for name, each in names if matches(dialect.leading, name)}
    waiting = {name.rpartition(" ")[2] if dialect.uses else name: s for name, s in leading.items()}
    own_names: dict[Item, str] = {setting: name for name, setting in waiting.items()}

    def needed_by(item: Item) -> list[Setting]:
        if isinstance(item, str) or not waiting:
            return []
        if isinstance(item, Section) or dialect.variable(item.key) in dialect.includes:
            used = sorted(waiting)
        else:
            used = re.findall(dialect.uses, item.value) if dialect.uses else []
            used.append(dialect.implied_uses.get(item.key, ""))
        return [waiting.pop(name) for name in used if name in waiting]

    ordered: list[Item] = []
    for item in items:
        if item in own_names and not waiting.pop(own_names[item], None):
            continue  # it has moved up
        moved: list[Item] = []
        stack = needed_by(item)[::-1]
        while stack:
            if more := needed_by(stack[-1]):
                stack += reversed(more)
            else:
                moved.append(stack.pop())
        at = len(ordered)
        while moved and at and is_comment(ordered[at - 1]):
            at -= 1
        ordered[at:at] = moved
        ordered.append(item)
    return ordered


def _what_is_left(item: Item) -> Item:
    return item.remains if isinstance(item, Setting) and item.is_removed else item


def _key_rank(indent: str, item: Item) -> list[str]:
    """Beside a key of another indentation, one of the two could read as the other's value."""
    if isinstance(item, Setting) and item.indent == indent and not item.has_heading:
        return [item.key, item.value]
    return []
