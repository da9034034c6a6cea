"""A handle's calls on the fleet's policies. They sign in the caller's program, not in the node."""

from typing import TYPE_CHECKING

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
        self, text: str, key: "Ed25519PrivateKey", share: float = 1, source: str = "policy"
    ) -> Release:
        """A new version, for a share of the hosts. Messages call the text `source`."""
        return await self.submit((await self._signer(key)).publish(text, source, share))

    async def roll_out(self, name: str, key: "Ed25519PrivateKey", share: float = 1) -> Release:
        """Change the share of the hosts that get the latest text."""
        return await self.submit((await self._signer(key)).roll_out(name, share))

    async def roll_back(self, name: str, key: "Ed25519PrivateKey") -> Release:
        """Return all hosts to the text before the latest."""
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

    async def submit(self, parcel: Parcel) -> Release:
        """Hand over what a `Signer` has made."""
        return await self._driver.complete(lambda node: node.policies.publish(parcel))

    async def _signer(self, key: "Ed25519PrivateKey") -> "Signer":
        from overlay.policy.fleet.signing import Signer  # most programs sign nothing

        return Signer(key, await self.releases())
