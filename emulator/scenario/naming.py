"""What a scenario's hosts are called, which is known before any of them exists."""

from collections.abc import Iterator, Mapping
from itertools import count, islice

from emulator.scenario.tables import Nodes
from overlay.core.attributes import Value


def host_rows(nodes: Nodes) -> Iterator[tuple[str, Mapping[str, Value]]]:
    """Each host's name and listed attributes, without end. Rows repeat as `NAME~2` and so on."""
    if not nodes.inventory:
        yield from ((f"node-{number}", {}) for number in count())
        return
    rows = nodes.inventory.hosts
    yield from rows.items()
    taken = set(rows)
    for lap in count(2):
        for name, attributes in rows.items():
            copies = (f"{name}~{copy}" for copy in count(lap))
            taken.add(free := next(each for each in copies if each not in taken))
            yield free, attributes


def first_names(nodes: Nodes) -> dict[str, None]:
    """In order, without the hosts that a `join` event adds."""
    return dict.fromkeys(name for name, _ in islice(host_rows(nodes), nodes.size))
