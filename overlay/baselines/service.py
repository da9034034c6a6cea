"""Adds the baselines to a node, and has the chosen one answer its queries."""

from overlay.baselines.publisher import Publisher
from overlay.baselines.range_index import RangeIndex
from overlay.baselines.sword import Sword
from overlay.baselines.two_phase import Records, TwoPhase
from overlay.core.attributes import Attributes
from overlay.dht.service import Dht
from overlay.discovery.service import Discovery
from overlay.discovery.settings import DiscoverySettings
from overlay.membership.service import Membership


def equip(
    membership: Membership,
    attributes: Attributes,
    dht: Dht,
    discovery: Discovery,
    settings: DiscoverySettings,
) -> None:
    """Whatever its own method, a host holds records for the others, and answers for them."""
    records = Records(membership, dht, discovery.on_visit)
    index = RangeIndex(membership, discovery.on_visit)
    if settings.method == "walk" or membership.confined:
        return
    method = (
        Sword(membership, discovery, index, settings)
        if settings.method == "sword"
        else TwoPhase(discovery, records, settings)
    )
    discovery.method = method.answer
    Publisher(membership, attributes, settings.period, method.publish)
