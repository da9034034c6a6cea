"""Judges whether a program, reading all its files, would take from them what an edit asserts.

A key that is asserted must win, or stand alone where repeats add up or are an error. One that is
absent must not come from a file that this one includes, or from one that overrides it. What a
weaker file says is the default, to which a removal returns.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from overlay.core.wording import quote
from overlay.policy.dialects.dialect import Dialect, Reference, matches, plain
from overlay.policy.editing.keys import Keys, addresses
from overlay.policy.editing.reading import Block, Entry, Neighbours, Reading
from overlay.policy.editing.records import selects, values_of
from overlay.policy.editing.sections import Section, as_choice
from overlay.policy.model import Columns, KeyEdit, RecordEdit
from overlay.policy.system import Failure


def reads_more(dialect: Dialect) -> bool:
    """Whether anything but the edited section can bear on a key."""
    return bool(dialect.includes or dialect.layers)


class Effect:
    def __init__(self, path: str, edited: Keys, neighbours: Neighbours) -> None:
        self._keys, self._dialect = edited, edited.layout.dialect
        self._reading = Reading(path, edited.root, edited.layout, neighbours)
        self._by_field: dict[tuple[Columns, int], dict[str, list[Entry]]] = {}
        dialect = self._dialect
        self._stands_alone = not (dialect.peers or dialect.overlaps or dialect.transparent) and all(
            block.place == "own" for block in self._reading.blocks
        )

    def require(self, edit: KeyEdit | RecordEdit) -> None:
        """For an edit that has been made. Raises Failure with what would defeat it."""
        if self._reading.is_passed_over and not edit.removes:
            raise Failure(
                "its program never reads it: no include or pattern takes in its name, "
                "or another file of that name replaces it"
            )
        if isinstance(edit, RecordEdit):
            return self._require_record(edit)
        for reference in self._dialect.references:
            if self._dialect.variable(edit.key.split()[0]) in (reference.key, reference.definition):
                self._require_definitions(edit, reference)
        if self._stands_alone:
            return None
        name = addresses(edit)[0][-1]
        self._require_sections(edit)
        if edit.value is None:
            return self._require_absent(edit, name)
        own = self._own_blocks(self._keys.find(edit.section))
        for block in self._included_blocks(edit):
            if not any(each.says(edit.value) for each in block.section.settings.get(name, ())):
                raise Failure(f"{block.path} has such a section too; assert the key there")
        for scope in dict.fromkeys(block.scope for block in own):
            sections = {block.section for block in own if block.scope == scope}
            mine = [e for e in self._by_name[name] if e.block.section in sections]
            if found := next((e for e in mine if e.block.scope == scope), None):
                self._require_winner(found, name)
            elif mine and self._dialect.includes_leave_sections_open:
                raise Failure("an include above it leaves another section open; repeat the heading")
            elif not mine:  # it stands in a section that is read as one with this
                for each in self._by_name[name]:
                    if each.block.place == "own" and self._is_same(each.block, own[0]):
                        self._require_winner(each, name)
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[Entry]]:
        """A key that repeats once for each name is also listed as a whole."""
        index = defaultdict(list)
        for entry in self._reading.entries:
            key, value = entry.setting.key, entry.setting.value
            for name in {self._dialect.identity(key, value), self._dialect.variable(key)}:
                index[name].append(entry)
        return index

    @cached_property
    def _by_names(self) -> dict[tuple[str, ...], list[Block]]:
        index = defaultdict(list)
        for block in self._reading.blocks:
            if block.section.opening:
                index[block.names].append(block)
        return index

    @cached_property
    def _own(self) -> dict[Section, list[Block]]:
        index = defaultdict(list)
        for block in self._reading.blocks:
            if block.place == "own":
                index[block.section].append(block)
        return index

    def _own_blocks(self, sections: Iterable[Section]) -> list[Block]:
        return [block for section in sections for block in self._own[section]]

    def _included_blocks(self, edit: KeyEdit) -> Iterator[Block]:
        """In the files that this one includes, the separate blocks that the edit's steps name."""
        dialect = self._dialect
        if not dialect.nests or not edit.section:
            return
        for top in self._own[self._keys.root]:
            for block in self._by_names[(*top.names, *addresses(edit)[0][:-1])]:
                is_part = isinstance(block.scope[-1:] and block.scope[-1], str)
                if block.place != "inside" or (is_part and not edit.removes):
                    continue
                if not matches(dialect.transparent, block.names[-1]) and all(
                    not step.having
                    or as_choice(dialect, *step.having) in outer.choices(dialect, step.having[0])
                    for step, outer in zip(reversed(edit.section), _outwards(block), strict=False)
                ):
                    yield block

    def _require_sections(self, edit: KeyEdit) -> None:
        """Where a section may be there only once, none that the edit names has a double."""
        dialect = self._dialect
        if not dialect.single or not edit.section:
            return
        if dialect.overlaps:
            name = dialect.spell_section(edit.section[0].name)
            for names, (first, *more) in [each for each in self._by_names.items() if each[1]]:
                others = [first, *more] if names != (name,) or first.place != "own" else more
                if others and dialect.overlaps(names[0], name):
                    raise Failure(
                        f"the block {quote(names[0])} in {_file(others[0])} already covers it; "
                        "assert the key there, with all its names as `section`"
                    )
        for depth in range(1, len(edit.section) + 1) if not edit.removes else ():
            for block in self._own_blocks(self._keys.find(edit.section[:depth])):
                for other in self._by_names[block.names] if block.scope[-1] in block.names else ():
                    if other.scope == block.scope and other.section is not block.section:
                        raise Failure(
                            f"{_file(other)} already has {quote(block.names[-1])}, which may be "
                            "there only once; assert the key there"
                        )

    def _require_winner(self, own: Entry, name: str) -> None:
        dialect = self._dialect
        for other in self._by_name[name]:
            if other.setting is own.setting or not self._bears_on(other.block, own.block):
                continue
            agrees = other.setting.says(own.setting.value)
            agrees &= dialect.spell(other.setting.key) == dialect.spell(own.setting.key)
            is_later = other.order > own.order
            if dialect.resets and dialect.adds_up(name) and not self._counts(other, own, name):
                continue
            if name in dialect.additive or dialect.repeats == "add":
                if agrees and name in dialect.distinct and _is_sure(other.block, own.block):
                    raise Failure(f"{_where(other)} already has it, and twice is an error")
            elif name in dialect.lists:
                if not agrees or dialect.resets:
                    raise Failure(f"{_where(other)} sets it too, and the values add up")
            elif dialect.repeats == "error" or matches(dialect.unique, name):
                raise Failure(f"{_where(other)} sets it too, and twice is an error; set it there")
            elif not agrees and self._outranks(other.block, own.block, is_later):
                raise Failure(f"{_where(other)} overrides it; set it there, or remove it there")

    def _counts(self, other: Entry, own: Entry, name: str) -> bool:
        """Whether no empty value stands between it and the asserted one."""
        between = (e for e in self._by_name[name] if other.order <= e.order < own.order)
        return all(each.setting.value for each in between if each.block.scope == own.block.scope)

    def _require_absent(self, edit: KeyEdit, name: str) -> None:
        dialect, tops = self._dialect, self._own[self._keys.root]
        blocks = self._own_blocks(self._keys.find(edit.section)) + list(self._included_blocks(edit))
        if not blocks and not dialect.nests and not edit.section[0].having:
            names = addresses(edit)[0][:-1]
            blocks = [top._replace(names=names, scope=names) for top in tops]
        key = dialect.split_named(edit.key, "")[0]
        for other in self._by_name[name]:
            is_there = dialect.is_same_key(key, other.setting.key) and self._survives(other, name)
            if is_there and any(self._is_same(other.block, block) for block in blocks):
                raise Failure(f"{_where(other)} still sets it; remove it there too")

    def _survives(self, other: Entry, name: str) -> bool:
        """Whether it would count even if the edited file did set the key."""
        place, dialect = other.block.place, self._dialect
        if place in ("own", "inside"):
            return True
        if name in dialect.additive:
            return False
        return (place, dialect.repeats) in _WINNING

    def _require_record(self, edit: RecordEdit) -> None:
        dialect, selected = self._dialect, self._selected(edit)
        own = [entry for entry in selected if entry.block.place == "own"]
        for other in selected:
            place = other.block.place
            if not own and self._survives(other, dialect.variable(other.setting.key)):
                raise Failure(f"{_where(other)} still has such a record; remove it there too")
            is_later = own and place != "own" and other.order > own[0].order
            if (
                is_later
                and dialect.repeats == "add"
                and not other.setting.says(own[0].setting.value)
            ):
                raise Failure(f"{_where(other)} has another such record, which is read later")
        for entry in own:
            if entry.block.section.opening and dialect.overlaps and not dialect.nests:
                raise Failure(f"it is in {_where(entry)}, so it holds only there; assert a `key`")
            name = dialect.identity(entry.setting.key, entry.setting.value)
            if not dialect.adds_up(name) and not dialect.resets:  # there, any key may be a list
                self._require_winner(entry, name)

    def _selected(self, edit: RecordEdit) -> list[Entry]:
        (field, value), columns = edit.selection[0], edit.syntax
        if (columns, field) not in self._by_field:
            index = self._by_field[columns, field] = defaultdict(list)
            for entry in self._reading.entries:
                for each in values_of(columns, entry.setting.render())[field : field + 1]:
                    index[each].append(entry)
        found = self._by_field[columns, field][value]
        return [e for e in found if selects(edit.selection, values_of(columns, e.setting.render()))]

    def _require_definitions(self, edit: KeyEdit, reference: Reference) -> None:
        dialect = self._dialect
        key, value = dialect.split_named(edit.key, edit.value or "")
        is_use = dialect.variable(key) == reference.key
        if is_use and edit.removes:
            return
        at = reference.word if is_use else 0
        asserted = [plain(word) for word in value.split()[at : at + 1]]
        for use in self._by_name[reference.key] if asserted or not is_use else ():
            for name in map(plain, use.setting.value.split()[reference.word :][:1]):
                if name in reference.built_in or (asserted and name not in asserted):
                    continue
                given = self._by_name[f"{reference.definition} {name}"]
                if given[0].order > use.order if given else self._reading.is_whole or not is_use:
                    raise Failure(
                        f"{_where(use)} would use {quote(name)} "
                        f"before any {reference.definition} defines it"
                    )

    def _is_same(self, one: Block, other: Block) -> bool:
        return one.scope == other.scope or self._dialect.are_peers(_name(one), _name(other))

    def _bears_on(self, other: Block, own: Block) -> bool:
        if self._is_same(other, own):
            return True
        dialect = self._dialect
        if dialect.nests or not dialect.overlaps or not own.names:
            return False
        return bool(other.names or not dialect.sections_outrank) and dialect.overlaps(
            _name(other), _name(own)
        )

    def _outranks(self, other: Block, own: Block, is_later: bool) -> bool:
        if self._dialect.sections_outrank and bool(other.names) != bool(own.names):
            return bool(other.names)
        return is_later == (self._dialect.repeats == "last wins")


_WINNING = {("before", "first wins"), ("after", "last wins"), ("after", "add")}


def _outwards(block: Block | None) -> Iterator[Section]:
    while block:
        if block.section.opening:
            yield block.section
        block = block.parent


def _is_sure(other: Block, own: Block) -> bool:
    """Whether it is under no condition that the asserted key is not under too."""
    return other.names == own.names


def _name(block: Block) -> str:
    return block.names[-1] if block.names else ""


def _file(block: Block) -> str:
    return "this file" if block.place == "own" else block.path


def _where(entry: Entry) -> str:
    section = entry.block.section
    within = f"{quote(section.name.strip())} in " if section.opening else ""
    return within + _file(entry.block)
