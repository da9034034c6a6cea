"""The messages of membership."""

from overlay.core.contact import Contact
from overlay.core.wire import Message


class Suspect(Message, tag=56):
    """Advises the receiver to check a host for itself. Nobody is evicted on hearsay."""

    contact: Contact
    query_id: int | None = None
    notice: bool = False
    """The sender tells its whole neighbourhood, so the receiver need not."""
