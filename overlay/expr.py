"""The one language that selects hosts: `cores >= 32 and site in ("nancy", "lyon")`.

Text is parsed into a tree of conditions and never evaluated as Python. Judging a host cannot fail:
a comparison with a missing attribute, with NaN, or of text with a number, is false. So is one that
divides by zero, or does arithmetic on text.
Text is compared in Unicode's composed form, so a letter is the same however its accent was saved.

    any        = all {"or" all}
    all        = term {"and" term}
    term       = "not" term | "(" any ")" | "true" | "false" | membership | chain
    membership = name ["not"] "in" "(" [sum {"," sum} [","]] ")"
    chain      = sum operator sum {operator sum}
    sum        = product {("+" | "-") product}
    product    = factor {("*" | "/" | "%") factor}
    factor     = ("+" | "-") factor | "(" sum ")" | name | literal
"""

import json
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn
from unicodedata import normalize

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.core.wording import quote

EXPRESSION_BYTES_MAX = 64 * 1024
NESTING_MAX = 64
NAME_CHARACTERS_MAX = 1024
_EXCERPT_RADIUS = 40
_A_NUMBER = "a number or an attribute; if this is text, put it in quotes"

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_KEYWORDS = frozenset({"and", "or", "not", "in", "true", "false"})
_WORD = r"[^\W\d][\w.-]*"
_TOKEN = re.compile(
    rf"""(?P<number> \.? [0-9] (?: [eE][-+] | [\w.] | -[0-9] )* )
       | (?P<word>   {_WORD} )
       | (?P<name>   `(?: [^`] | `` )+` )
       | (?P<text>   "(?: [^"\\] | \\. )*" | '[^']*' )
       | (?P<symbol> [=!<>]=(?![=<>]) | [<>](?![=<>]) | [-+*/%(),] )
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
class Attribute:
    name: str


@dataclass(frozen=True, slots=True)
class Arithmetic:
    """Worked out from left to right, in floating point."""

    first: "Operand"
    steps: tuple[tuple[str, "Operand"], ...]


Operand = Value | Attribute | Arithmetic


@dataclass(frozen=True, slots=True)
class Calculation:
    """A comparison of numbers that is more than one attribute against a constant."""

    left: Operand
    operator: str
    right: Operand

    def holds(self, attributes: Mapping[str, Value]) -> bool:
        left, right = _evaluate(self.left, attributes), _evaluate(self.right, attributes)
        return left == left and right == right and _OPERATORS[self.operator](left, right)


def _evaluate(operand: Operand, attributes: Mapping[str, Value]) -> float:
    """NaN if it has no value as a number."""
    if isinstance(operand, Arithmetic):
        result = _evaluate(operand.first, attributes)
        for symbol, term in operand.steps:
            try:
                result = _ARITHMETIC[symbol](result, _evaluate(term, attributes))
            except ZeroDivisionError:
                return math.nan
        return result
    value = attributes.get(operand.name) if isinstance(operand, Attribute) else operand
    return float(value) if isinstance(value, int | float) else math.nan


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


Condition = Comparison | Calculation | Not | And | Or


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
        tokens = list(self._scan())
        self._sums = set(_brackets_round_sums(tokens))
        self._tokens = iter(tokens)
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
        self._check_nesting(nesting)
        if self._accept("not"):
            return Not(self._term(nesting + 1))
        if self._next.offset not in self._sums and self._accept("("):
            inner = self._any(nesting + 1)
            self._expect(")", "`and`, `or` or a closing bracket")
            return inner
        if self._accept("true"):
            return And(())
        if self._accept("false"):
            return Or(())
        first = self._sum(nesting, "a comparison such as cores >= 8")
        if self._next.kind in ("in", "not") and not isinstance(first, Value):
            return self._membership(first, nesting)
        return self._chain(first, nesting)

    def _membership(self, left: Operand, nesting: int) -> Condition:
        symbol = "!=" if self._accept("not") else "=="
        self._expect("in", "`in`")
        self._expect("(", 'a list such as ("a", "b")')
        terms = []
        while not self._accept(")"):
            offset = self._next.offset
            terms.append(self._compare(left, symbol, self._sum(nesting), offset))
            if self._next.kind != ")":
                self._expect(",", "a comma or a closing bracket")
        return _join(Or if symbol == "==" else And, terms)

    def _chain(self, left: Operand, nesting: int) -> Condition:
        links: list[Condition] = []
        while self._next.kind in _OPERATORS:
            symbol, offset = self._take().kind, self._next.offset
            right = self._sum(nesting)
            links.append(self._compare(left, symbol, right, offset))
            left = right
        if not links:
            self._fail(self._next.offset, "expected ==, !=, <, <=, >, >= or `in`")
        return _join(And, links)

    def _compare(self, left: Operand, symbol: str, right: Operand, offset: int) -> Condition:
        if isinstance(left, Value):
            if isinstance(right, Value):
                self._fail(offset, "expected an attribute's name, without quotes")
            left, symbol, right = right, _MIRRORED.get(symbol, symbol), left
        if isinstance(left, Attribute):
            if isinstance(right, Value):
                return Comparison(left.name, symbol, right)
            if isinstance(right, Attribute) and symbol in ("==", "!="):  # as in site == nancy
                self._fail(offset, "expected a number, or text in quotes")
        return Calculation(left, symbol, self._numeric(right, offset))

    def _sum(self, nesting: int, wanted: str = "a number, or text in quotes") -> Operand:
        return self._series(("+", "-"), partial(self._product, nesting), wanted)

    def _product(self, nesting: int, wanted: str) -> Operand:
        return self._series(("*", "/", "%"), partial(self._factor, nesting), wanted)

    def _series(
        self, symbols: tuple[str, ...], read: Callable[[str], Operand], wanted: str
    ) -> Operand:
        """Constants are folded, so that an index can narrow `memory_gib >= 2 * 64`."""
        start, first, steps = self._next.offset, read(wanted), []
        while self._next.kind in symbols:
            symbol, offset = self._take().kind, self._next.offset
            steps.append((symbol, self._numeric(read(_A_NUMBER), offset)))
        if not steps:
            return first
        series = Arithmetic(self._numeric(first, start), tuple(steps))
        if not (isinstance(first, Value) and all(isinstance(term, Value) for _, term in steps)):
            return series
        if not math.isfinite(constant := _evaluate(series, {})):
            self._fail(start, "this divides by zero, or is too large")
        return constant

    def _factor(self, nesting: int, wanted: str) -> Operand:
        self._check_nesting(nesting)
        if sign := self._accept("-") or self._accept("+"):
            inner = self._numeric(self._factor(nesting + 1, _A_NUMBER), sign.offset)
            if sign.kind == "+":
                return inner
            return -inner if isinstance(inner, int | float) else Arithmetic(0, (("-", inner),))
        if self._accept("("):
            inner = self._sum(nesting + 1, wanted)
            self._expect(")", "a closing bracket")
            return inner
        token = self._accept("literal") or self._expect("name", wanted)
        return Attribute(str(token.value)) if token.kind == "name" else token.value

    def _numeric(self, operand: Operand, offset: int) -> Operand:
        if isinstance(operand, str):
            self._fail(offset, "arithmetic takes numbers, not text")
        return operand

    def _check_nesting(self, nesting: int) -> None:
        if nesting > NESTING_MAX:
            cause = f"brackets, signs and `not` nest more than {NESTING_MAX} deep"
            self._fail(self._next.offset, cause)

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
                "this is not a number; leave out any unit, put spaces round a minus, "
                "or put text in quotes",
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


def _brackets_round_sums(tokens: list[_Token]) -> Iterator[int]:
    """Where they open. Unlike those round conditions, they are followed by an operator."""
    opened = []
    for token, following in pairwise(tokens):
        if token.kind == "(":
            opened.append(token.offset)
        elif token.kind == ")" and opened:
            offset = opened.pop()
            if following.kind in (*_OPERATORS, *_ARITHMETIC, "in", "not"):
                yield offset


def _join(kind: type[And] | type[Or], terms: list[Condition]) -> Condition:
    return terms[0] if len(terms) == 1 else kind(tuple(terms))


EVERY_HOST = parse("true")
