"""The best matches of a query, as in "the five least loaded hosts".

Nothing says where the best hosts are, so every match is fetched and the asker ranks them.
"""

import re
from collections.abc import Mapping
from typing import Self

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.core.operation import Operation
from overlay.core.wording import quote
from overlay.discovery.query import Found, Host, Query, check_limit
from overlay.discovery.service import Discovery
from overlay.expr import Expression, parse_name

ORDER_CHARACTERS_MAX = 1024
_TERM = re.compile(r"(?:`[^`]*`|[^,])+")
_DIRECTION = re.compile(r"(?P<sign>[-+]?)(?P<name>.*?)(?:\s+(?P<word>asc|desc))?", re.I | re.S)

Rank = tuple[tuple[int, float, tuple[int, ...]], ...]


class Order:
    def __init__(self, descending: dict[str, bool]) -> None:
        self.descending = descending
        """By attribute. Each breaks the ties of those before it."""

    @classmethod
    def parse(cls, text: object) -> Self:
        """Read `cpu_pct`, `gpus desc, load1` or `-gpus`."""
        if isinstance(text, str) and len(text) > ORDER_CHARACTERS_MAX:
            raise InputError(
                f"cannot order by {quote(text)}; the limit is {ORDER_CHARACTERS_MAX:,} characters"
            )
        descending: dict[str, bool] = {}
        try:
            for term in _TERM.findall(text) if isinstance(text, str) else ():
                parts = _DIRECTION.fullmatch(term.strip())
                assert parts
                down = parts["sign"] == "-" or (parts["word"] or "").lower() == "desc"
                descending.setdefault(parse_name(parts["name"]), down)
        except InputError:
            descending.clear()
        if not descending:
            raise InputError(
                f"cannot order by {quote(text)}; name attributes, as in 'cpu_pct' or "
                "'gpus desc, load1', in backticks if they have spaces or symbols"
            )
        return cls(descending)

    def rank(self, attributes: Mapping[str, Value]) -> Rank:
        """Lower is better. In both directions numbers come first, then text, then no value."""
        return tuple(
            _rank(attributes.get(name), -1 if down else 1) for name, down in self.descending.items()
        )

    def sort(self, hosts: list[Host]) -> list[Host]:
        return sorted(hosts, key=lambda host: (self.rank(host.attributes), host.name))


def _rank(value: Value | None, sign: int) -> tuple[int, float, tuple[int, ...]]:
    if isinstance(value, str):
        # The last element marks the text's end, so that a prefix sorts rightly in both directions.
        return 1, 0, (*(sign * ord(char) for char in value), -sign)
    return (2, 0, ()) if value is None or value != value else (0, sign * value, ())


class Best(Operation[Found]):
    """It is complete only if every match was seen, since a missed one may be the best."""

    def __init__(self, matches: Query, order: Order, limit: int | None) -> None:
        super().__init__(matches.runtime, matches.timeout)
        self.query_id = matches.query_id
        self._matches = matches
        self._order = order
        self._limit = limit
        matches.when_done(self._on_matches)

    def on_deadline(self) -> None:
        self._matches.on_deadline()

    def on_end(self) -> None:
        self._matches.cancel()

    def _on_matches(self, matches: Query) -> None:
        if matches.error:
            self.fail(matches.error)
        else:
            found = matches.result()
            self.finish(Found(self._order.sort(found.hosts)[: self._limit], found.complete))


def find_best(
    discovery: Discovery, where: Expression, limit: int | None, order: Order | None
) -> Query | Best:
    """The best `limit` matches; or, with no order, any."""
    if order is None:
        return discovery.find(where, limit)
    check_limit(limit)
    return Best(discovery.find(where), order, limit)
