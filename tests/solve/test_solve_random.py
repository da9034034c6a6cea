"""The solver against brute force over the plain evaluator, on small random models.

OVERLAY_SOLVE_SEEDS=START:STOP runs other seeds than the quick set.
"""

import copy
import itertools
import math
import os
import random

import pytest

pytest.importorskip("ortools")

from overlay.solve.compiler import solve
from overlay.solve.language import build_model, evaluate, parse_program
from overlay.solve.language.world import Class, SetOf, domain

SEEDS = range(*map(int, os.environ.get("OVERLAY_SOLVE_SEEDS", "0:24").split(":")))
CONFIGURATIONS_MAX = 600
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]


class Writer:
    """Random well-typed expressions over whatever names it is given for each type."""

    def __init__(self, rng, names):
        self.rng, self.names, self.binders = rng, names, itertools.count()

    def write(self, kind, depth):
        if depth <= 0 or self.rng.random() < 0.15:
            return self.rng.choice(self.names[kind])
        form = self.rng.choice(FORMS[kind])
        if isinstance(form, tuple):
            return self.fold(*form, depth)
        head, *rest = form.replace("?", self.rng.choice(COMPARISONS)).split("$")
        return "(" + head + "".join(self.write(p[0], depth - 1) + p[1:] for p in rest) + ")"

    def fold(self, word, body_kind, depth):
        kind = self.rng.choice("io")
        members = self.write(kind.upper(), depth - 2)
        name, outer = f"v{next(self.binders)}", self.names
        self.names = {**outer, kind: outer[kind] + [name] * 3}
        if kind == "o":
            self.names["i"] = outer["i"] + [f"{name}.n", f"{name}.k"] * 2
            self.names["o"] += [f"{name}.next"] * 2
        where = f" where {self.write('b', depth - 1)}" if self.rng.random() < 0.6 else ""
        body = self.write(body_kind, depth - 1)
        self.names = outer
        return f"({word} {name} in {members}{where} {{ {body}; }})"


FORMS = {
    "i": [
        *["$i + $i", "$i - $i", "$i * $i", "$i / $i", "$i mod $i", "-$i", "abs($i)"],
        *["bool2int($b)", "$I.size", "$O.size", "$o.n", "$o.k", ("sum", "i"), ("sum", "i")],
    ],
    "b": [
        *["$i ? $i"] * 4,
        *["$b && $b", "$b || $b", "$b -> $b", "$b <-> $b", "!$b", "$b != $b", "$i == $i"],
        *["$o == $o", "$o != $o", "$i in $I", "$o in $O", "$I subset $I", "$O == $O", "$I != $I"],
        *[("forall", "b"), ("exists", "b")] * 2,
    ],
    "o": ["$o.next"],
    "I": ["{$i, $i}", "$I union $I", "$I intersection $I", "$o.tags"],
    "O": ["{$o, $o}", "$O union $O", "$O intersection $O"],
}


def expressions(rng):
    """Every operator. Declarations are narrowed at random, to keep brute force short."""

    def either(wide, narrow):
        return wide if rng.random() < 0.4 else narrow

    names = {
        "i": ["x", "y", "x", "0", "1", "2", "(-3)", "r.n"],
        "b": ["p", "(x < y)", "(r == a)"],
        "o": ["a", "b", "r", "r"],
        "I": ["s", "{1, 2}", "{x, y}"],
        "O": ["all", "all", "some"],
    }
    writer = Writer(rng, names)
    lines = [
        f"""class N {{ var n as {either("-1..1", "2..2")}; var k as 0..1; var next as ref N;
            var tags as {either("1..2[1]", "1..2[2]")}; }}
        class A extends N {{ k == 0; }} class B extends N {{ k == 1; }}
        var a as A; var b as B; var r as ref N; var all as ref N[2];
        var some as ref N[{either("", "2")}]; var s as {either("0..1[]", "{0, 3}[2]")};
        var x as {either("-3..3", "{-2, 1}")}; var y as {either("-1..2", "3..3")}; var p as bool;"""
    ]
    lines += [writer.write("b", 3) + ";" for _ in range(rng.randint(1, 2))]
    lines.append(f"{rng.choice(['minimize', 'maximize'])} {writer.write('i', 3)};")
    return "\n".join(lines)


LOAD = "sum r in roles where r.host == m { r.size; }"
CAPACITIES = [
    f"forall m in ms {{ {LOAD} <= m.room; }};",
    f"forall m in ms {{ {LOAD} <= m.room * bool2int(m.on); }};",
    "forall m in ms { sum r in roles { bool2int(m == r.host) * r.size; } <= m.room; };",
    "forall q in roles { sum r in roles where r.host == q.host { r.size; } <= q.host.room; };",
]
RULES = [
    "forall a in roles { forall b in roles where a != b { a.host != b.host; }; };",
    "forall a in smalls { forall b in smalls { a == b || a.host != b.host; }; };",
    "forall a in roles { forall b in roles where a.size < b.size { a.host != b.host; }; };",
    "forall a in smalls { forall b in roles where a != b { a.host != b.host; }; };",
    "forall a in roles { !(exists b in roles where b != a && b.size == a.size "
    "{ b.host == a.host; }); };",
    "forall a in smalls { a.host != big.host; };",
    "forall a in roles { forall b in roles where a != b { a.host.room != b.host.room; }; };",
    "forall r in roles { r.host.on; };",
    "forall r in smalls { r.host.room > 2 || r.host.on; };",
    "forall m in ms { m.on <-> (exists r in roles { r.host == m; }); };",
    "forall m in ms { forall r in roles where r.host == m { m.on; r.size < m.room; }; };",
    "forall m in ms { count(r in roles where r.host == m) >= 1; };",
    f"forall m in ms {{ {LOAD} != 2; }};",
    f"forall m in ms {{ {LOAD} >= 2; }};",
    "big.host != ms[0];",
    "big.host == ms[1];",
    "big.host == smalls[0].host;",
    "smalls[0].host == smalls[1].host && smalls[1].host == big.host;",
    "!ms[1].on;",
    "big.host.room == smalls[0].host.room && big.host != smalls[0].host;",
    "forall n in {2, 3} { count(r in roles where r.host.room == n) <= 1; };",
]
GOALS = [
    "",
    "minimize count(m in ms where m.on);",
    "minimize sum m in ms where m.on { m.room; };",
    "minimize count(m in ms where exists r in roles { r.host == m; });",
    "maximize count(m in ms where count(r in roles where r.host == m) == 0);",
    "maximize sum r in roles { r.size + r.host.room; };",
    f"minimize sum m in ms {{ abs({LOAD} - 2); }};",
    f"var peak as 0..3; forall m in ms {{ {LOAD} <= peak; }}; minimize peak;",
]


def placements(rng):
    """What the optimisations look for, and near misses."""
    machines, smalls = rng.choice([(2, 2), (2, 3), (3, 2)])
    size = rng.choice(["1..1", "1..1", "2..2", "0..0", "-1..-1", "1..2", "{-1, 2}"])
    rooms = [rng.randint(2, 5) for _ in range(machines)]
    return "\n".join(
        [
            f"""class M {{ var room as 2..5; var on as bool; }}
            abstract class R {{ var host as ref M; var size as -1..3; }}
            class S extends R {{ size in {{{", ".join(size.strip("{}").split(".."))}}}; }}
            class L extends R {{ size == {rng.randint(1, 3)}; }}
            var ms as M[{machines}]; var smalls as S[{smalls}]; var big as L;
            var roles as ref R[{smalls + 1}];""",
            *(f"ms[{index}].room == {room};" for index, room in enumerate(rooms)),
            rng.choice(CAPACITIES),
            *rng.sample(RULES, rng.randint(0, 2)),
            rng.choice(GOALS),
        ]
    )


def holdings(rng):
    """Machines that hold sets of roles."""
    rules = [
        "forall m in ms { m.runs.size >= 1; };",
        "forall m in ms { !(rs[0] in m.runs && rs[1] in m.runs); };",
        "rs[2] in ms[0].runs;",
        "!(rs[1] in ms[1].runs);",
        "ms[0].runs.size > ms[1].runs.size;",
        "ms[0].runs subset {rs[0], rs[2]};",
        "forall m in ms { forall a in m.runs where a != rs[0] { 3 / a.size < m.runs.size; }; };",
        "var pick as ref M; pick.runs.size == 2; exists r in pick.runs { r.size > 0; };",
        "var one as ref R; one in ms[1].runs; one != rs[1];",
        "change { ms[0].runs subset ~ms[0].runs; }",
    ]
    once = [
        *["forall r in rs { count(m in ms where r in m.runs) == 1; };"] * 3,
        "forall r in R { 1 == sum m in M { bool2int(r in m.runs); }; };",
        "forall r in rs { count(m in ms where r in m.runs) <= 1; };",
        "forall r in rs { count(m in ms where r in m.runs) >= 1; };",
        "forall r in rs where r.size > 0 { count(m in ms where r in m.runs) == 1; };",
        "forall r in rs { count(m in ms where r in m.runs && r.size > 0) == 1; };",
        "forall r in rs { count(m in {ms[0]} where r in m.runs) == 1; };",
    ]
    goals = ["", "minimize count(m in ms where m.runs.size > 0);", "maximize ms[1].runs.size;"]
    return "\n".join(
        [
            "class R { var size as 0..3; } var rs as R[3]; var ms as M[2];",
            f"class M {{ var runs as ref R[{rng.choice(['', '', '1..3', '0..2'])}]; "
            f"sum r in runs {{ r.size; }} <= {rng.randint(2, 6)}; }}",
            *(f"rs[{index}].size == {rng.randint(0, 3)};" for index in range(3)),
            rng.choice(once),
            *rng.sample(rules, rng.randint(0, 2)),
            rng.choice(goals),
        ]
    )


def choices(model):
    """For each variable, the values that no constraint on it alone is seen to rule out."""
    options = {}
    for variable in model.variables:
        type, values = variable.type, list(domain(variable.type))
        if isinstance(type, SetOf):
            most = len(values) if type.size_max is None else type.size_max
            sizes = range(type.size_min, most + 1)
            values = [frozenset(c) for n in sizes for c in itertools.combinations(values, n)]
        options[variable] = values
    sample = {variable: values[0] for variable, values in options.items()}
    pins = [
        c for c in model.constraints if c.place.text.startswith(("k ==", "size ", "ms[", "rs["))
    ]
    pins = [pin for pin in pins if "runs" not in pin.place.text]
    only_pins = copy.copy(model)
    only_pins.constraints, only_pins.goals = pins, []
    for variable, values in options.items():
        if variable.member.name in ("k", "size", "room"):
            broken = [len(evaluate(only_pins, {**sample, variable: v}).violations) for v in values]
            options[variable] = [v for v, n in zip(values, broken, strict=True) if n == min(broken)]
    return options


def rank(model, configuration, previous):
    """Lower is better; None if the configuration is not a solution."""
    verdict = evaluate(model, configuration, previous)
    if verdict.violations:
        return None
    changed = [v for v, value in (previous or {}).items() if configuration[v] != value]
    moves = sum(isinstance(variable.type, Class) for variable in changed)
    cost = (verdict.objective or 0) * (-1 if model.maximize else 1)
    return (cost, moves, len(changed)) if model.has_change else (moves, len(changed), cost)


def check(write, seed, with_previous):
    rng = random.Random(seed)
    while True:
        text = write(rng)
        model = build_model(parse_program(text), changing=with_previous)
        options = choices(model)
        if math.prod(map(len, options.values())) <= CONFIGURATIONS_MAX:
            break
    previous = None
    if with_previous:
        previous = {v: rng.choice(values) for v, values in options.items() if rng.random() < 0.8}
    everything = (dict(zip(options, c, strict=True)) for c in itertools.product(*options.values()))
    ranks = [r for each in everything if (r := rank(model, each, previous)) is not None]
    outcome = solve(model, previous=previous, workers=1)
    assert outcome.status == ("optimal" if ranks else "infeasible"), text
    if ranks:
        assert rank(model, outcome.configuration, previous) == min(ranks), text
        assert outcome.objective == evaluate(model, outcome.configuration, previous).objective
        assert outcome.bound == outcome.objective


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("write", [expressions, placements, holdings])
def test_the_solver_agrees_with_brute_force(write, seed):
    check(write, seed, with_previous=seed % 3 == 0)


def check_plain_ints(seed):
    """Brute force sees only small values, so it can refute a claim but not confirm one."""
    rng = random.Random(seed)

    def term():
        extra = rng.choice(["", "", "", " + abs(x)", " + y mod 3", " + x / 2", " + x * k"])
        return f"{rng.randint(-3, 3)} * x + {rng.randint(-3, 3)} * y{extra}"

    def test():
        return f"({term()} {rng.choice(COMPARISONS)} {rng.randint(-9, 9)})"

    rules = [rng.choice([test(), test(), f"{test()} || {test()}"]) for _ in range(4)]
    aim = term()
    goal = rng.choice(["", f"{aim} >= -20; minimize {aim};"])
    text = f"var x as int; var y as int; var k as 1..2; {'; '.join(rules)}; {goal}"
    model = build_model(parse_program(text))
    values = itertools.product(range(-4, 5), range(-4, 5), (1, 2))
    everything = (dict(zip(model.variables, each, strict=True)) for each in values)
    ranks = [r for each in everything if (r := rank(model, each, None)) is not None]
    outcome = solve(model, workers=1)
    if ranks:
        assert outcome.configuration, text
    if outcome.configuration:
        found = rank(model, outcome.configuration, None)
        assert found, text
        assert outcome.status == "feasible" or found <= min(ranks, default=found), text


@pytest.mark.parametrize("seed", sorted({*SEEDS, 195}))  # that one stalls CP-SAT in a wide box
def test_no_claim_about_plain_ints_is_false(seed, monkeypatch):
    # Parts of a conflict over plain ints can each take their whole time limit.
    monkeypatch.setattr("overlay.solve.compiler.search.CONFLICT_S", 0)
    check_plain_ints(seed)
