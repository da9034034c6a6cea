"""Follows a program through its files, and lists the keys that it reads in the order that it does.

One of the files is the one being edited, and is taken from memory.
"""

import posixpath
import re
from collections.abc import Hashable, Iterator
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, Protocol, TypeAlias

from overlay.policy.dialects.dialect import Include, matches
from overlay.policy.editing.sections import Section, Setting
from overlay.policy.model import Layout
from overlay.policy.system import Failure, Kind

INCLUDED_FILES_MAX = 10_000
INCLUDE_DEPTH_MAX = 10

_MAIN_LEVELS = 3
_DROP_IN_DIRECTORIES = (".d", "-enabled")
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|(\S+)""")

Origin: TypeAlias = Literal["before", "own", "inside", "after"]
"""Where a file is read, in relation to the one being edited."""
Scope: TypeAlias = tuple[Hashable, ...]
"""Keys in one scope can be repeats of each other."""


class Neighbours(Protocol):
    """The host's other files. Links are followed."""

    def locate(self, path: str) -> tuple[str, Kind | None]:
        """The real path, and what is there."""

    def names(self, directory: str) -> list[str]: ...

    def tree(self, path: str, layout: Layout) -> Section: ...


class Block(NamedTuple):
    """A section, or the top of a file, on one occasion that it is read."""

    section: Section
    path: str
    origin: Origin
    names: tuple[str, ...]
    """Of the sections down to it, without those that are mere conditions."""
    scope: Scope
    parent: "Block | None"
    is_conditional: bool = False

    @property
    def is_part(self) -> bool:
        """Whether it is read as one with its namesakes."""
        return isinstance(self.scope[-1], str)


class Occurrence(NamedTuple):
    order: int
    setting: Setting
    block: Block
    origin: Origin
    """A file that includes the edited one has lines both before it and after it."""


class Reading:
    """Raises Failure if a file is not understood."""

    def __init__(self, path: str, own: Section, layout: Layout, neighbours: Neighbours) -> None:
        self._blocks: list[Block] = []
        self._entries: list[Occurrence] = []
        self._own, self._real = own, neighbours.locate(path)[0]
        self._layout, self._dialect, self._neighbours = layout, layout.dialect, neighbours
        dialect = layout.dialect
        self._directing = {*dialect.includes, dialect.base_key, *(dialect.last_file or ())[:1]}
        """The keys that decide which files are read."""
        layers = dialect.layers(path) if dialect.layers else []
        starts = [each for globs in layers for each in self._layer(globs)] or self._main(path)
        # A file that stands alone is walked only if its keys are asked for.
        is_alone = all(self._locate(each)[0] == self._real for each in starts)
        self.has_other_files = not is_alone or self._leads_elsewhere()
        self._start = path
        self.is_whole = bool(starts) and (not self.has_other_files or self._read_all(starts))
        """It began where the program does, and came to the edited file."""
        is_drop_in = bool(starts) and posixpath.dirname(path).endswith(_DROP_IN_DIRECTORIES)
        self.is_passed_over = not self.is_whole and (is_drop_in or bool(layers))
        """The file is plainly meant for the program, which never comes to it."""
        if self.has_other_files and not self.is_whole:
            self._read_all([path], starts[0] if starts else path)

    @property
    def blocks(self) -> list[Block]:
        if not self._blocks:
            self._read_all([self._start])
        return self._blocks

    @property
    def entries(self) -> list[Occurrence]:
        return self._entries if self.blocks else []

    def _leads_elsewhere(self) -> bool:
        names = (name for section in self._own.descend() for name in section.settings)
        directing = tuple(filter(None, self._directing))
        return bool(self._dialect.last_file) or any(name.startswith(directing) for name in names)

    def _layer(self, globs: list[str]) -> list[str]:
        paths = [each for glob in globs for each in self._expand(glob)]
        by_name = {posixpath.basename(each): each for each in reversed(paths)}
        return [by_name[name] for name in sorted(by_name)]

    def _main(self, path: str) -> list[str]:
        directory = path
        for _ in range(_MAIN_LEVELS):
            directory = posixpath.dirname(directory)
            for name in self._dialect.mains:
                if self._locate(main := posixpath.join(directory, name))[1] == "file":
                    return [main]
        return []

    def _read_all(self, starts: list[str], main: str = "") -> bool:
        """Whether that reached the file being edited."""
        self._blocks, self._entries = [], []
        self._origin: Origin = "before"
        self._base, self._is_base_given = posixpath.dirname(main or starts[0]), False
        self._last_directory = self._base
        self._count = 0
        for start in starts:
            self._read(start, None, 0)
        if self._dialect.last_file:
            self._read(posixpath.join(self._last_directory, self._dialect.last_file[1]), None, 0)
        return self._origin != "before"

    def _read(self, path: str, around: Block | None, depth: int) -> Block | None:
        """Gives the block that is open at its end."""
        real, kind = self._locate(path)
        is_own = real == self._real
        if kind != "file":
            return around
        self._count += not is_own
        if depth > INCLUDE_DEPTH_MAX or self._count > INCLUDED_FILES_MAX:
            raise Failure(f"the includes that lead to {path} are too many, or go in a circle")
        tree = self._own if is_own else self._neighbours.tree(real, self._layout)
        names, scope = (around.names, around.scope) if around else ((), ())
        top = Block(tree, path, "own" if is_own else self._origin, names, scope, around)
        if is_own:
            self._origin = "inside"
        last = self._walk(top, depth)
        if is_own:
            self._origin = "after"
        return last

    def _walk(self, block: Block, depth: int) -> Block:
        dialect, last = self._dialect, block
        self._blocks.append(block)
        for item in block.section.items:
            if isinstance(item, Section):
                last = self._walk(self._enter(block, item), depth)
            elif isinstance(item, Setting):
                origin = "own" if block.origin == "own" else self._origin
                self._entries.append(Occurrence(len(self._entries), item, block, origin))
                name = dialect.variable(item.key)
                for path in self._included(item, name, block) if name in self._directing else ():
                    end = self._read(path, block, depth + 1)
                    if end and dialect.includes_leave_sections_open:
                        last = block = block._replace(names=end.names, scope=end.scope)
        return last

    def _enter(self, block: Block, section: Section) -> Block:
        dialect = self._dialect
        name = dialect.section_name(section.name)
        names, scope = (block.names, block.scope) if dialect.nests else ((), ())
        if dialect.transparent and matches(dialect.transparent, name):
            return block._replace(section=section, parent=block, is_conditional=True)
        scope += (name if matches(dialect.parts, name) else len(self._blocks),)
        return Block(
            section, block.path, block.origin, (*names, name), scope, block, block.is_conditional
        )

    def _included(self, setting: Setting, name: str, block: Block) -> Iterator[str]:
        dialect = self._dialect
        include = dialect.includes.get(name)
        if name == dialect.base_key:
            self._base, self._is_base_given = setting.value.strip("\"'"), True
        elif dialect.last_file and name == dialect.last_file[0]:
            self._last_directory = posixpath.join(self._base, setting.value.strip("'"))
        if not include or include.section not in (None, *block.names):
            return
        words = ["".join(groups) for groups in _WORD.findall(setting.value)]
        for word in words if include.takes_many else [" ".join(words)]:
            for path in self._expand(self._absolute(word, block.path)):
                yield from self._files_at(path, include)

    def _absolute(self, target: str, within: str) -> str:
        home = re.match(r"/root(?=/)|/home/[^/]+", within)
        if home and target.startswith("~/"):
            return home[0] + target[1:]
        if target.startswith("~") or "${" in target:
            raise Failure(
                f"{within} includes a file by `~` or a variable, which cannot be followed"
            )
        is_fixed = self._dialect.includes_from_main or self._is_base_given
        return posixpath.join(self._base if is_fixed else posixpath.dirname(within), target)

    def _files_at(self, path: str, include: Include) -> list[str]:
        real, kind = self._locate(path)
        if kind != "directory":
            return [path]
        names = [name for name in self._names(real) if matches(include.entries, name)]
        return [posixpath.join(path, name) for name in names]

    def _expand(self, glob: str) -> list[str]:
        """As glob(3) does: in order, and with no hidden name for a wildcard."""
        paths = ["/"]
        for part in filter(None, glob.split("/")):
            if not {"*", "?", "["}.intersection(part):
                paths = [posixpath.join(path, part) for path in paths]
                continue
            directories = [(path, *self._locate(path)) for path in paths]
            paths = [
                posixpath.join(path, name)
                for path, real, kind in directories
                if kind == "directory"
                for name in self._names(real)
                if fnmatchcase(name, part) and (part[0] == "." or name[0] != ".")
            ]
        located = ((path, *self._locate(path)) for path in paths)
        return [path for path, real, kind in located if kind or real == "/dev/null"]

    def _locate(self, path: str) -> tuple[str, Kind | None]:
        """As if the edited file were there already."""
        real, kind = self._neighbours.locate(path)
        if real == self._real:
            return real, "file"
        return real, "directory" if self._real.startswith(f"{real}/") else kind

    def _names(self, directory: str) -> list[str]:
        is_there = self._neighbours.locate(directory)[1] == "directory"
        names = set(self._neighbours.names(directory) if is_there else ())
        if self._real.startswith(f"{directory}/"):
            names.add(self._real[len(directory) :].split("/")[1])
        return sorted(names)
