"""What benchmarks/limits.py tries: for each limit, a use of Overlay whose size can be chosen.

The figures are those of docs/limits.md, not the code's constants, so that a change to either shows.
Files are brought to their size in bytes by padding; the limits on counts are tried with content.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import trio
from trio.testing import MockClock

from emulator.fleet import Fleet
from emulator.pump import pumping
from emulator.scenario import load
from emulator.sweep.axes import Axis, cells
from emulator.sweep.plan import Sweep
from overlay import expr
from overlay.client import Client
from overlay.discovery.jsdl.resources import read_job
from overlay.handle import Handle
from overlay.host import open_node
from overlay.host.keyring import new_key, read_key_file, write_key_file
from overlay.host.policy.local import read_policies
from overlay.host.settings import load_settings
from overlay.inventory import Inventory
from overlay.launch.hostlist import read_hosts
from overlay.solve import Problem
from overlay.tomltext import parse_toml

KIB, MIB = 1 << 10, 1 << 20
SCENARIO = "duration = 60\nnodes.count = 2\n"
POLICY = 'name = "p"\n'


class Trial(NamedTuple):
    name: str
    limit: int
    use: Callable[[int], object]


def saved(text: str, name: str = "input") -> Path:
    (path := Path(name).absolute()).write_text(text, "utf-8")
    return path


def each(pattern: str, count: int, between: str = "") -> str:
    """The pattern so many times, with a number in place of each @."""
    return between.join(pattern.replace("@", str(number)) for number in range(count))


def named(count: int) -> dict[str, int]:
    return {f"a{number}": 1 for number in range(count)}


def scenario(text: str) -> object:
    return load(saved(text))


def event(keys: str) -> object:
    return scenario(f"{SCENARIO}events = [{{ at = 30, {keys} }}]")


def settings(text: str) -> object:
    return load_settings(saved(text), {}, {})


def inventory(text: str) -> object:
    return Inventory.read(saved(text))


def policy(text: str) -> object:
    return read_policies([saved(text)])


def assertion(keys: str) -> object:
    return policy(f"{POLICY}ensure = [{{ {keys} }}]")


def model(text: str, values: str | None = None) -> object:
    return Problem(saved(text), parameters=values and saved(values, "values.json"))


def job(resources: str = "", beside: str = "", size: int = 0) -> object:
    description = f"<JobDescription><Resources>{resources}</Resources></JobDescription>"
    return read_job(f"<JobDefinition>{description}{beside}</JobDefinition>".ljust(size))


def key_file(count: int) -> object:
    write_key_file(Path("keys"), [new_key() for _ in range(count)])
    return read_key_file(Path("keys"))


def on_a_node(call: Callable[[Handle, int], Awaitable[object]]) -> Callable[[int], object]:
    async def use(size: int) -> None:
        fleet = Fleet()
        [host] = fleet.join(1)
        async with pumping(fleet) as pump:
            await trio.sleep(5)
            await call(pump.handle(host), size)

    return lambda size: trio.run(use, size, clock=MockClock())


async def many_queries(node: Handle, count: int) -> None:
    for number in range(count):
        await node.register(f"q{number}", f"sum(a{number})")


async def many_services(node: Handle, count: int) -> None:
    for number in range(count):
        await node.services.register(f"s{number}", 80)


async def http_body(size: int) -> None:
    write_key_file(Path("key"), [new_key()])
    places = {"bind": "127.0.0.1:0", "http": "127.0.0.1:0", "state_dir": "state", "key_file": "key"}
    async with open_node("one", **places):
        ttl = "5s".ljust(size - len('{"value": "", "ttl": ""}'))
        put = partial(Client(Path("state")).call, "PUT", "records", "k", value="", ttl=ttl)
        await trio.to_thread.run_sync(put)


def inheritance(levels: int) -> object:
    heirs = (f"class C{level + 1} extends C{level} {{ }}" for level in range(1, levels))
    return model(f"class C1 {{ }} {' '.join(heirs)} var x as 0..1;")


def containment(levels: int) -> object:
    owners = (f"class C{level + 1} {{ var c as C{level}; }}" for level in range(1, levels))
    return model(f"class C1 {{ }} {' '.join(owners)} var x as C{levels};")


# fmt: off
_TRIALS: list[tuple[str, int, Callable[[int], object]]] = [
    ("host: bytes of a name", 253, lambda n: settings(f'name = "{"x" * n}"')),
    ("host: attributes", 1024, lambda n: settings("[attributes]\n" + each("a@ = 1\n", n - 1))),
    ("host: bytes of attributes", 128 * KIB,
     lambda n: settings(f'name = "n"\nattributes.a = "{"x" * (n - len("namena"))}"')),
    ("host: bytes of settings", 4 * MIB, lambda n: settings("".ljust(n, "#"))),
    ("host: seeds", 1024, lambda n: settings("join = [" + each('"h@",', n) + "]")),
    ("host: keys", 8, key_file),
    ("host: replicas", 64, lambda n: settings(f"overlay.dht.replicas = {n}")),
    ("host: indexed attributes", 32,
     lambda n: settings("overlay.discovery.index = [" + each('"a@",', n) + "]")),
    ("host: cut points", 255,
     lambda n: settings(f"overlay.discovery.cells.cores = [{each('@,', n)}]")),
    ("host: listed totals", 64,
     lambda n: settings("overlay.tree.totals = [" + each('"sum(a@)",', n) + "]")),
    ("host list: hosts", 10_000, lambda n: read_hosts(saved(each("h@\n", n)))),
    ("host list: bytes", 16 * MIB, lambda n: read_hosts(saved("h\n".ljust(n, "#")))),
    ("TOML: parts of a key", 64, lambda n: parse_toml(each("a", n, ".") + " = 1", "input", "")),
    ("TOML: nesting", 64,
     lambda n: parse_toml("a = " + "[" * (n - 1) + "]" * (n - 1), "input", "")),
    ("expression: bytes", 64 * KIB,
     lambda n: expr.parse(each("a@ > 1", 4000, " or ").ljust(n))),
    ("expression: nesting", 64, lambda n: expr.parse("(" * n + "a > 1" + ")" * n)),
    ("query: characters of an order", 1024,
     on_a_node(lambda node, n: node.find(order_by="a" * n))),
    ("query: characters of a name", 1024,
     on_a_node(lambda node, n: node.aggregate(f"sum({'a' * n})"))),
    ("query: top", 1000, on_a_node(lambda node, n: node.aggregate(f"top({n}, a)"))),
    ("query: standing", 64, on_a_node(many_queries)),
    ("query: characters of a standing name", 64,
     on_a_node(lambda node, n: node.register("q" * n, "count()"))),
    ("JSDL: bytes", 512 * KIB, lambda n: job(size=n)),
    ("JSDL: nesting", 64, lambda n: job(beside="<a>" * (n - 1) + "</a>" * (n - 1))),
    ("JSDL: wildcards", 64,
     lambda n: job(f"<CandidateHosts>{each('<HostName>h@*</HostName>', n)}</CandidateHosts>")),
    ("JSDL: values", 256,
     lambda n: job(f"<IndividualCPUCount>{each('<Exact>@</Exact>', n)}</IndividualCPUCount>")),
    ("store: bytes of a value", 64 * KIB, on_a_node(lambda node, n: node.put("k", "x" * n))),
    ("store: characters of a key", 1024, on_a_node(lambda node, n: node.put("k" * n, ""))),
    ("store: characters of a sub-key", 1024,
     on_a_node(lambda node, n: node.put("k", "", sub="s" * n))),
    ("store: characters of a namespace", 128,
     on_a_node(lambda node, n: node.namespaces.create("n" * n))),
    ("store: days of a lifetime", 36_500,
     on_a_node(lambda node, n: node.put("k", "", ttl=n * 86400))),
    ("job: characters of an id", 512, on_a_node(lambda node, n: node.jobs.add("j" * n, {}))),
    ("job: attributes", 256, on_a_node(lambda node, n: node.jobs.add("j", named(n)))),
    ("service: characters of a name", 128,
     on_a_node(lambda node, n: node.services.register("s" * n, 80))),
    ("service: seconds of a lifetime", 86_400,
     on_a_node(lambda node, n: node.services.register("s", 80, ttl=n))),
    ("service: of one host", 256, on_a_node(many_services)),
    ("HTTP: bytes of a body", MIB, partial(trio.run, http_body)),
    ("policy: bytes", 4 * MIB, lambda n: policy(POLICY.ljust(n, "#"))),
    ("policy: assertions", 50_000, lambda n: policy(POLICY + each('[[ensure]]\nfile="/f@"\n', n))),
    ("policy: characters of a name", 64, lambda n: policy(f'name = "{"p" * n}"')),
    ("policy: bytes of a path", 4095, lambda n: assertion(f'file = "{("/abcdef" * n)[:n]}"')),
    ("policy: characters of an attribute", 16_384,
     lambda n: assertion(f'attribute = "a", value = "{"x" * n}"')),
    ("model: bytes", 8 * MIB, lambda n: model("var x as 0..1;".ljust(n))),
    ("model: bytes of values", 128 * MIB,
     lambda n: model("param x as int;", '{"x": 1}'.ljust(n))),
    ("model: objects", 200_000, lambda n: model(f"class C {{ }} var c as C[{n}];")),
    ("model: nesting", 100, lambda n: model(f"var x as bool; {'!' * (n - 1)}x;")),
    ("model: inheritance", 100, inheritance),
    ("model: objects in objects", 100, containment),
    ("model: integers of a set", 1_000_000, lambda n: model(f"var s as 1..{n}[];")),
    ("model: an integer", 2**62, lambda n: model(f"var x as 0..{n};")),
    ("scenario: bytes", 4 * MIB, lambda n: scenario(SCENARIO.ljust(n, "#"))),
    ("scenario: nodes", 1_000_000, lambda n: scenario(f"duration = 60\nnodes.count = {n}")),
    ("scenario: nodes that join", 1_000_000, lambda n: event(f'do = "join", count = {n - 2}')),
    ("scenario: days", 366, lambda n: scenario(f"duration = {n * 86400}\nnodes.count = 2")),
    ("scenario: events", 10_000,
     lambda n: scenario(SCENARIO + '[[events]]\nat = 30\ndo = "heal"\n' * n)),
    ("scenario: operations", 10_000_000, lambda n: event(f'do = "get", count = {n}')),
    ("scenario: bytes of a put", 64 * KIB, lambda n: event(f'do = "put", bytes = {n}')),
    ("data file: bytes", 64 * MIB,
     lambda n: inventory(("name\nh\n" + ("#" * 999 + "\n") * (n // 1000 - 1)).ljust(n, "#"))),
    ("data file: characters of a cell", 128 * KIB, lambda n: inventory("name\nh\n" + "#" * n)),
    ("data file: title rows", 20, lambda n: inventory("title\n" * n + "name\nh\n")),
    ("data file: bytes of a name", 240, lambda n: inventory("name\n" + "h" * n)),
    ("sweep: cells", 10_000, lambda n: cells([Axis.of("nodes.count", range(n))])),
    ("sweep: runs", 100_000, lambda n: Sweep(str(saved(SCENARIO)), [], n)),
]
# fmt: on
TRIALS = [Trial(*trial) for trial in _TRIALS]
