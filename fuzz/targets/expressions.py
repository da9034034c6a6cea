"""An expression is refused in printable words, or means the same when it is written out again."""

from fuzz.reading import attempt
from overlay.expr import (
    And,
    Arithmetic,
    Attribute,
    Calculation,
    Comparison,
    Condition,
    Not,
    Operand,
    Or,
    parse,
    quote_name,
    quote_value,
)

SEEDS = [
    b'cores >= 32 and memory_gib >= 1.5e2 and arch == "x86_64"',
    b"16 <= cores < 40 and site in (\"nancy\", 'lyon',) and not gpus > 0",
    b'(true or `disk ``a`` /` != "\\u00e9\\n") and rack.row not in (1, -.5) or false',
    b"(cores - 1) * -2 / gpus % 3 < load1 <= 2 * 4",
]
WORDS = 'İ ß NOT 1_0 "\\ud800" "\\x" "" ` && = \x1b'.encode()
HOSTS = [{}, {"cores": 32, "site": "lyon", "gpus": float("nan"), "arch": 1, "memory_gib": "much"}]


def check(data: bytes) -> None:
    if not (expression := attempt(parse, data.decode(errors="surrogateescape"))):
        return
    again = parse(_write(expression.condition))
    assert again.condition == expression.condition
    for host in HOSTS:
        assert expression.matches(host) is again.matches(host)


def _write(condition: Condition, within: type | None = None) -> str:
    match condition:
        case Comparison(name, operator, value):
            return f"{quote_name(name)} {operator} {quote_value(value)}"
        case Calculation(left, operator, right):
            return f"{_write_operand(left)} {operator} {_write_operand(right)}"
        case Not(term):
            return f"not {_write(term, Not)}"
        case And(terms):
            text = " and ".join(_write(term, And) for term in terms) or "true"
            return f"({text})" if terms and within in (Not, And) else text
        case Or(terms):
            text = " or ".join(_write(term, Or) for term in terms) or "false"
            return f"({text})" if terms and within else text


def _write_operand(operand: Operand) -> str:
    match operand:
        case Attribute(name):
            return quote_name(name)
        case Arithmetic(first, steps):
            rest = "".join(f" {symbol} {_write_operand(term)}" for symbol, term in steps)
            return f"({_write_operand(first)}{rest})"
    return quote_value(operand)
