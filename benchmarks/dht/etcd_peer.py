"""Times conditional puts and a lock's hand-over beside etcd, and prints one JSON document.

    python -m benchmarks.dht.etcd_peer [PUTS [HAND_OVERS]]

Each system runs as three processes on loopback with its default settings, so both sync every
write. Both are called in JSON over kept-alive HTTP, which for etcd is its gRPC gateway. Calls go to
the three nodes in turn. It needs `etcd` on the path, as from Debian's etcd-server.
"""

import json
import socket
import subprocess
import sys
import time
from base64 import b64encode
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from overlay import statedir
from overlay.host.keyring import new_key, write_key_file

NODES = 3
WRITERS = 8
VALUE = "x" * 100
LEASE_S = 15
WAITER_SETTLES_S = 0.2
START_S = 60


class Connection:
    def __init__(self, address: tuple[str, int], token: str = "") -> None:
        self._http = HTTPConnection(*address, timeout=START_S)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def call(self, method: str, path: str, **body: object) -> Any:
        self._http.request(method, path, json.dumps(body) if body else None, self._headers)
        response = self._http.getresponse()
        answer = json.load(response)
        if response.status != HTTPStatus.OK:
            raise OSError(f"{path}: {answer}")
        return answer


class Overlay:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        write_key_file(folder / "key", [new_key()])
        self._folders = [folder / f"overlay-{number}" for number in range(NODES)]
        addresses = [f"127.0.0.1:{port}" for port in free_ports(NODES, socket.SOCK_DGRAM)]
        for state, address in zip(self._folders, addresses, strict=True):
            flags = {"name": state.name, "state-dir": state, "key-file": folder / "key"}
            flags |= {"bind": address, "join": addresses[0], "http": "127.0.0.1:0"}
            start(stack, [sys.executable, "-m", "overlay", "node"], flags)

    def connect(self, node: int) -> Connection:
        if not (address := statedir.read_listening(self._folders[node])):
            raise OSError("not listening yet")
        return Connection(address, statedir.read_token(self._folders[node]))

    def is_ready(self, node: Connection) -> bool:
        return bool(node.call("GET", "/v1/status")["voters_present"] == NODES)

    def swap(self, node: Connection, key: str, version: str | None) -> str:
        condition = {"if_version": version} if version else {"if_absent": True}
        return str(node.call("PUT", f"/v1/records/{key}", value=VALUE, **condition)["version"])

    def lock(self, node: Connection) -> Callable[[], object]:
        token = node.call("POST", "/v1/locks/lock", timeout=START_S, ttl=LEASE_S)["token"]
        return lambda: node.call("DELETE", f"/v1/locks/lock?token={token}")


class Etcd:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        ports = free_ports(2 * NODES, socket.SOCK_STREAM)
        self._ports = ports[:NODES]
        peers = {f"etcd-{port}": f"http://127.0.0.1:{port}" for port in ports[NODES:]}
        cluster = ",".join(f"{name}={url}" for name, url in peers.items())
        for port, (name, peer) in zip(self._ports, peers.items(), strict=True):
            client = f"http://127.0.0.1:{port}"
            flags = {"name": name, "data-dir": folder / name, "initial-cluster": cluster}
            flags |= {"listen-client-urls": client, "advertise-client-urls": client}
            flags |= {"listen-peer-urls": peer, "initial-advertise-peer-urls": peer}
            start(stack, ["etcd"], flags)

    def connect(self, node: int) -> Connection:
        return Connection(("127.0.0.1", self._ports[node]))

    def is_ready(self, node: Connection) -> bool:
        return bool(node.call("GET", "/health")["health"] == "true")

    def swap(self, node: Connection, key: str, version: str | None) -> str:
        compare = {"key": encoded(key), "target": "MOD", "mod_revision": version or "0"}
        put = {"request_put": {"key": encoded(key), "value": encoded(VALUE)}}
        answer = node.call("POST", "/v3/kv/txn", compare=[compare], success=[put])
        assert answer["succeeded"]
        return str(answer["header"]["revision"])

    def lock(self, node: Connection) -> Callable[[], object]:
        lease = node.call("POST", "/v3/lease/grant", TTL=LEASE_S)["ID"]
        key = node.call("POST", "/v3/lock/lock", name=encoded("lock"), lease=lease)["key"]
        return lambda: node.call("POST", "/v3/lock/unlock", key=key)


def encoded(text: str) -> str:
    return b64encode(text.encode()).decode()


def free_ports(count: int, kind: socket.SocketKind) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket(type=kind)) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def start(stack: ExitStack, command: list[str], flags: dict[str, Any]) -> None:
    words = [*command, *(f"--{name}={value}" for name, value in flags.items())]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    stack.enter_context(process)
    stack.callback(process.kill)


def await_ready(system: Overlay | Etcd) -> None:
    deadline = time.monotonic() + START_S
    while time.monotonic() < deadline:
        with suppress(OSError):
            if all(system.is_ready(system.connect(node)) for node in range(NODES)):
                return
        time.sleep(0.2)
    sys.exit(f"{type(system).__name__} did not start")


def swaps(system: Overlay | Etcd, key: str, count: int) -> list[float]:
    """The time that each of a chain of conditional puts takes."""
    nodes = [system.connect(node) for node in range(NODES)]
    version, times_s = None, []
    for turn in range(count):
        began = time.perf_counter()
        version = system.swap(nodes[turn % NODES], key, version)
        times_s.append(time.perf_counter() - began)
    return times_s


def hand_overs(system: Overlay | Etcd, count: int) -> list[float]:
    """From the holder's call to release, until a waiter on another node has the lock."""
    nodes = [system.connect(node) for node in range(NODES)]
    release, times_s = system.lock(nodes[0]), []

    def wait(node: Connection) -> tuple[Callable[[], object], float]:
        return system.lock(node), time.perf_counter()

    with ThreadPoolExecutor(1) as pool:
        for turn in range(1, count + 1):
            waiter = pool.submit(wait, nodes[turn % NODES])
            time.sleep(WAITER_SETTLES_S)
            began = time.perf_counter()
            release()
            release, got_at = waiter.result()
            times_s.append(got_at - began)
    return times_s


def measure(kind: type[Overlay | Etcd], puts: int, locks: int) -> dict[str, float]:
    with ExitStack() as stack:
        system = kind(stack, Path(stack.enter_context(TemporaryDirectory())))
        await_ready(system)
        alone_s = swaps(system, "alone", puts)
        began = time.perf_counter()
        with ThreadPoolExecutor(WRITERS) as pool:
            chains = pool.map(lambda at: swaps(system, f"k{at}", puts // WRITERS), range(WRITERS))
            rate = sum(map(len, chains)) / (time.perf_counter() - began)
        return {
            "conditional_put_ms": round(1000 * median(alone_s), 2),
            "conditional_puts_per_s": round(rate),
            "hand_over_ms": round(1000 * median(hand_overs(system, locks)), 2),
        }


def main(puts: int = 600, locks: int = 30) -> None:
    theirs, ours = measure(Etcd, puts, locks), measure(Overlay, puts, locks)
    ratios = {name: round(ours[name] / theirs[name], 2) for name in ours}
    print(json.dumps({"etcd": theirs, "overlay": ours, "overlay_over_etcd": ratios}, indent=2))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
