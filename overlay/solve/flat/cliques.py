"""Turns pairs that must differ into few groups that must all differ."""

from collections.abc import Hashable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def cover(pairs: Sequence[tuple[T, T]]) -> Iterator[tuple[T, ...]]:
    """Cliques, grown greedily, that cover just these pairs. No term is paired with itself."""
    members = list(dict.fromkeys(member for pair in pairs for member in pair))
    numbers = {member: number for number, member in enumerate(members)}
    neighbours: list[set[int]] = [set() for _ in members]
    for left, right in pairs:
        neighbours[numbers[left]].add(numbers[right])
        neighbours[numbers[right]].add(numbers[left])
    uncovered = [others.copy() for others in neighbours]
    for first, left_over in enumerate(uncovered):
        while left_over:
            clique, candidates = [first], neighbours[first]
            while candidates:
                clique.append(min(candidates & left_over or candidates))
                candidates = candidates & neighbours[clique[-1]]
            for number in clique:
                uncovered[number].difference_update(clique)
            yield tuple(members[number] for number in clique)
