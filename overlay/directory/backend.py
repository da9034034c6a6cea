"""All that the directory asks of a DHT. The handle's namespaces are back ends as they stand.

A back end raises `Unsupported`, having written nothing, for a call or a keyword whose promise it
cannot keep. Times are in seconds.
"""

from collections.abc import AsyncIterator, Iterable
from typing import Protocol, TypeVar

from overlay.core.errors import InputError
from overlay.dht.records import Version

T = TypeVar("T")


class Listing(list[T]):
    """A list that says whether something may be missing from it, or out of date."""

    def __init__(self, items: Iterable[T], complete: bool) -> None:
        super().__init__(items)
        self.complete = complete


class Unsupported(InputError):
    """The namespace's back end cannot guarantee what was asked of it."""


class Stored(Protocol):
    @property
    def sub(self) -> str: ...

    @property
    def data(self) -> bytes: ...

    @property
    def version(self) -> Version: ...

    @property
    def ttl_s(self) -> float | None: ...

    @property
    def complete(self) -> bool: ...


class StoredSubKeys(Protocol):
    def __aiter__(self) -> AsyncIterator[Stored]: ...

    @property
    def complete(self) -> bool: ...


class Backend(Protocol):
    async def record(self, key: str, *, sub: str = "") -> Stored | None:
        """If complete, the newest acknowledged value or a newer one. None is always sure."""

    async def put(
        self,
        key: str,
        value: bytes,
        ttl: float | None = None,
        *,
        sub: str = "",
        expect: Version | None = None,
    ) -> Version:
        """With `expect`, raise `Conflict` unless that is the version; `ABSENT` stands for none."""

    async def delete(self, key: str, *, sub: str = "", expect: Version | None = None) -> Version:
        """Remove the key's value, or one of its sub-keys."""

    def sub_keys(self, key: str) -> StoredSubKeys:
        """Every sub-key that has a value throughout the listing."""

    async def lifetime_s(self) -> float | None:
        """How long a value lasts that is put without a lifetime. None is for good."""

    async def require_versions(self) -> None:
        """Refuse unless values have versions, so that conditional puts can work."""
