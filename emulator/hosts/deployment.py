"""The settings that an operator would write for an emulated fleet, knowing its hosts."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from overlay.core.contact import Address, format_address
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


def name_the_tree(settings: Settings, names: Sequence[str]) -> Settings:
    """Unless the settings say otherwise, the first host is the root and the rest follow it."""
    tree = settings.tree
    if tree.shape in ORDERED_SHAPES and not tree.members:
        tree = replace(tree, members=tuple(names))
    if tree.shape == "gap" and not tree.root:
        tree = replace(tree, root=names[0])
    return replace(settings, tree=tree)
