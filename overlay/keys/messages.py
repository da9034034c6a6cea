"""The orders of a rotation. Each is answered with a `KeyReport`."""

from typing import Annotated

from msgspec import Meta

from overlay.core.wire import Message, Natural
from overlay.keys.ring import KEY_BYTES, KEYS_MAX

Key = Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]


class ListKeys(Message, tag=68):
    """Change nothing, and only report."""


class InstallKey(Message, tag=69):
    """Accept this key too."""

    key: Key


class UseKey(Message, tag=70):
    """Seal with this key, unless a later rotation has come first."""

    key: Key
    generation: Natural


class RetireKeys(Message, tag=71):
    """Accept no other key, if this is the one in use."""

    fingerprint: str


class KeyReport(Message, tag=72):
    fingerprints: Annotated[list[str], Meta(min_length=1, max_length=KEYS_MAX)]
    generation: Natural
    error: str = ""
