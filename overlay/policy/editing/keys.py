"""Edits keys within sections, in INI-like and block-structured files.

Rendering gives back every byte that no edit asked to change. An edit that fails changes nothing.
"""

import re
from collections.abc import Iterator

from overlay.core.wording import quote
from overlay.policy.dialects.dialect import matches
from overlay.policy.editing.arranging import arranged, empty_gap
from overlay.policy.editing.placing import SCRIPT_MARK, line_ending
from overlay.policy.editing.sections import (
    Item,
    Section,
    Setting,
    as_choice,
    dangles,
    parse,
    remark_start,
)
from overlay.policy.model import KeyEdit, Layout, Step
from overlay.policy.system import Failure

Address = tuple[str, ...]
"""The names of a key's sections, and its own, as they are compared."""

_SWITCH = re.compile("(?i)|0|1|on|off|true|false|yes|no")
_LOOSE = str.maketrans("/-", "._", " ")


def addresses(edit: KeyEdit) -> list[Address]:
    """The key that an edit changes, then those that choose its sections."""
    dialect = edit.syntax.dialect
    given = dialect.split_named(edit.key, "") if edit.value is None else (edit.key, edit.value)
    if not edit.section:
        return [(dialect.identity(*given),)]
    names = [dialect.section_name(step.name) for step in edit.section]
    choosing = [
        (*names[:depth], dialect.variable(step.having[0]))
        for depth, step in enumerate(edit.section, 1)
        if step.having
    ]
    return [(*names, dialect.identity(*given)), *choosing]


class Keys:
    """Edits only note what is added and removed. Each section is put in order once, in `render`."""

    def __init__(self, text: str, layout: Layout) -> None:
        self.root = parse(text, layout)
        self.layout, self._dialect = layout, layout.dialect
        self._newline = line_ending(text)
        self._may_sort = not text.startswith(SCRIPT_MARK)
        self._lacks_separators = _lacks_separators(self.root)
        self._by_value: dict[tuple[tuple[Step, ...], str], dict[str, list[Section]]] = {}
        """The sections that some steps lead to, by what they have for a key."""
        self._choosing: set[Address] = set()
        """The keys on which that depends."""
        self._spellings: dict[Section, dict[str, list[str]]] = {}
        self._blocks: dict[Section, set[str]] = {}

    def render(self) -> str:
        pieces: list[str] = []
        previous: Item = ""
        for item, text in self._in_order(self.root):
            if pieces and not isinstance(item, str) and item.is_new:
                if pieces[-1][-1] != "\n":
                    pieces.append(self._newline)
                if isinstance(previous, Setting) and dangles(previous, self.layout):
                    pieces.append(self._newline)
            if text:
                pieces.append(text)
                previous = item
        return "".join(pieces)

    def size(self) -> int:
        """How many keys and sections it has."""
        return sum(1 + sum(map(len, each.settings.values())) for each in self.root.descend())

    def apply(self, edit: KeyEdit) -> bool:
        """Make the assertion true, and say whether that took a change."""
        if edit.flaw:
            raise Failure(edit.flaw)
        address, *choosing = addresses(edit)
        name = address[-1]
        self._choosing.update(choosing)
        sections = self.holders(edit.section, make_for=None if edit.value is None else edit)
        self._check(edit, name, sections)
        changed = False
        if edit.value is None:
            for section in sections:
                changed |= self._remove(section, edit.key, name)
        else:
            for parts in self._grouped(sections, address):
                changed |= self._assign(parts, edit, name)
        if changed and address in self._choosing:
            self._by_value.clear()
        return changed

    def holders(self, steps: tuple[Step, ...], make_for: KeyEdit | None = None) -> list[Section]:
        """As `find`, but the top of the file comes after the sections that count as the top."""
        if steps or not self._dialect.peers:
            return self.find(steps, make_for)
        named = self.root.sections.items()
        peers = [s for name, each in named if self._dialect.are_peers("", name) for s in each]
        return [*peers, self.root]

    def find(self, steps: tuple[Step, ...], make_for: KeyEdit | None = None) -> list[Section]:
        """Sections are made only below the last one that is chosen by a key."""
        if not steps:
            return [self.root]
        above, (name, having) = steps[:-1], steps[-1]
        if having:
            return self._chosen((*above, Step(name)), *having)
        parents, known_as = self.find(above, make_for), self._dialect.section_name(name)
        for parent in parents:
            if make_for and known_as not in parent.sections:
                parent.added.append(new := Section(name, "", True, self._sorts(make_for)))
                parent.sections[known_as] = [new]
        return [child for parent in parents for child in parent.sections.get(known_as, ())]

    def _chosen(self, steps: tuple[Step, ...], key: str, value: str) -> list[Section]:
        if (steps, key) not in self._by_value:
            index = self._by_value[steps, key] = {}
            for section in self.find(steps):
                for choice in section.choices(self._dialect, key):
                    index.setdefault(choice, []).append(section)
        return self._by_value[steps, key].get(as_choice(self._dialect, key, value), [])

    def _check(self, edit: KeyEdit, name: str, sections: list[Section]) -> None:
        """Raises Failure if the file is not as the dialect would have it."""
        dialect, mark = self._dialect, self.layout.separator.strip()
        if not sections and not edit.removes:
            raise Failure("no such section, and one that is chosen by a key is never made")
        if not edit.section and not edit.removes and self._lacks_separators:
            raise Failure(f"no key in the file has {mark} after it; set `format` or `separator`")
        for section in sections:
            if name in section.unsplit:
                raise Failure(
                    f"the file has {edit.key} with no {mark} after it; set `format` or `separator`"
                )
            if dialect.nests and section.sections and name in self._block_words(section):
                raise Failure(f"the file has {edit.key} as a block; edit it as a `section`")
            if dialect.is_generic and (other := self._other_spelling(section, name, edit.value)):
                raise Failure(
                    f"the file also has {quote(other)}, which may be the same key; "
                    "spell it so, or name the program in `format`"
                )
            if edit.value == "" and mark and not empty_gap(dialect, edit.key, mark):
                found = section.settings.get(name, ())
                values = (each.value for each in found if dialect.is_same_key(each.key, edit.key))
                if not all(map(_SWITCH.fullmatch, values)):
                    raise Failure("""an empty value leaves a bare key; for no text, give '""'""")

    def _block_words(self, section: Section) -> set[str]:
        if section not in self._blocks:
            words = (name.partition(" ")[0] for name in section.sections)
            self._blocks[section] = set(map(self._dialect.variable, words))
        return self._blocks[section]

    def _other_spelling(self, section: Section, name: str, value: str | None) -> str | None:
        """A key that many programs would read as this one, and that says something else."""
        if section not in self._spellings:
            index = self._spellings[section] = {}
            for known in section.settings:
                if (loose := known.lower().translate(_LOOSE)) != known:
                    index.setdefault(loose, []).append(known)
        loose = name.lower().translate(_LOOSE)
        for other in (loose, *self._spellings[section].get(loose, ())):
            if other != name:
                for each in section.settings.get(other, ()):
                    if value is None or not each.says(value):
                        return other
        return None

    def _grouped(self, sections: list[Section], address: Address) -> list[list[Section]]:
        """Each group is to have the key just once."""
        dialect, (*names, name) = self._dialect, address
        if len(sections) == 1 or dialect.nests or (names and not matches(dialect.parts, names[-1])):
            return [[section] for section in sections]
        holders = [section for section in sections if name in section.settings] or sections[-1:]
        return [holders] if dialect.adds_up(name) else [[section] for section in holders]

    def _assign(self, parts: list[Section], edit: KeyEdit, name: str) -> bool:
        assert edit.value is not None
        dialect = self._dialect
        found = [each for part in parts for each in part.settings.get(name, ())]
        after, reset = found, None
        if dialect.resets and edit.value:
            # The last empty value stays, to clear what earlier files gave.
            empty = [n for n, each in enumerate(found, 1) if not each.value]
            if empty and (empty[-1] < len(found) or dialect.adds_up(name)):
                after, reset = found[empty[-1] :], found[empty[-1] - 1]
        if after:
            is_last = dialect.repeats == "last wins" and not matches(dialect.leading, name)
            keeper = after[-1 if is_last else 0]
            changed = self._set(keeper, edit.key, edit.value)
            if dialect.sticky:
                changed |= _stick(dialect.sticky, keeper, [edit.key, *(s.key for s in found)])
        else:
            ending, sorts = dialect.terminator + self._newline, self._sorts(edit) and not reset
            keeper, changed = Setting("", edit.key, "", edit.value, "", ending, True, sorts), True
            parts[-1].added.append(keeper)
            parts[-1].settings.setdefault(name, []).append(keeper)
        for each in found:
            if each is not keeper and each is not reset:
                changed = each.is_removed = True
        if len(found) > 1:
            for part in parts:
                _forget_removed(part, name)
        return changed

    def _set(self, setting: Setting, key: str, value: str) -> bool:
        dialect, old = self._dialect, (setting.key, setting.gap, setting.value)
        if setting.key != key and not dialect.means_the_same(setting.key, key):
            setting.key = key
        gap = setting.gap or self.layout.separator
        if value:
            setting.gap = gap
        elif setting.value or (dialect.empty != "either" and self._is_misread(setting)):
            setting.gap = gap if dialect.empty == "either" else empty_gap(dialect, key, gap)
        if not setting.says(value):
            if not value or remark_start(self.layout, value) < len(value):
                setting.remark = ""  # it could no longer be told from the value
            elif not setting.value and setting.remark[:1].strip():
                setting.remark = " " + setting.remark
            setting.value = value
        return old != (setting.key, setting.gap, setting.value)

    def _is_misread(self, empty: Setting) -> bool:
        """Whether it has a separator where it should be bare, or the reverse."""
        wanted = empty_gap(self._dialect, empty.key, self.layout.separator)
        return bool(wanted) != bool(empty.gap.strip())

    def _remove(self, section: Section, key: str, name: str) -> bool:
        dialect, changed = self._dialect, False
        key = dialect.split_named(key, "")[0]
        for each in section.family(name) if name in dialect.named else [name]:
            for setting in section.settings.get(each, ()):
                if dialect.is_same_key(key, setting.key):
                    changed = setting.is_removed = True
            _forget_removed(section, each)
        return changed

    def _sorts(self, edit: KeyEdit) -> bool:
        return edit.position == "sorted" and self._may_sort

    def _in_order(self, section: Section) -> Iterator[tuple[Item, str]]:
        """The pieces of its text, each with the item that it begins."""
        yield section, section.opening
        for item in arranged(section, self.layout, self._newline):
            if isinstance(item, Section):
                yield from self._in_order(item)
            else:
                yield item, item if isinstance(item, str) else item.render()
        yield section.closing, section.closing


def _stick(prefix: str, keeper: Setting, keys: list[str]) -> bool:
    if keeper.key.startswith(prefix) or not any(key.startswith(prefix) for key in keys):
        return False
    keeper.key = prefix + keeper.key
    return True


def _forget_removed(section: Section, name: str) -> None:
    if left := [each for each in section.settings.get(name, ()) if not each.is_removed]:
        section.settings[name] = left
    else:
        section.settings.pop(name, None)


def _lacks_separators(section: Section) -> bool:
    """Then the file is in another format, and a new key would break it."""
    settings = (item for item in section.items if isinstance(item, Setting))
    return any(map(str.isidentifier, section.unsplit)) and not any(each.gap for each in settings)
