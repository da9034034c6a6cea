"""Handlers, `exec`, checks and DNS, beside Serf: `python -m benchmarks.fleet.operating`.

Needs Linux, root, and Debian's serf and iproute2. The fleets run one after the other in a network
namespace that vanishes with this process. Leave the machine idle. Times that involve a command run
from its start. Each figure is printed as it comes; with the defaults, all take under four minutes.
"""

import json
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import monotonic as now
from typing import NamedTuple

import click
import dns.message
import dns.rcode
from rich.console import Console

from benchmarks.fleet.compare import HALF, SAME, Rows, against_serf, enter_private_network, progress
from benchmarks.fleet.processes import PATIENCE_S, Fleet, Overlay, Serf, name_of
from benchmarks.fleet.trials import Figures, Trials
from overlay.directory.services import CHECK_EVERY_S
from overlay.host.policy.keys import make_signing_key, public_text

DNS_PORT, SERVICE_PORT = 8600, 12000
POLL_S = 0.005
QUICK_TRIALS = 3
"""Events and commands leave the fleet as it was, so each trial has so many of them."""
DNS_QUERIES = 200

ROWS: Rows = {
    "failure_s": ("A failure reaches every handler, s", HALF),
    "event_s": ("A user's event reaches every handler, s", HALF),
    "exec_s": ("`true` has run everywhere, s", SAME),
    "closed_s": ("A closed port leaves DNS, s", 5),
    "drained_s": ("A drained host leaves DNS, s", 1),
    "departed_s": ("A departed host leaves DNS, s", 1),
    "dns_ms": ("A warm DNS answer of A records, ms", 2),
    "srv_ms": ("A warm DNS answer of every SRV record, ms", 2),
    "idle_packets_per_s": ("Idle packets/s a node, with a checked service", 4),
}


class Plan(NamedTuple):
    size: int
    trials: int
    settle_s: int
    calm_s: int
    idle_s: int


def record(fleet: Fleet, figures: Figures, figure: str, value: float) -> None:
    figures[figure].append(value)
    progress(f"{fleet.title}: {ROWS[figure][0]}: {value:.3f}")


def note(folder: Path, index: int, kind: str) -> str:
    """The handlers of both fleets run this in a shell."""
    return f"echo {name_of(index)} >> {folder / kind}"


class HandlingSerf(Serf):
    def command(self, index: int) -> list[str]:
        return [
            *super().command(index),
            f"-event-handler=member-failed={note(self.folder, index, 'failed')}",
            f"-event-handler=user={note(self.folder, index, 'user')}",
        ]

    def event(self, name: str) -> list[str]:
        return [*self._client("event", 0), "-coalesce=false", name]


class HandlingOverlay(Overlay):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._signing_key = folder / "signing.key"
        self._signer = public_text(make_signing_key(self._signing_key))

    def command(self, index: int) -> list[str]:
        lines = [
            f'policy.signers.ops = {{ key = "{self._signer}", commands = ["true"] }}',
            'policy.commands.true.run = ["/bin/true"]',
        ]
        for kind in "failed", "user":
            run = json.dumps(["/bin/sh", "-c", note(self.folder, index, kind)])
            lines.append(f'[[handlers]]\nkinds = ["{kind}"]\nrun = {run}')
        (config := self.folder / f"{name_of(index)}.toml").write_text("\n".join(lines))
        serves_dns = [] if index else [f"--dns=127.0.0.1:{DNS_PORT}"]
        return [*super().command(index), f"--config={config}", *serves_dns]

    def event(self, name: str) -> list[str]:
        return self._client(0, "event", name)

    def on(self, index: int, *words: str) -> list[str]:
        return self._client(index, *words)

    def ask(self) -> tuple[float, int]:
        began = now()
        done = self.fetch("exec", f"--key={self._signing_key}", "true")
        return now() - began, sum(host["status"] == 0 for host in done["hosts"])


def calm_down(fleet: Fleet, plan: Plan) -> None:
    """To a random point of the periods of probes and checks."""
    fleet.rest(plan.calm_s + random.random() * CHECK_EVERY_S)


def time_until(fleet: Fleet, act: Callable[[], object], holds: Callable[[], bool]) -> float:
    began = now()
    started = act()
    while not holds():
        if now() - began > PATIENCE_S:
            raise RuntimeError(f"{fleet.title} did not react in {PATIENCE_S} s")
        fleet.rest(POLL_S)
    took_s = now() - began
    if isinstance(started, subprocess.Popen):
        started.wait()
    return took_s


def spawn(command: list[str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def react(fleet: HandlingSerf | HandlingOverlay, figures: Figures, plan: Plan) -> None:
    def handled(kind: str, act: Callable[[], object]) -> float:
        def afresh() -> object:
            (fleet.folder / kind).write_text("")
            return act()

        def everywhere() -> bool:
            heard = (fleet.folder / kind).read_text().split()
            return {*heard} >= {*map(name_of, fleet.processes)}

        return time_until(fleet, afresh, everywhere)

    for _ in range(QUICK_TRIALS):
        calm_down(fleet, plan)
        event = fleet.event(f"trial-{len(figures['event_s'])}")
        record(fleet, figures, "event_s", handled("user", partial(spawn, event)))
        fleet.rest(plan.calm_s)
        took_s, answers = fleet.ask()
        if answers != plan.size:
            progress(f"{fleet.title}: only {answers} of {plan.size} hosts ran the command")
        record(fleet, figures, "exec_s", took_s)
    victim = random.randrange(1, plan.size)
    calm_down(fleet, plan)
    record(fleet, figures, "failure_s", handled("failed", lambda: fleet.kill([victim])))
    fleet.start([victim])
    fleet.settle(fleet.agreed, 4)


def listen(index: int) -> socket.socket:
    """A service that accepts connections, and holds each until its client hangs up."""
    server = socket.create_server(("127.0.0.1", SERVICE_PORT + index))

    def accept() -> None:
        with suppress(OSError):
            while True:
                with server.accept()[0] as connection, suppress(ConnectionError):
                    connection.recv(1)

    threading.Thread(target=accept, daemon=True).start()
    return server


def resolve(kind: str) -> tuple[dns.message.Message, float]:
    """The response, and the seconds between the two datagrams."""
    query = dns.message.make_query("web.service.overlay", kind, payload=8192).to_wire()
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(5)
        began = now()
        client.sendto(query, ("127.0.0.1", DNS_PORT))
        data = client.recv(65535)
        took_s = now() - began
    return dns.message.from_wire(data), took_s


def is_unlisted(index: int) -> bool:
    response, _ = resolve("SRV")
    ports = {record.port for rrset in response.answer for record in rrset}
    return response.rcode() != dns.rcode.SERVFAIL and SERVICE_PORT + index not in ports


def serve(fleet: HandlingOverlay, trials: Trials, plan: Plan) -> None:
    figures, size = trials.figures, plan.size
    with ExitStack() as stack:
        servers = [stack.enter_context(listen(index)) for index in range(size)]
        for index in range(size):
            words = "service", "register", "web", str(SERVICE_PORT + index), "--check-tcp"
            spawn(fleet.on(index, *words)).wait()
        fleet.rest(plan.settle_s)
        trials.idle(plan.idle_s, lambda _: None)
        record(fleet, figures, "idle_packets_per_s", figures["idle_packets_per_s"].pop())
        for figure, kind in ("dns_ms", "A"), ("srv_ms", "SRV"):
            took_s = median(resolve(kind)[1] for _ in range(DNS_QUERIES))
            record(fleet, figures, figure, 1000 * took_s)
        ways: dict[str, Callable[[int], object]] = {
            "closed_s": lambda index: servers[index].shutdown(socket.SHUT_RDWR),
            "drained_s": lambda index: spawn(fleet.on(index, "drain")),
            "departed_s": fleet.dismiss,
        }
        victims = iter(random.sample(range(1, size), len(ways) * plan.trials))
        for figure, act in [*ways.items()] * plan.trials:
            calm_down(fleet, plan)
            if is_unlisted(index := next(victims)):
                raise RuntimeError(f"{name_of(index)} is healthy, and is not in DNS")
            took_s = time_until(fleet, partial(act, index), partial(is_unlisted, index))
            record(fleet, figures, figure, took_s)


def measure(fleet: HandlingSerf | HandlingOverlay, plan: Plan) -> Figures:
    trials = Trials(fleet, plan.size)
    try:
        progress(f"{fleet.title}: starting {plan.size} nodes")
        trials.start(plan.settle_s)
        for _ in range(plan.trials):
            react(fleet, trials.figures, plan)
        if isinstance(fleet, HandlingOverlay):
            progress(f"{fleet.title}: registering services")
            serve(fleet, trials, plan)
    finally:
        fleet.kill(fleet.processes)
    return trials.figures


def seconds_option(name: str, default: int, when: str) -> Callable:
    kind = click.IntRange(min=1)
    return click.option(
        name, type=kind, default=default, show_default=True, help=f"Seconds {when}."
    )


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(4, 900), default=64, show_default=True)
@click.option("--trials", type=click.IntRange(min=1), default=1, show_default=True)
@seconds_option("--settle", 15, "after the joins, and again after the services are registered")
@seconds_option("--calm", 2, "at least between trials, so that none pays for the one before")
@seconds_option("--idle", 20, "over which idle traffic is counted")
@click.option("--seed", default=1, show_default=True, help="Picks the victims.")
@click.option("--json", "as_json", is_flag=True, help="Print every trial's figures.")
def main(
    nodes: int, trials: int, settle: int, calm: int, idle: int, seed: int, as_json: bool
) -> None:
    if lacking := [name for name in ("ip", "serf") if not shutil.which(name)]:
        raise click.ClickException(f"not on the PATH: {', '.join(lacking)}; see --help")
    if 3 * trials >= nodes:
        raise click.BadParameter("each trial takes three hosts out", param_hint="--trials")
    enter_private_network()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    random.seed(seed)
    plan = Plan(nodes, trials, settle, calm, idle)
    try:
        with TemporaryDirectory() as folder:
            ours = measure(HandlingOverlay(Path(folder)), plan)
            theirs = measure(HandlingSerf(Path(folder)), plan)
    except (RuntimeError, subprocess.CalledProcessError) as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        click.echo(json.dumps({"overlay": ours, "serf": theirs}))
    else:
        Console(width=110).print(against_serf(ours, theirs, ROWS))


if __name__ == "__main__":
    main()
