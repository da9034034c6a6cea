"""The keys that one host holds. It seals with the first, and accepts them all."""

import hashlib
from dataclasses import dataclass, field, replace

KEY_BYTES = 32
KEYS_MAX = 8


@dataclass(frozen=True, slots=True)
class Keyring:
    keys: tuple[bytes, ...] = field(repr=False)
    source: str
    """The fingerprint of the operator's file that these keys descend from."""
    generation: int = 0
    """Which rotation brought the first key. Zero if it came from a file."""

    def with_keys(self, *keys: bytes) -> "Keyring":
        return replace(self, keys=tuple(dict.fromkeys(keys)))


def fingerprint(*keys: bytes) -> str:
    """A name for keys that is safe to show."""
    return hashlib.sha256(b"overlay fingerprint" + b"".join(keys)).hexdigest()[:16]
