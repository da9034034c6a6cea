"""A ConfSolve model is refused in printable words, or can judge values that survive JSON."""

import json

from fuzz.reading import attempt
from overlay.solve.language import (
    Document,
    Model,
    build_model,
    evaluate,
    from_json,
    parse_program,
    to_json,
)
from overlay.solve.language.world import SetOf, Type, domain

SEEDS = [
    b"""class M { var c as int; c = 8; }
abstract class R { var h as ref M; var c as 1..8; }
class W extends R { c = 2; }
var m as M[2];
var w as W[2];
var r as ref R[2];
forall x in m { sum y in r where y.h = x { y.c; } <= x.c; };
prefer w[0].h != w[1].h weight 10;
change { forall y in r { minimize bool2int(y.h != ~y.h); }; }
""",
    b"""enum Z { A, B }
P extends int { where value > 0 }
var p as P
var z as Z
where z == Z.A -> p in {80, 443}
where foreach (a in {1, 2} where a != p) { a mod p < 3 }
init { where maximise abs(p / 2) * -p }
""",
    b"""var s as 1..4[0..3];
var t as {1, 3}[2];
var b as bool;
(s union t).size >= 1 <-> !b;
s intersection t subset s || exists x in s { x + 1 in t; };
if (b) { count(x in s where x > 1) = 1; } else { true; }
""",
]
WORDS = b"this param inherits iff is not and or false for"

parse_program("true")  # loads the grammar, which would otherwise be charged to the first input


def check(data: bytes) -> None:
    if not (model := attempt(_read, data.decode(errors="replace"))):
        return
    values = {variable: _some_value(variable.type) for variable in model.variables}
    if None not in values.values():
        _judge(model, values)


def _read(text: str) -> Model:
    return build_model(parse_program(text), changing="change" in text)


def _judge(model: Model, values: dict) -> None:
    written = json.loads(json.dumps(to_json(model, values)))
    assert from_json(model, Document("values", written)) == values
    for violation in evaluate(model, values, values if model.has_change else None).violations:
        assert str(violation).isprintable()


def _some_value(type: Type) -> object:
    choices = (0, 1, 2) if domain(type) is None else domain(type)
    if isinstance(type, SetOf):
        return frozenset(choices[: min(type.size_min or 1, 8)])
    return choices[-1] if choices else None
