"""A tree that is laid down in advance, by name. Hosts are known by their ids."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

from overlay.core.contact import hash_id


class Plan:
    """A host that the plan does not list is a leaf under the root."""

    def __init__(self, root_name: str, parents: Mapping[str, str]) -> None:
        """Every name in `parents` must lead up to the root."""
        self.root_name = root_name
        self.root = hash_id(root_name)
        self.names = (root_name, *parents)
        self._parents = {hash_id(name): hash_id(parent) for name, parent in parents.items()}
        self._children: dict[int, list[int]] = {}
        for host, parent in self._parents.items():
            self._children.setdefault(parent, []).append(host)

    @classmethod
    def in_order(cls, root_name: str, members: Sequence[str], fan_out: int) -> Self:
        """Fill the tree level by level. A fan-out of one makes a chain."""
        names = list(dict.fromkeys((root_name, *members)))
        return cls(root_name, {name: names[rank // fan_out] for rank, name in enumerate(names[1:])})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return self.root

    def parent(self, host: int) -> int | None:
        return None if host == self.root else self._parents.get(host, self.root)

    def children(self, host: int) -> Sequence[int]:
        return self._children.get(host, ())

    def ancestors(self, host: int) -> Iterator[int]:
        """From the parent up to the root."""
        while (above := self.parent(host)) is not None:
            yield (host := above)
