"""A ConfSolve model is refused in printable words, or can judge values that survive JSON.

The verdict is the same with the evaluator's shortcuts and without. A file of values may follow the
model, and is tried as parameters, as a solution and as a previous one.
"""

import json
from math import inf
from random import Random
from unittest.mock import patch

from msgspec.structs import replace

from fuzz.reading import attempt, attempt_file
from overlay.solve.language import (
    Document,
    Model,
    build_model,
    evaluate,
    evaluator,
    from_json,
    parse_program,
    previous_from_json,
    read_document,
    to_json,
)
from overlay.solve.language.world import SetOf, Type, domain

DIVIDER = b"---"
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
    b"""enum Z { A, B }
class M { var z as Z; var p as 0..3[0..2]; var n as 0..3; }
var m as M[3];
var r as ref M;
forall x in m { exists y in m where y != x { y.n in x.p || y.z = x.z; }; };
forall x in m { sum y in m { bool2int(y.n = x.n) * (6 / y.n); } != 3 -> x = r; };
change { minimize count(x in m where x.n != ~x.n); }
---{"r": "@m[1]", "m": [
{"z": "Z.A", "p": [1, 2], "n": 1},
{"z": "Z.B", "p": [], "n": 0},
{"z": "Z.B", "p": [3], "n": 3}]}
""",
]
WORDS = b'this param inherits iff is not and or false for null "values" "status" "optimal"'

parse_program("true")  # loads the grammar, which would otherwise be charged to the first input


def check(data: bytes) -> None:
    text, _, given = data.partition(DIVIDER)
    if not (program := attempt(parse_program, text.decode(errors="replace"))):
        return
    document = attempt_file(read_document, given) if given else None
    if document:
        attempt(build_model, program, document)
    if not (model := attempt(build_model, program, None, None, b"change" in text)):
        return
    random = Random(data)
    values, previous = (
        {variable: _some_value(variable.type, random) for variable in model.variables}
        for _ in range(2)
    )
    if None in values.values():
        return
    if document:
        values = attempt(from_json, model, document) or values
        previous = attempt(previous_from_json, model, document) or previous
    written = json.loads(json.dumps(to_json(model, values)))
    assert from_json(model, Document("values", written)) == values
    plain, quick = (_judge(model, values, previous, small) for small in (inf, 0))
    assert plain == quick


def _judge(model: Model, values: dict, previous: dict, small_set_max: float) -> object:
    """The evaluator takes shortcuts through sets that are not small."""
    with patch.object(evaluator, "SMALL_SET_MAX", small_set_max):
        verdict = evaluate(model, values, previous if model.has_change else None)
    violations = sorted(map(str, verdict.violations))
    assert all(map(str.isprintable, violations))
    return replace(verdict, violations=violations)


def _some_value(type: Type, random: Random) -> object:
    choices = (0, 1, 2) if domain(type) is None else domain(type)[:8]
    if isinstance(type, SetOf):
        return frozenset(random.sample(choices, min(type.size_min or 1, len(choices))))
    return random.choice(choices) if choices else None
