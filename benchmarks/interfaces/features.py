"""What is timed: for each feature, an input of a given size and the calls on it."""

import json
import shutil
import subprocess
import sys
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import trio

from benchmarks.policy import promises as policy_promises
from benchmarks.solve import models as solve_models
from emulator.outline import outline
from emulator.report import write_report
from emulator.run import run
from emulator.scenario import load
from overlay.client import Client
from overlay.directory.errors import NoSuchJob
from overlay.discovery.glue import to_glue
from overlay.handle import Handle
from overlay.host.policy import local
from overlay.host.policy.keys import make_signing_key
from overlay.policy.fleet.signing import Signer
from overlay.solve import Problem

HOSTS = 4
WHERE = "cores >= 8 and memory_gib >= 16"
JSDL = """<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"><JobDescription>
<Resources><IndividualCPUCount><LowerBoundedRange>8</LowerBoundedRange></IndividualCPUCount>
</Resources></JobDescription></JobDefinition>"""
SCENARIO = """duration = "20s"
nodes = {{ inventory = "hosts.csv", join_over = "5s" }}
events = [
  {{ name = "find", at = "11s", do = "find", count = 10, limit = 3, where = "{where}" }},
  {{ name = "crash", at = "13s", do = "kill", fraction = 0.2 }},
]
"""


class Calls(NamedTuple):
    """One piece of work, through each interface that has it. `reset` runs untimed before each."""

    command: list[object] | None = None
    http: Callable[[], object] | None = None
    python: Callable[[], object] | None = None
    reset: Callable[[], object] = lambda: None


class Fleet(NamedTuple):
    folder: Path
    nodes: list[Handle]
    http: tuple[str, int]
    dns: tuple[str, int]
    """These two are the last node's."""


@dataclass
class Bench:
    """A folder of its own for one input, and the fleet, if it needs one."""

    folder: Path
    draw: Random
    fleet: Fleet
    client: Client
    page: Callable[[str], object]
    serial: count = field(default_factory=count)

    @property
    def node(self) -> Handle:
        return self.fleet.nodes[-1]

    def file(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def text(self, size: int) -> str:
        return self.draw.randbytes(size // 2).hex()

    def api(self, request: str, **arguments: object) -> Callable[[], object]:
        method, path = request.split()
        return partial(self.client.call, method, *path.split("/"), **arguments)


def host(draw: Random) -> dict[str, Any]:
    cores, site = 4 << draw.randrange(5), draw.choice(["lille", "lyon", "nancy"])
    return {"cores": cores, "memory_gib": cores << draw.randrange(1, 4), "site": site}


def call(function: Callable[..., Any], *arguments: object) -> Callable[[], Any]:
    """An async call of a handle, made from the benchmark's thread."""
    return partial(trio.from_thread.run, function, *arguments)


def put(b: Bench, size: int) -> Calls:
    value = b.text(size)
    http = b.api("PUT records/key", value=value)
    return Calls(["put", "key", value], http, call(b.node.put, "key", value))


def get(b: Bench, size: int) -> Calls:
    stored = put(b, size).python
    return Calls(["get", "key"], b.api("GET records/key"), call(b.node.get, "key"), stored)


def delete(b: Bench, size: int) -> Calls:
    stored = put(b, size).python
    return Calls(["delete", "key"], b.api("DELETE records/key"), call(b.node.delete, "key"), stored)


def watch(b: Bench, size: int) -> Calls:
    """Until the first value comes."""
    return Calls(
        ["watch", "key", "--count=1"],
        lambda: next(b.client.stream("changes", "key")),
        call(lambda: anext(b.node.watch_key("key"))),
        put(b, size).python,
    )


def namespaces(b: Bench, size: int) -> Calls:
    for number in range(size):
        call(b.node.namespaces.join, f"space{number}")()
    return Calls(["namespace", "list"], b.api("GET namespaces"), call(b.node.namespaces.list))


def job_add(b: Bench, size: int) -> Calls:
    pairs = {f"a{number}": b.text(10) for number in range(size)}

    def remove() -> None:
        with suppress(NoSuchJob):
            call(b.node.jobs.remove, "job")()

    http = b.api("POST jobs", id="job", attributes=pairs)
    python = call(b.node.jobs.add, "job", pairs)
    return Calls(["job", "add", "job", *_assignments(pairs)], http, python, remove)


def job_find(b: Bench, size: int) -> Calls:
    user = b.text(10)
    for _ in range(size):
        call(b.node.jobs.add, b.text(16), {"user": user})()
    http = b.api("GET jobs", name="user", value=user)
    return Calls(["job", "find", f"user={user}"], http, call(b.node.jobs.find, "user", user))


def service_register(b: Bench, size: int) -> Calls:
    pairs = {f"a{number}": f"v{b.text(10)}" for number in range(size)}
    return Calls(
        ["service", "register", "web", 80, *_assignments(pairs)],
        b.api("PUT services/web", port=80, attributes=pairs),
        call(b.node.services.register, "web", 80, pairs),
    )


def service_find(b: Bench, size: int) -> Calls:
    for number in range(size):
        call(partial(b.node.services.register, f"s{number}", 80, host(b.draw), ttl=3600))()
    return Calls(["service", "find"], b.api("GET services"), call(b.node.services.find))


def attributes(b: Bench, size: int) -> Calls:
    pairs = {f"a{number}": b.draw.randrange(1000) for number in range(size)}
    return Calls(
        ["attr", "set", *_assignments(pairs)],
        b.api("PATCH attributes", attributes=pairs),
        call(b.node.set_attributes, pairs),
        b.api("PATCH attributes", attributes=dict.fromkeys(pairs)),
    )


def members(b: Bench, _: int) -> Calls:
    return Calls(["members"], b.api("GET hosts"), call(b.node.find))


def find(b: Bench, _: int) -> Calls:
    return Calls(["find", WHERE], b.api("GET hosts", where=WHERE), call(b.node.find, WHERE))


def jsdl(b: Bench, _: int) -> Calls:
    http, python = b.api("POST hosts/jsdl", document=JSDL), call(b.node.find_jsdl, JSDL)
    return Calls(["find", "--jsdl", b.file("job.jsdl", JSDL)], http, python)


def glue(b: Bench, _: int) -> Calls:
    return Calls(
        ["members", "--format=glue"],
        b.api("GET hosts", format="glue"),
        lambda: to_glue(each.attributes for each in call(b.node.find)().hosts),
    )


def aggregate(b: Bench, _: int) -> Calls:
    expr = "quantile(0.9, memory_gib)"
    http = b.api("GET aggregate", expr=expr, by="site")
    return Calls(["aggregate", expr, "--by=site"], http, call(b.node.aggregate, expr, None, "site"))


def standing_add(b: Bench, _: int) -> Calls:
    return Calls(
        ["standing", "add", "big", "sum(cores)", "--where", WHERE],
        b.api("PUT standing/big", expr="sum(cores)", where=WHERE),
        call(b.node.register, "big", "sum(cores)", WHERE),
        call(b.node.unregister, "big"),
    )


def standing_list(b: Bench, size: int) -> Calls:
    for number in range(size):
        call(b.node.register, f"q{number}", "avg(cores)", f"memory_gib > {number}")()
    return Calls(["standing", "list"], b.api("GET standing"), call(b.node.standing))


def metrics(b: Bench, _: int) -> Calls:
    return Calls(http=partial(b.page, "/metrics"))


def sd(b: Bench, _: int) -> Calls:
    return Calls(http=partial(b.page, "/sd?port=9100"))


def policy_check(b: Bench, size: int) -> Calls:
    return _check(b, _policy(b, size)[1])


def _check(b: Bench, file: Path) -> Calls:
    return Calls(
        ["policy", "check", file],
        b.api("POST policies/check", files={file.name: file.read_text()}),
        lambda: local.describe_conflicts(local.read_policies([file])),
    )


def policy_apply(b: Bench, size: int) -> Calls:
    wanted, file = _policy(b, size)
    return _apply(b, file, partial(policy_promises.break_all, b.folder / "managed", wanted))


def policy_edit(b: Bench, size: int) -> Calls:
    """One line in twenty of a single sorted file: changed, or else missing and added."""
    names = sorted(f"item{b.text(12)}" for _ in range(20 * size))
    lines = [f"{name} {b.text(20)}\n" for number, name in enumerate(names) if number % 40]
    edits = "".join(
        f'[[ensure]]\nfile = "table"\nrecord = {{ 1 = "{name}" }}\nline = "{name} new"\n'
        for name in names[::20]
    )
    file = b.file("edits.toml", f'name = "edits"\n{edits}')
    return _apply(b, file, partial(b.file, "table", "".join(lines)))


def policy_keys(b: Bench, size: int) -> Calls:
    """Keys in the `Match` blocks of an sshd_config, with a check before and a command after."""
    users = [f"u{b.text(10)}" for _ in range(size)]
    blocks = "".join(f"Match User {user}\n  MaxSessions 1\n" for user in users)
    edits = "".join(
        f'[[ensure]]\nfile = "sshd_config"\nsection = "Match User {user}"\nkey = "MaxSessions"\n'
        'value = 2\nvalidate = "test -s {}"\non_change = "true"\n'
        for user in users
    )
    file = b.file("keys.toml", f'name = "keys"\n{edits}')
    return _apply(b, file, partial(b.file, "sshd_config", blocks))


def policy_needs(b: Bench, size: int) -> Calls:
    """Each file needs the next, so the order written is the worst."""
    names = [b.text(12) for _ in range(size)]
    links = [f'file = "chain/{one}"\nneeds = "chain/{other}"' for one, other in pairwise(names)]
    tables = "".join(f"[[ensure]]\n{each}\n" for each in (*links, f'file = "chain/{names[-1]}"'))

    def reset() -> None:
        shutil.rmtree(b.folder / "chain", ignore_errors=True)
        (b.folder / "chain").mkdir()

    return _apply(b, b.file("chain.toml", f'name = "chain"\n{tables}'), reset)


def policy_wheres(b: Bench, size: int) -> Calls:
    """One path, with another content for each range of an attribute."""
    tables = "".join(
        f'[[ensure]]\nfile = "/f"\ncontent = "{low}"\nwhere = "rank >= {low} and rank < {high}"\n'
        for low, high in pairwise(sorted(b.draw.sample(range(10**6), size + 1)))
    )
    return _check(b, b.file("ranges.toml", f'name = "ranges"\n{tables}'))


def policy_publish(b: Bench, size: int) -> Calls:
    """Each call has a new text. No host trusts its signer, so they store it and apply nothing."""
    file, key = _policy(b, size)[1], make_signing_key(b.folder / "key")
    text = file.read_text()

    def http() -> None:
        signed, pieces = Signer(key, call(b.node.policies.releases)()).publish(file.read_text(), "")
        b.api("POST policies/releases", signed=_base64(signed), pieces=[*map(_base64, pieces)])()

    return Calls(
        ["policy", "publish", file, "--key", b.folder / "key"],
        http,
        call(lambda: b.node.policies.publish(file.read_text(), key)),
        lambda: file.write_text(f"# {next(b.serial)}\n{text}"),
    )


def policy_status(b: Bench, _: int) -> Calls:
    key = make_signing_key(b.folder / "key")
    call(b.node.policies.publish, _policy(b, 10)[1].read_text(), key)()
    return Calls(["policy", "status"], b.api("GET policies"), call(b.node.policies.status))


def solve(b: Bench, size: int) -> Calls:
    model = b.file("model.csm", solve_models.unlike(size, 0).text)
    return Calls(["solve", model], python=lambda: Problem(model).solve())


def verify(b: Bench, size: int) -> Calls:
    command, _, solved, _ = solve(b, size)
    saved = b.file("saved.json", json.dumps(solved().document()))
    return Calls([*command, "--verify", saved], python=lambda: Problem(command[1]).verify(saved))


def scenario_check(b: Bench, size: int) -> Calls:
    file = _scenario(b, size)
    return Calls(["scenario", "check", file], python=lambda: outline(load(file)))


def scenario_run(b: Bench, size: int) -> Calls:
    file = _scenario(b, size)
    return Calls(["run", file], python=lambda: run(load(file)))


def report(b: Bench, size: int) -> Calls:
    """A run with its raw data and its page."""
    file, out = _scenario(b, size), b.folder / "out"
    return Calls(
        ["run", file, "--out", out], python=lambda: (run(load(file), out), write_report(out))
    )


def scenario_sweep(b: Bench, size: int) -> Calls:
    """From a program of its own, as every run's process would import this one's main module."""
    file = _scenario(b, 5)
    program = f"from emulator.sweep import sweep; sweep({file!r}, {{}}, {size}).estimates"
    python = partial(subprocess.run, [sys.executable, "-c", program], check=True)
    return Calls(["sweep", file, "--seeds", size], python=python)


def show_help(*_: object) -> Calls:
    return Calls(["--help"])


def _assignments(pairs: dict[str, Any]) -> list[str]:
    return [f"{name}={value}" for name, value in pairs.items()]


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


def _policy(b: Bench, size: int) -> tuple[list[policy_promises.Promise], Path]:
    wanted = policy_promises.promises(b.folder / "managed", size)
    return wanted, b.file("policy.toml", policy_promises.for_overlay(wanted))


def _apply(b: Bench, file: Path, reset: Callable[[], object]) -> Calls:
    return Calls(
        ["policy", "apply", file, "--state-dir", b.folder],
        python=lambda: local.apply(local.read_policies([file]), state_dir=b.folder).diff(),
        reset=reset,
    )


def _scenario(b: Bench, size: int) -> str:
    rows = ["h{},{cores},{memory_gib},{site}\n".format(n, **host(b.draw)) for n in range(size)]
    b.file("hosts.csv", "name,cores,memory_gib,site\n" + "".join(rows))
    return str(b.file("scenario.toml", SCENARIO.format(where=WHERE)))


class Feature(NamedTuple):
    name: str
    prepare: Callable[[Bench, int], Calls]
    usual: int
    unit: str
    """Where it is "hosts", the fleet grows. Otherwise the fleet has the usual size."""
    needs_fleet: bool = True


FEATURES = [
    Feature("members", members, HOSTS, "hosts"),
    Feature("find", find, HOSTS, "hosts"),
    Feature("jsdl", jsdl, HOSTS, "hosts"),
    Feature("glue", glue, HOSTS, "hosts"),
    Feature("aggregate", aggregate, HOSTS, "hosts"),
    Feature("metrics", metrics, HOSTS, "hosts"),
    Feature("sd", sd, HOSTS, "hosts"),
    Feature("standing-add", standing_add, HOSTS, "hosts"),
    Feature("policy-status", policy_status, HOSTS, "hosts"),
    Feature("put", put, 1000, "bytes"),
    Feature("get", get, 1000, "bytes"),
    Feature("delete", delete, 1000, "bytes"),
    Feature("watch", watch, 1000, "bytes"),
    Feature("namespaces", namespaces, 5, "namespaces"),
    Feature("job-add", job_add, 4, "attributes"),
    Feature("job-find", job_find, 20, "jobs"),
    Feature("service-find", service_find, 10, "services"),
    Feature("service-register", service_register, 4, "attributes"),
    Feature("attributes", attributes, 10, "attributes"),
    Feature("policy-check", policy_check, 100, "assertions"),
    Feature("policy-wheres", policy_wheres, 100, "ranges"),
    Feature("policy-publish", policy_publish, 100, "assertions"),
    Feature("standing-list", standing_list, 5, "queries"),
    Feature("policy-apply", policy_apply, 100, "assertions", needs_fleet=False),
    Feature("policy-edit", policy_edit, 100, "edits", needs_fleet=False),
    Feature("policy-keys", policy_keys, 100, "keys", needs_fleet=False),
    Feature("policy-needs", policy_needs, 100, "files", needs_fleet=False),
    Feature("solve", solve, 100, "VMs", needs_fleet=False),
    Feature("verify", verify, 100, "VMs", needs_fleet=False),
    Feature("scenario-check", scenario_check, 1000, "nodes", needs_fleet=False),
    Feature("run", scenario_run, 20, "nodes", needs_fleet=False),
    Feature("report", report, 10, "nodes", needs_fleet=False),
    Feature("sweep", scenario_sweep, 2, "seeds", needs_fleet=False),
    Feature("help", show_help, 0, "", needs_fleet=False),
]
