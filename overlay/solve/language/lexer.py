"""Cuts a model into the terminals of grammar.lark.

Words that only some releases of ConfSolve know, and Overlay's own, are not reserved: each is a
keyword only where no name could stand, so every ConfSolve model keeps its names.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

from msgspec import Struct

from overlay.core.wording import quote
from overlay.solve.language.limits import INTEGER_MAX
from overlay.solve.language.source import ModelError, Place, Source

END = "$END"
SPELLINGS = {
    "OPERATOR": "&& and || or -> <-> iff = == is != < <= > >= + * / mod subset union intersection",
    "MINUS": "-",
    "IN": "in",
    "PREFIX": "! not ~",
    "TRUTH": "true false",
    "FUNCTION": "bool2int",
    "QUANTIFIER": "forall for exists sum",
    "DECLARE": "var",
    "ENUM": "enum",
    "ABSTRACT": "abstract",
    "GOAL": "maximize minimize",
    "PRIMITIVE": "int bool",
    "REF": "ref",
    "LPAREN": "(",
    "RPAREN": ")",
    "LBRACE": "{",
    "RBRACE": "}",
    "_LBRACKET": "[",
    "RBRACKET": "]",
    "_AS": "as",
    "_CLASS": "class",
    "_EXTENDS": "extends inherits :",
    "_WHERE": "where",
    "_SEMICOLON": ";",
    "_COMMA": ",",
    "_DOT": ".",
    "_DOTS": "..",
}
_RESERVED = {word: kind for kind, words in SPELLINGS.items() for word in words.split()}
_UNRESERVED = {
    "abs": "FUNCTION",
    "count": "COUNT",
    "foreach": "QUANTIFIER",
    "if": "IF",
    "else": "_ELSE",
    "param": "DECLARE",
    "init": "BLOCK",
    "change": "BLOCK",
    "maximise": "GOAL",
    "minimise": "GOAL",
    "prefer": "PREFER",
    "weight": "_WEIGHT",
}
_OPENS_OPERAND = {"NAME", "NUMBER", "TRUTH", "PREFIX", "FUNCTION", "QUANTIFIER", "LPAREN"}
_CLOSES_OPERAND = {"NAME", "NUMBER", "TRUTH", "RPAREN", "RBRACE", "RBRACKET"}
_BEFORE_STATEMENT = _CLOSES_OPERAND | {"PRIMITIVE", "LBRACE", "_SEMICOLON"}

_TOKEN = re.compile(
    r"""(?: \s+ | //[^\n]* | /\*.*?\*/ )*+
        (?: (?P<STRAY> /\* | [0-9]+\.[0-9] | => | <> )
          | (?P<NUMBER> [0-9]+\b )
          | (?P<OPERATOR> is\s+not\b )
          | (?P<NAME> \w+ | <-> | -> | && | \|\| | \.\. | [=!<>]=? | [-+*/~(){}\[\]:;,.] )
          | (?P<END> \Z )
          | (?P<OTHER> . ) )""",
    re.VERBOSE | re.DOTALL,
)
_FIXES = {
    "/*": "close this comment with '*/'",
    "=>": "write '->' for implication, or '>='",
    "<>": "write '!='",
    "%": "write 'mod' for a remainder, or '//' for a comment",
    "#": "a comment begins with '//'",
    "&": "write '&&'",
    "|": "write '||'",
    "^": "there are no powers; multiply instead",
    **dict.fromkeys("\"'", "there are no strings; declare an enum"),
}
_INTEGER_DIGITS_MAX = len(str(INTEGER_MAX))


class Word(Struct, gc=False):
    """A token. Lark asks only for its `type`, and this is far cheaper to make than its own."""

    type: str
    text: str
    place: Place


def tokenize(source: Source) -> Iterator[Word]:
    """One at a time, as a large model has millions. The last is END."""

    @cache
    def declared() -> set[str]:
        return {name.text for name, after in pairwise(_scan(source)) if after.type in ("_AS", "IN")}

    words = _scan(source)
    word = next(words)
    after, before, preferring = next(words, word), "_SEMICOLON", False
    while word.type != END:
        second = next(words, after)
        if (
            (kind := _UNRESERVED.get(word.text))
            and (preferring or kind != "_WEIGHT")
            and _is_keyword(word.text, before, after.type, second.type, declared)
        ):
            word.type = kind
            preferring |= kind == "PREFER"
        # With semicolons optional, this would otherwise read as two statements.
        if word.type == "NAME" and after.type == "LPAREN" and word.place.end == after.place.start:
            problem = f"there is no function {quote(word.text)}; use abs, bool2int, count or sum"
            raise ModelError(word.place, problem)
        yield word
        before, word, after = word.type, after, second
    yield word


def _scan(source: Source) -> Iterator[Word]:
    for match in _TOKEN.finditer(source.text):
        kind = str(match.lastgroup)
        text = match[kind]
        place = Place(source, *match.span(kind))
        if kind == "NAME":
            kind = _RESERVED.get(text, kind)
        elif kind == "OPERATOR":
            text = "!="
        elif kind == "END":
            yield Word(END, "", Place(source, match.start(), match.start()))
            return
        elif kind != "NUMBER":
            fix = "values are integers; use a smaller unit" if text[0].isdigit() else "remove it"
            problem = f"unexpected {quote(text)}; {_FIXES.get(text, fix)}"
            raise ModelError(place, problem)
        elif len(text) > _INTEGER_DIGITS_MAX or int(text) > INTEGER_MAX:
            problem = f"this number is over the limit of {INTEGER_MAX}; use a larger unit"
            raise ModelError(place, problem)
        yield Word(kind, text, place)


def _is_keyword(
    text: str, before: str, after: str, second: str, declared: Callable[[], set[str]]
) -> bool:
    """Whether an unreserved word is a keyword here, by the token before it and the two after."""
    match _UNRESERVED[text]:
        case "FUNCTION" | "COUNT" | "IF":
            return before != "_DOT" and after == "LPAREN"
        case "QUANTIFIER":
            return before != "_DOT" and (after == "LPAREN" or (after, second) == ("NAME", "IN"))
        case "DECLARE":
            return second == "_AS" and after != "DECLARE"
        case "BLOCK":
            return before in _BEFORE_STATEMENT and after == "LBRACE"
        case "_ELSE":
            return before == "RBRACE" and (
                after == "LBRACE" or (after, second) == ("NAME", "LPAREN")
            )
        case "_WEIGHT":
            return before in _CLOSES_OPERAND and after in _OPENS_OPERAND
    # `prefer - x` is a subtraction only in a model that has a variable of that name.
    unsure = after in ("MINUS", "LBRACE")
    opens = text not in declared() if unsure else after in _OPENS_OPERAND
    return opens and (before in _BEFORE_STATEMENT or before == "_WHERE")
