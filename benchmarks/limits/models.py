"""Models: reading them, and the work of solving them."""

import json
from random import Random

from overlay.solve import Problem

from .kit import MIB, Curbed, Trial, dense, each, flags, kept, saved

PACKING = """
class Machine { param cpu as int; }
class Role { var host as ref Machine; param cpu as int; }
var machines as Machine[@];
var roles as Role[@];
forall m in machines { sum r in roles where r.host = m { r.cpu; } <= m.cpu; };
minimize sum r in roles { r.host.cpu; };
"""


def model(text: str, values: str | None = None) -> Problem:
    return Problem(saved(text), parameters=values and saved(values, "values.json"))


def inheritance(levels: int) -> object:
    heirs = (f"class C{level + 1} extends C{level} {{ }}" for level in range(1, levels))
    return model(f"class C1 {{ }} {' '.join(heirs)} var x as 0..1;")


def containment(levels: int) -> object:
    owners = (f"class C{level + 1} {{ var c as C{level}; }}" for level in range(1, levels))
    return model(f"class C1 {{ }} {' '.join(owners)} var x as C{levels};")


def fields(count: int) -> object:
    objects, others = divmod(count - 1, 20)
    members = each("var a@ as 0..1;", 20)
    return model(
        f"class C {{ {members} }} var c as C[{objects}]; {each('var x@ as 0..1;', others)}"
    )


def values(size: int) -> object:
    """Nearly as many objects and fields as a model may have, with names long enough to fill it."""
    names = [f"p{number}".ljust(62, "x") for number in range(9)]
    members = " ".join(f"param {name} as int;" for name in names)
    one = "{" + ", ".join(f'"{name}": @' for name in names) + "}"
    text = dense(size, '{"c": [', one + ",", one.replace("@", "0") + "]}")
    return model(f"class C {{ {members} }} var c as C[{text.count('}') - 1}];", text)


def violations(count: int) -> None:
    problem = model("var x as 0..1;" + each("x > 1 + @;", count))
    kept(len(problem.verify({"x": 0}).violations), count, 100)


def pairs(count: int) -> None:
    """Every object is paired with every other, and each pair takes three steps."""
    rule = "forall a in c { forall b in c { a.x <= b.x + 1; }; };"
    problem = model(f"class C {{ var x as 0..9; }} var c as C[{count}]; {rule}")
    assert problem.solve(None, workers=1).status in ("optimal", "feasible")


def kinds(count: int) -> None:
    """So many roles, all different, on as many machines. Each pair counts 1.4 times."""
    draw = Random(1).sample
    roles, machines = draw(range(1000, 4000), count), draw(range(4000, 9000), count)
    given = {"roles": [{"cpu": n} for n in roles], "machines": [{"cpu": n} for n in machines]}
    solution = model(PACKING.replace("@", str(count)), json.dumps(given)).solve(20, workers=1)
    assert solution.status == "feasible", solution.status
    if "too large" in (solution.reason or ""):
        raise Curbed(solution.reason)


ROWS = {
    "A model file; a file of values": [
        Trial("bytes", 8 * MIB, lambda n: model(dense(n, "", "var x@ as 0..9; x@ > 1;\n"))),
        Trial("bytes of values", 128 * MIB, values),
    ],
    "Objects; their fields in all": [
        Trial("objects", 200_000, lambda n: model(f"class C {{ }} var c as C[{n}];")),
        Trial("fields", 2_000_000, fields, gradual=True),
    ],
    "Levels of an expression, of objects in objects, or of inheritance": [
        Trial("expression", 100, lambda n: model(f"var x as bool; {'!' * (n - 1)}x;")),
        Trial("objects", 100, containment),
        Trial("inheritance", 100, inheritance),
    ],
    "Integers that one set chooses from": [
        Trial("integers", 1_000_000, lambda n: model(f"var s as 1..{n}[];"))
    ],
    "An integer as written": [Trial("value", 2**62, lambda n: model(f"var x as 0..{n};"))],
    "Violations listed": [Trial("violations", 100, violations)],
    "Steps of unrolling": [Trial("objects, paired", 810, pairs, beyond=10)],
    "Pairs of a kind and a machine sent to CP-SAT": [
        Trial("roles and machines", 530, kinds, beyond=10)
    ],
    "`--workers`": [Trial("threads", 256, lambda n: flags("solve", "model", "--workers", n))],
}
