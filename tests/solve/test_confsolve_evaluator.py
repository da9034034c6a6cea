"""The evaluator says what is broken, and its shortcuts save work without changing an answer."""

import random

import pytest

from overlay.solve.language import Document, evaluate, evaluator, from_json
from tests.support.confsolve import build, holds, verify


def test_a_violation_names_its_place_instance_and_bindings():
    text = """class C { var limit as int; var s as 1..5[];
      forall n in s {
        n > 0;
        n <= limit;
      }; } var c as C[2];"""
    verdict = verify(text, {"c": [{"limit": 5, "s": [4]}, {"limit": 3, "s": [5, 2, 4]}]})
    assert list(map(str, verdict.violations)) == [
        f"model:4:9: 'n <= limit' is broken in c[1] for n = {n}: n is {n} and limit is 3"
        for n in (4, 5)
    ]


def test_domains_and_sizes_are_checked():
    text = "var x as {2, 4}; var s as 1..3[1..2]; var t as bool[2]; var u as 1..3[];"
    verdict = verify(text, {"x": 3, "s": [1, 2, 3], "t": [True], "u": [0, 1]})
    assert [each.problem for each in verdict.violations] == [
        "3 is not in {2, 4}",
        "its size is 3, over the most of 2",
        "its size is 1, under the least of 2",
        "0 is not in 1..3",
    ]


def test_a_reference_to_another_class_is_reported_and_not_followed():
    text = "class A { var n as int; } class B {} var a as A; var b as B; var r as ref A; r.n = 1;"
    (violation,) = verify(text, {"a": {"n": 1}, "r": "@b"}).violations
    assert violation.problem == "b is not in A"


def test_an_objective_may_not_divide_by_zero():
    verdict = verify("var x as int; minimize 6 / x;", {"x": 0})
    assert (verdict.objective, verdict.violations[0].problem) == (None, "it divides by zero")


def test_violations_are_bounded():
    verdict = verify("class C { false; } var c as C[101];")
    assert (len(verdict.violations), verdict.truncated) == (100, True)


FLEET = """
class M {{ var cpu as int; var rack as int; var held as ref R[]; }} var ms as M[{machines}];
class R {{ var host as ref M; var cpu as int; }} var rs as R[{roles}];
"""


@pytest.mark.parametrize(
    "constraint",
    [
        "forall m in ms { sum r in rs where r.host = m { r.cpu } <= m.cpu }",
        "forall m in ms { sum r in rs { bool2int(m = r.host) * r.cpu } <= m.cpu }",
        "forall m in ms { count (r in rs where r.cpu > 0 && r.host = m) = 1 }",
        "forall m in ms { exists r in rs { r.host = m } }",
        "forall m in ms { forall r in rs { r.host = m -> r.cpu <= m.cpu } }",
        "forall m in ms { forall r in rs { r.host = m <-> r in m.held } }",
        "forall r in rs { exists m in ms { r in m.held } }",
        "forall m in ms { sum r in rs where r.host.rack = m.rack { r.cpu } = 100 }",
        "forall a in rs { forall b in rs where a != b { a.host != b.host } }",
        "forall a in rs { forall b in rs { a = b || !(a.host = b.host) } }",
        "forall m in ms {!exists a in rs {exists b in rs {a.host = m && b.host = m && a != b}}}",
        "class Quota { forall m in ms { count (r in (rs union rs)) = 200 } } var quota as Quota;",
    ],
)
def test_the_work_is_linear_in_the_fleet(constraint, monkeypatch):
    size, steps, value = 200, [], evaluator.Evaluator.value
    monkeypatch.setattr(evaluator.Evaluator, "value", lambda *all: steps.append(0) or value(*all))
    values = {
        "ms": [{"cpu": 1, "rack": at % 2, "held": [f"@rs[{at}]"]} for at in range(size)],
        "rs": [{"host": f"@ms[{at}]", "cpu": 1} for at in range(size)],
    }
    assert holds(FLEET.format(machines=size, roles=size) + constraint, values)
    assert len(steps) < 60 * size


class Formulas:
    """Random expressions over the fleet, rich in what the shortcuts look for."""

    def __init__(self, rng):
        self.pick = rng.choice

    def role(self, names):
        return self.pick([*names, *names, "rs[0]"])

    def number(self, names, depth):
        if not depth:
            role = self.role(names)
            return self.pick(["0", "2", f"{role}.cpu", f"{role}.host.rack", f"~{role}.cpu"])
        deeper = (names, depth - 1)
        return self.pick(
            [
                lambda: self.number(names, 0),
                lambda: f"bool2int({self.truth(*deeper)})",
                lambda: f"({self.number(*deeper)} {self.pick('+-**/')} {self.number(*deeper)})",
                lambda: self.fold("sum", self.number, *deeper),
            ]
        )()

    def truth(self, names, depth):
        if not depth:
            one, other, equal = self.role(names), self.role(names), self.pick(["=", "=", "!="])
            return self.pick(
                [
                    f"({one}.host {equal} {other}.host)",
                    f"({one} {equal} {other})",
                    f"({one} in {other}.host.held)",
                    f"({self.number(names, 0)} {equal} 2 / {one}.cpu)",
                    f"({self.number(names, 0)} {equal} {self.number(names, 0)})",
                ]
            )
        deeper, joint = (names, depth - 1), self.pick(["&&", "||", "->", "<->", "!="])
        return self.pick(
            [
                lambda: self.truth(names, 0),
                lambda: f"!{self.truth(*deeper)}",
                lambda: f"({self.truth(*deeper)} {joint} {self.truth(*deeper)})",
                lambda: f"({self.number(*deeper)} = {self.number(*deeper)})",
                lambda: self.fold(self.pick(["forall", "exists"]), self.truth, *deeper),
            ]
        )()

    def fold(self, quantifier, body, names, depth):
        collection = self.pick(["rs", "rs", f"{self.role(names)}.host.held"])
        inner = [*names, f"r{len(names)}"]
        where = self.pick(["", f"where {self.truth(inner, 0)}"])
        return f"{quantifier} {inner[-1]} in {collection} {where} {{ {body(inner, depth)} }}"


def test_shortcuts_change_no_value(monkeypatch):
    rng = random.Random(1)
    formulas, objectives = Formulas(rng), set()

    def configuration(model):
        def machine():
            held = [f"@rs[{at}]" for at in range(4) if rng.random() < 0.5]
            return {"cpu": 0, "rack": rng.randrange(3), "held": held}

        roles = [{"host": f"@ms[{rng.randrange(2)}]", "cpu": rng.randrange(3)} for _ in range(4)]
        return from_json(model, Document("values", {"ms": [machine(), machine()], "rs": roles}))

    for _ in range(400):
        term = formulas.fold("sum", formulas.number, ["a"], 3)
        text = FLEET.format(machines=2, roles=4) + f"maximize sum a in rs {{ {term} }}"
        model = build(text, changing=True)
        now, before = configuration(model), configuration(model)
        found = []
        for small in (0, 99):
            monkeypatch.setattr(evaluator, "SMALL_SET_MAX", small)
            found.append(evaluate(model, now, before).objective)
        assert found[0] == found[1], term
        objectives.add(found[0])
    assert len(objectives) > 20
