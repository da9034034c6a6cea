"""A scenario's `[policy]` table, and the events that publish policies and cause drift.

Signing and the operators are imported only by a scenario that has such events.
"""

import posixpath
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from emulator.scenario.base import Share, Table
from emulator.scenario.events import Event, NodeCount
from overlay.core.errors import OverlayError
from overlay.core.wording import quote
from overlay.expr import Expression
from overlay.files.textfile import read_text
from overlay.files.tomltext import BadKey
from overlay.policy import POLICY_BYTES_MAX
from overlay.policy.fleet.release import Parcel

if TYPE_CHECKING:
    from overlay.policy.fleet.signing import Signer

FirstTurn = Callable[[str, Expression | None], int | None]
"""The turn of the first host that a policy would reach, from its name and any new `where`."""


class PolicyFile(str):
    """Its text."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(read_text(path, POLICY_BYTES_MAX))


class PolicyTerms(Table, frozen=True, kw_only=True):
    """Which hosts trust the scenario's signer, with what, and the files that they start with."""

    where: Expression | None = None
    paths: tuple[str, ...] = ("/",)
    files: dict[str, str] = {}

    def __post_init__(self) -> None:
        _require_plain("paths", self.paths)
        _require_plain("files", self.files)


class PolicyEvent(Event, frozen=True, kw_only=True):
    pass


class Signing(PolicyEvent, frozen=True, kw_only=True):
    """The operator signs a release, and hands it to a random live node."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.over or self.every:
            raise BadKey("over" if self.over else "every", "does not go with this event; remove it")

    def sign(self, signer: "Signer", first_turn: FirstTurn) -> Parcel:
        raise NotImplementedError


class Publish(Signing, frozen=True, kw_only=True):
    """A text, or else another share for the `policy` of that name."""

    file: PolicyFile | None = None
    text: str | None = None
    policy: str | None = None
    share: Share | None = None
    canary: Expression | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("file", "text", "policy")

    def sign(self, signer: "Signer", first_turn: FirstTurn) -> Parcel:
        from overlay.policy.fleet.signing import Audience
        from overlay.policy.fleet.texts import consistent_policy

        audience = Audience.of(self.share, self.canary.text if self.canary else None)
        if self.policy is not None:
            audience = audience._replace(first_turn=first_turn(self.policy, None))
            return signer.roll_out(self.policy, audience)
        policy = consistent_policy(str(self.file or self.text or ""), "the policy")
        audience = audience._replace(first_turn=first_turn(policy.name, policy.where))
        return signer.publish_checked(policy, "the policy", audience)


class Rollback(Signing, frozen=True, kw_only=True):
    policy: str

    def sign(self, signer: "Signer", first_turn: FirstTurn) -> Parcel:
        return signer.roll_back(self.policy)


class Withdraw(Signing, frozen=True, kw_only=True):
    policy: str

    def sign(self, signer: "Signer", first_turn: FirstTurn) -> Parcel:
        return signer.withdraw(self.policy)


class Drift(PolicyEvent, frozen=True, kw_only=True):
    """An outside program writes a file. With no `content`, it removes all that is at the path."""

    path: str
    content: str | None = None
    fraction: Share | None = None
    count: NodeCount | None = None
    where: Expression | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("fraction", "count", "where")
        _require_plain("path", [self.path])


AnyPolicyEvent = Publish | Rollback | Withdraw | Drift


def rehearse(events: Iterable[Event]) -> None:
    """Sign what the run will, so that a bad policy or name is found before it starts."""
    signings = sorted((each for each in events if isinstance(each, Signing)), key=lambda e: e.at)
    if not signings:
        return
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from overlay.policy.fleet.signing import Signer

    signer = Signer(Ed25519PrivateKey.generate())
    for event in signings:
        try:
            event.sign(signer, lambda *_: None)
        except OverlayError as error:
            raise BadKey(f"events.{event.name}", str(error)) from None


def _require_plain(key: str, paths: Iterable[str]) -> None:
    for path in paths:
        if path != posixpath.normpath("/" + path.lstrip("/")):
            raise BadKey(key, f'{quote(path)} is not a plain absolute path, such as "/etc/motd"')
