"""The truth about puts, against which each get is judged."""

from dataclasses import dataclass


@dataclass(slots=True)
class Write:
    """One put of a key. The later puts of that key hang from it."""

    serial: int
    fingerprint: int
    following: "Write | None" = None

    def or_later(self, value: bytes) -> bool:
        write: Write | None = self
        while write and write.fingerprint != hash(value):
            write = write.following
        return write is not None


class Ledger:
    """What has been put, and what the fleet has acknowledged."""

    def __init__(self) -> None:
        self.keys: list[str] = []
        self.acknowledged: dict[str, Write] = {}
        self._latest: dict[str, Write] = {}

    def write(self, key: str, value: bytes) -> Write:
        write = Write(0, hash(value))
        if previous := self._latest.get(key):
            write.serial, previous.following = previous.serial + 1, write
        self._latest[key] = write
        return write

    def acknowledge(self, key: str, write: Write) -> None:
        if key not in self.acknowledged:
            self.keys.append(key)
        if write.serial >= self.acknowledged.get(key, write).serial:
            self.acknowledged[key] = write
