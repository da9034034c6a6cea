"""What is timed of an operator's day: events, handlers, commands, checks, draining and DNS."""

import socket
import time
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dns.message
import dns.query

from benchmarks.interfaces.features import HOSTS, Bench, Calls, Feature, call, service_find
from overlay.execution.order import sign
from overlay.host.policy.keys import make_signing_key, public_text, read_signing_key

SIGNING_KEY, HANDLED = "signing.key", "handled"
POLL_S, PATIENCE_S = 0.001, 30
LOCAL = "127.0.0.1"


def equipment(top: Path) -> dict[str, Any]:
    """The settings with which every host runs commands and a handler."""
    key = public_text(make_signing_key(top / SIGNING_KEY))
    commands = {"true": {"run": ["/bin/true"]}, "cat": {"run": ["/bin/cat"]}}
    handler = ["/bin/sh", "-c", f"echo >> {top / HANDLED}"]
    return {
        "policy": {"signers": {"ops": {"key": key, "commands": [*commands]}}, "commands": commands},
        "handlers": [{"run": handler, "where": f'name == "{HANDLED}"'}],
    }


def free_dns_address() -> tuple[str, int]:
    with socket.create_server((LOCAL, 0)) as probe:
        return probe.getsockname()


def status(b: Bench, _: int) -> Calls:
    return Calls(["status"], b.api("GET status"), call(b.node.status))


def event(b: Bench, size: int) -> Calls:
    payload = b.text(size)
    http = b.api("POST events", name="note", payload=payload)
    return Calls(["event", "note", payload], http, call(b.node.events.send, "note", payload))


def events(b: Bench, size: int) -> Calls:
    """It also lists the joins. The hosts take turns, as each may send only so many."""
    for number in range(size - len(call(b.node.events.list)().events)):
        call(b.fleet.nodes[number % HOSTS].events.send, b.text(10), b.text(100))()
    return Calls(["events"], b.api("GET events"), call(b.node.events.list))


def handlers(b: Bench, hosts: int) -> Calls:
    """Until a handler has run on every host."""
    file = b.fleet.folder / HANDLED

    def python() -> None:
        call(b.node.events.send, HANDLED)()
        _wait_until(lambda: file.stat().st_size == hosts)

    return Calls(python=python, reset=partial(file.write_text, ""))


def exec_true(b: Bench, _: int) -> Calls:
    return _exec(b, "true")


def exec_output(b: Bench, size: int) -> Calls:
    return _exec(b, "cat", str(b.file("output", b.text(size))))


def service_check(b: Bench, _: int) -> Calls:
    """It returns after the first check, for which the node's own `/healthz` serves."""
    port = b.fleet.http[1]
    return Calls(
        ["service", "register", "checked", port, "--check-http=/healthz"],
        b.api("PUT services/checked", port=port, check_http="/healthz"),
        call(partial(b.node.services.register, "checked", port, check_http="/healthz")),
    )


def service_instances(b: Bench, _: int) -> Calls:
    """One on each host, chosen by their hosts' attributes."""
    name, where = _everywhere(b), "memory_gib / cores > 2"
    return Calls(
        ["service", "find", name, "--where", where],
        b.api("GET services", name=name, where=where),
        call(b.node.services.find, name, where),
    )


def service_watch(b: Bench, _: int) -> Calls:
    """Until the first list comes."""
    name = _everywhere(b)
    return Calls(
        http=lambda: next(b.client.stream("service-changes", name=name)),
        python=call(lambda: anext(b.node.services.watch(name))),
    )


def drain(b: Bench, size: int) -> Calls:
    """On and off again, but for the command."""
    service_find(b, size)
    back = call(b.node.drain, False)
    return Calls(
        ["drain", "--off"],
        lambda: (b.api("PUT drain")(), b.api("DELETE drain")()),
        lambda: (call(b.node.drain)(), back()),
    )


def dns_records(kind: str, b: Bench, hosts: int) -> Calls:
    name = _everywhere(b)
    _wait_until(lambda: len(_resolve(b, f"{name}.service", "SRV")) == hosts)
    return Calls(python=partial(_resolve, b, f"{name}.service", kind))


def dns_host(b: Bench, _: int) -> Calls:
    return Calls(python=partial(_resolve, b, "n0.host", "A"))


def dns_after_drain(b: Bench, hosts: int) -> Calls:
    """From another host's draining until DNS leaves it out."""
    name, other = _everywhere(b), b.fleet.nodes[0]

    def set_drained(on: bool) -> None:
        call(other.drain, on)()
        _wait_until(lambda: len(_resolve(b, f"{name}.service", "SRV")) == hosts - on)

    return Calls(python=lambda: (set_drained(True), set_drained(False)))


def _exec(b: Bench, *words: str) -> Calls:
    key = read_signing_key(file := b.fleet.folder / SIGNING_KEY)

    def http() -> None:
        signed = sign(key, b.api("GET clock")()["clock"], words, "true", 30)
        b.api("POST exec", signed=b64encode(signed).decode())()

    return Calls(["exec", "--key", file, *words], http, call(b.node.exec, words, key))


def _everywhere(b: Bench) -> str:
    """The name of a new service that every host has."""
    name = f"s{b.text(8)}"
    for number, node in enumerate(b.fleet.nodes):
        call(partial(node.services.register, name, 8000 + number, address=f"127.0.1.{number}"))()
    return name


def _resolve(b: Bench, name: str, kind: str) -> list[object]:
    query = dns.message.make_query(f"{name}.overlay", kind, payload=8192)
    response = dns.query.udp(query, b.fleet.dns[0], PATIENCE_S, b.fleet.dns[1])
    return [record for records in response.answer for record in records]


def _wait_until(holds: Callable[[], bool]) -> None:
    give_up_at = time.monotonic() + PATIENCE_S
    while not holds():
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"the fleet did not react in {PATIENCE_S} s")
        time.sleep(POLL_S)


FEATURES = [
    Feature("status", status, HOSTS, "hosts"),
    Feature("handlers", handlers, HOSTS, "hosts"),  # before the flood of events, which would queue
    Feature("events", events, 100, "events"),
    Feature("event", event, 100, "bytes"),
    Feature("exec", exec_true, HOSTS, "hosts"),
    Feature("exec-output", exec_output, 1500, "bytes"),
    Feature("service-check", service_check, HOSTS, "hosts"),
    Feature("service-instances", service_instances, HOSTS, "hosts"),
    Feature("service-watch", service_watch, HOSTS, "hosts"),
    Feature("drain", drain, 10, "services"),
    Feature("dns-a", partial(dns_records, "A"), HOSTS, "hosts"),
    Feature("dns-srv", partial(dns_records, "SRV"), HOSTS, "hosts"),
    Feature("dns-host", dns_host, HOSTS, "hosts"),
    Feature("dns-drain", dns_after_drain, HOSTS, "hosts"),
]
