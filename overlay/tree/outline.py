"""The tree as it stands, gathered by an echo like any other aggregate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct

from overlay.core import wire
from overlay.core.attributes import Value
from overlay.tree.functions.base import Aggregate, Summary
from overlay.tree.shape import Shape
from overlay.tree.vertex import Vertex, Vertices

SIGHTINGS_MAX = 2000
SIGHTINGS_BYTES_MAX = 192 * 1024
"""Past either limit, the deepest vertices are left out."""


@dataclass(frozen=True, slots=True)
class Branch:
    name: str
    """Of the host that holds this vertex."""
    zone: str
    depth: int
    hosts: int
    """How many hosts its last report covered."""
    children: list["Branch"]


@dataclass(frozen=True, slots=True)
class Outline:
    branches: list[Branch]
    """The root; while the tree heals, also the branches that have lost their parent."""
    complete: bool


class Sighting(Struct, array_like=True, frozen=True):
    depth: int
    position: int
    name: str
    zone: str
    hosts: int
    children: Annotated[list[int], Meta(max_length=SIGHTINGS_MAX)]


class Sightings(Summary, frozen=True):
    vertices: Annotated[list[Sighting], Meta(max_length=SIGHTINGS_MAX)]


class Outliner(Aggregate[Sightings]):
    summary_type = Sightings

    def __init__(self, vertices: Vertices, shape: Shape) -> None:
        super().__init__(".outline")
        self._vertices = vertices
        self._shape = shape

    def sample(self, attributes: Mapping[str, Value]) -> Sightings:
        name = str(attributes["name"])
        return Sightings(1, 0, [self._sight(vertex, name) for vertex in self._vertices.values()])

    def merge(self, summaries: Sequence[Sightings]) -> Sightings:
        seen = [sighting for summary in summaries for sighting in summary.vertices]
        seen.sort(key=lambda sighting: (sighting.depth, sighting.position, sighting.name))
        del seen[SIGHTINGS_MAX:]
        while len(wire.encode(seen)) > SIGHTINGS_BYTES_MAX:
            del seen[len(seen) * 3 // 4 :]
        return Sightings(sum(summary.covered for summary in summaries), 0, seen)

    def value(self, summary: Sightings) -> list[Branch]:
        loose: dict[int, list[Branch]] = {}
        for each in reversed(summary.vertices):
            children = [
                child for position in sorted(each.children) for child in loose.pop(position, ())
            ]
            branch = Branch(each.name, each.zone, each.depth, each.hosts, children)
            loose.setdefault(each.position, []).append(branch)
        tops = [branch for branches in loose.values() for branch in branches]
        return sorted(tops, key=lambda branch: branch.depth)

    def _sight(self, vertex: Vertex, name: str) -> Sighting:
        hosts = vertex.count_hosts()
        children = list(vertex.slots)[:SIGHTINGS_MAX]
        return Sighting(
            vertex.depth, vertex.position, name, self._shape.label(vertex), hosts, children
        )
