"""The messages of membership."""

from typing import Annotated

from msgspec import Meta

from overlay.core.contact import Contact
from overlay.core.wire import Message

REFERRALS_MAX = 3

Packed = Annotated[bytes, Meta(min_length=18, max_length=18)]
"""An address."""


class Suspect(Message, tag=56):
    """Advises the receiver to check a host for itself. Nobody is evicted on hearsay."""

    contact: Contact
    query_id: int | None = None


class Probe(Message, tag=120):
    """Asks a witness to greet a suspect, as SWIM's ping-req does."""

    suspect: Contact


class Reached(Message, tag=121):
    """The suspect answered the witness, under this contact. The witness will relay for it."""

    suspect: Contact


class Unreached(Message, tag=122):
    """The suspect did not answer the witness, under the latest contact that either has."""

    suspect: Contact
    failed: bool
    """The witness has come to that verdict itself."""
    referrals: Annotated[list[Contact], Meta(max_length=REFERRALS_MAX)]
    """Better witnesses."""


class Moved(Message, tag=123):
    """The sender has replaced this contact of its own."""

    former: Contact


class Knock(Message, tag=124):
    """Asks whoever is at `door` to be the sender's home: to pass on the datagrams meant for it.

    It is the one message that is answered where it came from.
    """

    door: Packed
    dial: Packed | None
    """The sender's own address, if it wants to know whether datagrams arrive there."""
    proof: bytes
    """From the last `Opened`, which shows that the sender hears what is sent to its source."""


class Opened(Message, tag=125):
    door: Packed
    seen_at: Packed
    """Where the knock came from."""
    admitted: bool


class Dialled(Message, tag=126):
    """Sent to the address that a knock asked about."""
