"""Edits keys within sections, in INI-like and block-structured files.

Rendering gives back every byte that no edit asked to change. An edit that fails changes nothing.
A new key follows the section's last one, and copies its indentation and its spacing.
"""

import re
from collections.abc import Iterator

from overlay.policy.model import KeyEdit, Layout, Step
from overlay.policy.placing import BLANKS, line_ending, place
from overlay.policy.sections import (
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
from overlay.policy.system import Failure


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
    def __init__(self, text: str, layout: Layout) -> None:
        self._layout = layout
        self._format = FORMATS[layout.format]
        self._newline = line_ending(text)
        self._root = parse(text, layout)

    def render(self) -> str:
        pieces: list[str] = []
        previous: Item = ""
        for item, text in _in_order(self._root):
            if pieces and not isinstance(item, str) and item.is_new:
                if pieces[-1][-1] != "\n":
                    pieces.append(self._newline)
                if isinstance(previous, Setting) and dangles(previous, self._layout):
                    pieces.append(self._newline)
            if text:
                pieces.append(text)
                previous = item
        return "".join(pieces)

    def apply(self, edit: KeyEdit) -> bool:
        """Make the assertion true, and say whether that took a change."""
        key = canonical(self._format, edit.key)
        sections = self._find(edit.section, create=not edit.removes)
        mark = self._layout.separator.strip()
        if any(key in section.unsplit for section in sections):
            raise Failure(
                f"the file has {edit.key} with no {mark} after it; set `format` or `separator`"
            )
        if not edit.section and not edit.removes and _lacks_separators(self._root):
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
                section.settings[key] = [self._add_setting(section, edit.key, edit.value)]
                changed, surplus = True, []
            for setting in surplus:
                at = section.items.index(setting)
                section.items[at : at + 1] = filter(None, [setting.remains])
                changed = True
        return changed

    def _find(self, steps: tuple[Step, ...], create: bool) -> list[Section]:
        """Sections are made only below the last one that is chosen by a key."""
        sections = [self._root]
        for depth, step in enumerate(steps):
            name = canonical(self._format, step.name)
            if create and not any(later.having for later in steps[depth:]):
                for parent in sections:
                    if name not in parent.sections:
                        parent.sections[name] = [self._add_section(parent, step.name)]
            children = (child for parent in sections for child in parent.sections.get(name, ()))
            sections = [child for child in children if self._is_chosen(child, step)]
        if create and not sections:
            raise Failure("no such section, and one that is chosen by a key is never made")
        return sections

    def _is_chosen(self, section: Section, step: Step) -> bool:
        if not step.having:
            return True
        key, value = step.having
        settings = section.settings.get(canonical(self._format, key))
        return bool(settings and settings[0].has(value))

    def _set(self, setting: Setting, value: str) -> bool:
        if setting.has(value):
            return False
        if not value or remark_start(self._format, value) < len(value):
            setting.remark = ""  # it could no longer be told from the value
        setting.gap = setting.gap or self._layout.separator
        setting.value = value
        return True

    def _add_setting(self, section: Section, key: str, value: str) -> Setting:
        items, gap = section.items, self._layout.separator
        end, last = _last_setting(section)
        if last:
            gap = (
                re.sub(r"\s+", lambda blanks: "\t" if blanks[0][0] == "\t" else " ", last.gap)
                or gap
            )
        else:
            breaks = (n for n, item in enumerate(items) if not is_comment(item))
            end = next(breaks, len(items))
        ending = self._format.terminator + self._newline
        gap = gap if value else gap.rstrip(BLANKS)
        setting = Setting(self._indent(section), key, gap, value, "", ending)
        setting.is_new = True
        if not self._layout.adds_at_end:
            end = place(items, end, [key], _key_rank)
        items.insert(end, setting)
        return setting

    def _add_section(self, parent: Section, name: str) -> Section:
        indent = self._indent(parent) if self._format.closing else ""
        section = Section(name, indent + self._format.opening.replace("%", name) + self._newline)
        if closing := self._format.closing.replace("%", name.split()[0]):
            section.closing = indent + closing + self._newline
        section.is_new = True
        end = len(parent.items)
        if not self._layout.adds_at_end:
            end = place(parent.items, end, _section_rank(section), _section_rank)
        parent.items.insert(end, section)
        return section

    def _indent(self, section: Section) -> str:
        if last := _last_setting(section)[1]:
            return last.indent
        if section is self._root:
            return ""
        return section.opening.removesuffix(section.opening.lstrip(BLANKS)) + self._format.indent


def _in_order(item: Item) -> Iterator[tuple[Item, str]]:
    """The file's pieces of text, each with the item that it begins."""
    if isinstance(item, Section):
        yield item, item.opening
        for child in item.items:
            yield from _in_order(child)
        yield item.closing, item.closing
    else:
        yield item, item if isinstance(item, str) else item.render()


def _lacks_separators(section: Section) -> bool:
    """Then the file is in another format, and a new key would break it."""
    settings = (item for item in section.items if isinstance(item, Setting))
    return any(map(str.isidentifier, section.unsplit)) and not any(each.gap for each in settings)


def _last_setting(section: Section) -> tuple[int, Setting | None]:
    """It, and the index after it."""
    for index in reversed(range(len(section.items))):
        if isinstance(item := section.items[index], Setting):
            return index + 1, item
    return 0, None


def _key_rank(item: Item) -> list[str]:
    return [item.key] if isinstance(item, Setting) and not item.has_heading else []


def _section_rank(item: Item) -> list[str]:
    """`Host *` stays last, as ssh takes the first value that it finds."""
    if not isinstance(item, Section):
        return []
    name = item.name.strip()
    return ["last" if name.lower() == "host *" else "", name]
