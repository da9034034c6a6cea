"""Who the voters are, and who they should be."""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

VOTERS_MAX = 15
"""The fewest that keep their majority nine times in ten when a third of the fleet dies."""
DIALABLE_ENOUGH = 5
"""Hosts behind NAT vote only to make up this number."""

Count = Annotated[int, Meta(ge=0, lt=2**62)]
Bits64 = Annotated[int, Meta(ge=0)]


class Voter(NamedTuple):
    id: Bits64
    disk: Bits64
    """Drawn when a disk is first used, so a host that lost its promises is another voter."""


class Stamp(NamedTuple):
    """Names a view. Of any two, the greater prevails, whether or not they are of one group."""

    era: Count
    """Rises each time that an operator declares the majority dead."""
    peak: Annotated[int, Meta(ge=1, le=VOTERS_MAX)]
    """The most voters that the group has had. Their present number may fall, so orders nothing."""
    group: Bits64
    """Drawn at the founding. The voters are the willing hosts nearest to it in the id space."""
    epoch: Count

    def follows(self, other: "Stamp | None") -> bool:
        return other is not None and (self.group, self.epoch) == (other.group, other.epoch + 1)


Voters = Annotated[tuple[Voter, ...], Meta(max_length=VOTERS_MAX)]


class View(Struct, array_like=True, frozen=True, tag=0):
    """The voters of one epoch, given as a change to those of the epoch before."""

    stamp: Stamp
    kept: Voters
    added: Voters
    retired: Voters

    def __post_init__(self) -> None:
        if not 1 <= len(self.kept) + len(self.added) <= self.stamp.peak:
            raise ValueError("a view has from one voter to its peak")

    @property
    def voters(self) -> tuple[Voter, ...]:
        return self.kept + self.added

    @property
    def former(self) -> tuple[Voter, ...]:
        return self.kept + self.retired

    @property
    def majority(self) -> int:
        return majority_of(self.voters)

    def successor(self, voters: Sequence[Voter]) -> "View":
        era, peak, group, epoch = self.stamp
        return View(
            Stamp(era, max(peak, len(voters)), group, epoch + 1),
            kept=tuple(voter for voter in voters if voter in self.voters),
            added=tuple(voter for voter in voters if voter not in self.voters),
            retired=tuple(voter for voter in self.voters if voter not in voters),
        )


class Fitness(IntEnum):
    """How good a voter a host would make."""

    DIALABLE = 0
    BEHIND_NAT = 1
    TRANSIENT = 2
    """Its disk ends with its program."""
    UNFIT = 3
    """It is leaving, or its disk is failing."""


def majority_of(voters: Collection[Voter]) -> int:
    return len(voters) // 2 + 1


def choose_voters(view: View, live: Mapping[Voter, Fitness]) -> list[Voter]:
    """The best voters among the hosts that answered. There are none if all are unfit.

    Ids are hashes, so the hosts nearest to one point are a fair sample of the fleet. The oldest
    would not be: they tend to share a rack, and to be replaced together.
    """

    def nearest(fitness: Fitness, count: int) -> list[Voter]:
        able = (voter for voter in live if live[voter] is fitness)
        return sorted(able, key=lambda voter: voter.id ^ view.stamp.group)[: max(count, 0)]

    chosen = nearest(Fitness.DIALABLE, VOTERS_MAX)
    chosen += nearest(Fitness.BEHIND_NAT, DIALABLE_ENOUGH - len(chosen))
    chosen = chosen or nearest(Fitness.TRANSIENT, VOTERS_MAX)
    if len(chosen) == 2:  # a third costs nothing while it is silent, and may come back
        answered = {voter.id for voter in live}
        return chosen + [voter for voter in view.voters if voter.id not in answered][:1]
    return chosen if len(chosen) % 2 else chosen[:-1]  # an even number bears no more failures
