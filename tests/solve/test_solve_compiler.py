"""The compiler and its search: scale, plain ints, fewest changes, conflicts and limits."""

import threading

import pytest

pytest.importorskip("ortools")

from overlay.solve.compiler import TooLarge, solve
from overlay.solve.flat.cliques import cover
from overlay.solve.language import build_model, evaluate, parse_program

FEWEST = "minimize count(m in ms where exists r in roles { r.host == m; });"


def model_of(text, changing=False):
    return build_model(parse_program(text), changing=changing)


def solved(text, before=None, **options):
    """The outcome, checked, and its values by path. `before` is such values."""
    model = model_of(text, changing=before is not None)
    previous = None
    if before is not None:
        objects = {each.path: each for each in model.objects}
        previous = {
            v: objects.get(before[v.path], before[v.path])
            for v in model.variables
            if v.path in before
        }
    outcome = solve(model, previous=previous, workers=1, **options)
    if outcome.configuration is None:
        return outcome, None
    verdict = evaluate(model, outcome.configuration, previous)
    assert not verdict.violations
    assert verdict.objective == outcome.objective
    return outcome, {
        variable.path: getattr(value, "path", value)
        for variable, value in outcome.configuration.items()
        if not isinstance(value, frozenset)
    }


def first_answer(text):
    """It is proved best only if packing found it."""
    stop = threading.Event()
    return solved(text, stop=stop, progress=lambda news: news.objective and stop.set())[0]


def fleet(machines, small, large, more=""):
    return f"""
        class Machine {{ var cpu as int; var disk as int; cpu == 16; disk == 2048; }}
        class Role {{ var host as ref Machine; var cpu as int; var disk as int; }}
        class Small extends Role {{ cpu == 3; disk <= 20; }}
        class Large extends Role {{ cpu == 7; disk <= 490; }}
        var ms as Machine[{machines}]; var small as Small[{small}]; var large as Large[{large}];
        var roles as ref Role[{small + large}];
        forall m in ms {{
          sum r in roles where r.host == m {{ r.cpu; }} <= m.cpu;
          sum r in roles where r.host == m {{ r.disk; }} <= m.disk;
        }};
        {more}"""


def test_the_fewest_machines_are_proved_beyond_the_bound_by_volume():
    outcome, values = solved(fleet(120, 60, 180, FEWEST))
    # By volume 90, with two large roles on each and no room for the small.
    assert (outcome.status, outcome.objective, outcome.bound) == ("optimal", 100, 100)
    assert values["small[0].disk"] == 0


def test_like_roles_are_counted_where_packing_does_not_help():
    rule = "forall m in ms { count(r in roles where r.host == m) == 3; };"
    assert solved(fleet(100, 200, 100, rule))[0].status == "optimal"


def test_pairwise_inequality_becomes_all_different():
    outcome, _ = solved("""
        class S { var port as 1..400; } var all as S[300];
        forall a in all { forall b in all where a != b { a.port != b.port; }; };
        minimize sum s in all { s.port; };""")
    assert (outcome.status, outcome.objective) == ("optimal", 300 * 301 // 2)


def test_cliques_hold_every_pair_and_no_other():
    pairs = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "d"), ("b", "a")]
    assert sorted(map(sorted, cover(pairs))) == [["a", "b", "c"], ["c", "d"]]


def test_roles_that_share_a_host_are_packed_as_one():
    rules = "".join(f"small[{n}].host == large[{n}].host;" for n in range(40))
    assert solved(fleet(40, 40, 40, rules + FEWEST))[0].objective == 40


def test_a_packing_is_repaired_to_meet_other_constraints():
    rules = "".join(f"small[{n}].host in {{large[{n}].host, ms[{n}]}};" for n in range(10))
    assert solved(fleet(60, 40, 40, rules))[0].status == "optimal"


def test_machines_that_hold_sets_need_no_variable_for_each_pair():
    outcome, _ = solved("""
        class VM { var cpu as int; cpu == 3; } var vms as VM[1200]; var ms as Machine[900];
        class Machine { var runs as ref VM[]; sum v in runs { v.cpu; } <= 7; }
        forall v in vms { count(m in ms where v in m.runs) == 1; };
        minimize count(m in ms where m.runs.size > 0);""")
    assert (outcome.status, outcome.objective) == ("optimal", 600)


@pytest.mark.parametrize(
    "once",
    [
        "forall v in VM { count(m in ms where v in m.runs) == v.replicas; };",
        "forall v in VM where v.cpu > 0 { count(m in ms where v in m.runs) == 1; };",
        "forall v in vms { count(m in ms where v in m.runs) == 1; }; var spare as VM;",
    ],
)
def test_sets_that_had_to_be_unrolled_are_still_packed(once):
    outcome = first_answer(f"""
        class VM {{ var cpu as int; cpu == 3; var replicas as int; replicas == 1; }}
        class Machine {{ var runs as ref VM[]; sum v in runs {{ v.cpu; }} <= 7; }}
        var vms as VM[60]; var ms as Machine[40]; {once}
        minimize count(m in ms where m.runs.size > 0);""")
    assert (outcome.status, outcome.objective) == ("optimal", 30)


@pytest.mark.parametrize(
    "rule",
    [
        "a.host.rack != b.host.rack && b.host.rack != c.host.rack && a.host.rack != c.host.rack",
        "a.host.rack == b.host.rack && a.host != b.host && a.host.rack != c.host.rack",
    ],
)
def test_a_packing_is_rearranged_by_rack_at_little_cost(rule, monkeypatch):
    monkeypatch.setattr("overlay.solve.cpsat.encode.CELLS_MAX", 1000)  # no search of the whole
    outcome, _ = solved(f"""
        class Role {{ var host as ref Machine; }} var roles as ref Role[180];
        class Machine {{ var rack as ref Rack; count(r in roles where r.host == this) <= 3; }}
        class Rack {{ var ms as Machine[10]; forall m in ms {{ m.rack == this; }}; }}
        class Service {{ var a as Role; var b as Role; var c as Role; {rule}; }}
        var racks as Rack[8]; var services as Service[60]; var ms as ref Machine[80]; {FEWEST}""")
    assert outcome.bound == 60 <= outcome.objective <= 63


def test_racks_are_packed_if_their_machines_have_no_capacity():
    layout = "".join(f"ms[{n}].rack == racks[{n // 2}];" for n in range(60))
    outcome = first_answer(f"""
        class Role {{ var host as ref Machine; }} class Machine {{ var rack as ref Rack; }}
        class Rack {{ count(r in roles where r.host.rack == this) <= 3; }}
        var racks as Rack[30]; var ms as Machine[60]; var roles as Role[60]; {layout}
        minimize count(k in racks where exists r in roles {{ r.host.rack == k; }});""")
    assert (outcome.status, outcome.objective) == ("optimal", 20)


def test_no_packing_is_sought_under_a_peak_that_patterns_rule_out(monkeypatch):
    monkeypatch.setattr("overlay.solve.packing.search.Repair", None)
    outcome, _ = solved("""
        class M { sum r in all where r.host == this { 100; } <= peak; } var ms as M[4];
        class R { var host as ref M; } var all as R[13]; var peak as 0..9999; minimize peak;""")
    assert (outcome.status, outcome.objective) == ("optimal", 400)


def test_the_least_peak_load_is_packed_and_proved():
    sizes = [10 + n * n * 7 % 90 for n in range(200)]
    outcome, _ = solved(
        """class M { sum r in all where r.host == this { r.size; } <= peak; } var ms as M[20];
        class R { var host as ref M; var size as int; } var all as R[200];
        var peak as int; minimize peak;"""
        + "".join(f"all[{n}].size == {size};" for n, size in enumerate(sizes))
    )
    assert (outcome.status, outcome.objective) == ("optimal", -(-sum(sizes) // 20))


@pytest.mark.parametrize(
    ("text", "status", "objective"),
    [
        ("x > 4000000000000;", "optimal", None),
        ("x + y == 0 - 7; x < y; y < 0;", "optimal", None),
        ("x > 5; y > 1000 * x; z > 1000 * y; maximize 0 - z;", "optimal", -6001001),
        ("x * x == 1522756; minimize x;", "optimal", -1234),
        ("1000 * x == 1001 * y; x > y; z == 1000 * x; minimize z;", "optimal", 1001000),
        ("x + y == 10; x - y >= 3; minimize x;", "optimal", 7),
        ("x < y; y < x;", "infeasible", None),
        ("2 * x == 2 * y + 1;", "infeasible", None),
        ("x mod 2 == 0; x mod 4 == 1;", "infeasible", None),
        ("x * x == 2;", "infeasible", None),
        ("x > 4000000000000000000; y > x * x;", "unknown", None),
    ],
)
def test_plain_ints(text, status, objective):
    outcome, _ = solved(f"var x as int; var y as int; var z as int; {text}")
    assert (outcome.status, outcome.objective) == (status, objective)
    assert bool(outcome.reason) == (status == "unknown")


def test_an_unbounded_objective_is_never_optimal():
    outcome, _ = solved("var x as int; x > 0; maximize x;")
    assert (outcome.status, outcome.bound) == ("feasible", None)
    assert "unbounded" in outcome.reason


def test_only_the_roles_of_a_lost_host_move():
    _, before = solved(fleet(24, 12, 12))
    lost = before["large[0].host"]
    rule = f"forall r in roles {{ r.host != {lost}; }}; {FEWEST}"
    outcome, after = solved(fleet(24, 12, 12, rule), before)
    moved = {path for path in before if after[path] != before[path]}
    assert moved == {path for path, value in before.items() if value == lost}
    assert (outcome.status, outcome.changes) == ("optimal", len(moved))


def test_presolve_does_not_lose_the_optimum():
    text = """class M { } class R { var host as ref M; var size as int; }
        var ms as M[2]; var small as R[3]; var big as R; var roles as ref R[4];
        big.size == 2; forall r in small { r.size == 1; };
        forall q in roles { sum r in roles where r.host == q.host { r.size; } <= 5; };
        forall m in ms { sum r in roles where r.host == m { r.size; } != 2; };"""
    before = {"big.host": "ms[0]"} | {f"small[{n}].host": "ms[1]" for n in range(3)}
    assert solved(text, before)[0].changes == 1


def test_a_change_block_puts_the_objective_before_the_changes():
    text = "var x as 0..9; var y as 0..9; maximize x;"
    assert solved(text, {"x": 2, "y": 5})[1] == {"x": 2, "y": 5}
    assert solved(text + "change { x <= ~x + 3; }", {"x": 2, "y": 5})[1] == {"x": 5, "y": 5}


def test_a_conflict_is_minimal():
    outcome, _ = solved("var x as 0..9; var y as 0..9;\nx > 1;\nx > y;\ny != 3;\ny > 8;\nx != 4;")
    assert [statement.place.line for statement in outcome.conflict] == [3, 5]


def test_a_stop_gives_the_best_so_far_with_its_bound():
    stop, seen = threading.Event(), []

    def watch(progress):
        seen.append(progress)
        if progress.objective is not None:
            stop.set()

    sizes = "".join(f"all[{n}].size == {20 + n * 7 % 31};" for n in range(60))
    outcome, _ = solved(
        f"""class M {{ }} class R {{ var host as ref M; var size as int; }}
        var ms as M[60]; var all as R[60]; var roles as ref R[60]; {sizes} {FEWEST}
        forall m in ms {{ sum r in roles where r.host == m {{ r.size; }} <= 100; }};""",
        progress=watch,
        stop=stop,
    )
    assert outcome.status == "feasible"
    assert outcome.bound < outcome.objective == seen[-1].objective


def test_no_time_gives_unknown():
    outcome, _ = solved(fleet(4, 2, 2), time_limit_s=0)
    assert (outcome.status, outcome.reason) == ("unknown", "the time limit was reached")


def test_what_must_be_unrolled_too_far_is_refused_with_its_place():
    text = """class A { var n as 0..9; } var all as A[1500];
        forall a in all { forall b in all { a.n + b.n <= 12; }; };"""
    with pytest.raises(TooLarge, match="model:2:"):
        solve(model_of(text))
