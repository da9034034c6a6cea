"""Finds, among all that a program reads, the few keys and sections that can bear on one edit.

Each table is made when it is first needed, so that many edits of one file take linear time.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import TypeVar

from overlay.policy.dialects.dialect import Dialect, Reference, matches, plain
from overlay.policy.editing.reading import Block, Occurrence, Reading, Scope
from overlay.policy.editing.records import selects, values_of
from overlay.policy.editing.sections import Section
from overlay.policy.model import Columns, RecordEdit

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Index:
    def __init__(self, reading: Reading, dialect: Dialect) -> None:
        self._reading, self._dialect = reading, dialect
        self._by_scope: dict[str, dict[Scope, list[Occurrence]]] = {}
        self._wide: dict[str, list[Occurrence]] = {}
        self._by_field: dict[tuple[Columns, int], dict[str, list[Occurrence]]] = {}
        self._uses: dict[Reference, dict[str, Occurrence]] = {}

    @cached_property
    def by_name(self) -> dict[str, list[Occurrence]]:
        """A key that repeats once for each name is also listed as a whole."""
        identity, variable = self._dialect.identity, self._dialect.variable
        return _grouped(
            self._reading.entries,
            lambda each: {
                identity(each.setting.key, each.setting.value),
                variable(each.setting.key),
            },
        )

    @cached_property
    def blocks_by_scope(self) -> dict[Scope, list[Block]]:
        return _grouped(self._sections, lambda block: [block.scope])

    @cached_property
    def out_of_reach(self) -> dict[tuple[str, ...], list[Block]]:
        """By their names, the sections that the edited file has, but not where an edit looks."""
        hidden = (
            block
            for block in self._sections
            if block.origin == "inside" or (block.origin == "own" and block.is_conditional)
        )
        return _grouped(hidden, lambda block: [block.names])

    def has_wide_sections(self, root: Section) -> bool:
        """Whether one section of a file can bear on another."""
        dialect = self._dialect
        if dialect.transparent:
            names = (name for section in root.descend() for name in section.sections)
            return any(matches(dialect.transparent, name) for name in names)
        if not (dialect.peers or dialect.overlaps):
            return False
        return dialect.nests or bool(root.settings) or any(map(self._is_wide, root.sections))

    def own_blocks(self, sections: Iterable[Section]) -> list[Block]:
        """Each occasion on which these sections of the edited file are read."""
        return [block for section in sections for block in self._own[section]]

    def in_scope(self, name: str, scope: Scope) -> list[Occurrence]:
        if name not in self._by_scope:
            self._by_scope[name] = _grouped(self.by_name[name], lambda each: [each.block.scope])
        return self._by_scope[name][scope]

    def bearing_on(self, name: str, block: Block, from_wider: bool = True) -> list[Occurrence]:
        """A key's lines in a block's scope, its peers, and maybe sections that take it in."""
        dialect, own = self._dialect, _name(block)
        found = self.in_scope(name, block.scope)
        if dialect.nests or not (dialect.peers or dialect.overlaps):
            return found
        if name not in self._wide:
            self._wide[name] = [e for e in self.by_name[name] if self._is_wide(_name(e.block))]

        def bears(other: str) -> bool:
            if dialect.are_peers(other, own):
                return True
            if not (from_wider and own and dialect.overlaps):
                return False
            return dialect.overlaps(other, own) if other else not dialect.sections_outrank

        others = self.by_name[name] if self._is_wide(own) else self._wide[name]
        return found + [e for e in others if e.block.scope != block.scope and bears(_name(e.block))]

    def overlapping(self, name: str) -> list[Block]:
        """The sections that apply to something that this one names."""
        if not (overlaps := self._dialect.overlaps):
            return []
        others = self._sections if self._is_wide(name) else self._wide_sections
        found = [block for block in others if _name(block) != name and overlaps(_name(block), name)]
        return self.blocks_by_scope[name,] + found

    def selected(self, edit: RecordEdit) -> list[Occurrence]:
        (field, value), columns = edit.selection[0], edit.syntax

        def values(entry: Occurrence) -> list[str]:
            return values_of(columns, entry.setting.render())

        if (columns, field) not in self._by_field:
            index = _grouped(self._reading.entries, lambda each: values(each)[field : field + 1])
            self._by_field[columns, field] = index
        found = self._by_field[columns, field][value]
        return [each for each in found if selects(edit.selection, values(each))]

    def first_uses(self, reference: Reference) -> dict[str, Occurrence]:
        """By the name that they use."""
        if reference not in self._uses:
            self._uses[reference] = {
                name: use
                for use in reversed(self.by_name[reference.key])
                for name in map(plain, use.setting.value.split()[reference.word :][:1])
                if name not in reference.built_in
            }
        return self._uses[reference]

    @cached_property
    def _own(self) -> dict[Section, list[Block]]:
        own = (block for block in self._reading.blocks if block.origin == "own")
        return _grouped(own, lambda block: [block.section])

    @cached_property
    def _sections(self) -> list[Block]:
        """Not the tops of files, nor mere conditions."""
        blocks = self._reading.blocks
        return [each for each in blocks if each.parent and each.names != each.parent.names]

    @cached_property
    def _wide_sections(self) -> list[Block]:
        return [block for block in self._sections if self._is_wide(_name(block))]

    def _is_wide(self, name: str) -> bool:
        dialect = self._dialect
        is_peer = dialect.peers and dialect.are_peers(name, name)
        return bool(is_peer or (dialect.overlaps and not matches(dialect.narrow, name)))


def _name(block: Block) -> str:
    return block.names[-1] if block.names else ""


def _grouped(items: Iterable[T], keys: Callable[[T], Iterable[K]]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        for key in keys(item):
            groups[key].append(item)
    return groups
