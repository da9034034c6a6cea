"""What a host says about itself: named numbers and texts, which queries select and add up."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeAlias

from overlay.core.errors import InputError
from overlay.core.listeners import Listeners
from overlay.core.wording import quote

Value: TypeAlias = int | float | str
Changes: TypeAlias = Mapping[str, Value | None]

NAME_BYTES_MAX = 253
"""A host's name: the longest that DNS allows."""
ATTRIBUTES_MAX = 1024
ATTRIBUTE_BYTES_MAX = 128 * 1024
"""All names and texts of one host together, so that they fit in one message."""
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Attributes:
    def __init__(
        self, name: str, values: Mapping[str, Value], share: Iterable[str] | None = None
    ) -> None:
        self.own: dict[str, Value] = {"name": name}
        """Names are in lower case. The dict is replaced at each change, never edited."""
        self.values = self.own
        """Those that the host gives out. Whatever reaches another host is worked out from these."""
        self.stale: Mapping[str, Value] = {}
        """The last values of shared attributes whose source is silent. Only alerts use them."""
        self._share = None if share is None else {"name", *map(str.lower, share)}
        self.on_change: Listeners[[bool]] = Listeners()
        """Told whether the change is urgent."""
        self.assign: Callable[[Changes], None] = partial(self.update, urgent=True)
        """Takes a user's changes. A real host replaces it, to keep them across restarts."""
        self.update(values)

    def update(self, changes: Changes, urgent: bool = False) -> None:
        """Set attributes, or remove those given as None. Urgent changes reach totals at once."""
        values = dict(self.own)
        for name, value in changes.items():
            if value is None:
                values.pop(name.lower(), None)
            else:
                values[name.lower()] = _fit_for_wire(value)
        if values != self.own:
            if values.get("name") != self.own["name"]:
                raise InputError("the attribute `name` is the node's name, and cannot be changed")
            check_size(values)
            self.own = values
            if self._share is not None:
                values = {name: value for name, value in values.items() if name in self._share}
                urgent = urgent and values != self.values
            self.values = values
            self.on_change(urgent)

    def set_stale(self, values: Mapping[str, Value]) -> None:
        stale = {name.lower(): _fit_for_wire(value) for name, value in values.items()}
        stale = {name: stale[name] for name in stale if self._share is None or name in self._share}
        if stale != self.stale:
            self.stale = stale
            self.on_change(False)


def parse_assignment(text: str) -> tuple[str, Value]:
    """Read `KEY=VALUE`. A value that reads as a finite number is one."""
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise InputError(f"{quote(text)} is not an attribute; write KEY=VALUE, as in site=lyon")
    if not (_NUMBER.fullmatch(value) and math.isfinite(float(value))):
        return name.strip(), value
    try:
        return name.strip(), _fit_for_wire(int(value))
    except ValueError:
        return name.strip(), float(value)


def _fit_for_wire(value: Value) -> Value:
    if not isinstance(value, int):
        return value
    try:
        return int(value) if -(2**63) <= value < 2**63 else float(value)
    except OverflowError:
        raise InputError("an attribute's number is too large; give it as text") from None


def check_size(values: Mapping[str, Value]) -> None:
    """Of all of a host's attributes, `name` among them."""
    if len(values) > ATTRIBUTES_MAX:
        raise InputError(f"a host may have {ATTRIBUTES_MAX} attributes, not {len(values)}")
    texts = "".join([*values, *[value for value in values.values() if isinstance(value, str)]])
    try:
        size = len(texts.encode())
    except UnicodeEncodeError:
        raise InputError("an attribute is not valid Unicode; write it in UTF-8") from None
    if size > ATTRIBUTE_BYTES_MAX:
        raise InputError(f"a host's attributes may take {ATTRIBUTE_BYTES_MAX} bytes, not {size}")
