"""A node's settings are refused in printable words, or its handlers can filter any event."""

from fuzz.reading import attempt_file
from overlay.events.event import Event
from overlay.host.settings import load_settings

SEEDS = [
    b'[[handlers]]\nrun = ["/bin/true", "a"]\nkinds = ["failed", "user"]\ntimeout = "5s"\n'
    b"where = \"name == 'deploy' and payload % 2 > 0 or host in ('a', 1)\"\n",
    b'dns = "127.0.0.1:8600"\n[checks.a]\nrun = ["/bin/true"]\narguments = "[0-9]+"\ntimeout = 3\n',
    b'join = ["a", "[::1]:1"]\nfsync = false\n[overlay]\nroster = true\ndht.replicas = 5\n'
    b'routing = { bucket_size = 8, gossip = "8s", slack = "100ms", patience = "1.2s" }\n',
    b'[policy.commands.c]\nrun = ["/bin/true"]\narguments = "a|b"\n[attributes]\nsite = "lyon"\n',
]
WORDS = rb'witness kind inf nan "" "(" "a{9999999999}" "(?i" "\u0000" "\u001b" "0s" [] {}'
EVENTS = [
    Event(0, "failed", "a", "b", ""),
    Event(1e10, "user", "\x1b", "b", "1", "deploy", "3"),
]


def check(data: bytes) -> None:
    if settings := attempt_file(lambda path: load_settings(path, {}, {}), data):
        for handler in settings.handlers:
            assert {type(handler.wants(event)) for event in EVENTS} == {bool}
        for name, command in settings.checks.items():
            assert (command.refusal("checks", [name, "-\x1b"]) or "").isprintable()
