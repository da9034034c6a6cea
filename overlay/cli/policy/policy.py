"""`overlay policy`: sign and publish policies, and see how the fleet stands with them.

Signing happens here, so the private key never reaches a node. Slow imports wait until they are
needed.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from overlay.cli import LazyGroup
from overlay.cli.common import Output, client_command, hosts, json_option, show, table
from overlay.client import Client
from overlay.core.errors import NotFound
from overlay.core.wording import printable, quote, suggest
from overlay.statedir import default_signing_key

if TYPE_CHECKING:
    from overlay.policy.fleet.release import Parcel
    from overlay.policy.fleet.signing import Signer

FILE = click.Path(path_type=Path)
SIGNER_DIGITS_SHOWN = 8
_LOCAL = ("check", "apply", "backups", "restore")
_COUNTS = ("kept", "repaired", "failed", "refusing", "behind", "waiting", "unmatched")
_NOT_COMPLYING = ("failed", "refusing", "behind")
_TO_UNDO = "see `overlay policy backups` on each host."
_AFTER_ROLLBACK = f"It has the earlier text. What only the later one changed stays so; {_TO_UNDO}"
_AFTER_WITHDRAWAL = f"Files stay as they are; {_TO_UNDO}"


def _read_share(context: click.Context, parameter: click.Parameter, text: str) -> float:
    with suppress(ValueError):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share <= 1:
            return share
    raise click.BadParameter("write a share of the hosts, such as 10% or 0.1")


key_option = click.option(
    "--key",
    type=FILE,
    envvar="OVERLAY_SIGNING_KEY",
    show_envvar=True,
    metavar="FILE",
    help="The signing key. Default: ~/.config/overlay/signing.key.",
)
share_option = click.option(
    "--share",
    callback=_read_share,
    metavar="SHARE",
    default="100%",
    help="Only this share of the hosts, such as 10%.",
)


@click.group(cls=LazyGroup, elsewhere={name: f"{__package__}.local:{name}" for name in _LOCAL})
def command() -> None:
    """Check and apply policies on this host, or publish them to the fleet."""


@command.command()
@click.argument("file", type=FILE, envvar="OVERLAY_SIGNING_KEY", required=False)
@click.option("--show", "existing", is_flag=True, help="Only print an existing key's public half.")
@json_option
def keygen(file: Path | None, existing: bool, as_json: bool) -> None:
    """Make a signing key, and print its public half.

    FILE is ~/.config/overlay/signing.key by default, where `publish` looks.
    """
    from overlay.host.policy import keys

    file = file or default_signing_key()
    public = keys.public_text((keys.read_signing_key if existing else keys.make_signing_key)(file))
    show(Output({"key": public, "file": str(file)}, [public]), as_json)
    if not existing:
        click.echo(
            f"Wrote {printable(str(file))}; keep it private. To have a host trust it, add this to "
            f'its settings:\n\n[policy.signers.ops]\nkey = "{public}"\npaths = ["/etc/motd"]',
            err=True,
        )


@command.command()
@click.argument("file", type=FILE)
@share_option
@key_option
@client_command
def publish(client: Client, file: Path, share: float, key: Path | None) -> Output:
    """Sign FILE as its policy's next version, and spread it."""
    from overlay.files.textfile import read_text
    from overlay.policy import POLICY_BYTES_MAX
    from overlay.policy.fleet.texts import consistent_policy

    # First, so that a bad file is reported with or without a key and a node.
    policy = consistent_policy(read_text(file, POLICY_BYTES_MAX), str(file))
    return _submit(client, _signer(client, key).publish_checked(policy, str(file), share))


@command.command()
@click.argument("name")
@share_option
@key_option
@client_command
def rollout(client: Client, name: str, share: float, key: Path | None) -> Output:
    """Give NAME's latest text to all hosts, or to another share."""
    return _submit(client, _signer(client, key).roll_out(name, share))


@command.command()
@click.argument("name")
@key_option
@client_command
def rollback(client: Client, name: str, key: Path | None) -> Output:
    """Return all hosts to NAME's earlier text. What only the later one changed stays so."""
    return _submit(client, _signer(client, key).roll_back(name), _AFTER_ROLLBACK)


@command.command()
@click.argument("name")
@key_option
@client_command
def withdraw(client: Client, name: str, key: Path | None) -> Output:
    """Have hosts stop enforcing NAME. Their files stay as they are."""
    return _submit(client, _signer(client, key).withdraw(name), _AFTER_WITHDRAWAL)


@command.command()
@click.argument("name", required=False)
@click.option("--check", is_flag=True, help="Exit with 1 if a host fails, refuses or is behind.")
@client_command
def status(client: Client, name: str | None, check: bool) -> Output:
    """Count the hosts that comply with each policy, or with NAME."""
    answer = client.call("GET", "policies")
    if name is not None:
        known = [each["name"] for each in answer["policies"]]
        if name not in known:
            raise NotFound(f"no policy is called {quote(name)}; {suggest(name, known)}")
        answer["policies"] = [each for each in answer["policies"] if each["name"] == name]
    in_force = [each for each in answer["policies"] if not each["withdrawn"]]
    lacking = check and any(each[count] for each in in_force for count in _NOT_COMPLYING)
    return Output(answer, _describe(answer), "not all hosts comply" if lacking else None)


def _signer(client: Client, key_file: Path | None) -> "Signer":
    from overlay.host.policy.keys import read_signing_key
    from overlay.policy.fleet.signing import Signer

    key = read_signing_key(key_file)
    return Signer(key, map(b64decode, client.call("GET", "policies", "releases")["releases"]))


def _submit(client: Client, parcel: "Parcel", *notes: str) -> Output:
    signed, *pieces = (b64encode(each).decode() for each in (parcel.signed, *parcel.pieces))
    release = client.call("POST", "policies", "releases", signed=signed, pieces=pieces)
    fate = "withdraws it" if release["withdrawn"] else f"goes to {_share(release)} of the hosts"
    return Output(release, [f"Version {release['version']} of {release['name']} {fate}.", *notes])


def _share(release: Any) -> str:
    return "withdrawn" if release["withdrawn"] else f"{release['share'] * 100:g}%"


def _describe(answer: Any) -> Iterator[str]:
    if not (policies := answer["policies"]):
        yield "No policy has been published."
        return
    rows = [
        [each["name"], each["signer"][:SIGNER_DIGITS_SHOWN], each["version"], _share(each)]
        + [None if each["withdrawn"] else each[count] for count in _COUNTS]
        for each in policies
    ]
    yield from table(["POLICY", "SIGNER", "VERSION", "SHARE", *map(str.upper, _COUNTS)], *rows)
    yield f"{hosts(answer['hosts'])} answered."
    for policy in policies:
        for each in policy["troubles"]:
            yield f"{policy['name']}: {each['host']}: {each['state']}: {each['reason']}"
