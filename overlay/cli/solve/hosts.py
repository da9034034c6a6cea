"""Where `overlay solve` gets its hosts: the live fleet, or inventories.

An incomplete answer is never used, nor one from a node that is cut off, as the roles of every host
that it missed would move.
"""

import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from overlay.cli.common import say_waiting
from overlay.client import Client
from overlay.core.attributes import Value
from overlay.core.errors import InputError, OverlayError
from overlay.core.wording import quote
from overlay.expr import EVERY_HOST, Expression, parse

FIND_ATTEMPTS_MAX = 8
FIND_PAUSE_S = 2.0
"""The first answer after a host's death is usually incomplete, and one soon after is not."""

_FOR_CLASS = re.compile(r"\s*([^\W\d]\w*)\s*=(?!=)(.*)", re.DOTALL)

_Hosts: TypeAlias = dict[str, dict[str, Value]]


class HostSources:
    """What `--hosts` and `--inventory` say."""

    def __init__(
        self, selections: Iterable[str], inventories: Iterable[str], state_dir: Path | None
    ) -> None:
        self._client = Client(state_dir, on_slow=say_waiting)
        self._selections: dict[str, Expression] = {}
        self._files: dict[str | None, Path] = {}
        """Inventories by class. The one under None is used instead of the live fleet."""
        self.warnings: list[str] = []
        self.waited_s = 0.0
        for text in selections:
            if not (match := _FOR_CLASS.fullmatch(text)):
                raise InputError(
                    f"--hosts {quote(text)}: write CLASS=EXPR, "
                    "as in 'Machine=cores >= 8', or Machine=true for every host"
                )
            if match[1] in self._selections:
                raise InputError(f"--hosts names {match[1]} twice; join the two with `or`")
            self._selections[match[1]] = parse(match[2])
        for text in inventories:
            match = _FOR_CLASS.fullmatch(text)
            cls, file = (match[1], match[2]) if match else (None, text)
            if cls in self._files:
                raise InputError(f"--inventory {quote(text)}: a class takes one file; merge them")
            self._files[cls] = Path(file).expanduser()
        if None in self._files and not self._selections:
            raise InputError(f"say which class to fill: --inventory CLASS={self._files[None]}")

    @property
    def files(self) -> list[Path]:
        return list(self._files.values())

    def read(self) -> dict[str, _Hosts]:
        """The hosts of each class."""
        found = {}
        for cls in dict.fromkeys([*self._selections, *filter(None, self._files)]):
            where = self._selections.get(cls, EVERY_HOST)
            file = self._files.get(cls, self._files.get(None))
            found[cls] = _select(file, where) if file else self._find(where)
            if not found[cls]:
                self.warnings.append(f"{cls} is empty, as no host matches {where}")
        return found

    def _find(self, where: Expression) -> _Hosts:
        began = time.monotonic()
        for attempt in range(FIND_ATTEMPTS_MAX):
            if attempt:
                say_waiting()
                time.sleep(FIND_PAUSE_S)
            answer = self._client.call("GET", "hosts", where=str(where))
            if answer["complete"] and not self._client.call("GET", "status")["cut_off"]:
                self.waited_s += time.monotonic() - began
                return {host["name"]: host["attributes"] for host in answer["hosts"]}
        raise OverlayError(
            "the list of hosts is incomplete, or this node has lost half of its fleet; try again, "
            "or if `overlay members --missing` lists hosts that are gone, `overlay forget` them"
        )


def _select(file: Path, where: Expression) -> _Hosts:
    from overlay.files.inventory import Inventory  # only a file of hosts pays for the import

    hosts = Inventory.read(file).hosts
    return {name: own for name, own in hosts.items() if where.matches({**own, "name": name})}
