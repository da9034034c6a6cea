"""Repairs a packing that breaks constraints of which it knew nothing.

Each item that such constraints mention may move, but only within a few places, so the model stays
small. Items that are constrained together are offered the same places, in case they must share one.
"""

import random
from collections import defaultdict

from overlay.solve.flat.linear import of, variables
from overlay.solve.flat.model import Flat
from overlay.solve.flat.propagate import PROBE_ROW_MAX
from overlay.solve.flat.unions import leaders


def confined(flat: Flat, places: dict[int, int], movable: set[int], width: int) -> Flat:
    """The items are at their places, or if movable at one of about `width` others."""
    flat = flat.copy()
    domains, leader = flat.domains, _leaders(flat) if movable else {}
    teams: dict[int, list[int]] = defaultdict(list)
    for item, place in places.items():
        if item in movable:
            teams[leader.get(item, item)].append(item)
        else:
            domains.narrow(item, place, place)
    rng = random.Random(width)
    for team in teams.values():
        for start in range(0, len(team), width):
            part = team[start : start + width]
            offered = {places[item] for item in part}
            for item in {domains.shape(item): item for item in part}.values():
                choices = domains.values(item)
                offered.update(rng.sample(choices, min(width, len(choices))))
            for item in part:
                window = frozenset(place for place in offered if domains.allows(item, place))
                domains.among[item] = window
                domains.low[item], domains.high[item] = min(window), max(window)
    return flat


def _leaders(flat: Flat) -> dict[int, int]:
    """For each variable, one that stands for all that short constraints join it to."""
    links = [row.terms() for row in flat.rows] + [f.terms() for f in flat.functions]
    links += [(of(pick.target), of(pick.selector)) for pick in flat.picks] + flat.distinct
    joined = ([v for v in variables(terms) if not flat.domains.fixed(v)] for terms in links)
    return leaders(link for link in joined if len(link) <= PROBE_ROW_MAX)
