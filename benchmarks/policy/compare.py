"""Policies beside CFEngine and Ansible, and on a real fleet: `python -m benchmarks.policy.compare`.

Needs Linux, root, and Debian's cfengine3, ansible-core and iproute2. All runs in a temporary folder
and in a network namespace that vanishes with this process. Leave the machine idle.
"""

import compileall
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
from prometheus_client.parser import text_string_to_metric_families

import overlay
from benchmarks.fleet.compare import enter_private_network, progress
from benchmarks.policy import promises as workload
from overlay import statedir
from overlay.cli.common import table
from overlay.client import Client
from overlay.launch.local import Fleet

OVERLAY = [sys.executable, "-m", "overlay"]
PATIENCE_S = 60
POLL_S = 0.02
PASSES_A_TRIAL = 5
FLEET_ASSERTIONS = 10
REST_S = 3

Figures = dict[str, list[float]]


class Bench:
    def __init__(self, folder: Path, trials: int) -> None:
        self.folder, self.trials = folder, trials
        self.top, self.policy = folder / "managed", folder / "policy.toml"
        self.environment = os.environ | {
            "LC_ALL": "C.UTF-8",
            "HOME": str(folder),
            "XDG_STATE_HOME": str(folder / "state"),
            "OVERLAY_SIGNING_KEY": str(folder / "signing.key"),
            "CFENGINE_TEST_OVERRIDE_WORKDIR": str(folder / "cfengine"),
            "ANSIBLE_REMOTE_TMP": str(folder / "ansible"),
            "ANSIBLE_PIPELINING": "true",
            "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3",
        }
        self.key = self.run(*OVERLAY, "policy", "keygen").strip()

    def run(self, *words: object) -> str:
        done = subprocess.run(
            list(map(str, words)), input="", capture_output=True, text=True, env=self.environment
        )
        if done.returncode:
            raise click.ClickException(f"{words[0]} failed: {done.stdout[-999:]}{done.stderr}")
        return done.stdout

    def time(self, *words: object) -> float:
        began = time.monotonic()
        self.run(*words)
        return time.monotonic() - began

    def publish(self, fleet: Fleet, wanted: list[workload.Promise]) -> float:
        """Returns when the command began."""
        self.policy.write_text(workload.for_overlay(wanted))
        began = time.monotonic()
        self.run(*OVERLAY, "policy", "publish", self.policy, "--state-dir", fleet.directory)
        return began

    def passes(self, count: int) -> Figures:
        """Each tool must also mend the whole tree again afterwards, so neither skips a promise."""
        wanted = workload.promises(self.top, count)
        agent = self._install_cfengine([])
        empty = [self.time(*agent) for _ in range(self.trials + 1)][1:]
        self._install_cfengine(wanted)
        workload.break_all(self.top, wanted)
        self.run(*agent)
        mended = workload.picture(self.top)
        with self._changing_nothing("CFEngine"):
            theirs = [self.time(*agent) for _ in range(self.trials + 1)][1:]
        workload.break_all(self.top, wanted)
        self.run(*agent)
        self._require(mended, "CFEngine")

        config = self.folder / "node.toml"
        config.write_text(
            f'overlay.policy.interval = "200ms"\n'
            f'policy.signers.bench = {{ key = "{self.key}", paths = ["{self.top}"] }}\n'
        )
        workload.break_all(self.top, wanted)
        with Fleet(1, None) as fleet:
            fleet.start(None, [f"--config={config}"], lambda: None)
            self.publish(fleet, wanted)
            _wait_for(lambda: _hosts(fleet, "kept") == 1, every_s=1)
            self._require(mended, "the node")
            with self._changing_nothing("the node"):
                ours = [_mean_pass_s(fleet) for _ in range(self.trials)]
            broken = self.folder / "broken"
            workload.break_all(broken, workload.promises(broken, count))
            node = fleet.nodes[0].child
            node.send_signal(signal.SIGSTOP)  # so that it never finds the tree missing
            self.top.rename(self.folder / "old")
            broken.rename(self.top)
            node.send_signal(signal.SIGCONT)
            _wait_for(lambda: workload.picture(self.top) == mended, every_s=1)
        return {"pass_s": ours, "cfengine_s": theirs, "cfengine_with_no_promises_s": empty}

    def apply(self, count: int) -> Figures:
        """A run that repairs everything, and then one that finds nothing to do."""
        wanted, playbook = workload.promises(self.top, count), self.folder / "playbook.yml"
        self.policy.write_text(workload.for_overlay(wanted))
        playbook.write_text(workload.for_ansible(wanted))
        commands = {
            "apply": [*OVERLAY, "policy", "apply", self.policy],
            "ansible": ["ansible-playbook", "-i", "localhost,", "-c", "local", playbook],
        }
        figures: Figures = {}
        mended = None
        for tool, command in commands.items():
            for _ in range(1 if tool == "ansible" else self.trials):  # it takes minutes
                workload.break_all(self.top, wanted)
                for run in ("repairing", "kept"):
                    figures.setdefault(f"{tool}_{run}_s", []).append(self.time(*command))
                    mended = mended or workload.picture(self.top)
                    self._require(mended, tool)
        return figures

    def spread(self, nodes: int) -> Figures:
        """From the start of `policy publish` until `status` says that every host complies."""
        took = []
        with Fleet(nodes, None) as fleet:
            sandboxes = fleet.open_sandboxes(self.key)
            roots = [sandboxes / node.name / "srv" for node in fleet.nodes]
            for root in roots:
                workload.break_all(root, workload.promises(root, FLEET_ASSERTIONS))
            fleet.start(None, [], lambda: None)
            for edition in range(1, self.trials + 1):
                time.sleep(REST_S)
                wanted = workload.promises(Path("/srv"), FLEET_ASSERTIONS, edition)
                began = self.publish(fleet, wanted)
                # Asking every node costs more than this, so that waits until the files are there.
                for root in roots:
                    file, content = root.parent / wanted[0].path[1:], wanted[0].content
                    _wait_for(lambda file=file, content=content: file.read_text() == content)
                _wait_for(lambda: _hosts(fleet, "kept", "repaired") == nodes)
                took.append(time.monotonic() - began)
        return {"first_publication_s": took[:1], "publication_s": took}

    def _install_cfengine(self, wanted: list[workload.Promise]) -> list[str]:
        """As its own default policy, which it validates once. With no locks, nothing is skipped."""
        work = self.folder / "cfengine"
        shutil.rmtree(work, ignore_errors=True)
        for name in ("bin", "inputs"):
            (work / name).mkdir(mode=0o700, parents=True)
        (work / "bin" / "cf-promises").symlink_to(str(shutil.which("cf-promises")))
        (work / "inputs" / "promises.cf").write_text(workload.for_cfengine(wanted))
        self.run("cf-promises")  # or the agent would turn to its failsafe policy
        return ["cf-agent", "--no-lock"]

    @contextmanager
    def _changing_nothing(self, tool: str) -> Iterator[None]:
        before = {path: path.lstat().st_ctime_ns for path in self.top.rglob("*")}
        yield
        for path, changed in before.items():
            if path.lstat().st_ctime_ns != changed:
                raise click.ClickException(f"{tool} changed {path}, which was right already")

    def _require(self, mended: workload.Picture, tool: str) -> None:
        if odd := workload.picture(self.top).items() ^ mended.items():
            raise click.ClickException(f"{tool} left other files, such as {sorted(odd)[:2]}")


def _wait_for(condition: Callable[[], object], every_s: float = POLL_S) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise click.ClickException(f"the nodes did not comply within {PATIENCE_S} s")
        time.sleep(every_s)


def _hosts(fleet: Fleet, *states: str) -> int:
    (policy,) = Client(fleet.directory).call("GET", "policies")["policies"]
    for trouble in policy["troubles"]:
        raise click.ClickException("{host}: {reason}".format(**trouble))
    return sum(policy[state] for state in states)


def _mean_pass_s(fleet: Fleet) -> float:
    def read() -> tuple[float, float]:
        with closing(HTTPConnection(*statedir.read_listening(fleet.directory))) as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        values = {each.name: each.samples[0].value for each in families if each.samples}
        return values["overlay_policy_passes"], values["overlay_policy_pass_seconds"]

    first = last = read()
    while last[0] < first[0] + PASSES_A_TRIAL:
        time.sleep(1)
        last = read()
    return (last[1] - first[1]) / (last[0] - first[0])


def _rows(figures: Figures) -> Iterator[list[object]]:
    middle = {name: median(values) for name, values in figures.items()}
    limits = {"first_publication_s": 2.0, "publication_s": 2.0}
    for ours, theirs, factor in (
        ("pass_s", "cfengine_s", 2),
        ("apply_repairing_s", "ansible_repairing_s", 20),
        ("apply_kept_s", "ansible_kept_s", 20),
    ):
        limits[ours] = middle.get(theirs, 0) / factor
    for name, values in figures.items():
        row = [name, *(f"{pick(values):.3g}" for pick in (median, min, max)), None]
        if limit := limits.get(name):
            row[-1] = f"{limit:.3g} {'met' if middle[name] <= limit else 'MISSED'}"
        yield row


@click.command(help=__doc__)
@click.option("--assertions", default=1000, show_default=True, help="For the pass; 0 skips it.")
@click.option("--tasks", default=100, show_default=True, help="For `apply`; 0 skips it.")
@click.option("--nodes", default=64, show_default=True, help="For publishing; 0 skips it.")
@click.option("--trials", type=click.IntRange(min=1), default=5, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print every trial's figures.")
def main(assertions: int, tasks: int, nodes: int, trials: int, as_json: bool) -> None:
    needed = {"ip": True, "cf-agent": assertions, "ansible-playbook": tasks}
    if lacking := [name for name, used in needed.items() if used and not shutil.which(name)]:
        raise click.ClickException(f"not on the PATH: {', '.join(lacking)}; see --help")
    enter_private_network()
    compileall.compile_dir(Path(overlay.__file__).parent, quiet=1)  # as installing it does
    figures: Figures = {}
    with TemporaryDirectory() as folder:
        bench = Bench(Path(folder), trials)
        for measure, size in (
            (bench.passes, assertions),
            (bench.apply, tasks),
            (bench.spread, nodes),
        ):
            if size:
                progress(f"{measure.__name__}: {size:,}")
                figures |= measure(size)
    lines = table(("FIGURE", "MEDIAN", "LEAST", "MOST", "TARGET"), *_rows(figures))
    click.echo(json.dumps(figures) if as_json else "\n".join(lines))


if __name__ == "__main__":
    main()
