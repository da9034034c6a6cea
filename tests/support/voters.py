"""The truth about a fleet's voters."""

from overlay.core.errors import OverlayError
from overlay.dht.records import ABSENT


def voters(fleet):
    """The live hosts that vote, once every live host holds one view."""
    assert len({host.node.consensus.group.stamp for host in fleet.live}) == 1
    return [host for host in fleet.live if host.node.consensus.group.in_sync]


def view_of(host):
    return host.node.consensus.group.view


def take(host, key="lock", expect=ABSENT):
    return host.node.dht.put(key, host.name.encode(), expect=expect)


def outcomes(fleet, operations):
    """For each, "won" or the name of its error."""
    names = []
    for operation in list(operations):
        try:
            fleet.wait(operation)
            names.append("won")
        except OverlayError as error:
            names.append(type(error).__name__)
    return names


def run_until(fleet, condition, within_s=30, step_s=0.1):
    deadline = fleet.now_s + within_s
    while not condition():
        assert fleet.now_s < deadline, "the condition never held"
        fleet.run_for(step_s)
