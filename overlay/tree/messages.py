"""The messages of the tree. Summaries travel encoded, under their aggregate's key."""

from typing import Annotated

from msgspec import Meta

from overlay.core.contact import Contact
from overlay.core.wire import Message, Natural
from overlay.tree.functions.selection import Question

QUERIES_MAX = 64
"""In the settings. As many again may be registered, and the node keeps a few for itself."""
KEYS_MAX = 2 * QUERIES_MAX + 8
POSTED_MAX = 1024

Encoded = Annotated[dict[int, bytes], Meta(max_length=KEYS_MAX)]
Span = Annotated[int, Meta(ge=0, lt=2**48)]
"""Microseconds, small enough to add to."""


class Totals(Message, tag=16):
    """The root's result, on its way down: inside an `Ack`, or by itself when urgent."""

    root: bytes
    """The root's boot."""
    serial: Natural
    base: Natural
    """`summaries` holds what changed after this serial; after 0, everything."""
    summaries: Encoded
    epoch: Natural
    """Changes when the result is urgent."""
    age: Span
    """Since the root completed it."""
    lag: Span
    """How old its oldest sample was then."""
    whole: bool = True


class Report(Message, tag=17):
    """What a vertex knows of the hosts below it."""

    position: Natural
    serial: Natural
    """0 while the vertex is warming up, and has no summaries to give."""
    base: Natural
    summaries: Encoded
    lag: Span
    urgent: bool
    root: bytes
    totals_serial: Natural
    """With `root`, the totals that the sender holds."""
    hold: Span = 0
    """How long the leader may keep its acknowledgement back, to wait for this wave's totals."""
    whole: bool = True
    """False if live hosts below the vertex are not in the summaries."""
    punctual: bool = False
    """It was meant to arrive at the leader's tick, so any lateness measures noise."""


class Ack(Message, tag=18, omit_defaults=True):
    held: Natural
    """The serial of the sender's report that is now in the slot, or 0."""
    due_in: Span
    """Until the leader next reports."""
    totals: Totals | None
    rival: Contact | None
    """Another node that reports for the same position."""
    patience: Span = 0
    """How long past its tick the leader waits for a straggler."""
    hold: Span = 0
    """How long the leader would like to keep its next acknowledgement back."""
    ends_wave: bool = False
    """It was kept back, so the receiver's own children need wait no longer."""


class Redirect(Message, tag=19):
    """The vertex at `position` should report to `leader`, or look for one if that is unknown."""

    position: Natural
    leader: Contact | None


class Explore(Message, tag=20, omit_defaults=True):
    """Asks for the answer from the vertex at `position`, and from all that lies beyond it."""

    leg: Natural
    question: Question
    position: Natural
    below: Natural | None
    """If the echo is climbing, the child from which it comes."""
    budget: Span
    serial: bool = False
    """Whether each vertex asks one neighbour at a time."""


class Echo(Message, tag=21):
    leg: Natural
    summary: bytes | None
    """None if the host cannot answer that question."""
    complete: bool


class Poll(Message, tag=26):
    """Asks for the report of the vertex at `position`, and acknowledges its last one."""

    position: Natural
    ack: Ack


class Retime(Message, tag=27):
    """The leader of the vertex at `position` has moved its tick."""

    position: Natural
    due_in: Span


class Prompt(Message, tag=64):
    """The routine report of the vertex at `position` is overdue."""

    position: Natural


class Collect(Message, tag=28):
    """Asks a neighbour for the questions that it has posted for us, and for these answers."""

    legs: Annotated[list[Natural], Meta(max_length=POSTED_MAX)]


class Posted(Message, tag=29):
    questions: Annotated[list[Explore], Meta(max_length=POSTED_MAX)]
    answers: Annotated[list[Echo], Meta(max_length=POSTED_MAX)]
