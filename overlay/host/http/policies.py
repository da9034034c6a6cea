"""The routes of policies and backups. None takes a private key, or applies an unsigned text."""

from typing import Annotated

import trio
from msgspec import Struct

from overlay.host.agent import Agent
from overlay.host.http.routing import Routes, about
from overlay.host.policy.backups import Backup
from overlay.host.policy.restore import list_backups
from overlay.policy.fleet.release import PIECE_BYTES, PIECES_MAX, Parcel, Piece, Signed
from overlay.policy.fleet.status import FleetStatus

routes = Routes()

PARCEL_BYTES_MAX = 2 * PIECES_MAX * PIECE_BYTES
"""Room for the largest policy, in base64."""

HexKey = Annotated[str, about("A public key.", pattern=r"^[0-9a-fA-F]{64}$")]


class Releases(Struct):
    releases: list[bytes]
    clock: int


class PolicyText(Struct):
    text: str


class FirstTurn(Struct):
    turn: int | None


class Published(Struct):
    name: str
    signer: str
    version: int
    share: float
    canary: str | None
    withdrawn: bool


class Conflicts(Struct):
    conflicts: list[dict[str, str]]


class BackupList(Struct):
    backups: list[Backup]


@routes.add("GET", "/v1/policies")
async def policy_status(agent: Agent) -> FleetStatus:
    """How many hosts keep, have repaired, fail or refuse each policy."""
    return await agent.handle.policies.status()


@routes.add("GET", "/v1/policies/releases")
async def releases(agent: Agent) -> Releases:
    """The latest signed release of each policy, which a signer needs to make the next."""
    return Releases(await agent.handle.policies.releases(), await agent.handle.policies.clock())


@routes.add("GET", "/v1/policies/text")
async def policy_text(agent: Agent, signer: HexKey, name: str) -> PolicyText:
    """The latest text of a policy."""
    return PolicyText(await agent.handle.policies.text(bytes.fromhex(signer), name))


@routes.add("GET", "/v1/policies/first-turn")
async def first_turn(agent: Agent, signer: HexKey, name: str, where: str = "true") -> FirstTurn:
    """Where the first host comes in a rollout, which a signer needs so that no share is empty."""
    return FirstTurn(await agent.handle.policies.first_turn(bytes.fromhex(signer), name, where))


@routes.add("POST", "/v1/policies/releases", body_bytes_max=PARCEL_BYTES_MAX)
async def publish(
    agent: Agent,
    signed: Signed,
    pieces: Annotated[tuple[Piece, ...], about("Of a new text.", max_length=PIECES_MAX)] = (),
) -> Published:
    """Spread a signed release: a new text, another share, a rollback or a withdrawal."""
    release = await agent.handle.policies.submit(Parcel(signed, pieces))
    name, signer, withdrawn = release.name, release.signer.hex(), release.edition is None
    return Published(name, signer, release.version, release.share, release.canary, withdrawn)


@routes.add("POST", "/v1/policies/check", while_joining="answer", body_bytes_max=PARCEL_BYTES_MAX)
async def check_policies(
    agent: Agent, files: Annotated[dict[str, str], about("Texts, by what messages call them.")]
) -> Conflicts:
    """The pairs of assertions that do not commute, within and across policies."""
    return Conflicts(await trio.to_thread.run_sync(_conflicts, files))


@routes.add("GET", "/v1/backups", while_joining="answer")
async def backups(
    agent: Agent, path: Annotated[str, about("Only this path, and those below it.")] = "/"
) -> BackupList:
    """This host's backups, oldest first, without their content."""
    return BackupList(await trio.to_thread.run_sync(list_backups, agent.settings.state_dir, path))


@routes.add("POST", "/v1/backups/restore", while_joining="answer")
async def restore(
    agent: Agent, backup: Annotated[str, about("A backup's id, or a path for its latest.")]
) -> Backup:
    """Put a backup back, if it is within the paths of a trusted signer."""
    return await agent.site.restore(backup)


def _conflicts(files: dict[str, str]) -> list[dict[str, str]]:
    # Imported late, as most nodes never read a policy.
    from overlay.host.policy.local import describe_conflicts
    from overlay.policy.reader import parse_policy

    return describe_conflicts([parse_policy(text, origin) for origin, text in files.items()])
