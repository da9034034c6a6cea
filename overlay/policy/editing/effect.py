"""Judges whether a program, reading all its files, would take from them what an edit asserts.

A key that is asserted must win, or stand alone where repeats add up or are an error. One that is
absent must not come from a file that this one includes, or from one that overrides it. What a
weaker file says is the default, to which a removal returns.
"""

from collections.abc import Iterator

from overlay.core.wording import quote
from overlay.policy.dialects.dialect import Reference, matches, plain
from overlay.policy.editing.index import Index
from overlay.policy.editing.keys import Keys, addresses
from overlay.policy.editing.reading import Block, Neighbours, Occurrence, Reading
from overlay.policy.editing.sections import Section, as_choice
from overlay.policy.model import KeyEdit, RecordEdit
from overlay.policy.system import Failure

_STRONGER = {"first wins": "before", "last wins": "after", "add": "after"}
"""Where a file must be read to override the edited one."""


class Effect:
    def __init__(self, path: str, edited: Keys, neighbours: Neighbours) -> None:
        self._keys = edited
        self._dialect = dialect = edited.layout.dialect
        self._reading = Reading(path, edited.root, edited.layout, neighbours)
        self._index = Index(self._reading, dialect)
        self._has_rivals = self._reading.has_other_files or self._index.has_wide_sections(
            edited.root
        )

    def require(self, edit: KeyEdit | RecordEdit) -> None:
        """For an edit that has been made. Raises Failure with what would defeat it."""
        if self._reading.is_passed_over and not edit.removes:
            raise Failure(
                "its program never reads it: no include or pattern takes in its name, "
                "or another file of that name replaces it"
            )
        if isinstance(edit, RecordEdit):
            self._require_record(edit)
            return
        for reference in self._dialect.references:
            self._require_definitions(edit, reference)
        if self._has_rivals:
            *names, name = addresses(edit)[0]
            if self._dialect.single and names:
                self._require_single_sections(edit, names[0])
            if edit.value is None:
                self._require_absent(edit, tuple(names), name)
            else:
                self._require_present(edit, tuple(names), name)

    def _require_present(self, edit: KeyEdit, names: tuple[str, ...], name: str) -> None:
        assert edit.value is not None
        for block in self._blocks_out_of_reach(edit, names):
            settings = block.section.settings.get(name, ())
            if not block.is_part and not any(each.says(edit.value) for each in settings):
                where = "under a condition" if block.origin == "own" else f"in {block.path}"
                raise Failure(f"there is such a section {where} too; assert the key there")
        for block in self._index.own_blocks(self._keys.holders(edit.section)):
            if name in block.section.settings:
                entries = self._index.in_scope(name, block.scope)
                own = next((each for each in entries if each.block.section is block.section), None)
                if not own:
                    raise Failure("an include above it leaves another section open")
                self._require_winner(own, name)

    def _require_winner(self, own: Occurrence, name: str) -> None:
        dialect = self._dialect
        rivals = self._index.bearing_on(name, own.block)
        if dialect.resets and dialect.adds_up(name):
            resets = [each.order for each in rivals if not each.setting.value]
            cleared = max((order for order in resets if order <= own.order), default=-1)
            rivals = [each for each in rivals if each.order > cleared]
        for other in rivals:
            if other.setting is not own.setting and (cause := self._defeat(own, other, name)):
                raise Failure(f"{_where(other)} {cause}")

    def _defeat(self, own: Occurrence, other: Occurrence, name: str) -> str:
        """How a repeat of the key keeps the program from reading the asserted value, if it does."""
        dialect = self._dialect
        agrees = other.setting.says(own.setting.value)
        agrees = agrees and dialect.means_the_same(other.setting.key, own.setting.key)
        if name in dialect.additive:
            is_twice = agrees and name in dialect.distinct and not other.block.is_conditional
            return "already has it, and twice is an error" if is_twice else ""
        if name in dialect.lists and dialect.resets:
            return "sets it too, and the values add up; to clear it first, assert the `content`"
        if name in dialect.lists:
            return "" if agrees else "sets it too, and the values add up; remove it there"
        if dialect.repeats == "error" or matches(dialect.unique, name):
            return "sets it too, and twice is an error; set it there"
        if dialect.sections_outrank and bool(other.block.names) != bool(own.block.names):
            wins = bool(other.block.names)
        else:
            wins = (other.order > own.order) == (dialect.repeats == "last wins")
        return "overrides it; set it there, or remove it there" if wins and not agrees else ""

    def _require_absent(self, edit: KeyEdit, names: tuple[str, ...], name: str) -> None:
        dialect = self._dialect
        blocks = self._index.own_blocks(self._keys.find(edit.section))
        blocks += self._blocks_out_of_reach(edit, names)
        if not blocks and not dialect.nests and not edit.section[0].having:
            blocks = [self._tops()[0]._replace(names=names, scope=names)]
        key = dialect.split_named(edit.key, "")[0]
        for block in blocks:
            for other in self._index.bearing_on(name, block, from_wider=False):
                if dialect.is_same_key(key, other.setting.key) and self._outlasts_removal(other):
                    raise Failure(f"{_where(other)} still sets it; remove it there too")

    def _outlasts_removal(self, other: Occurrence) -> bool:
        dialect, origin = self._dialect, other.origin
        is_additive = dialect.variable(other.setting.key) in dialect.additive
        is_stronger = origin == _STRONGER.get(dialect.repeats) and not is_additive
        return origin in ("own", "inside") or is_stronger

    def _require_record(self, edit: RecordEdit) -> None:
        dialect, selected = self._dialect, self._index.selected(edit)
        own = [each for each in selected if each.block.origin == "own"]
        for other in (each for each in selected if each.block.origin != "own"):
            if not own:
                if self._outlasts_removal(other):
                    raise Failure(f"{_where(other)} still has such a record; remove it there too")
            elif dialect.repeats == "add":
                overrides = other.order > own[0].order and not other.setting.says(
                    own[0].setting.value
                )
                if overrides or matches(dialect.unique, other.setting.key):
                    raise Failure(f"{_where(other)} has such a record too; remove it there")
        for entry in own:
            if entry.block.section.opening and dialect.sections_are_conditions:
                raise Failure(f"it is in {_where(entry)}, so it holds only there; assert a `key`")
            name = dialect.identity(entry.setting.key, entry.setting.value)
            if not dialect.adds_up(name) and not dialect.resets:  # there, any key may be a list
                self._require_winner(entry, name)

    def _require_single_sections(self, edit: KeyEdit, outermost: str) -> None:
        """Where a section may be there only once, none that the edit names has a double."""
        own = self._keys.find(edit.section[:1])
        for other in self._index.overlapping(outermost):
            if other.section not in own[:1]:
                raise Failure(
                    f"the block {quote(other.names[0])} in {_file(other)} already covers it; "
                    "assert the key there, with all its names as `section`"
                )
        for depth in range(0 if edit.removes else len(edit.section)):
            for block in self._index.own_blocks(self._keys.find(edit.section[: depth + 1])):
                for other in self._index.blocks_by_scope[block.scope]:
                    if other.section is not block.section:
                        raise Failure(
                            f"{_file(other)} already has {quote(block.names[-1])}, which may be "
                            "there only once; assert the key there"
                        )

    def _require_definitions(self, edit: KeyEdit, reference: Reference) -> None:
        """The name that an edit uses or removes is defined before each of its uses."""
        key, value = self._dialect.split_named(edit.key, edit.value or "")
        is_use = self._dialect.variable(key) == reference.key and not edit.removes
        if not is_use and self._dialect.variable(key) != reference.definition:
            return
        uses = self._index.first_uses(reference)
        named = list(map(plain, value.split()[reference.word if is_use else 0 :][:1]))
        for name in named if named or is_use else list(uses):
            given = self._index.by_name[f"{reference.definition} {name}"]
            is_missing = not given and (self._reading.is_whole or not is_use)
            if name in uses and (is_missing or (given and given[0].order > uses[name].order)):
                raise Failure(
                    f"{_where(uses[name])} would use {quote(name)} "
                    f"before any {reference.definition} defines it"
                )

    def _blocks_out_of_reach(self, edit: KeyEdit, names: tuple[str, ...]) -> Iterator[Block]:
        """Those that the edit's steps name, but in an included file or under a condition."""
        dialect = self._dialect
        for top in self._tops() if dialect.nests and names else ():
            for block in self._index.out_of_reach[*top.names, *names]:
                pairs = zip(reversed(edit.section), self._outwards(block), strict=False)
                if all(
                    as_choice(dialect, *step.having) in outer.choices(dialect, step.having[0])
                    for step, outer in pairs
                    if step.having
                ):
                    yield block

    def _outwards(self, block: Block) -> Iterator[Section]:
        """Its own section, and those around it that give it its names."""
        while block.parent:
            if block.names != block.parent.names:
                yield block.section
            block = block.parent

    def _tops(self) -> list[Block]:
        return self._index.own_blocks([self._keys.root])


def _file(block: Block) -> str:
    return "this file" if block.origin == "own" else block.path


def _where(entry: Occurrence) -> str:
    section = entry.block.section
    within = f"{quote(section.name.strip())} in " if section.opening else ""
    return within + _file(entry.block)
