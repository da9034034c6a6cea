"""Tries the HTTP API against its own description with schemathesis, on a node made for the purpose.

Arguments are passed on to `schemathesis run`. A traceback in the node's log is a failure too.
"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

LEFT_OUT = "^/v1/(leave|keys/|watch|changes/)"
"""Routes that stop the node, change its keys, or never end their answer."""
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)


def main(arguments: list[str]) -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = {key: value for key, value in os.environ.items() if "OVERLAY_" not in key}
    with TemporaryDirectory() as scratch:
        state, log = Path(scratch, "state"), Path(scratch, "log")
        flags = ["--bind", "127.0.0.1:0", "--http", address, "--state-dir", str(state)]
        command = [sys.executable, "-m", "overlay", "node", *flags]
        with (
            log.open("w") as errors,
            subprocess.Popen(command, stderr=errors, env=environment) as node,
        ):
            try:
                _wait_for(node, log)
                status = _run(
                    address, (state / "api-token").read_text().strip(), arguments, scratch
                )
            finally:
                node.terminate()
        print(logged := log.read_text())
    return status or "Traceback" in logged


def _wait_for(node: subprocess.Popen, log: Path) -> None:
    while " is at " not in log.read_text():
        if node.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.1)


def _run(address: str, token: str, arguments: list[str], folder: str) -> int:
    command = [Path(sys.executable).with_name("schemathesis"), "run"]
    command += [f"http://{address}/openapi.json", "--header", f"Authorization: Bearer {token}"]
    command += ["--exclude-path-regex", LEFT_OUT, "--checks", CHECKS, *arguments]
    return subprocess.run(command, cwd=folder).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
