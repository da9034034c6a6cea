"""`overlay solve` and its Python API, from files and over real nodes on loopback."""

import json
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from overlay.cli.solve import hosts as solve_hosts
from overlay.client import Client
from overlay.core.errors import InputError
from overlay.solve import Problem, compiler, parse_program
from tests.cli.test_commands import document, invoke
from tests.support.hosts import open_fleet, until
from tests.support.scraping import HTTP

EXAMPLES = Path(__file__).parents[2] / "examples" / "solve"
ROLES = EXAMPLES / "roles.csm"
HOSTS = (EXAMPLES / "hosts.csv").read_text()
FACTS = """
enum Arch { X86_64, Arm }
class Host { var Memory as int; var arch as Arch; var ssd as bool; var spare as 0..0; }
"""


@pytest.fixture
def solve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: invoke(tmp_path / "state", "solve", "--workers", "1", *map(str, words))


def written(name, text):
    Path(name).write_text(text)
    return name


def answer(result, exit_code=0):
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)


def place(solve, inventory, *flags, model=ROLES):
    return solve(model, "--inventory", f"Host={written('hosts.csv', inventory)}", "--json", *flags)


def by_attribute(policy):
    return {each["attribute"]: each["by_host"] for each in tomllib.loads(policy)["ensure"]}


def test_the_examples(solve):
    packed = solve(EXAMPLES / "consolidate.csm", "--params", EXAMPLES / "consolidate.json")
    assert packed.stdout.splitlines()[-1] == "optimal: objective 3, bound 3"
    ports = answer(solve(EXAMPLES / "ports.csm", "--json"))
    assert (ports["status"], ports["objective"]) == ("optimal", 1024)
    assert ports["values"]["api"] == {"port": 80, "zone": "Zone.Public"}
    assert ports["values"]["services"] == ["@site", "@api", "@cache"]


def test_no_solution_names_the_conflict_and_keeps_the_old_file(solve):
    model = written("m.csm", "var x as int;\nvar y as bool;\nx > 5;\ny;\nx < 3;")
    found = answer(solve(model, "--json", "--out", written("old.json", "{}")), 1)
    assert (found["status"], found["values"]) == ("infeasible", None)
    assert [each["line"] for each in found["conflict"]] == [3, 5]
    assert Path("old.json").read_text() == "{}"
    assert "m.csm:5:1: x < 3" in solve(model).stdout


def test_with_no_hosts_it_names_the_declaration(solve):
    result = place(solve, HOSTS, "--hosts", "Host=cores > 99")
    assert "host must choose 1, but has 0" in answer(result, 1)["conflict"][0]["message"]
    assert "no host matches cores > 99" in result.stderr


def test_verify_names_what_is_broken(solve):
    model = written("m.csm", "var x as 1..9;\nx > 5;\nmaximize x;")
    solve(model, "--out", "good.json")
    assert solve(model, "--verify", "good.json").stdout == "valid: objective 9\n"
    bad = answer(solve(model, "--verify", written("bad.json", '{"x": 2}'), "--json"), 1)
    assert [(each["line"], each["text"]) for each in bad["violations"]] == [(2, "x > 5")]


def test_a_wrong_answer_is_never_printed(solve, monkeypatch):
    real = compiler.solve

    def wrong(model, **options):
        outcome = real(model, **options)
        outcome.configuration[model.variables[0]] = 1
        return outcome

    monkeypatch.setattr(compiler, "solve", wrong)
    result = solve(written("m.csm", "var x as 1..9; x > 5;"), "--json")
    assert (result.exit_code, result.stdout) == (1, "") and "withheld" in result.stderr


def test_ctrl_c_gives_the_best_so_far(solve, monkeypatch):
    real, handler = compiler.solve, signal.getsignal(signal.SIGINT)

    def interrupted(model, stop, **options):
        outcome = real(model, stop=stop, **options)
        signal.raise_signal(signal.SIGINT)
        assert stop.is_set()
        return outcome

    monkeypatch.setattr(compiler, "solve", interrupted)
    assert answer(solve(written("m.csm", "var x as 1..9; maximize x;"), "--json"))["bound"] == 9
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    "words, message",
    [
        (["--time-limit", "soon"], "not a duration"),
        (["--hosts", "cores >= 8"], "write CLASS=EXPR"),
        (["--hosts", "cores == 8"], "write CLASS=EXPR"),
        (["--inventory", "hosts.csv"], "say which class"),
        (["--inventory", "Hosts=hosts.csv"], "did you mean 'Host'"),
        (["--inventory", "Host=hosts.csv", "--inventory", "Web=hosts.csv"], "counted twice"),
        (["--inventory", "Host=hosts.csv", "--policy", "hosts.csv"], "another use"),
        (["--inventory", "Host=hosts.csv", "--out", "no/such.json"], "directory is missing"),
        (["--attribute", "Name"], "a word other than"),
        (["--policy", "roles.toml"], "needs real hosts"),
    ],
)
def test_bad_input(solve, words, message):
    written("hosts.csv", HOSTS)
    result = solve(ROLES, *words)
    assert (result.exit_code, result.stdout) == (2, "") and message in result.stderr


def test_without_the_extra_it_says_what_to_install():
    program = "import sys; sys.modules.update(ortools=None, lark=None); import overlay.__main__"
    program += "; from overlay.cli import main; main()"
    command = [sys.executable, "-c", program, "solve", "m.csm"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "pip install '.[solve]'" in result.stderr


def test_fields_take_attributes():
    hosts = {"a": {"memory": 15.9, "ARCH": "x86-64", "ssd": "Yes"}, "b": {"memory": 2}}
    problem = Problem(
        parse_program(FACTS), hosts={"Host": hosts}, defaults={"arch": "arm", "ssd": 0}
    )
    assert problem.solve(workers=1).values["Host"] == [
        {"Memory": 15, "arch": "Arch.X86_64", "ssd": True, "spare": 0},
        {"Memory": 2, "arch": "Arch.Arm", "ssd": False, "spare": 0},
    ]


@pytest.mark.parametrize(
    "odd, message",
    [
        ({"arch": "arm"}, "host 'b' lacks this attribute; .* --default memory="),
        ({"memory": "8 GB", "arch": "arm"}, "host 'b' has '8 GB', which is not a number"),
        ({"memory": 8, "arch": "sparc"}, "not in enum Arch"),
    ],
)
def test_a_fact_is_never_invented(odd, message):
    with pytest.raises(InputError, match=message):
        Problem(parse_program(FACTS), hosts={"Host": {"a": {"memory": 1, "arch": "arm"}, "b": odd}})


def test_it_warns_of_what_no_host_backs():
    model = parse_program("class Host { var ram as int; } var spare as Host;")
    unfilled, unreal = Problem(model, hosts={"Host": {"a": {"memory": 1}}}).warnings
    assert "the solver chooses Host.ram" in unfilled and "spare, a Host that is no host" in unreal


def test_hosts_keep_their_identity_as_others_come_and_go(solve):
    first = answer(place(solve, HOSTS, "--out", "placed.json"))
    header, *rows = HOSTS.splitlines()
    lost = next(host for host, roles in first["roles"].items() if roles)
    rows = [row.replace(",7.8", ",9") for row in reversed(rows)]
    grown = "\n".join([header, "alder,lyon,16,64", *rows])
    assert answer(place(solve, grown, "--verify", "placed.json"))["valid"]
    assert "moves" not in answer(place(solve, grown, "--previous", "placed.json"))

    shrunk = "\n".join(row for row in grown.splitlines() if not row.startswith(f"{lost},"))
    [violation] = answer(place(solve, shrunk, "--verify", "placed.json"), 1)["violations"]
    assert lost in violation["message"]
    second = answer(place(solve, shrunk, "--previous", "placed.json"))
    assert {move["role"] for move in second["moves"]} == set(first["roles"][lost])


def test_roles_are_found_in_either_direction():
    model = """
        enum Kind { Dns, Mail }
        class Job {}
        class Host { param size as int; var jobs as ref Job[]; var roles as Kind[];
                     jobs.size == size; roles.size == size; !(Kind.Mail in roles); }
        class Pair { var live as ref Host; var spare as ref Host; live.size > spare.size; }
        var hosts as Host[]; var all as ref Host[2]; var job as Job; var pair as Pair;
        var idle as ref Host[0];
    """
    hosts = {"Host": {"a": {"size": 1}, "b": {"size": 0}}}
    placement = Problem(parse_program(model), hosts=hosts).solve(workers=1).placement
    assert by_attribute(placement.policy("p", "does")) == {
        "does": {"a": "job,Dns,pair.live", "b": "pair.spare"},
        "does.dns": {"a": 1},
        "does.idle": {},
        "does.job": {"a": 1},
        "does.mail": {},
        "does.pair.live": {"a": 1},
        "does.pair.spare": {"b": 1},
    }


def test_names_stay_text(solve):
    names = ['a" = 1\n[x]', "10.0.0.1", "{{ name }}\x1b[2J"]
    rows = ['"{}",8,32'.format(name.replace('"', '""')) for name in names]
    answer(place(solve, "\n".join(["name,cores,memory_gib", *rows]), "--policy", "my roles.toml"))
    assert list(by_attribute(Path("my roles.toml").read_text())["roles"]) == names
    assert "\x1b" not in solve(ROLES, "--inventory", "Host=hosts.csv").stdout


@pytest.mark.parametrize("doubt", [{"complete": False}, {"complete": True, "cut_off": True}])
def test_an_incomplete_answer_is_never_used(solve, monkeypatch, doubt):
    monkeypatch.setattr(solve_hosts, "FIND_PAUSE_S", 0)
    monkeypatch.setattr(Client, "call", lambda *_, **__: {"hosts": [], **doubt})
    result = solve(ROLES, "--hosts", "Host=true", "--json")
    assert (result.exit_code, result.stdout) == (1, "") and "incomplete" in result.stderr


async def test_only_a_dead_hosts_roles_move(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    signing = ("--key", "signing.key")
    key = invoke(tmp_path, "policy", "keygen", "signing.key").stdout.strip()
    trust = {"signers": {"ops": {"key": key, "attributes": True}}}

    def held(agent):
        return agent.local.attributes.own.get("roles")

    async def solve_and_publish(*flags):
        words = ["solve", str(ROLES), "--hosts", "Host=cores > 0 and pool == 1", "--workers", "1"]
        found = await document(desk, *words, "--out", "now.json", "--policy", "roles.toml", *flags)
        await document(desk, "policy", "publish", "roles.toml", *signing)
        wanted = {host: ",".join(roles) or None for host, roles in found["roles"].items()}
        await until(lambda: all(held(a) == wanted.get(a.settings.name) for a in fleet.agents))
        return found

    async with open_fleet(tmp_path) as fleet:
        desk = await fleet.start("desk", policy=trust, **HTTP)
        for number in range(5):
            attributes = {"pool": 1, "cores": 4, "memory_gib": 15.6}
            await fleet.start(f"n{number}", policy=trust, attributes=attributes)
        await fleet.settled()
        first = await solve_and_publish()

        victim = next(filter(held, fleet.agents))
        await fleet.crash(victim)
        second = await solve_and_publish("--previous", "now.json")
        orphans = set(first["roles"].pop(victim.settings.name))
        assert {move["role"] for move in second["moves"]} == orphans
        assert first["roles"] == {
            host: [role for role in roles if role not in orphans]
            for host, roles in second["roles"].items()
        }

        drained = next(filter(held, fleet.agents))
        drained.local.attributes.assign({"pool": 0})
        await solve_and_publish("--previous", "now.json")
        assert not any(name.startswith("roles") for name in drained.local.attributes.own)
