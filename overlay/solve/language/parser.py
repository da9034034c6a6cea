"""From text to the statements of syntax.py. Nothing here recurses, however deep the model."""

from collections.abc import Callable, Iterable
from functools import cache
from importlib.util import cache_from_source
from itertools import islice
from pathlib import Path
from typing import Any, cast

from lark import Lark, Transformer, UnexpectedToken

from overlay.core.wording import quote
from overlay.solve.language import syntax
from overlay.solve.language.lexer import END, SPELLINGS, Word, tokenize
from overlay.solve.language.source import ModelError, Place, Source
from overlay.solve.language.tree import Op, Quantifier
from overlay.solve.language.world import BOOL, INT, Int

_LOOSEST_FIRST = (
    "&& || -> <->",
    "== != < <= > >=",
    "+ -",
    "* / mod",
    "in subset union intersection",
)
_LEVELS = {word: level for level, words in enumerate(_LOOSEST_FIRST) for word in words.split()}
_SYNONYMS = {
    "and": "&&",
    "or": "||",
    "iff": "<->",
    "=": "==",
    "is": "==",
    "not": "!",
    "for": "forall",
    "foreach": "forall",
}
_CHAINED = (Op.AND, Op.OR, Op.ADD, Op.UNION)
_CLOSERS = {"{": "}", "(": ")", "[": "]"}

Binder = tuple[syntax.Name, syntax.Expression, syntax.Expression | None]
Lines = tuple[list[syntax.Expression], Place]
"""The lines between braces, and the place where they end."""


def parse(source: Source) -> list[syntax.Statement]:
    parser = _parser().parse_interactive("")
    feed: Callable[..., object] = parser.parser_state.feed_token
    for at, word in enumerate(tokenize(source)):
        try:
            statements = feed(word, word.type == END)
        except UnexpectedToken as error:
            raise _syntax_error(islice(tokenize(source), at), word, set(error.expected)) from None
    if at == 0:
        raise ModelError(Place(source, 0, 0), "the model is empty; check that this is the file")
    return cast(list[syntax.Statement], statements)


@cache
def _parser() -> Lark:
    """Its tables take long to build, so Lark keeps them beside the bytecode, if it may write."""
    grammar = Path(__file__).with_name("grammar.lark").read_text()
    tables = Path(cache_from_source(__file__)).with_suffix(".tables")
    return Lark(grammar, parser="lalr", lexer="basic", transformer=_Builder(), cache=str(tables))


def _syntax_error(earlier: Iterable[Word], word: Word, expected: set[str]) -> ModelError:
    """Explains why the word cannot follow the earlier ones."""
    opened: list[Word] = []
    last = None
    for other in earlier:
        last = other.type
        if other.text in _CLOSERS:
            opened.append(other)
        elif other.text in _CLOSERS.values():
            opened.pop()
    bracket = opened[-1] if opened else None
    found = quote(word.text) if word.text else "end of the file"
    if bracket and not word.text:
        problem = f"this '{bracket.text}' is never closed; add '{_CLOSERS[bracket.text]}'"
        return ModelError(bracket.place, problem)
    if not bracket and word.text in _CLOSERS.values():
        fix = "nothing is open here, so remove it"
    elif word.text == "=" and (expected == {"_AS"} or last in ("PRIMITIVE", "RBRACKET")):
        fix = "declare it with 'as' and a type, then give its value in a constraint: 'x = 1;'"
    elif "DECLARE" in expected and "OPERATOR" not in expected:
        fix = "expected a constraint, or a declaration such as 'var x as int'"
    elif "PRIMITIVE" in expected:
        fix = "expected a type, such as int, bool, 1..4, a class or 'ref Class'"
    elif "OPERATOR" in expected:
        fix = "expected an operator or " + (f"'{_CLOSERS[bracket.text]}'" if bracket else "';'")
    elif "TRUTH" in expected:
        fix = "expected a value"
    elif last == "REF":
        fix = "expected the name of a class"
    elif "NAME" in expected and word.text.isidentifier():
        fix = "it is a word of the language, so choose another name"
    else:
        fix = f"expected {' or '.join(sorted(map(_describe, expected)))}"
    return ModelError(word.place, f"unexpected {found}; {fix}")


def _describe(terminal: str) -> str:
    spellings = SPELLINGS.get(terminal)
    return quote(spellings.split()[0]) if spellings else f"a {terminal.lower()}"


def _spelling(word: Word) -> str:
    return _SYNONYMS.get(word.text, word.text)


def _name(word: Word) -> syntax.Name:
    return syntax.Name(word.place, word.text)


def _join(left: syntax.Expression, operator: str, right: syntax.Expression) -> syntax.Expression:
    """One binary operation. A chain of the same operator grows in width, not in depth."""
    if operator == "-":
        operator, right = "+", syntax.Operation(right.place, Op.NEG, [right])
    op, place = Op(operator), left.place.to(right.place)
    if op in _CHAINED and isinstance(left, syntax.Operation) and left.op is op:
        left.operands.append(right)
        left.place = place
        return left
    return syntax.Operation(place, op, [left, right])


class _Builder(Transformer[Word, list[syntax.Statement]]):
    """One method for each rule of the grammar, called with its parts as the parser reduces it."""

    def start(self, parts: list[syntax.Statement]) -> list[syntax.Statement]:
        return parts

    def body(self, parts: list[Any]) -> list[Any]:
        return parts[1:-1]

    def no_body(self, parts: list[Any]) -> list[Any]:
        return []

    def declaration(self, parts: list[Any]) -> syntax.Declaration:
        word, name, type = parts
        return syntax.Declaration(word.place.to(type.place), _name(name), type, word.text != "var")

    def enum(self, parts: list[Word]) -> syntax.EnumDefinition:
        _, name, _, *items, _ = parts
        return syntax.EnumDefinition(name.place, _name(name), list(map(_name, items)))

    def definition(self, parts: list[Any]) -> syntax.Definition:
        abstract, name, parent, body = parts
        return syntax.Definition(name.place, _name(name), abstract is not None, parent, body)

    def refinement(self, parts: list[Any]) -> syntax.Definition:
        return self.definition([None, *parts])

    def block(self, parts: list[Any]) -> syntax.Block:
        word, body = parts
        return syntax.Block(word.place, word.text, body)

    def constraint(self, parts: list[syntax.Expression]) -> syntax.Constraint:
        return syntax.Constraint(parts[0].place, parts[0])

    def goal(self, parts: list[Any]) -> syntax.Goal:
        word, term = parts
        return syntax.Goal(word.place.to(term.place), term, word.text.startswith("max"))

    def preference(self, parts: list[Any]) -> syntax.Preference:
        word, wish, weight = parts
        return syntax.Preference(word.place.to((weight or wish).place), wish, weight)

    def set_type(self, parts: list[Any]) -> syntax.TypeName:
        element, *bounds, close = parts
        place = element.place.to(close.place)
        sizes = [int(bound.text) for bound in bounds if bound]
        if sizes and sizes[0] > sizes[-1]:
            raise ModelError(place, "no set has such a size; put the smaller number first")
        span = (sizes[0], sizes[-1]) if sizes else (0, None)
        return syntax.TypeName(place, element.element, element.reference, span)

    def primitive(self, parts: list[Word]) -> syntax.TypeName:
        return syntax.TypeName(parts[0].place, INT if parts[0].text == "int" else BOOL)

    def named_type(self, parts: list[Any]) -> syntax.TypeName:
        ref, name = parts
        return syntax.TypeName((ref or name).place.to(name.place), _name(name), ref is not None)

    def range_type(self, parts: list[syntax.Plain]) -> syntax.TypeName:
        low, high = parts
        place = low.place.to(high.place)
        if low.value > high.value:
            raise ModelError(place, "this range is empty; put the smaller number first")
        return syntax.TypeName(place, Int(range(low.value, high.value + 1)))

    def listed_type(self, parts: list[Any]) -> syntax.TypeName:
        first, *numbers, last = parts
        values = tuple(sorted({number.value for number in numbers}))
        return syntax.TypeName(first.place.to(last.place), Int(values))

    def integer(self, parts: list[Any]) -> syntax.Plain:
        minus, digits = parts
        value = -int(digits.text) if minus else int(digits.text)
        return syntax.Plain((minus or digits).place.to(digits.place), value)

    def expression(self, parts: list[Any]) -> syntax.Expression:
        """Groups operands by precedence, and to the left within a level."""
        waiting: list[tuple[syntax.Expression, str]] = []
        right: syntax.Expression = parts[0]
        for at in range(1, len(parts), 2):
            operator = _spelling(parts[at])
            while waiting and _LEVELS[waiting[-1][1]] >= _LEVELS[operator]:
                right = _join(*waiting.pop(), right)
            waiting.append((right, operator))
            right = parts[at + 1]
        while waiting:
            right = _join(*waiting.pop(), right)
        return right

    def prefixed(self, parts: list[Any]) -> syntax.Expression:
        word, operand = parts
        place = word.place.to(operand.place)
        if word.text == "~":
            return syntax.Tilde(place, operand)
        return syntax.Operation(place, Op(_spelling(word)), [operand])

    def name(self, parts: list[Word]) -> syntax.Name:
        return _name(parts[0])

    def number(self, parts: list[Word]) -> syntax.Plain:
        return syntax.Plain(parts[0].place, int(parts[0].text))

    def truth(self, parts: list[Word]) -> syntax.Plain:
        return syntax.Plain(parts[0].place, parts[0].text == "true")

    def access(self, parts: list[Any]) -> syntax.Access:
        base, name = parts
        return syntax.Access(base.place.to(name.place), base, _name(name))

    def index(self, parts: list[Any]) -> syntax.Index:
        base, position, close = parts
        return syntax.Index(base.place.to(close.place), base, position)

    def group(self, parts: list[Any]) -> Any:
        first, inner, last = parts
        inner.place = first.place.to(last.place)
        return inner

    def call(self, parts: list[Any]) -> syntax.Operation:
        word, _, argument, close = parts
        return syntax.Operation(word.place.to(close.place), Op(word.text), [argument])

    def set_literal(self, parts: list[Any]) -> syntax.Operation:
        first, *members, last = parts
        return syntax.Operation(first.place.to(last.place), Op.SET, members)

    def count(self, parts: list[Any]) -> syntax.Quantified:
        word, _, (name, collection, where), close = parts
        place = word.place.to(close.place)
        one = syntax.Plain(place, 1)
        return syntax.Quantified(place, Quantifier.SUM, name, collection, where, [one])

    def quantified(self, parts: list[Any]) -> syntax.Quantified:
        word, (name, collection, where), (lines, end) = parts
        place = word.place.to(end)
        return syntax.Quantified(place, Quantifier(_spelling(word)), name, collection, where, lines)

    def conditional(self, parts: list[Any]) -> syntax.Expression:
        word, _, condition, _, then, otherwise = parts
        place = word.place.to((otherwise or then)[1])
        opposite = syntax.Operation(condition.place, Op.NOT, [condition])
        branches = [(condition, then), (opposite, otherwise)] if otherwise else [(condition, then)]
        implications: list[syntax.Expression] = [
            syntax.Operation(place, Op.IMPLIES, [premise, syntax.conjunction(lines)])
            for premise, (lines, _) in branches
        ]
        return syntax.Operation(place, Op.AND, implications) if otherwise else implications[0]

    def else_if(self, parts: list[Any]) -> Lines:
        return parts, parts[0].place

    def parenthesised(self, parts: list[Any]) -> Any:
        return parts[1]

    def binder(self, parts: list[Any]) -> Binder:
        name, _, collection, where = parts
        return _name(name), collection, where

    def lines(self, parts: list[Any]) -> Lines:
        return parts[1:-1], parts[-1].place
