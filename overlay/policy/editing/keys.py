"""Edits keys within sections, in INI-like and block-structured files.

Rendering gives back every byte that no edit asked to change. An edit that fails changes nothing.
A new key follows the section's last one, and copies its indentation and its spacing.
"""

import re
from collections.abc import Iterator
from functools import partial

from overlay.policy.editing.placing import BLANKS, SCRIPT_MARK, line_ending, place
from overlay.policy.editing.sections import (
    FORMATS,
    Item,
    Section,
    Setting,
    canonical,
    dangles,
    is_comment,
    parse,
    remark_start,
)
from overlay.policy.model import KeyEdit, Layout, Step
from overlay.policy.system import Failure

Address = tuple[str, ...]
"""The names of a key's sections, and its own, as they are compared."""


def addresses(edit: KeyEdit) -> list[Address]:
    """The key that an edit changes, then those that choose its sections."""
    format = FORMATS[edit.syntax.format]
    names = [canonical(format, step.name) for step in edit.section]
    choosing = [
        (*names[:depth], canonical(format, step.having[0]))
        for depth, step in enumerate(edit.section, 1)
        if step.having
    ]
    return [(*names, canonical(format, edit.key)), *choosing]


def reads_back(edit: KeyEdit) -> bool:
    """Whether the names and the value, once written, are read as themselves and nothing more."""
    steps = tuple(Step(step.name) for step in edit.section)
    edit = edit._replace(section=steps, value="x" if edit.value is None else edit.value)
    written = Keys("", edit.syntax)
    written.apply(edit)
    try:
        return not Keys(written.render() + "\n", edit.syntax).apply(edit)
    except Failure:
        return False


class Keys:
    """Edits only note what is added and removed. Each section is put in order once, in `render`."""

    def __init__(self, text: str, layout: Layout) -> None:
        self._layout = layout
        self._format = FORMATS[layout.format]
        self._newline = line_ending(text)
        self._adds_at_end = layout.adds_at_end or text.startswith(SCRIPT_MARK)
        self._root = parse(text, layout)
        self._lacks_separators = _lacks_separators(self._root)
        self._by_value: dict[tuple[tuple[Step, ...], str], dict[str, list[Section]]] = {}
        """The sections that some steps lead to, by what they have for a key."""
        self._choosing: set[Address] = set()
        """The keys on which that depends."""

    def render(self) -> str:
        pieces: list[str] = []
        previous: Item = ""
        for item, text in self._in_order(self._root):
            if pieces and not isinstance(item, str) and item.is_new:
                if pieces[-1][-1] != "\n":
                    pieces.append(self._newline)
                if isinstance(previous, Setting) and dangles(previous, self._layout):
                    pieces.append(self._newline)
            if text:
                pieces.append(text)
                previous = item
        return "".join(pieces)

    def size(self) -> int:
        """How many keys and sections it has."""
        return _size(self._root)

    def apply(self, edit: KeyEdit) -> bool:
        """Make the assertion true, and say whether that took a change."""
        address, *choosing = addresses(edit)
        key = address[-1]
        self._choosing.update(choosing)
        sections = self._find(edit.section, create=not edit.removes)
        if not sections and not edit.removes:
            raise Failure("no such section, and one that is chosen by a key is never made")
        mark = self._layout.separator.strip()
        if any(key in section.unsplit for section in sections):
            raise Failure(
                f"the file has {edit.key} with no {mark} after it; set `format` or `separator`"
            )
        if not edit.section and not edit.removes and self._lacks_separators:
            raise Failure(f"no key in the file has {mark} after it; set `format` or `separator`")
        if edit.value is not None and not self._format.closing:
            # Sections that repeat a name and do not nest are parts of one.
            sections = [section for section in sections if key in section.settings] or sections[-1:]
        changed = False
        for section in sections:
            settings = section.settings.get(key, [])
            if edit.value is None:
                surplus = section.settings.pop(key, [])
            elif settings:
                changed |= self._set(settings[0], edit.value)
                surplus, settings[1:] = settings[1:], []
            else:
                ending = self._format.terminator + self._newline
                section.added.append(new := Setting("", edit.key, "", edit.value, "", ending, True))
                section.settings[key] = [new]
                changed, surplus = True, []
            for setting in surplus:
                changed = setting.is_removed = True
        if changed and address in self._choosing:
            self._by_value.clear()
        return changed

    def _find(self, steps: tuple[Step, ...], create: bool) -> list[Section]:
        """Sections are made only below the last one that is chosen by a key."""
        if not steps:
            return [self._root]
        above, (name, having) = steps[:-1], steps[-1]
        if having:
            return self._chosen((*above, Step(name)), *having)
        parents, known_as = self._find(above, create), canonical(self._format, name)
        for parent in parents:
            if create and known_as not in parent.sections:
                parent.added.append(new := Section(name, "", is_new=True))
                parent.sections[known_as] = [new]
        return [child for parent in parents for child in parent.sections.get(known_as, ())]

    def _chosen(self, steps: tuple[Step, ...], key: str, value: str) -> list[Section]:
        if (steps, key) not in self._by_value:
            index = self._by_value[steps, key] = {}
            for section in self._find(steps, create=False):
                for first in section.settings.get(canonical(self._format, key), [])[:1]:
                    for reading in first.readings():
                        index.setdefault(reading, []).append(section)
        return self._by_value[steps, key].get(value, [])

    def _set(self, setting: Setting, value: str) -> bool:
        if value in setting.readings():
            return False
        if not value or remark_start(self._format, value) < len(value):
            setting.remark = ""  # it could no longer be told from the value
        setting.gap = setting.gap or self._layout.separator
        setting.value = value
        return True

    def _in_order(self, section: Section) -> Iterator[tuple[Item, str]]:
        """The pieces of its text, each with the item that it begins."""
        yield section, section.opening
        for item in self._arranged(section):
            if isinstance(item, Section):
                yield from self._in_order(item)
            else:
                yield item, item if isinstance(item, str) else item.render()
        yield section.closing, section.closing

    def _arranged(self, section: Section) -> list[Item]:
        """Its items, without those that were removed, and with the new ones in place."""
        items: list[Item] = list(filter(None, map(_what_is_left, section.items)))
        if not section.added:
            return items
        places = [n for n, item in enumerate(items) if isinstance(item, Setting)]
        old = [item for item in items if isinstance(item, Setting)]
        indent = old[-1].indent if old else self._first_indent(section)
        gap = next((_narrowed(each.gap) for each in reversed(old) if each.value[:1].strip()), "")
        settings: list[Item] = []
        sections: list[Item] = []
        for new in section.added:
            if isinstance(new, Section):
                self._frame(new, indent if self._format.closing else "")
                sections.append(new)
            elif not new.is_removed:
                new.indent, new.gap = indent, gap or self._layout.separator
                new.gap = new.gap if new.value else new.gap.rstrip(BLANKS)
                settings.append(new)
        breaks = (n for n, item in enumerate(items) if not is_comment(item))
        end = places[-1] + 1 if places else next(breaks, len(items))
        place(items, end, settings, partial(_key_rank, indent), self._adds_at_end)
        place(items, len(items), sections, _section_rank, self._adds_at_end)
        return items

    def _frame(self, section: Section, indent: str) -> None:
        section.opening = indent + self._format.opening.replace("%", section.name) + self._newline
        if closing := self._format.closing.replace("%", section.name.split()[0]):
            section.closing = indent + closing + self._newline

    def _first_indent(self, section: Section) -> str:
        if section is self._root:
            return ""
        return section.opening.removesuffix(section.opening.lstrip(BLANKS)) + self._format.indent


def _size(section: Section) -> int:
    inner = sum(1 + _size(each) for namesakes in section.sections.values() for each in namesakes)
    return inner + sum(map(len, section.settings.values()))


def _what_is_left(item: Item) -> Item:
    return item.remains if isinstance(item, Setting) and item.is_removed else item


def _narrowed(gap: str) -> str:
    """Without the padding that lined its value up with others."""
    return re.sub(r"\s+", lambda blanks: "\t" if blanks[0][0] == "\t" else " ", gap)


def _lacks_separators(section: Section) -> bool:
    """Then the file is in another format, and a new key would break it."""
    settings = (item for item in section.items if isinstance(item, Setting))
    return any(map(str.isidentifier, section.unsplit)) and not any(each.gap for each in settings)


def _key_rank(indent: str, item: Item) -> list[str]:
    """Beside a key of another indentation, one of the two could read as the other's value."""
    if isinstance(item, Setting) and item.indent == indent and not item.has_heading:
        return [item.key]
    return []


def _section_rank(item: Item) -> list[str]:
    """`Host *` stays last, as ssh takes the first value that it finds."""
    if not isinstance(item, Section):
        return []
    name = item.name.strip()
    return ["last" if name.lower() == "host *" else "", name]
