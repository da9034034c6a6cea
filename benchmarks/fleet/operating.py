"""Handlers, `exec`, checks and DNS, beside Serf: `python -m benchmarks.fleet.operating`.

Needs Linux, root, and Debian's serf and iproute2. The fleets run one after the other in a network
namespace that vanishes with this process. Leave the machine idle. Times that involve a command run
from its start.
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
CALM_S = 12
"""Between trials, so that none pays for the one before."""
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


def time_until(fleet: Fleet, act: Callable[[], object], holds: Callable[[], bool]) -> float:
    fleet.rest(CALM_S + random.random() * CHECK_EVERY_S)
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


def react(fleet: HandlingSerf | HandlingOverlay, figures: Figures, trial: int) -> None:
    def handled(kind: str, act: Callable[[], object]) -> float:
        def afresh() -> object:
            (fleet.folder / kind).write_text("")
            return act()

        def everywhere() -> bool:
            heard = (fleet.folder / kind).read_text().split()
            return {*heard} >= {*map(name_of, fleet.processes)}

        return time_until(fleet, afresh, everywhere)

    figures["event_s"].append(handled("user", lambda: spawn(fleet.event(f"trial-{trial}"))))
    fleet.rest(CALM_S)
    took_s, answers = fleet.ask()
    if answers != len(fleet.processes):
        progress(f"{fleet.title}: only {answers} of {len(fleet.processes)} hosts ran the command")
    figures["exec_s"].append(took_s)
    victim = random.randrange(1, len(fleet.processes))
    figures["failure_s"].append(handled("failed", lambda: fleet.kill([victim])))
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


def serve(fleet: HandlingOverlay, trials: Trials, count: int, idle_s: int) -> None:
    figures, size = trials.figures, len(fleet.processes)
    with ExitStack() as stack:
        servers = [stack.enter_context(listen(index)) for index in range(size)]
        for index in range(size):
            words = "service", "register", "web", str(SERVICE_PORT + index), "--check-tcp"
            spawn(fleet.on(index, *words)).wait()
        fleet.rest(idle_s)
        trials.idle(idle_s, lambda _: None)
        for figure, kind in ("dns_ms", "A"), ("srv_ms", "SRV"):
            figures[figure] = [1000 * median(resolve(kind)[1] for _ in range(DNS_QUERIES))]
        ways: dict[str, Callable[[int], object]] = {
            "closed_s": lambda index: servers[index].shutdown(socket.SHUT_RDWR),
            "drained_s": lambda index: spawn(fleet.on(index, "drain")),
            "departed_s": fleet.dismiss,
        }
        victims = iter(random.sample(range(1, size), len(ways) * count))
        for figure, act in [*ways.items()] * count:
            if is_unlisted(index := next(victims)):
                raise RuntimeError(f"{name_of(index)} is healthy, and is not in DNS")
            took_s = time_until(fleet, partial(act, index), partial(is_unlisted, index))
            figures[figure].append(took_s)


def measure(fleet: HandlingSerf | HandlingOverlay, size: int, count: int, idle_s: int) -> Figures:
    trials = Trials(fleet, size)
    try:
        progress(f"{fleet.title}: starting {size} nodes")
        trials.start()
        for trial in range(count):
            progress(f"{fleet.title}: an event, a command and a failure")
            react(fleet, trials.figures, trial)
        if isinstance(fleet, HandlingOverlay):
            progress(f"{fleet.title}: services and DNS")
            serve(fleet, trials, count, idle_s)
    finally:
        fleet.kill(fleet.processes)
    return trials.figures


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(4, 900), default=64, show_default=True)
@click.option("--trials", type=click.IntRange(min=1), default=3, show_default=True)
@click.option("--idle", type=click.IntRange(min=5), default=45, show_default=True, help="Seconds.")
@click.option("--seed", default=1, show_default=True, help="Picks the victims.")
@click.option("--json", "as_json", is_flag=True, help="Print every trial's figures.")
def main(nodes: int, trials: int, idle: int, seed: int, as_json: bool) -> None:
    if lacking := [name for name in ("ip", "serf") if not shutil.which(name)]:
        raise click.ClickException(f"not on the PATH: {', '.join(lacking)}; see --help")
    if 3 * trials >= nodes:
        raise click.BadParameter("each trial takes three hosts out", param_hint="--trials")
    enter_private_network()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    random.seed(seed)
    try:
        with TemporaryDirectory() as folder:
            ours = measure(HandlingOverlay(Path(folder)), nodes, trials, idle)
            theirs = measure(HandlingSerf(Path(folder)), nodes, trials, idle)
    except (RuntimeError, subprocess.CalledProcessError) as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        click.echo(json.dumps({"overlay": ours, "serf": theirs}))
    else:
        Console(width=110).print(against_serf(ours, theirs, ROWS))


if __name__ == "__main__":
    main()
