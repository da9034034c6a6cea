"""The grammar, meaning and messages of the ConfSolve language, and its values as JSON."""

import json

import pytest

from overlay.core.errors import InputError
from overlay.solve.language import (
    Document,
    Host,
    ModelError,
    build_model,
    from_json,
    previous_from_json,
    read_document,
    read_program,
    to_json,
)
from tests.support.confsolve import build, holds, verify

SLIDES_FORM = """
enum Zone { East, West }
class Shelf {
  var room as int
  var zone as Zone
  where room == 10
}
class Crate {
  var shelf as ref Shelf
  var bulk as 1..9
}
class Big extends Crate { where bulk >= 6 }
var shelves as Shelf[2]
var big as Big[2]
var crates as ref Crate[2]
where foreach (s in shelves) {
  sum (c in crates where c.shelf == s) { c.bulk } <= s.room
  count (c in crates where c.shelf == s) <= 2
}
where maximise big[0].bulk
"""
RELEASE_FORM = """
for s in shelves {
  sum c in crates where c.shelf is s { c.bulk; } <= s.room
  and count (c in crates where c.shelf = s) <= 2;
};
maximize big[0].bulk; /* all of it before
                         its declarations */
var shelves as Shelf [2]; var big as Big[2]; var crates as ref Crate[2];
class Big : Crate { bulk >= 6; }
abstract class Crate { var shelf as ref Shelf; var bulk as 1..9; }
class Shelf { var room as int; var zone as Zone; this.room = 10; }
enum Zone { East, West } // no newline ends this"""
UNRESERVED = (
    "prefer weight value init change param abs count foreach maximise minimise size if else 2nd"
)


def stored(second_shelf):
    return {
        "shelves": [{"room": 10, "zone": "Zone.East"}, {"room": 10, "zone": "Zone.West"}],
        "big": [{"shelf": "@shelves[0]", "bulk": 7}, {"shelf": second_shelf, "bulk": 6}],
        "crates": ["@big[0]", "@big[1]"],
    }


@pytest.mark.parametrize("text", [SLIDES_FORM, RELEASE_FORM])
def test_both_forms_mean_the_same(text):
    good, bad = verify(text, stored("@shelves[1]")), verify(text, stored("@shelves[0]"))
    assert (good.violations, good.objective) == ([], 7)
    assert [str(each.bindings["s"]) for each in bad.violations] == ["shelves[0]"]


@pytest.mark.parametrize(
    "truth",
    [
        "!(true || true && false)",
        "!(false -> false -> false)",
        "false <-> false iff true",
        "1 + 2 * 3 = 7 and 10 - 3 - 2 == 5 and 12 / 2 / 3 is 2",
        "1 < 2 = true",
        "1 in {1} != 2 in {1}",
        "{1} union {2} intersection {2, 3} = {2}",
        "{1} subset {1} && !({1, 2} subset {1}) && {} subset {true}",
        "not false is not false",
        "-7 / 2 = -3 && 7 / -2 = -3 && -7 mod 2 = -1 && 7 mod -2 = 1",
        "!(1 / 0 = 1) && !(1 / 0 != 1) && bool2int(1 mod 0 < 5) = 0",
        "sum x in {0, 2} where x != 0 { 4 / x; } = 2",
        "abs(-3) = 3 && {1, 1, 1 + 1}.size = 2 && -{1}.size = -1",
        "forall x in {} { false; } && !exists x in {} { true; } && sum x in {} { 1; } = 0",
        "exists x in {1, 2} where x > 1 { x = 2; x > 0; } && !exists x in {1} where x > 1 { true }",
        "forall x in {1} { forall x in {x + 1} { x = 2; }; x = 1; }",
        "if (false) { false; } if (1 = 1) { true; true; } else { false; } class A; class B : A;",
        "!if (false) { true } else if (true) { false } else { true }",
        "count (e in E) = 2 && E.A != E.B enum E { A, B }",
    ],
)
def test_operators(truth):
    assert holds(truth)


@pytest.mark.parametrize(
    "name",
    UNRESERVED.split(),
)
def test_unreserved_words_can_be_names(name):
    text = f"""class C {{ var {name} as int; {name} - 1 = 2; }} var c as C; var {name} as 1..2[];
        forall x in {name} {{ c.{name} > x; }}; {name}.size = 1;
        prefer c.{name} = 0 weight c.{name};"""
    verdict = verify(text, {"c": {name: 3}, name: [2]})
    assert (verdict.violations, verdict.objective) == ([], 3)


def test_a_reference_reaches_nested_objects_and_subclasses():
    model = build("class A {} class B : A {} class R { var b as B[2]; } var r as R; var a as A;")
    assert list(map(str, model.classes["A"].objects)) == ["r.b[0]", "r.b[1]", "a"]


@pytest.mark.parametrize(
    ("goals", "maximize", "objective"),
    [
        ("minimize x; minimize 1;", False, 6),
        ("maximize x; minimize 1;", True, 4),
        ("prefer x = 5 weight 9; prefer x = 1; where prefer -x > 0 weight 2 * x", False, 11),
        ("maximize x; prefer x < 5 weight 3;", True, 2),
        ("class C { maximize x; } var c as C[3]; var c2 as C[0];", True, 15),
    ],
)
def test_objective(goals, maximize, objective):
    text = f"var x as int; {goals}"
    assert (build(text).maximize, verify(text, {"x": 5}).objective) == (maximize, objective)


def test_refined_primitives_bind_variables_and_members_of_sets():
    text = """Even extends Small { where value mod 2 == 0 } class Small : -9..9 { value != 0; }
        class C { var n as Even; } var c as C; var s as Small[];"""
    assert holds(text, {"c": {"n": -2}, "s": [1, 3]})
    odd, zero = verify(text, {"c": {"n": 3}, "s": [0, 3]}).violations
    assert "'value mod 2 == 0' is broken in c" in str(odd)
    assert "'var s as Small[]'" in str(zero)


def test_init_and_change():
    text = "var x as int; var y as int; init { x = 0; } change { x = ~x + 1; y = ~y; }"
    assert holds(text, {"x": 0, "y": 9})
    assert holds(text, {"x": 4, "y": 9}, previous={"x": 3, "gone": 1})
    assert not holds(text, {"x": 0, "y": 9}, previous={"x": 3})


def test_a_previous_value_is_read_through_previous_references():
    text = "class M { var n as int; } var m as M[2]; var r as ref M; ~r.n = 1; (~r).n = 3; r.n = 4;"
    before = {"m": [{"n": 1}, {"n": 2}], "r": "@m[0]"}
    assert holds(text, {"m": [{"n": 3}, {"n": 4}], "r": "@m[1]"}, previous=before)


PRELUDE = (
    "enum E { A } class M { var cpu as int; } var ms as M[2]; var x as int; var s as 1..3[];\n"
)


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("x = ;", 5, "expected a value"),
        ("class C { var y as int;", 9, "never closed"),
        ("x = 1);", 6, "nothing is open"),
        ("var y: int;", 6, "expected 'as'"),
        ("var y as int = 3;", 14, "in a constraint"),
        ("var sum as int;", 5, "choose another name"),
        ("x = max(1, 2);", 5, "no function 'max'"),
        ("x % 2 = 0;", 3, "write 'mod'"),
        ("x = 1.5;", 5, "integers"),
        ("/* x", 1, "close this comment"),
        ("x = 99999999999999999999;", 5, "over the limit"),
        ("var y as Int;", 10, "did you mean 'int'"),
        ("var x as bool;", 5, "already declared on line 1"),
        ("x;", 1, "is int, not bool"),
        ("x = true;", 5, "is bool, not int"),
        ("x + 1 in s;", 5, "parentheses"),
        ("ms.cpu = 1;", 1, "forall or sum"),
        ("ms[0].cpus = 1;", 7, "did you mean 'cpu'"),
        ("ms[2].cpu = 1;", 4, "numbered from 0"),
        ("A = A;", 1, "write E.A"),
        ("~x = 1;", 1, "previous solution"),
        ("change { y = 1; }", 10, "no variable 'y'"),
        ("S extends int { where valu > 0 }", 23, "did you mean 'value'"),
        ("param p as int;", 1, "has no value"),
        ("var q as int[];", 10, "give their range"),
        ("var q as M[1..2];", 10, "ref M[1..2]"),
        ("var q as M[];", 1, "how many"),
        ("abstract class C {} var c as C;", 21, "abstract"),
        ("class C : D {} class D : C {}", 26, "cannot extend itself"),
        ("class C { var c as C; } var c as C;", 11, "write 'ref C'"),
        ("var q as M[99999999999];", 1, "over the limit"),
        ("class R { var m as M[999]; } var r as R[999];", 30, "over the limit"),
        pytest.param("!" * 2000 + "true", 101, "nested over the limit", id="deep"),
    ],
)
def test_a_mistake_has_a_place_and_a_fix(text, column, words):
    with pytest.raises(ModelError) as error:
        build(PRELUDE + text)
    assert str(error.value).startswith(f"model:2:{column}: ")
    assert words in str(error.value)


def test_an_empty_file_is_no_model():
    with pytest.raises(ModelError, match="empty"):
        build("// nothing")


def test_long_chains_do_not_nest():
    assert holds(" && ".join(["true"] * 3000) + "; 0" + " + 2 - 1" * 1500 + " = 1500;")
    assert holds("(" * 3000 + "true" + ")" * 3000)


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_file_as_editors_save_it(tmp_path, newline):
    path = tmp_path / "model.csm"
    text = "\ufeff// café\nvar\u00a0x as int;\n\ty = 1;\n".replace("\n", newline)
    path.write_bytes(text.encode())
    with pytest.raises(ModelError, match=r"model\.csm:3:2: there is no variable 'y'"):
        build_model(read_program(path))


def test_values_survive_a_whole_output_document(tmp_path):
    model, path = build(SLIDES_FORM), tmp_path / "out.json"
    values = stored("@shelves[1]")
    path.write_text(json.dumps({"status": "optimal", "objective": 7, "values": values}))
    assert to_json(model, from_json(model, read_document(path))) == values


def test_values_in_confsolves_own_notation(tmp_path):
    path = tmp_path / "data.cson"
    path.write_text("{ n: -1, m: M { on: true, e: E.A }, refs: [ref a.b[0], ref m], }")
    expected = {"n": -1, "m": {"on": True, "e": "E.A"}, "refs": ["@a.b[0]", "@m"]}
    assert read_document(path).values == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"x":\n}', "json:2:1: not JSON"),
        ("[1]", "expected a map"),
        ('{"status": "infeasible", "objective": null, "values": null}', "no configuration"),
        ('{"x": true}', "x: True is not in int"),
        ('{"x": NaN}', "whole number"),
        ('{"xx": 1}', "did you mean 'x'"),
        ('{"x": 1}', "no value for ms[0].cpu and 3 more"),
        ('{"ms": [{}]}', "1 objects are listed, but the model has 2"),
        ('{"s": [1, 1]}', "listed twice"),
        ('{"r": "ms[0]"}', "from @ms[0] to @ms[1]"),
    ],
)
def test_a_bad_configuration_file(tmp_path, text, words):
    path = tmp_path / "values.json"
    path.write_text(text)
    with pytest.raises(InputError) as error:
        from_json(build(PRELUDE + "var r as ref M;"), read_document(path))
    assert words in str(error.value)


def test_a_previous_solution_keeps_what_still_exists():
    model = build("class M {} var ms as M[1]; var r as ref M; var s as ref M[]; var n as 1..2;")
    earlier = Document("old", {"ms": [{}, {}], "r": "@ms[1]", "s": ["@ms[0]", "@ms[1]"], "n": 7})
    previous = previous_from_json(model, earlier)
    assert {each.path: value for each, value in previous.items()} == {
        "s": frozenset(model.classes["M"].objects),
        "n": 7,
    }


def test_parameters_size_sets_and_are_no_decisions():
    text = "class M { param cpu as 1..8; var on as bool; } var ms as M[]; param first as ref M;"
    model = build(text, {"first": "@ms[1]", "ms": [{"cpu": 2, "on": True}, {"cpu": 4}]})
    assert [each.path for each in model.variables] == ["ms[0].on", "ms[1].on"]
    assert model.root.fields["first"].fields["cpu"] == 4
    with pytest.raises(InputError, match=r"params: ms\[0\]\.cpu: 9 is not in 1\.\.8"):
        build(text, {"first": "@ms[0]", "ms": [{"cpu": 9}]})


@pytest.mark.parametrize(("declared", "path"), [("var ms as M[5];", "ms[0]"), ("", "M[0]")])
def test_hosts_fill_a_class(declared, path):
    text = "class M { var cpu as int; var on as bool; }" + declared
    model = build(text, hosts={"M": [Host("alpha", {"cpu": 4, "other": 1})]})
    (machine,) = model.classes["M"].objects
    assert (machine.path, machine.host, machine.fields["cpu"]) == (path, "alpha", 4)
    assert [each.path for each in model.variables] == [f"{path}.on"]


def test_an_accent_is_one_letter_however_it_is_saved():
    assert holds("var zu\u0308rich as 0..9; z\u00fcrich = 3;", {"z\u00fcrich": 3})
