"""Repairs a packing that breaks constraints of which it knew nothing.

Each item that such constraints mention may move, but only within a few bins, so the model stays
small. Items that are constrained together are offered the same bins, in case they must share one.
"""

import random
from collections import defaultdict

from overlay.solve.flat.linear import of, variables
from overlay.solve.flat.model import Flat
from overlay.solve.flat.propagate import PROBE_ROW_MAX
from overlay.solve.flat.unions import representatives


def confined(flat: Flat, bins: dict[int, int], movable: set[int], width: int) -> Flat:
    """The items are at their bins, or if movable at one of about `width` others."""
    flat = flat.copy()
    domains, representative = flat.domains, _representatives(flat) if movable else {}
    teams: dict[int, list[int]] = defaultdict(list)
    for item, bin in bins.items():
        if item in movable:
            teams[representative.get(item, item)].append(item)
        else:
            domains.narrow(item, bin, bin)
    rng = random.Random(width)
    for team in teams.values():
        for start in range(0, len(team), width):
            part = team[start : start + width]
            offered = {bins[item] for item in part}
            for item in {domains.shape(item): item for item in part}.values():
                choices = domains.values(item)
                offered.update(rng.sample(choices, min(width, len(choices))))
            for item in part:
                window = frozenset(bin for bin in offered if domains.allows(item, bin))
                domains.among[item] = window
                domains.low[item], domains.high[item] = min(window), max(window)
    return flat


def _representatives(flat: Flat) -> dict[int, int]:
    """For each variable, the representative of its component in the graph of short constraints."""
    links = [row.terms() for row in flat.rows] + [f.terms() for f in flat.functions]
    links += [(of(pick.target), of(pick.selector)) for pick in flat.picks] + flat.distinct
    joined = ([v for v in variables(terms) if not flat.domains.fixed(v)] for terms in links)
    return representatives(link for link in joined if len(link) <= PROBE_ROW_MAX)
