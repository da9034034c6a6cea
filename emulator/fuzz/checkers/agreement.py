"""What is meant to reach every host does: the policies, and the cluster key."""

from collections.abc import Sequence

from emulator.fleet import Host
from emulator.fuzz.checkers import Checker, Group
from overlay.keys.ring import Keyring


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


def shut_out(live: Sequence[Host]) -> set[Host]:
    """Those whose keys a fleet has retired without knowing of them, as they were in no roster."""
    rings = {host: ring for host in live if (ring := _ring(host))}
    if not rings:
        return set()
    latest = max(rings.values(), key=lambda ring: ring.generation)
    inside = [host for host, ring in rings.items() if set(ring.keys) & set(latest.keys)]
    outside = (host for host in live if host not in inside)
    return {host for host in outside if not any(it.node.roster.holds(host.name) for it in inside)}


def _ring(host: Host) -> Keyring | None:
    keys = host.node.services.get("keys")
    return keys.holder.ring if keys else None


def _key_in_use(host: Host) -> bytes | None:
    return ring.keys[0] if (ring := _ring(host)) else None
