"""The messages of the voters, and the registers that they keep."""

from enum import IntEnum
from hashlib import blake2b
from typing import Annotated, NamedTuple, TypeAlias

from msgspec import Meta, Struct

from overlay.consensus.view import Bits64, Count, Fitness, Stamp, View
from overlay.core.wire import Message, encode
from overlay.dht.records import Entry, Version

INSTANCE_BYTES = 16
PAGE_REGISTERS_MAX = 1024

Instance: TypeAlias = Annotated[bytes, Meta(min_length=INSTANCE_BYTES, max_length=INSTANCE_BYTES)]
"""Names one question for Paxos: what follows this version of a key, or this view?"""


def instance_after(*predecessor: object) -> Instance:
    return blake2b(encode(predecessor), digest_size=INSTANCE_BYTES).digest()


class Ballot(NamedTuple):
    epoch: Count
    round: Count
    proposer: Bits64
    """Drawn for each proposal, as one node may make several at once."""


NO_BALLOT = Ballot(0, 0, 0)


class Change(Struct, array_like=True, frozen=True, tag=1):
    """A conditional write: `entry` is to follow the version `base` of its key."""

    base: Version
    entry: Entry


Value: TypeAlias = Change | View


class Open(Struct, array_like=True, frozen=True, tag=0):
    """An acceptor's part in an instance that may be undecided."""

    promised: Ballot = NO_BALLOT
    accepted: Ballot = NO_BALLOT
    value: Value | None = None


class Closed(Struct, array_like=True, frozen=True, tag=1):
    """The replicas hold a later version than the one that this instance is about."""

    winner: Version | None
    """The version of the chosen write, if that is known."""


Register: TypeAlias = Open | Closed


class Purpose(IntEnum):
    GOSSIP = 0
    REVIEW = 1
    """The sender is reviewing the voters, so the receiver need not."""
    INVITE = 2
    """The receiver is about to become a voter, and should not leave before it has."""
    CONFIRM = 3
    """The sender is waiting for fresh evidence of the majority, and will ask again."""


class Hail(Message, tag=86):
    """Gives the sender's view, and asks how the receiver stands."""

    view: View | None
    purpose: Purpose = Purpose.GOSSIP


class Presence(Message, tag=87):
    """Answers a hail, or a request that the receiver is in no position to vote on."""

    view: View | None
    """Left out unless it is newer than the asker's."""
    seen_ago: Count | None
    """How long ago a majority of the voters was known to be within reach."""
    disk: Bits64
    fitness: Fitness
    synced: Stamp | None
    """The latest view in which it has voted, or could have."""


class Prepare(Message, tag=88):
    stamp: Stamp
    instance: Instance
    ballot: Ballot


class Accept(Message, tag=89):
    stamp: Stamp
    instance: Instance
    ballot: Ballot
    value: Value


class Vote(Message, tag=90):
    """It is in favour if it promises the asker's ballot. Only then can it include a value."""

    register: Register


class Close(Message, tag=91):
    instance: Instance
    winner: Version | None


class Fetch(Message, tag=92):
    """A voter of a new view asks for the registers that come after `after`."""

    view: View
    after: Annotated[bytes, Meta(max_length=INSTANCE_BYTES)]


class Copy(NamedTuple):
    instance: Instance
    register: Register
    idle: Count
    """Time since the register last changed."""


class Registers(Message, tag=93):
    synced: Stamp
    copies: Annotated[list[Copy], Meta(max_length=PAGE_REGISTERS_MAX)]
    more: bool


class Refound(Message, tag=94):
    """An operator has declared the majority of this view dead. None stands for no group at all."""

    stamp: Stamp | None
