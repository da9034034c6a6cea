"""The one language that selects hosts: `cores >= 32 and site in ("nancy", "lyon")`.

Text is parsed into a tree of conditions and never evaluated as Python. Judging a host cannot fail:
a comparison with a missing attribute, with NaN, or of text with a number, is false.
Text is compared in Unicode's composed form, so a letter is the same however its accent was saved.

    any        = all {"or" all}
    all        = term {"and" term}
    term       = "not" term | "(" any ")" | "true" | "false" | membership | chain
    membership = name ["not"] "in" "(" [literal {"," literal} [","]] ")"
    chain      = operand operator operand {operator operand}
"""

import json
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn
from unicodedata import normalize

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.core.wording import quote

EXPRESSION_BYTES_MAX = 64 * 1024
NESTING_MAX = 64
NAME_CHARACTERS_MAX = 1024
_EXCERPT_RADIUS = 40

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_KEYWORDS = frozenset({"and", "or", "not", "in", "true", "false"})
_WORD = r"[^\W\d][\w.-]*"
_TOKEN = re.compile(
    rf"""(?P<number> [-+]? \.? [0-9] (?: [eE][-+] | [\w.] )* )
       | (?P<word>   {_WORD} )
       | (?P<name>   `(?: [^`] | `` )+` )
       | (?P<text>   "(?: [^"\\] | \\. )*" | '[^']*' )
       | (?P<symbol> [=!<>]=(?![=<>]) | [<>](?![=<>]) | [(),] )
       | (?P<stray>  [=!<>&|]+ | \S )""",
    re.VERBOSE | re.DOTALL,
)
_STRAY_ADVICE = {
    "=": "write == to compare",
    "=>": "write >=",
    "=<": "write <=",
    "<>": "write !=",
    "&&": "write `and`",
    "||": "write `or`",
    "!": "write `not`",
    "[": "a list goes in round brackets",
    **dict.fromkeys("\"'`", "this quote is never closed"),
}


@dataclass(frozen=True, slots=True)
class Comparison:
    name: str
    operator: str
    value: Value

    def holds(self, attributes: Mapping[str, Value]) -> bool:
        own = attributes.get(self.name)
        if own is None or own != own or isinstance(own, str) != isinstance(self.value, str):
            return False
        if isinstance(own, str):
            own = normalize("NFC", own)
        return _OPERATORS[self.operator](own, self.value)


@dataclass(frozen=True, slots=True)
class Not:
    term: "Condition"

    def holds(self, attributes: Mapping[str, Value]) -> bool:
        return not self.term.holds(attributes)


@dataclass(frozen=True, slots=True)
class And:
    """With no terms, `true`."""

    terms: tuple["Condition", ...]

    def holds(self, attributes: Mapping[str, Value]) -> bool:
        return all(term.holds(attributes) for term in self.terms)


@dataclass(frozen=True, slots=True)
class Or:
    """With no terms, `false`."""

    terms: tuple["Condition", ...]

    def holds(self, attributes: Mapping[str, Value]) -> bool:
        return any(term.holds(attributes) for term in self.terms)


Condition = Comparison | Not | And | Or


@dataclass(frozen=True, slots=True)
class Expression:
    """A parsed expression. It travels between hosts as its `text`."""

    text: str
    condition: Condition = field(repr=False, compare=False)
    names: tuple[str, ...] = field(repr=False, compare=False)  # the attributes that it mentions

    def matches(self, attributes: Mapping[str, Value]) -> bool:
        """Judge one host, whose attribute names are in lower case."""
        return self.condition.holds(attributes)

    def __str__(self) -> str:
        return self.text


@lru_cache(maxsize=64)
def parse(text: str) -> Expression:
    """Parse `text`, or raise an InputError that points at the column."""
    size = len(text.encode(errors="replace"))
    if size > EXPRESSION_BYTES_MAX:
        raise InputError(
            f"the expression has {size:,} bytes and the limit is {EXPRESSION_BYTES_MAX:,}; "
            "split it into several queries"
        )
    return _Parser(text).expression()


def parse_name(text: str) -> str:
    """Read one attribute's name, written as in an expression."""
    if len(text) > NAME_CHARACTERS_MAX:
        raise InputError(f"an attribute's name may have {NAME_CHARACTERS_MAX:,} characters")
    token = _TOKEN.fullmatch(text.strip())
    if not token or token.lastgroup not in ("word", "name"):
        raise InputError(
            f"{quote(text.strip())} is not an attribute's name; write one name without quotes, "
            "or in backticks if it has spaces or symbols, as in `disk /`"
        )
    return token[0].lower() if token.lastgroup == "word" else _Parser(token[0]).name()


def quote_name(name: str) -> str:
    """Write an attribute's name so that an expression reads it as just that name."""
    if re.fullmatch(_WORD, name) and name.lower() not in _KEYWORDS:
        return name
    return "`" + name.replace("`", "``") + "`"


def quote_value(value: Value) -> str:
    """Write text or a finite number so that an expression reads it as just that value."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


class _Token(NamedTuple):
    kind: str  # "name", "literal", "end", or the keyword or symbol itself
    value: Value
    offset: int


class _Parser:
    """Recursive descent, with one method for each rule of the grammar."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._names: dict[str, None] = {}
        self._tokens = self._scan()
        self._next = next(self._tokens)

    def expression(self) -> Expression:
        if self._next.kind == "end":
            self._fail(0, "it is empty; write a comparison such as cores >= 8, or `true`")
        condition = self._any(0)
        self._expect("end", "`and`, `or` or the end")
        return Expression(self._text, condition, tuple(self._names))

    def name(self) -> str:
        return str(self._take().value)

    def _any(self, nesting: int) -> Condition:
        terms = [self._all(nesting)]
        while self._accept("or"):
            terms.append(self._all(nesting))
        return _join(Or, terms)

    def _all(self, nesting: int) -> Condition:
        terms = [self._term(nesting)]
        while self._accept("and"):
            terms.append(self._term(nesting))
        return _join(And, terms)

    def _term(self, nesting: int) -> Condition:
        if nesting > NESTING_MAX:
            self._fail(
                self._next.offset,
                f"brackets and `not` nest more than {NESTING_MAX} deep",
            )
        if self._accept("not"):
            return Not(self._term(nesting + 1))
        if self._accept("("):
            inner = self._any(nesting + 1)
            self._expect(")", "`and`, `or` or a closing bracket")
            return inner
        if self._accept("true"):
            return And(())
        if self._accept("false"):
            return Or(())
        first = self._accept("literal") or self._expect("name", "a comparison such as cores >= 8")
        if first.kind == "name" and self._next.kind in ("in", "not"):
            return self._membership(str(first.value))
        return self._chain(first)

    def _membership(self, name: str) -> Condition:
        negated = self._accept("not")
        self._expect("in", "`in`")
        self._expect("(", 'a list such as ("a", "b")')
        values = []
        while not self._accept(")"):
            values.append(self._expect("literal", "a number, or text in quotes").value)
            if self._next.kind != ")":
                self._expect(",", "a comma or a closing bracket")
        if negated:
            return _join(And, [Comparison(name, "!=", value) for value in values])
        return _join(Or, [Comparison(name, "==", value) for value in values])

    def _chain(self, left: _Token) -> Condition:
        links: list[Condition] = []
        while self._next.kind in _OPERATORS:
            symbol = self._take().kind
            if left.kind == "name":
                right = self._expect("literal", "a number, or text in quotes")
                links.append(Comparison(str(left.value), symbol, right.value))
            else:
                right = self._expect("name", "an attribute's name, without quotes")
                links.append(
                    Comparison(str(right.value), _MIRRORED.get(symbol, symbol), left.value)
                )
            left = right
        if not links:
            self._fail(self._next.offset, "expected ==, !=, <, <=, >, >= or `in`")
        return _join(And, links)

    def _take(self) -> _Token:
        token, self._next = self._next, next(self._tokens, self._next)
        return token

    def _accept(self, kind: str) -> _Token | None:
        return self._take() if self._next.kind == kind else None

    def _expect(self, kind: str, wanted: str) -> _Token:
        return self._accept(kind) or self._fail(self._next.offset, f"expected {wanted}")

    def _scan(self) -> Iterator[_Token]:
        for match in _TOKEN.finditer(self._text):
            kind, source, offset = match.lastgroup, match[0], match.start()
            if kind == "stray":
                advice = _STRAY_ADVICE.get(source, "if it is text, put it in quotes")
                self._fail(offset, f"unexpected {source[:8]!r}; {advice}")
            elif kind == "number":
                yield _Token("literal", self._number(source, offset), offset)
            elif kind == "text":
                yield _Token("literal", normalize("NFC", self._unquote(source, offset)), offset)
            elif kind == "symbol" or source.lower() in _KEYWORDS:
                yield _Token(source.lower(), source, offset)
            else:
                name = (source if kind == "word" else self._unquote(source, offset)).lower()
                self._names[name] = None
                yield _Token("name", name, offset)
        yield _Token("end", "", len(self._text))

    def _number(self, source: str, offset: int) -> int | float:
        try:
            number = float(source)
            if not math.isfinite(number):
                self._fail(offset, "this number is too large")
            return number if re.search("[.eE]", source) else int(source)
        except ValueError:
            self._fail(
                offset,
                "this is not a number; leave out any unit, or put text in quotes",
            )

    def _unquote(self, source: str, offset: int) -> str:
        try:
            if source[0] == '"':
                text: str = json.loads(source, strict=False)
            else:
                text = source[1:-1].replace(source[0] * 2, source[0])
            text.encode()
        except json.JSONDecodeError as error:
            self._fail(offset + error.pos, r"unknown escape; write \\ for a backslash")
        except UnicodeEncodeError:
            self._fail(offset, "this text is not valid Unicode")
        return text

    def _fail(self, offset: int, cause: str) -> NoReturn:
        start = max(0, offset - _EXCERPT_RADIUS)
        excerpt = self._text[start : offset + _EXCERPT_RADIUS]
        shown = "".join(char if char.isprintable() else " " for char in excerpt)
        caret = " " * (offset - start) + "^"
        message = f"bad expression at column {offset + 1}: {cause}\n  {shown}\n  {caret}"
        raise InputError(message) from None


def _join(kind: type[And] | type[Or], terms: list[Condition]) -> Condition:
    return terms[0] if len(terms) == 1 else kind(tuple(terms))


EVERY_HOST = parse("true")
