"""Tries the HTTP API against its own description with schemathesis, on a fleet made for it.

No route takes an address to contact. Even so, it all runs in a network namespace that has only
loopback, or not at all; and the nodes trust no signer, so no policy can touch a file.

Arguments are passed on to `schemathesis run`. It is a failure too if a node logs a traceback, or
if afterwards the fleet is not whole, or a node cannot leave.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from overlay.client import Client
from overlay.statedir import read_token

NODES = 3
ADDRESS = "127.0.0.1:7400"
"""Of the first node, for both UDP and HTTP."""
LEAVE_TIMEOUT_S = 30
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)
_ISOLATE = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', ""]
_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "PYTHONPATH": str(Path(__file__).parents[1]),
    "SCHEMATHESIS_HOOKS": "fuzz.api_hooks",
}
"""Nothing else is inherited, such as a proxy or a node's settings."""


def main() -> None:
    if [name for name, link in psutil.net_if_stats().items() if link.isup] != ["lo"]:
        sys.exit("this needs a network of only loopback; run `python -m fuzz.api`")
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        states = [Path(scratch, f"n{number}") for number in range(NODES)]
        nodes = [stack.enter_context(_node(state, states[0])) for state in states]
        command = [Path(sys.executable).with_name("schemathesis"), "run"]
        command += [f"http://{ADDRESS}/openapi.json", "--checks", CHECKS, "--max-redirects", "0"]
        command += ["--header", f"Authorization: Bearer {read_token(states[0])}"]
        command += ["--exclude-path", "/v1/leave", *sys.argv[1:]]
        status = subprocess.run(command, cwd=scratch).returncode
        _check_fleet(list(map(Client, states)))
        assert not any(node.wait(LEAVE_TIMEOUT_S) for node in nodes)
    sys.exit(status)


@contextmanager
def _node(state: Path, first: Path) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-m", "overlay", "node", "--name", state.name, "--state-dir", state]
    if state == first:
        command += ["--bind", ADDRESS, "--http", ADDRESS]
    else:
        command += ["--bind", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        command += ["--join", ADDRESS, "--key-file", first / "cluster.key"]
    log = state.with_suffix(".log")
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as node:
        try:
            while " is at " not in log.read_text():
                assert node.poll() is None, log.read_text()
                time.sleep(0.1)
            yield node
        finally:
            node.terminate()
            assert "Traceback" not in log.read_text(), log.read_text()


def _check_fleet(clients: list[Client]) -> None:
    """Each node in turn finds all that remain, reads what the first one wrote, and leaves."""
    clients[0].call("PUT", "records", "last", value="word")
    for gone, client in enumerate(clients):
        assert len(client.call("GET", "hosts")["hosts"]) >= NODES - gone
        assert client.call("GET", "records", "last")["value"] == "word"
        client.call("POST", "leave")


if __name__ == "__main__":
    inside = [sys.executable, "-c", "from fuzz.api import main; main()", *sys.argv[1:]]
    os.execvpe(_ISOLATE[0], [*_ISOLATE, *inside], _ENVIRONMENT)
