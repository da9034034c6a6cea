"""Policies: reading, checking, applying under the trial's own folder, and holding them."""

from base64 import b64encode
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from emulator.fleet import Fleet
from emulator.policy.sites import Sites
from overlay.host.policy.backups import Backups, Snapshot
from overlay.host.policy.local import apply, describe_conflicts, read_policies
from overlay.policy.fleet.signing import Audience, Signer
from overlay.policy.system import Grant

from .kit import KIB, MIB, Curbed, Trial, dense, each, kept, on_a_fleet, saved

POLICY = 'name = "p"\n'
OWN, OTHER = (Signer(Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32)) for n in range(2))


def policy(text: str):
    return read_policies([saved(text)])


def assertion(keys: str):
    return policy(f"{POLICY}ensure = [{{ {keys} }}]")


def applied(keys: str, file: str = "/f") -> None:
    report = apply(assertion(f'file = "{file}", {keys}'), root=Path.cwd(), state_dir=Path("state"))
    [outcome] = report.outcomes
    if outcome.status != "repaired":
        raise Curbed(outcome.reason)
    assert report.diff()


def edited(keys: str, text: str) -> None:
    saved(text, "f")
    applied(keys)


def including(name: str) -> None:
    edited('format = "sshd", key = "x", value = 1', f"Include {name}\n")


def included(count: int) -> None:
    for number in range(count):
        saved("y 1\n", f"part{number}")
    including("part*")


def nested(count: int) -> None:
    for number in range(count):
        saved(f"Include part{number + 1}\n", f"part{number}")
    including("part0")


def links(count: int) -> None:
    for number in range(count):
        Path(f"link{number}").symlink_to(f"link{number + 1}")
    applied('content = "x"', "/link0")


def conflicts(count: int) -> None:
    pair = '{ file = "/@", content = "a" }, { file = "/@", content = "b" },'
    kept(len(describe_conflicts(policy(f"{POLICY}ensure = [{each(pair, count)}]"))), count, 100)


def meeting(count: int) -> None:
    """Each of a thousand modes could meet each record."""
    modes = each('{ file = "/f", mode = "0644", where = "a > @" },', 1000)
    records = each('{ file = "/f", record = { 1 = "@" }, line = "@" },', count)
    assert not describe_conflicts(policy(f"{POLICY}ensure = [{modes}{records}]"))


def trusting() -> Fleet:
    Sites(fleet := Fleet(), lambda _: {OWN.public_key: Grant()})
    return fleet


async def hold(first: Signer, second: Signer, _, node, count: int) -> None:
    """The first signer fills its room, which must take nothing from the second."""
    for signer, policies in (first, 512), (second, count):
        for number in range(policies):
            await node.policies.submit(signer.publish(f'name = "p{number}"', "policy"))


async def hold_pieces(_, node, count: int) -> None:
    for start in range(0, count, 16):
        pieces = min(16, count - start)
        noise = b64encode(Random(start).randbytes(pieces * 64 * KIB - 32 * KIB)).decode()
        parcel = OWN.publish(f'name = "p{start}" # {noise}', "policy")
        assert len(parcel.pieces) == pieces
        await node.policies.submit(parcel)


def troubles(hosts: int, policies: int, limit: int) -> None:
    (fleet := trusting()).join(hosts)
    fleet.run_for(10)
    service = fleet.live[0].node.policies
    for number in range(policies):
        fleet.wait(service.publish(OTHER.publish(f'name = "p{number}"', "policy")))
    fleet.run_for(10)
    named = sum(len(each.troubles) for each in fleet.wait(service.status()).policies)
    kept(named, hosts * policies, limit)


def backups(paths: list[str], size: int, limit: int) -> None:
    with closing(Backups(Path("state"))) as store:
        for path in paths:
            with store.keeping(path, Snapshot("file", content=bytes(size))):
                pass
    kept(len(store.list()), len(paths), limit)


def numbered(count: int) -> list[str]:
    return [f"/{number}" for number in range(count)]


def largest(keys: str, head: str, line: str) -> Callable[[int], None]:
    return lambda size: edited(keys, dense(size, head, line))


RECORD = 'record = { 1 = "x" }, line = "x 1"'
KEY = 'section = "s", key = "x", value = 1'
HOST = '[[ensure]]\nfile = "/etc/hosts"\nrecord = { 2 = "h@" }\nline = "10.0.0.1 h@"\n'
COMMAND = 'command = "c", probe = ["true"], repair = ["true"]'

ROWS = {
    "A policy": [
        Trial("bytes", 4 * MIB, lambda n: describe_conflicts(policy(dense(n, POLICY, HOST)))),
        Trial("assertions", 50_000, lambda n: policy(POLICY + each('[[ensure]]\nfile="/f@"\n', n))),
    ],
    "Its name": [Trial("characters", 64, lambda n: policy(f'name = "{"p" * n}"'))],
    "A canary's expression": [
        Trial("bytes", KIB, lambda n: Audience.of(None, f'a == "{"x" * (n - 7)}"')),
    ],
    "A path; links on the way to it": [
        Trial("bytes", 4095, lambda n: assertion(f'file = "{("/abcdef" * n)[:n]}"')),
        Trial("links", 40, links),
    ],
    "A file that is edited, given content or backed up": [
        Trial("bytes of records", 64 * MIB, largest(RECORD, "x 0\n", "0.0.0.0 h@.example\n")),
        Trial("bytes of keys", 8 * MIB, largest(KEY, "[s]\nx = 0\n", "key@ = @\n")),
        Trial("bytes replaced", 64 * MIB, largest('content = "x"', "", "line @ of a log\n")),
        Trial("levels", 63, lambda n: edited(f'format = "nginx", {KEY}', "a {\n" * n + "}\n" * n)),
    ],
    "Includes that are followed for one edit": [
        Trial("files", 10_000, included),
        Trial("levels", 10, nested),
        Trial("bytes", 8 * MIB, lambda n: including(saved(dense(n, "", "key@ @\n"), "big").name)),
    ],
    "Fields of a record": [
        Trial(
            "fields",
            10_000,
            lambda n: edited(f'record = {{ 1 = "x" }}, make = {{ {n} = "y" }}', "x " * n),
        ),
    ],
    "An attribute's text": [
        Trial("characters", 16_384, lambda n: assertion(f'attribute = "a", value = "{"x" * n}"')),
    ],
    "A command's `timeout`": [
        Trial("seconds", 86_400, lambda n: assertion(f"{COMMAND}, timeout = {n}")),
    ],
    "A check": [
        Trial("conflicts", 100, conflicts),
        Trial("thousands of pairs", 1000, meeting, gradual=True),
    ],
    "Policies that a node holds, withdrawn ones included": [
        Trial("trusted", 512, on_a_fleet(partial(hold, OTHER, OWN), 1, trusting), gradual=True),
        Trial("others", 512, on_a_fleet(partial(hold, OWN, OTHER), 1, trusting), gradual=True),
    ],
    "Their texts, current and previous, compressed": [
        Trial("pieces", 1024, on_a_fleet(hold_pieces, 1, trusting), gradual=True),
    ],
    "Hosts in trouble that `policy status` names": [
        Trial("hosts", 5, lambda n: troubles(n, 1, 5)),
        Trial("in all", 100, lambda n: troubles(1, n, 100)),
    ],
    "Backups of a path": [Trial("backups", 10, lambda n: backups(["/f"] * n, KIB, 10))],
    "All backups": [
        Trial("backups", 20_000, lambda n: backups(numbered(n), 0, 20_000)),
        Trial("files of 64 MiB", 8, lambda n: backups(numbered(n), 64 * MIB, 8)),
    ],
}
