"""A handle's calls on the fleet's policies. They sign in the caller's program, not in the node."""

from typing import TYPE_CHECKING, cast

from overlay.core.errors import InputError
from overlay.expr import parse
from overlay.handle.driver import Driver
from overlay.policy.fleet.release import Parcel, Release
from overlay.policy.fleet.status import FleetStatus

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from overlay.policy.fleet.signing import Signer


class Publisher:
    """Each change returns once this node has stored it; `status` tells how far it has come."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    async def publish(
        self,
        text: str,
        key: "Ed25519PrivateKey",
        share: float | None = None,
        source: str = "policy",
        canary: str | None = None,
    ) -> Release:
        """A new version, for all hosts, or for a share of them and those that match `canary`.

        Messages call the text `source`.
        """
        from overlay.policy.fleet.signing import Audience
        from overlay.policy.fleet.texts import consistent_policy

        audience, policy = Audience.of(share, canary), consistent_policy(text, source)
        signer = await self._signer(key)
        if audience.may_be_empty:
            first = await self.first_turn(signer.public_key, policy.name, policy.where.text)
            audience = audience._replace(first_turn=first)
        return await self.submit(signer.publish_checked(policy, source, audience))

    async def roll_out(
        self,
        name: str,
        key: "Ed25519PrivateKey",
        share: float | None = None,
        canary: str | None = None,
    ) -> Release:
        """Change which hosts get the latest text."""
        from overlay.policy.fleet.signing import Audience
        from overlay.policy.reader import parse_policy

        audience, signer = Audience.of(share, canary), await self._signer(key)
        if audience.may_be_empty and signer.published(name):
            where = parse_policy(await self.text(signer.public_key, name), name).where
            first = await self.first_turn(signer.public_key, name, where.text)
            audience = audience._replace(first_turn=first)
        return await self.submit(signer.roll_out(name, audience))

    async def roll_back(self, name: str, key: "Ed25519PrivateKey") -> Release:
        """Return all hosts to the text before the latest, and undo what the latest changed."""
        return await self.submit((await self._signer(key)).roll_back(name))

    async def withdraw(self, name: str, key: "Ed25519PrivateKey") -> Release:
        """Hosts stop enforcing it, and leave their files as they are."""
        return await self.submit((await self._signer(key)).withdraw(name))

    async def status(self) -> FleetStatus:
        """Ask every host how it stands with each policy."""
        return await self._driver.complete(lambda node: node.policies.status())

    async def releases(self) -> list[bytes]:
        """The latest signed release of each policy, which a `Signer` needs to make the next."""
        return await self._driver.complete(lambda node: node.policies.releases())

    async def clock(self) -> int:
        """The fleet's clock, with which a `Signer` stamps a release."""
        return (await self._driver.node()).policies.clock

    async def text(self, signer: bytes, name: str) -> str:
        """The latest text of a policy."""
        return (await self._driver.node()).policies.text((signer, name))

    async def first_turn(self, signer: bytes, name: str, where: str) -> int | None:
        """For an `Audience`. None if no host trusts the signer, or the fleet has no tree to ask."""
        parse(where)
        try:
            asked = await self._driver.complete(
                lambda n: n.policies.first_turn((signer, name), where)
            )
        except InputError:
            return None
        return cast("int | None", asked.value)

    async def submit(self, parcel: Parcel) -> Release:
        """Hand over what a `Signer` has made."""
        return await self._driver.complete(lambda node: node.policies.publish(parcel))

    async def _signer(self, key: "Ed25519PrivateKey") -> "Signer":
        from overlay.policy.fleet.signing import Signer  # most programs sign nothing

        return Signer(key, await self.releases(), await self.clock())
