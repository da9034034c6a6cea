"""The operations of `lookup`: find the node responsible for an id, and judge the answer."""

from collections.abc import Callable
from functools import lru_cache

from emulator.fleet import Fleet, Host
from emulator.observers.operations import Outcome, Score
from emulator.protocols.roles import Router
from emulator.scenario.base import NODES_MAX
from overlay.core.contact import hash_id, id_of

_id_of = lru_cache(maxsize=NODES_MAX)(hash_id)


def judge_lookup(fleet: Fleet, origin: Host, target: int) -> Callable[[Outcome], Score]:
    """Call as it begins. The right node is the owner at that moment, or as the lookup ends."""
    owner_before = _owner(fleet, origin, target)

    def score(lookup: Outcome) -> Score:
        if lookup.error:
            return Score(lookup.verdict, found=0)
        found, hops = lookup.result
        owners = filter(None, (owner_before, _owner(fleet, origin, target)))
        owner = next((host for host in owners if _id_of(host.name) == id_of(found)), None)
        direct = _round_trip(fleet, origin, owner) if owner and owner is not origin else None
        right = owner is not None
        return Score("ok", right, hops=hops, direct=direct, details={"consistent": right})

    return score


def _owner(fleet: Fleet, origin: Host, target: int) -> Host | None:
    """Of the hosts that the origin reaches, and that measure distance as it does."""
    distance = origin.player(Router).distance
    for host in sorted(fleet.live, key=lambda host: distance(_id_of(host.name), target)):
        router = host.player(Router)
        if router and router.distance is distance and fleet.reaches(origin, host):
            return host
    return None


def _round_trip(fleet: Fleet, one: Host, other: Host) -> int:
    delay, ends = fleet.engine.network.delay, (one.machine.index, other.machine.index)
    return delay(*ends) + delay(*reversed(ends))
