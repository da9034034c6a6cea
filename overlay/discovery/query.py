"""A query in progress, and its result, whichever method answers it."""

from dataclasses import dataclass

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.core.operation import Operation
from overlay.core.wire import Malformed
from overlay.membership.service import Membership


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    attributes: dict[str, Value]


@dataclass(frozen=True, slots=True)
class Found:
    hosts: list[Host]
    """In order of name, unless the query gave an order."""
    complete: bool


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be at least 1, not {limit}; leave it out for no limit")


class Query(Operation[Found]):
    """Gathers matches, each host once. At its deadline it gives those that it has."""

    def __init__(self, membership: Membership, limit: int | None, timeout: int) -> None:
        endpoint = membership.endpoint
        super().__init__(endpoint.runtime, timeout)
        self.runtime = endpoint.runtime
        self.query_id = endpoint.runtime.stream("discovery").getrandbits(63)
        self._assure = membership.majority.assurance()
        self.limit = limit
        self.started = False
        self.hosts: dict[str, Host] = {}

    def add(self, attributes: dict[str, Value]) -> None:
        name = attributes.get("name")
        if not isinstance(name, str):
            raise Malformed("a host without a name")
        self.hosts[name] = Host(name, dict(attributes))
        if len(self.hosts) == self.limit:
            self.conclude(complete=True)

    def conclude(self, complete: bool) -> None:
        if complete and len(self.hosts) != self.limit:
            self._assure(self._deliver, False)
        else:
            self._deliver(complete)

    def _deliver(self, complete: bool) -> None:
        self.finish(Found([self.hosts[name] for name in sorted(self.hosts)], complete))

    def on_deadline(self) -> None:
        if self.started:
            self.conclude(complete=False)
        else:
            super().on_deadline()
