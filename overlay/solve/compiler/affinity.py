"""Makes one item of the references that must be equal, so that they are packed together."""

from overlay.solve.flat.domains import Contradiction
from overlay.solve.flat.linear import Term, bare, constant, of, summands
from overlay.solve.flat.model import Flat, Relation, Tally
from overlay.solve.flat.unions import representatives


def merge(flat: Flat) -> None:
    """Changes the flat model in place. The equalities stay, and decide the other references."""
    pairs = [
        (parts[0][0], parts[1][0])
        for row in flat.rows
        if row.relation is Relation.EQUAL and row.when == 1 and not constant(row.term)
        if len(parts := summands(row.term)) == 2 and parts[0][1] == -parts[1][1]
        if parts[0][0] in flat.references and parts[1][0] in flat.references
    ]
    if not (representative := representatives(pairs)):
        return
    domains = flat.domains
    for item, first in representative.items():
        domains.restrict(first, domains.among[item])
        domains.narrow(first, domains.low[item], domains.high[item])

    def merged(tally: Tally) -> Tally:
        weights: dict[int, Term] = {}
        for item, weight in tally.weights.items():
            first = representative.get(item, item)
            weights[first] = weights.get(first, 0) + weight
        return Tally(weights, tally.loads)

    def renamed(term: Term) -> Term:
        item = bare(term)
        return of(representative[item]) if item is not None and item in representative else term

    flat.tallies = [merged(tally) for tally in flat.tallies]
    flat.distinct = [tuple(map(renamed, group)) for group in flat.distinct]
    if any(len(set(group)) < len(group) for group in flat.distinct):
        raise Contradiction
