"""What there is to know about the way that one program reads its files.

Patterns are regular expressions, kept as text so that only those in use are ever compiled. Names
in the tables are canonical: as `spell` and `spell_section` leave them.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Literal, NamedTuple

DOUBLE_QUOTED = r'"(?:[^"\\]|\\.)*+"'
QUOTED = rf"{DOUBLE_QUOTED}|'(?:[^'\\]|\\.)*+'"
CONTINUED = r"(?![ \t]*+[#;])(?:.*\\\r?\n)++.*\n?"
"""Lines that backslashes join, unless the first is a comment."""


class Include(NamedTuple):
    """What a key brings in. Its value names a file, a directory, or several by a glob."""

    entries: str = r"[^.].*"
    """The names that are read in a directory."""
    section: str | None = None
    """The only section in which the key means this."""
    takes_many: bool = False


class Reference(NamedTuple):
    """One word in the value of `key` is a name, which a `definition` above it must give."""

    key: str
    word: int
    definition: str
    built_in: frozenset[str]


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def groups(text: str) -> dict[str, str]:
    """For groups such as `a/b/c`, the first name by each of the names."""
    return {name: group.split("/")[0] for group in text.split() for name in group.split("/")}


def plain(name: str) -> str:
    """Without double quotes, and with single spaces."""
    return name if name.isidentifier() else " ".join(name.replace('"', "").split())


def lowered(name: str) -> str:
    return (name if name.isidentifier() else plain(name)).lower()


def first_word_lowered(name: str) -> str:
    first, space, others = plain(name).partition(" ")
    return first.lower() + space + others


def up_to_comment(marks: str, quoted: str = QUOTED, after_blank: bool = True) -> str:
    """A value that ends at a comment, or at the blanks that end its line."""
    inner = "" if after_blank else marks
    return rf"(?:{quoted}|[^ \t{inner}]|[ \t]++(?![{marks}]|\Z))*+"


@dataclass(eq=False, repr=False)
class Dialect:
    """A constant, known by its identity. It is not frozen, as that would slow every start."""

    name: str
    paths: str = ""
    """Globs of its well-known files, which match the end of a path."""
    refines: str = ""
    """A format that means this dialect, in those files."""
    is_generic: bool = False
    """It stands for no one program."""
    new_mode: int = 0o644

    # How text divides into keys, values and sections.
    comments: tuple[str, ...] = ("#",)
    """What starts a comment line."""
    spans: str = ""
    """Several lines that are read as one."""
    continues: str = ""
    """The same for edits of records, which know only of backslashes."""
    indent_continues: bool = False
    statement: str = ""
    """Where lines mean nothing: the text up to the next `;`, `{` or `}`."""
    remark: str = r"#[^\n]*"
    """A comment among such statements."""
    key: str = r"[^ \t\r\n]*"
    gap: str = r"[ \t]*"
    value: str = r"(?:[^ \t]|[ \t]++(?!\Z))*+"
    """What follows it on its line is a comment."""
    opens: str = ""
    """The line that opens a section, with a group for its name."""
    closes: str = ""
    foreign: str = ""
    """The start of a line that is not understood, so that no key in its file can be trusted."""
    final: str = ""
    """A last line after which nothing is read."""

    # How new text is written.
    separator: str = " "
    other_separator: str = ""
    opening: str = ""
    """With % for the section's name."""
    closing: str = ""
    """With % for its first word. Sections that have no end do not nest."""
    indent: str = "    "
    empty: Literal["bare", "assigned", "either"] = "bare"
    """Whether an empty value is `key` or `key=`."""
    never_bare: frozenset[str] = frozenset()
    valid_key: str = ".+"
    valid_value: str = ".*"
    value_hint: str = "put it in quotes"
    needs_section: bool = False
    top_only: frozenset[str] = frozenset()

    # Which names are one.
    spell: Callable[[str], str] = plain
    spell_section: Callable[[str], str] = plain
    synonyms: Mapping[str, str] = field(default_factory=dict)
    inverted: frozenset[str] = frozenset()
    """Synonyms of the opposite sense."""
    sticky: str = ""
    """A word before a key that is no part of its name, and that no edit drops."""
    alternatives: Callable[[str], str] | None = None
    """One name for keys that undo each other, such as `compress` and `nocompress`."""
    named: Mapping[str, int] = field(default_factory=dict)
    """Keys that repeat once for each name, and which word of the value that is."""
    word_lists: frozenset[str] = frozenset()
    """Keys that choose a section by any one word of their value."""

    # What a repeated key or section means.
    repeats: Literal["first wins", "last wins", "error", "add"] = "first wins"
    lists: frozenset[str] = frozenset()
    """Their repeats add up, and to assert a value is to rule out all others."""
    additive: frozenset[str] = frozenset()
    """Their repeats add up, and other files may well have their own."""
    distinct: frozenset[str] = frozenset()
    """Additive keys that may not have one value twice."""
    unique: str = ""
    """Keys whose repeat is an error, though that of others is not."""
    resets: bool = False
    """An empty value clears those before it."""
    parts: str = ".*"
    """Sections that are one with their namesakes. If they nest, `single` may forbid that."""
    single: bool = False
    peers: tuple[str, ...] = ()
    """Each matches sections that are read as one. The top of the file is the empty name."""
    overlaps: Callable[[str, str], bool] | None = None
    """Whether the first section applies to something that the second names."""
    narrow: str = ""
    """Sections of which no two overlap."""
    transparent: str = ""
    """Sections whose keys may count for the one around them."""
    sections_are_conditions: bool = False
    sections_outrank: bool = False
    """A key in a section beats one at the top, wherever that stands."""

    # What must come first.
    leading: str = ""
    """Keys that must precede whatever may use them: a block, an include, or one of the `uses`."""
    uses: str = ""
    """Finds in a value the names of leading keys."""
    implied_uses: Mapping[str, str] = field(default_factory=dict)
    """By key, the leading key that it uses without naming it."""
    references: tuple[Reference, ...] = ()
    first_section: str = ""
    last_section: str = ""

    # Which other files are read with it.
    mains: tuple[str, ...] = ()
    """The file at which the program starts, from this one's directory or one above it."""
    includes: Mapping[str, Include] = field(default_factory=dict)
    includes_from_main: bool = False
    """A relative path starts beside the main file, and not beside the one that has it."""
    includes_leave_sections_open: bool = False
    base_key: str = ""
    """Moves the start of relative paths."""
    last_file: tuple[str, str] | None = None
    """A key that names a directory, and the file in it that is read after all others."""
    layers: Callable[[str], list[list[str]]] | None = None
    """For a path, the groups of globs that are read in turn. Within a group, files go in the order
    of their names, and of namesakes only the first counts."""

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def nests(self) -> bool:
        return bool(self.closing)

    @cached_property
    def terminator(self) -> str:
        return ";" if self.statement else ""

    @cached_property
    def section_name(self) -> Callable[[str], str]:
        """`spell_section`, which each edit needs several times."""
        return lru_cache(maxsize=4096)(self.spell_section)

    def takes(self, separator: str) -> bool:
        own = self.separator, self.other_separator or self.separator
        return separator.strip() in map(str.strip, own)

    def variable(self, key: str) -> str:
        """The one name of all the keys that set the same thing."""
        name = key if self.spell is plain and key.isidentifier() else self.spell(key)
        name = self.synonyms.get(name, name)
        return self.alternatives(name) if self.alternatives else name

    def identity(self, key: str, value: str) -> str:
        """Two lines with the same identity are repeats."""
        name = self.variable(key)
        if name in self.named and (given := value.split()):
            return f"{name} {plain(given[self.named[name]])}"
        return name

    def split_named(self, key: str, value: str) -> tuple[str, str]:
        """A key such as `timeout connect` gives its name to the value, where the file has it."""
        first, _, name = key.rpartition(" ")
        if first and (at := self.named.get(self.variable(first))) is not None:
            return first, (f"{name} {value}" if at == 0 else f"{value} {name}").strip()
        return key, value

    def is_same_key(self, one: str, other: str) -> bool:
        """Whether they are spellings or synonyms, and not merely alternatives."""
        if one == other:
            return True
        one, other = self.spell(one), self.spell(other)
        return self.synonyms.get(one, one) == self.synonyms.get(other, other)

    def means_the_same(self, one: str, other: str) -> bool:
        """Whether one value has one effect under either."""
        senses = {self.spell(key) in self.inverted for key in (one, other)}
        return len(senses) == 1 and self.is_same_key(one, other)

    def adds_up(self, name: str) -> bool:
        return name in self.lists or name in self.additive or self.repeats == "add"

    def are_peers(self, one: str, other: str) -> bool:
        return any(matches(each, one) and matches(each, other) for each in self.peers)


def matches(pattern: str, text: str) -> bool:
    """An empty pattern matches nothing."""
    return bool(pattern and _compiled(pattern).fullmatch(text))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.DOTALL)
