"""Encoded summaries with the serial at which each last changed, so that only changes are sent."""

from mypy_extensions import mypyc_attr


@mypyc_attr(acyclic=True)
class Ledger:
    __slots__ = ("_changed_at", "_floor", "_latest", "summaries")

    def __init__(self) -> None:
        self.reset(0, {})

    def reset(self, serial: int, summaries: dict[int, bytes]) -> None:
        """Forget the past: whoever holds an earlier serial will get everything."""
        self.summaries = dict(summaries)
        self._changed_at: dict[int, int] = {}
        self._floor = self._latest = serial

    def amend(self, serial: int, changes: dict[int, bytes]) -> None:
        for key, summary in changes.items():
            self.summaries[key] = summary
            self._changed_at[key] = self._latest = serial

    def record(self, serial: int, summaries: dict[int, bytes]) -> None:
        """Take a full set, and work out what changed."""
        if summaries.keys() != self.summaries.keys():
            self.reset(serial, summaries)
        else:
            old = self.summaries
            self.amend(serial, {key: new for key, new in summaries.items() if new != old[key]})

    def since(self, base: int) -> tuple[int, dict[int, bytes]]:
        """What the holder of `base` lacks, and the base to which that applies."""
        if not base or base < self._floor:
            return 0, dict(self.summaries)
        if base >= self._latest:
            return base, {}
        changed = self._changed_at.items()
        return base, {key: self.summaries[key] for key, serial in changed if serial > base}
