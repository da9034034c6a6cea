"""What is meant to reach every host does: the policies, and the cluster key."""

from emulator.fleet import Host
from emulator.fuzz.checkers import Checker, Group


class OnePolicy(Checker):
    goal = "one-policy"
    holds_apart = True

    def unmet(self, group: Group) -> str | None:
        first = group[0]
        for host in group:
            policies = host.node.policies
            if policies.register.digest != first.node.policies.register.digest:
                return f"{host.name} and {first.name} hold different policies"
            if len(policies.standings()) < len(policies.register.held):
                return f"{host.name} holds a policy that it has not applied"
        return None


class OneKey(Checker):
    goal = "one-key"

    def unmet(self, group: Group) -> str | None:
        keys = set(map(_key_in_use, group))
        return f"the hosts use {len(keys)} different keys" if len(keys) > 1 else None


def _key_in_use(host: Host) -> bytes | None:
    keys = host.node.services.get("keys")
    return keys.holder.ring.keys[0] if keys else None
