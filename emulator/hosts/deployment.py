"""The settings that an operator would write for an emulated fleet, knowing its hosts."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from overlay.core.attributes import Value
from overlay.core.contact import Address, format_address
from overlay.expr import parse
from overlay.node import Service
from overlay.settings import Settings
from overlay.tree.settings import ORDERED_SHAPES


class Terms(NamedTuple):
    """On which one host cooperates. None leaves the fleet's setting in force."""

    lead: bool | None = None
    share: tuple[str, ...] | None = None


def settings_of_host(settings: Settings, terms: Terms, neighbours: Sequence[Address]) -> Settings:
    tree = settings.tree
    if terms.lead is not None and tree.shape in ("zones", "gap"):  # hosts share a fixed plan
        tree = replace(tree, lead=terms.lead)
    if neighbours:
        tree = replace(tree, neighbours=tuple(map(format_address, neighbours)))
    if tree is settings.tree and terms.share is None:
        return settings
    return replace(
        settings, tree=tree, share=settings.share if terms.share is None else terms.share
    )


def services_of_host(
    settings: Settings, services: Mapping[str, Service], attributes: Mapping[str, Value], seed: int
) -> Mapping[str, Service]:
    """Those of the fleet's that are meant for a host. A replacement takes the other's turn."""
    if not any(plugin.selective for plugin in settings.services.values()):
        return services
    turns = {name: name for name in services}
    for name, plugin in settings.services.items():
        if plugin.where is not None:
            meant = parse(plugin.where).matches(attributes)
        else:
            draw = Random(repr((seed, "service", name, attributes["name"]))).random()
            meant = plugin.fraction is None or draw < plugin.fraction
        if not meant:
            del turns[name]
        elif plugin.replaces in turns:
            turns[plugin.replaces] = turns.pop(name)
    return {name: services[name] for name in turns.values()}


def name_the_tree(settings: Settings, names: Sequence[str]) -> Settings:
    """Unless the settings say otherwise, the first host is the root and the rest follow it."""
    tree = settings.tree
    if tree.shape in ORDERED_SHAPES and not tree.members:
        tree = replace(tree, members=tuple(names))
    if tree.shape == "gap" and not tree.root:
        tree = replace(tree, root=names[0])
    return replace(settings, tree=tree)
