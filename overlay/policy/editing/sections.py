"""Reads files of keys within sections into a tree that holds every byte of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from overlay.policy.dialects.assignments import ANY_KEY
from overlay.policy.dialects.dialect import QUOTED, Dialect, plain
from overlay.policy.editing.placing import BLANKS, split_lines, without_ending
from overlay.policy.model import Layout
from overlay.policy.system import Failure

DEPTH_MAX = 63

_NOTHING = "(?!)"


@dataclass(slots=True, eq=False)
class Setting:
    """In the file it is `indent + key + gap + value + remark + ending`."""

    indent: str
    key: str
    gap: str
    value: str
    remark: str
    ending: str
    is_new: bool = False
    sorts: bool = False
    is_removed: bool = False
    has_heading: bool = False
    """A comment stands just above it. A section's first key never counts: it may be new."""
    remains: str = ""
    """The end of a line that it shares, which outlasts it."""

    def says(self, value: str) -> bool:
        """Also with what may only look like a comment."""
        return value == self.value or value == (self.value + self.remark).rstrip(BLANKS)

    def render(self) -> str:
        return self.indent + self.key + self.gap + self.value + self.remark + self.ending


class Section:
    def __init__(self, name: str, opening: str, is_new: bool = False, sorts: bool = False) -> None:
        self.name, self.opening, self.closing = name, opening, ""
        self.is_new, self.sorts = is_new, sorts
        self.items: list[Item] = []
        self.added: list[Setting | Section] = []
        """Those that have no place among the items yet."""
        self.settings: dict[str, list[Setting]] = {}
        """By their identity in the dialect."""
        self.sections: dict[str, list[Section]] = {}
        self.unsplit: set[str] = set()
        """The first words of lines that have more words, yet no separator."""

    def choices(self, dialect: Dialect, key: str) -> set[str]:
        """The values by which `name[key=value]` chooses it, as `as_choice` spells them."""
        name = dialect.variable(key)
        settings = self.settings.get(name, [])
        if name in dialect.named:
            settings = [each for group in self.family(name) for each in self.settings[group]]
        found = set()
        for each in settings:
            found.add(as_choice(dialect, key, each.value))
            if each.remark:
                found.add(as_choice(dialect, key, each.value + each.remark))
            if name in dialect.word_lists:
                found.update(as_choice(dialect, key, each.value).split())
        return found

    def descend(self) -> Iterator["Section"]:
        """Itself, and all the sections within it."""
        yield self
        for namesakes in self.sections.values():
            for each in namesakes:
                yield from each.descend() if each.sections else (each,)

    def family(self, name: str) -> list[str]:
        """The identities of a key that repeats once for each name."""
        return [each for each in self.settings if each.partition(" ")[0] == name]


Item: TypeAlias = str | Setting | Section
"""Text stands for comments, blank lines and whatever else is only carried along."""


class _Closing(NamedTuple):
    text: str


class _Grammar(NamedTuple):
    setting: re.Pattern[str]
    value: re.Pattern[str]
    special: re.Pattern[str]
    """The start of a line that opens or closes a section, or is foreign."""
    opens: re.Pattern[str]
    closes: re.Pattern[str]


def as_choice(dialect: Dialect, key: str, value: str) -> str:
    is_list = dialect.word_lists and dialect.variable(key) in dialect.word_lists
    return plain(value.lower() if is_list else value).strip("'")


def is_comment(item: Item) -> bool:
    return isinstance(item, str) and bool(item.strip())


def remark_start(layout: Layout, value: str) -> int:
    """Where trailing blanks or a comment begin in the text after a key."""
    match = _grammar(layout).value.match(value)
    assert match
    return match.end()


def parse(text: str, layout: Layout, is_strict: bool = True) -> Section:
    """Unless it `is_strict`, foreign lines pass as keys."""
    dialect = layout.dialect
    identity, nests = dialect.identity, dialect.nests
    stack = [Section("", "")]
    for item in (_statements if dialect.statement else _lines)(text, layout, is_strict):
        parent = stack[-1]
        if isinstance(item, Setting):
            item.has_heading = bool(parent.settings) and is_comment(parent.items[-1])
            parent.settings.setdefault(identity(item.key, item.value), []).append(item)
            if not item.gap and len(words := re.split(r"[\s:=]", item.key)) > 1:
                parent.unsplit.add(dialect.variable(words[0]))
        elif isinstance(item, Section):
            if not nests:
                parent, stack[1:] = stack[0], []
            parent.sections.setdefault(dialect.section_name(item.name), []).append(item)
            if len(stack) > DEPTH_MAX:
                raise Failure(f"its blocks nest more than {DEPTH_MAX} deep")
            stack.append(item)
        elif isinstance(item, _Closing):
            if len(stack) == 1:
                raise Failure("it closes a block that is not open; check `format`")
            stack.pop().closing = item.text
            continue
        parent.items.append(item)
    if nests and len(stack) > 1:
        raise Failure("a block is never closed; check `format`")
    return stack[0]


def _lines(text: str, layout: Layout, is_strict: bool) -> Iterator[Item | _Closing]:
    dialect = layout.dialect
    parts, value, special, opens, closes = _grammar(layout)
    comments, indent_continues = dialect.comments, dialect.indent_continues
    lines = split_lines(text, dialect.spans)[::-1]
    while lines:
        line = without_ending(whole := lines.pop())
        bare = line.strip(BLANKS)
        if not bare or bare.startswith(comments):
            yield whole
            continue
        if special.match(bare):
            if opening := opens.fullmatch(bare):
                yield Section(opening[1].rstrip(), whole)
                continue
            if closes.fullmatch(bare):
                yield _Closing(whole)
                continue
            if is_strict:
                raise _not_understood(text, len(text) - sum(map(len, [whole, *lines])), dialect)
        indent, key, gap, rest = _whole(parts.fullmatch(line)).groups()
        cut = _whole(value.match(rest)).end()
        setting = Setting(indent, key, gap, rest[:cut], rest[cut:], whole[len(line) :])
        if indent_continues and lines and (line[-1] == "\\" or lines[-1][0] in BLANKS):
            _take_continuation(setting, lines, layout)
        yield setting


def _take_continuation(setting: Setting, lines: list[str], layout: Layout) -> None:
    """Move into its value the lines that go on from it. The next line is the last in the list."""
    pieces = [setting.value]
    while lines and _continues(setting, pieces[-1], line := without_ending(lines[-1]), layout):
        pieces += [setting.remark, setting.ending, line]
        setting.remark, setting.ending = "", lines.pop()[len(line) :]
    setting.value = "".join(pieces)


def dangles(setting: Setting, layout: Layout) -> bool:
    """Whether its last backslash would take in any line that was put after it."""
    if layout.dialect.indent_continues:
        return _continues(setting, setting.value, "", layout)
    return bool(layout.dialect.spans) and setting.value.endswith("\\")


def _continues(setting: Setting, tail: str, line: str, layout: Layout) -> bool:
    """After a backslash, or indented further and not plainly a key of its own.

    `tail` is the end of the value so far.
    """
    has_backslash = tail.endswith("\\") and not setting.remark
    bare, mark = line.lstrip(BLANKS), layout.separator.strip()
    if not mark or (has_backslash and tail.endswith(" \\")):
        return has_backslash
    if not bare or bare[0] in "#;[":
        return False
    is_deeper = len(line) - len(bare) > len(setting.indent)
    if has_backslash:
        return is_deeper or mark not in line  # else it only ends a path, as in `C:\`
    is_list = setting.gap != "" and setting.value[:1] in "\r\n"
    return is_deeper and (is_list or mark not in line)


def _statements(text: str, layout: Layout, is_strict: bool) -> Iterator[Item | _Closing]:
    dialect = layout.dialect
    fillers, statements, parts, foreign, remarks = _statement_grammar(dialect)
    at = 0
    while at < len(text):
        if filler := fillers.match(text, at):
            at = filler.end()
            yield filler[0]
            continue
        statement = statements.match(text, at)
        if not statement or (statement[3][0] == "}" and statement[2].strip()):
            line = text.count("\n", 0, at) + 1
            raise Failure(f"line {line} has no closing semicolon or quote; check `format`")
        indent, body, mark = statement.groups()
        if is_strict and foreign.match(body):
            raise _not_understood(text, at, dialect)
        shares_line = at > 0 and text[at - 1] != "\n"
        at = (fillers.match(text, statement.end()) or statement).end()
        ending = text[statement.start(3) : at]
        if mark == "{":
            name = remarks.sub(r"\1", body) if "#" in body or "/" in body else body
            yield Section(name, indent + body + ending)
        elif mark == ";":
            words = body.rstrip()
            key, gap, value = _whole(parts.fullmatch(words)).groups()
            setting = Setting(indent, key, gap, value, "", body[len(words) :] + ending)
            setting.remains = text[statement.end() : at] if shares_line else ""
            yield setting
        else:
            yield _Closing(indent + body + ending)


def _not_understood(text: str, at: int, dialect: Dialect) -> Failure:
    """It quotes nothing, as the file may be an included one that its reader may not see."""
    number = text.count("\n", 0, at) + 1
    return Failure(
        f"line {number} is not understood in {dialect.name} format; "
        "check `format`, or assert the whole `content`"
    )


def _whole(match: re.Match[str] | None) -> re.Match[str]:
    assert match
    return match


@lru_cache(maxsize=32)
def _grammar(layout: Layout) -> _Grammar:
    dialect = layout.dialect
    key, gap = dialect.key, dialect.gap
    if dialect.is_generic and (mark := re.escape(layout.separator.strip())):
        key, gap = ANY_KEY, rf"[ \t]*+{mark}[ \t]*|(?=[ \t]++[#;]|[ \t]*+\Z)"
    opens, closes = dialect.opens or _NOTHING, dialect.closes or _NOTHING
    special = rf"(?:{opens}|{closes})\Z|{dialect.foreign or _NOTHING}"
    patterns = rf"([ \t]*)({key})({gap})(.*)", dialect.value, special, opens, closes
    return _Grammar(*(re.compile(each, re.DOTALL) for each in patterns))


@lru_cache(maxsize=8)
def _statement_grammar(dialect: Dialect) -> list[re.Pattern[str]]:

    return [
        re.compile(rf"[ \t]*+(?:(?:{dialect.remark})[ \t]*|(?=\r?\n|\Z))(?:\r?\n)?"),
        re.compile(rf"(?sa)([ \t]*+)({dialect.statement})(;|\{{|\}}(?:\s*+;)?)"),
        re.compile(rf"(?sa)({dialect.key})(\s*)(.*)"),
        re.compile(dialect.foreign or _NOTHING),
        re.compile(rf"(?s)({QUOTED})|(?<!\S)(?:{dialect.remark})"),
    ]
