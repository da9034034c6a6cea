"""A lookup as an operation, for code that waits on it."""

from overlay.core.contact import Contact
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.membership.lookup import Lookup
from overlay.membership.service import Membership

TIMEOUT = 10 * SECOND


class Nearest(Operation[list[Contact]]):
    """The live hosts nearest to a target, nearest first. This host may be among them."""

    def __init__(self, membership: Membership, target: int, width: int, patient: bool) -> None:
        super().__init__(membership.runtime, TIMEOUT)
        endpoint, table = membership.endpoint, membership.table
        self._lookup = Lookup(endpoint, table, target, width, self.finish, patient=patient)
        self._lookup.start(endpoint.me)

    def on_end(self) -> None:
        self._lookup.stop()
