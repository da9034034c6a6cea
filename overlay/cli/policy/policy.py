"""`overlay policy`: sign and publish policies, and see how the fleet stands with them.

Signing happens here, so the private key never reaches a node. Slow imports wait until they are
needed.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from overlay.cli import LazyGroup
from overlay.cli.common import Output, client_command, json_option, key_option, show
from overlay.cli.policy import compliance
from overlay.client import Client
from overlay.core.errors import NotFound
from overlay.core.wording import printable, quote, suggest
from overlay.statedir import default_signing_key

if TYPE_CHECKING:
    from overlay.policy.fleet.release import Parcel
    from overlay.policy.fleet.signing import Audience, Signer
    from overlay.policy.model import Policy

FILE = click.Path(path_type=Path)
FOLLOW_S = 600
_LOCAL = ("check", "apply", "backups", "restore")
_AFTER_ROLLBACK = (
    "It has the earlier text. Hosts restore the files that only the later one changed."
)
_AFTER_WITHDRAWAL = "Files stay as they are; see `overlay policy backups` on each host."


def _read_share(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share <= 1:
            return share
    raise click.BadParameter("write a share of the hosts, such as 10% or 0.1")


def audience_options(function: Callable[..., None]) -> Callable[..., None]:
    share = click.option(
        "--share",
        callback=_read_share,
        metavar="SHARE",
        help="Only this share of the hosts, such as 10%, and at least one.",
    )
    canary = click.option(
        "--canary", metavar="EXPR", help="Only the hosts that match, besides any share."
    )
    return share(canary(function))


def follow_options(function: Callable[..., None]) -> Callable[..., None]:
    follow = click.option(
        "--follow", is_flag=True, help="Wait until the hosts have it, and exit with 1 if one fails."
    )
    timeout = click.option(
        "--timeout",
        type=click.IntRange(min=1),
        default=FOLLOW_S,
        show_default=True,
        metavar="SECONDS",
        help="How long to follow.",
    )
    return follow(timeout(function))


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
@audience_options
@follow_options
@key_option
@client_command
def publish(
    client: Client,
    file: Path,
    share: float | None,
    canary: str | None,
    key: Path | None,
    **following: Any,
) -> Output:
    """Sign FILE as its policy's next version, and spread it."""
    from overlay.files.textfile import read_text
    from overlay.policy import POLICY_BYTES_MAX
    from overlay.policy.fleet.signing import Audience
    from overlay.policy.fleet.texts import consistent_policy

    # First, so that bad input is reported with or without a key and a node.
    policy = consistent_policy(read_text(file, POLICY_BYTES_MAX), str(file))
    audience = Audience.of(share, canary)
    signer = _signer(client, key)
    if audience.may_be_empty:
        audience = _with_first_host(client, signer, policy, audience)
    return _submit(client, signer.publish_checked(policy, str(file), audience), **following)


@command.command()
@click.argument("name")
@audience_options
@follow_options
@key_option
@client_command
def rollout(
    client: Client,
    name: str,
    share: float | None,
    canary: str | None,
    key: Path | None,
    **following: Any,
) -> Output:
    """Give NAME's latest text to all hosts, or to another share or canary."""
    from overlay.policy.fleet.signing import Audience
    from overlay.policy.reader import parse_policy

    audience, signer = Audience.of(share, canary), _signer(client, key)
    if audience.may_be_empty and signer.published(name):
        text = client.call("GET", "policies", "text", signer=signer.public_key.hex(), name=name)
        audience = _with_first_host(client, signer, parse_policy(text["text"], name), audience)
    return _submit(client, signer.roll_out(name, audience), **following)


@command.command()
@click.argument("name")
@follow_options
@key_option
@client_command
def rollback(client: Client, name: str, key: Path | None, **following: Any) -> Output:
    """Return all hosts to NAME's earlier text, and restore what only the later one changed."""
    return _submit(client, _signer(client, key).roll_back(name), _AFTER_ROLLBACK, **following)


@command.command()
@click.argument("name")
@key_option
@client_command
def withdraw(client: Client, name: str, key: Path | None) -> Output:
    """Have hosts stop enforcing NAME. Their files stay as they are."""
    return _submit(client, _signer(client, key).withdraw(name), _AFTER_WITHDRAWAL)


@command.command()
@click.argument("name", required=False)
@click.option(
    "--check",
    is_flag=True,
    help="Exit with 1 if a host fails, refuses or is behind, or if none has tried a policy.",
)
@client_command
def status(client: Client, name: str | None, check: bool) -> Output:
    """Count the hosts that comply with each policy, or with NAME."""
    answer = client.call("GET", "policies")
    if name is not None:
        known = [each["name"] for each in answer["policies"]]
        if name not in known:
            raise NotFound(f"no policy is called {quote(name)}; {suggest(name, known)}")
        answer["policies"] = [each for each in answer["policies"] if each["name"] == name]
    return Output(answer, compliance.describe(answer), compliance.fault(answer) if check else None)


def _signer(client: Client, key_file: Path | None) -> "Signer":
    from overlay.host.policy.keys import read_signing_key
    from overlay.policy.fleet.signing import Signer

    key, known = read_signing_key(key_file), client.call("GET", "policies", "releases")
    return Signer(key, map(b64decode, known["releases"]), known["clock"])


def _with_first_host(
    client: Client, signer: "Signer", policy: "Policy", audience: "Audience"
) -> "Audience":
    about = {"signer": signer.public_key.hex(), "name": policy.name, "where": policy.where.text}
    return audience._replace(
        first_turn=client.call("GET", "policies", "first-turn", **about)["turn"]
    )


def _submit(
    client: Client, parcel: "Parcel", *notes: str, follow: bool = False, timeout: int = FOLLOW_S
) -> Output:
    signed, *pieces = (b64encode(each).decode() for each in (parcel.signed, *parcel.pieces))
    release = client.call("POST", "policies", "releases", signed=signed, pieces=pieces)
    lines = [f"Version {release['version']} of {release['name']} {_fate(release)}.", *notes]
    if not follow:
        return Output(release, lines)
    click.echo("\n".join(map(printable, lines)), err=True)
    return compliance.follow(client, release, timeout)


def _fate(release: Any) -> str:
    if release["withdrawn"]:
        return "withdraws it"
    share, canary = f"{release['share'] * 100:g}% of the hosts", release["canary"]
    if canary and not release["share"]:
        return f"goes to the hosts where {canary}"
    return f"goes to {share}, and to those where {canary}" if canary else f"goes to {share}"
