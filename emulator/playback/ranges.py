"""Random range queries that match a given share of the fleet."""

from collections.abc import Mapping, Sequence
from math import isfinite
from random import Random

from overlay.core.attributes import Value
from overlay.expr import Expression, parse, quote_name, quote_value


def draw_ranges(
    random: Random,
    hosts: Sequence[Mapping[str, Value]],
    names: Sequence[str],
    dimensions: int,
    selectivity: float,
) -> Expression:
    """Narrow the hosts by one attribute after another, each taking an equal part of what is left.

    Ranges are cut from the values that the remaining hosts have, so the share comes out right on
    skewed and correlated attributes too, as nearly as identical hosts allow.
    """
    wanted = selectivity * len(hosts)
    usable = [name for name in names if any(_usable(host.get(name)) for host in hosts)]
    chosen = random.sample(usable, min(dimensions, len(usable)))
    terms = []
    for done, name in enumerate(chosen):
        values = [host[name] for host in hosts if _usable(host.get(name))]
        numbers = sorted(value for value in values if not isinstance(value, str))
        ranked: Sequence[Value] = numbers or sorted(values)
        if not ranked:
            continue
        share = (wanted / len(hosts)) ** (1 / (len(chosen) - done))
        width = min(max(round(share * len(hosts)), 1), len(ranked))
        first = random.randint(0, len(ranked) - width)
        low, high = ranked[first], ranked[first + width - 1]
        if numbers:
            term = f"{quote_value(low)} <= {quote_name(name)} <= {quote_value(high)}"
        else:
            texts = dict.fromkeys(ranked[first : first + width])
            term = f"{quote_name(name)} in ({', '.join(map(quote_value, texts))})"
        terms.append(term)
        hosts = list(filter(parse(term).matches, hosts))
    return parse(" and ".join(terms) or "true")


def _usable(value: Value | None) -> bool:
    return value is not None and (isinstance(value, str) or isfinite(value))
