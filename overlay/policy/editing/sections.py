"""Reads files of keys within sections into a tree that holds every byte of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from overlay.policy.editing.placing import BLANKS, split_lines, without_ending
from overlay.policy.model import Layout
from overlay.policy.system import Failure

DEPTH_MAX = 63


class Format(NamedTuple):
    separator: str
    opening: str
    """How a new section begins, with % for its name."""
    closing: str = ""
    """How it ends, with % for its first word. Sections that have no end do not nest."""
    opens: str = ""
    closes: str = ""
    comments: tuple[str, ...] = ("#",)
    indent: str = "    "
    terminator: str = ""
    ignores_case: bool = False


FORMATS = {
    "ini": Format("=", "[%]", opens=r"\[(.*?)\]\s*(?:[#;].*)?", comments=("#", ";"), indent=""),
    "ssh": Format(" ", "%", opens=r"(?i)((?:Host|Match)\s[^#]*).*", ignores_case=True),
    "apache": Format(" ", "<%>", "</%>", r"<([^/].*)>", r"</.*>", ignores_case=True),
    "braces": Format(" ", "% {", "}", r"([^#]*?)\s*\{\s*(?:#.*)?", r"\}\s*(?:#.*)?"),
    "nginx": Format(" ", "% {", "}", terminator=";"),
    "bind": Format(" ", "% {", "};", terminator=";"),
}

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_VALUES = {
    marks: re.compile(rf"(?s)(?:{_QUOTED}|[^ \t]|[ \t]++(?![{''.join(marks)}]|\Z))*+")
    for marks in {format.comments for format in FORMATS.values()}
}
_FILLER = re.compile(r"[ \t]*+(?:(?:#|//)[^\n]*|/\*(?s:.*?)\*/[ \t]*|(?=\r?\n|\Z))(?:\r?\n)?")
_STATEMENT = re.compile(
    rf"(?s)([ \t]*+)((?:{_QUOTED}|\$\{{\w+\}}|\\.|(?<=\s)#[^\n]*|[^;{{}}\"'])*+)(;|\{{|\}};?)"
)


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
    is_removed: bool = False
    has_heading: bool = False
    """A comment stands just above it. A section's first key never counts: it may be new."""
    remains: str = ""
    """The end of a line that it shares, which outlasts it."""

    def readings(self) -> set[str]:
        """Its value, and the same with what may only look like a comment."""
        return {self.value, (self.value + self.remark).rstrip(BLANKS)}

    def render(self) -> str:
        return self.indent + self.key + self.gap + self.value + self.remark + self.ending


class Section:
    def __init__(self, name: str, opening: str, is_new: bool = False) -> None:
        self.name, self.opening, self.closing = name, opening, ""
        self.is_new = is_new
        self.items: list[Item] = []
        self.added: list[Setting | Section] = []
        """Those that have no place among the items yet."""
        self.settings: dict[str, list[Setting]] = {}
        self.sections: dict[str, list[Section]] = {}
        self.unsplit: set[str] = set()
        """The first words of lines that have more words, yet no separator."""


Item: TypeAlias = str | Setting | Section
"""Text stands for comments, blank lines and whatever else is only carried along."""


class _Closing(NamedTuple):
    text: str


def canonical(format: Format, name: str) -> str:
    """A key or a section's name as it is compared: spacing, quotes and maybe case are ignored."""
    if name.isidentifier():  # as most are
        return name.lower() if format.ignores_case else name
    first, *others = name.replace('"', "").split() or [""]
    return " ".join([first.lower() if format.ignores_case else first, *others])


def is_comment(item: Item) -> bool:
    return isinstance(item, str) and bool(item.strip())


def remark_start(format: Format, value: str) -> int:
    """Where trailing blanks or a comment begin in the text after a key."""
    match = _VALUES[format.comments].match(value)
    assert match
    return match.end()


def parse(text: str, layout: Layout) -> Section:
    format = FORMATS[layout.format]
    stack = [Section("", "")]
    for item in _statements(text) if format.terminator else _lines(text, layout):
        if isinstance(item, _Closing):
            if len(stack) == 1:
                raise Failure("it closes a block that is not open; check `format`")
            stack.pop().closing = item.text
            continue
        if isinstance(item, Section) and not format.closing:
            del stack[1:]
        parent = stack[-1]
        parent.items.append(item)
        if isinstance(item, Setting):
            item.has_heading = bool(parent.settings) and is_comment(parent.items[-2])
            parent.settings.setdefault(canonical(format, item.key), []).append(item)
            if not item.gap and len(words := re.split(r"[\s:=]", item.key)) > 1:
                parent.unsplit.add(canonical(format, words[0]))
        elif isinstance(item, Section):
            parent.sections.setdefault(canonical(format, item.name), []).append(item)
            if len(stack) > DEPTH_MAX:
                raise Failure(f"its blocks nest more than {DEPTH_MAX} deep")
            stack.append(item)
    if format.closing and len(stack) > 1:
        raise Failure("a block is never closed; check `format`")
    return stack[0]


def _lines(text: str, layout: Layout) -> Iterator[Item | _Closing]:
    format = FORMATS[layout.format]
    opens, closes = re.compile(format.opens), re.compile(format.closes)
    parts = _setting_pattern(layout)
    lines = split_lines(text)[::-1]
    while lines:
        line = without_ending(whole := lines.pop())
        bare = line.strip(BLANKS)
        if not bare or bare.startswith(format.comments):
            yield whole
        elif opening := opens.fullmatch(bare):
            yield Section(opening[1], whole)
        elif closes.fullmatch(bare):
            yield _Closing(whole)
        else:
            indent, key, gap, rest = _split_setting(line, parts)
            cut = remark_start(format, rest)
            setting = Setting(indent, key, gap, rest[:cut], rest[cut:], whole[len(line) :])
            if lines and (line[-1] == "\\" or lines[-1][0] in BLANKS):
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
    return not FORMATS[layout.format].terminator and _continues(setting, setting.value, "", layout)


def _continues(setting: Setting, tail: str, line: str, layout: Layout) -> bool:
    """After a backslash; or, in INI, indented further and not plainly a key of its own.

    `tail` is the end of the value so far.
    """
    has_backslash = tail.endswith("\\") and not setting.remark
    bare, mark = line.lstrip(BLANKS), layout.separator.strip()
    if layout.format != "ini" or not mark or (has_backslash and tail.endswith(" \\")):
        return has_backslash
    if not bare or bare[0] in "#;[":
        return False
    is_deeper = len(line) - len(bare) > len(setting.indent)
    if has_backslash:
        return is_deeper or mark not in line  # else it only ends a path, as in `C:\`
    is_list = setting.gap != "" and setting.value[:1] in "\r\n"
    return is_deeper and (is_list or mark not in line)


def _statements(text: str) -> Iterator[Item | _Closing]:
    at, parts = 0, _setting_pattern(Layout("nginx", " "))
    while at < len(text):
        if filler := _FILLER.match(text, at):
            at = filler.end()
            yield filler[0]
            continue
        statement = _STATEMENT.match(text, at)
        if not statement or (statement[3][0] == "}" and statement[2].strip()):
            line = text.count("\n", 0, at) + 1
            raise Failure(f"line {line} has no closing semicolon or quote; check `format`")
        indent, body, mark = statement.groups()
        shares_line = at > 0 and text[at - 1] != "\n"
        at = (_FILLER.match(text, statement.end()) or statement).end()
        ending = text[statement.start(3) : at]
        if mark == "{":
            yield Section(body, indent + body + ending)
        elif mark == ";":
            words = body.rstrip()
            _, key, gap, value = _split_setting(words, parts)
            setting = Setting(indent, key, gap, value, "", body[len(words) :] + ending)
            setting.remains = text[statement.end() : at] if shares_line else ""
            yield setting
        else:
            yield _Closing(indent + body + ending)


def _split_setting(line: str, parts: re.Pattern[str]) -> tuple[str, ...]:
    match = parts.fullmatch(line)
    assert match
    return match.groups()


@lru_cache(maxsize=16)
def _setting_pattern(layout: Layout) -> re.Pattern[str]:
    if mark := re.escape(layout.separator.strip()):
        key = r"(?:[ \t]++|[^ \t])*?"  # a run of blanks is one step, or a long one is quadratic
        gap = rf"[ \t]*+{mark}[ \t]*|(?=[ \t]++[#;]|[ \t]*+\Z)"
        return re.compile(rf"(?s)([ \t]*)({key})({gap})(.*)")
    if layout.format == "ssh":
        return re.compile(r"(?s)([ \t]*)([^ \t=]*)([ \t]*=?[ \t]*)(.*)")
    return re.compile(r"(?sa)([ \t]*)(\S*)(\s*)(.*)")
