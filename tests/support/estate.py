"""An emulated fleet whose hosts apply policies."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from emulator.fleet import Fleet
from emulator.network import Network, UniformDelays
from emulator.policy.sites import Sites
from overlay.core.runtime import MILLISECOND, SECOND, Duration
from overlay.policy.fleet.settings import PolicySettings
from overlay.policy.fleet.signing import Signer
from overlay.policy.system import Grant
from overlay.settings import Settings
from overlay.tree.settings import TreeSettings


def key(number):
    return Ed25519PrivateKey.from_private_bytes(number.to_bytes(32))


def motd(content, name="base", where="true", path="/etc/motd"):
    return f"name = '{name}'\nwhere = '{where}'\n[[ensure]]\nfile = '{path}'\ncontent = '{content}'"


class Estate:
    """A fleet whose hosts trust key 1 with /etc, but for those numbered in `wary`."""

    def __init__(self, size=8, wary=(), interval_s=1, loss=0, grants=None, **tree):
        policy = PolicySettings(Duration(round(interval_s * SECOND)))
        network = Network(1, UniformDelays(1, 20 * MILLISECOND, 80 * MILLISECOND), loss)
        self.fleet = Fleet(1, Settings(policy=policy, tree=TreeSettings(**tree)), network)
        self.signer = Signer(key(1))
        grants = {self.signer.public_key: Grant(("/etc",)), **(grants or {})}
        self.sites = Sites(self.fleet, lambda host: {} if host.machine.index in wary else grants)
        self.hosts = self.fleet.join(size, 1, lambda number: {"number": number})
        self.fleet.run_for(4)

    def send(self, parcel, wait_s=1.5):
        self.fleet.wait(self.fleet.live[-1].node.policies.publish(parcel))
        self.fleet.run_for(wait_s)
        return parcel

    def publish(self, text, share=1.0, wait_s=1.5):
        return self.send(self.signer.publish(text, "test.toml", share), wait_s)

    def contents(self, path="/etc/motd"):
        states = (self.sites[host].files.states.get(path) for host in self.fleet.live)
        return [state and state.content.decode() for state in states]

    def drift(self, host=0):
        self.sites[self.hosts[host]].files.put("/etc/motd", b"drift")

    def status(self):
        status = self.fleet.wait(self.fleet.live[0].node.policies.status())
        assert status.complete
        return status.policies

    def broadcast(self, message):
        """As any holder of the cluster key can."""
        for host in self.fleet.live[1:]:
            self.fleet.live[0].node.endpoint.send(host.node.endpoint.me, message)
        self.fleet.run_for(1)
