"""Connected components, by union and find."""

from collections.abc import Iterable, Sequence


def representatives(links: Iterable[Sequence[int]]) -> dict[int, int]:
    """For each number that is linked to another, one that stands for its whole component."""
    parents: dict[int, int] = {}

    def root(member: int) -> int:
        while (parent := parents.setdefault(member, member)) != member:
            parents[member] = parents[parent]
            member = parents[member]
        return member

    for link in links:
        for member in link[1:]:
            parents[root(member)] = root(link[0])
    return {member: root(member) for member in list(parents)}
