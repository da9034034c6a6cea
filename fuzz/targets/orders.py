"""A signed order of any content is refused in printable words, or gets every host's answer."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from emulator.fleet import Fleet
from emulator.hosts.commands import EmulatedRunner
from fuzz.reading import attempt
from overlay.execution.order import SIGNATURE_BYTES, SIGNING_CONTEXT, sign, verify
from overlay.execution.outcome import Outcome

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
SEEDS = [
    sign(KEY, stamp, words, where, 1)[SIGNATURE_BYTES:]
    for stamp, words, where in [
        (0, ["echo"], "true"),
        (2**40, ["echo", "-n", "é"], "cores * 2 > 1"),
        (2_000_000, ["other"], "name in ('node-1')"),
    ]
]
PROGRAMS = {"echo": lambda _, words: Outcome("exited", 0, stdout=" ".join(words))}


def check(data: bytes) -> None:
    assert attempt(verify, bytes(SIGNATURE_BYTES) + data) is None
    if not attempt(verify, signed := KEY.sign(SIGNING_CONTEXT + data) + data):
        return
    fleet = Fleet()
    hosts = fleet.join(2, 0.1, lambda number: {"cores": number})
    fleet.run_for(2)
    for host in hosts:
        host.node.runner = EmulatedRunner(host, KEY.public_key().public_bytes_raw(), PROGRAMS)
    if asking := attempt(hosts[0].node.execution.submit, signed):
        executed = fleet.wait(asking)
        assert executed.complete
        assert all((host.reason or "").isprintable() for host in executed.hosts)
