"""Logs what an operator should know of the store: lost races, lack of room, and a hand-over."""

import logging

from overlay.core.runtime import SECOND, Alarm, Runtime
from overlay.core.wording import quote
from overlay.dht.records import TOMBSTONE_LIFETIME, Entry
from overlay.dht.service import Dht

NAMED_MAX = 5
GATHER = SECOND
PROGRESS_EVERY = 5 * SECOND
_HOUR = 3600 * SECOND

log = logging.getLogger(__name__)


class StoreNews:
    def __init__(self, runtime: Runtime, dht: Dht) -> None:
        self._runtime = runtime
        self._dht = dht
        self._overridden: list[str] = []
        self._alarm = Alarm(runtime, self._log_overridden)
        dht.store.on_overridden.append(self._on_overridden)
        dht.store.on_evicted.append(self._on_evicted)

    def follow_hand_over(self) -> None:
        self._runtime.call_at(self._runtime.now + PROGRESS_EVERY, self._log_progress)

    def log_what_is_left(self) -> None:
        """The node is stopping."""
        hand_over = self._dht.handing_over
        if hand_over is None or not hand_over.remaining:
            return
        left = f"{hand_over.remaining:,} of {hand_over.total:,} records"
        if hand_over.done and not hand_over.error:
            log.info("no other host is staying, so %s remain in the state directory", left)
        else:
            log.warning(
                "%s were not handed over, and remain in the state directory; "
                "start this node again before you discard that",
                left,
            )

    def _log_progress(self) -> None:
        if (hand_over := self._dht.handing_over) and not hand_over.done:
            cause = "; no host within reach will take the rest" if hand_over.is_stuck else ""
            handed = hand_over.total - hand_over.remaining
            log.info("handed over %d of %d records%s", handed, hand_over.total, cause)
            self.follow_hand_over()

    def _on_overridden(self, loser: Entry) -> None:
        self._overridden.append(loser.key)
        self._alarm.set_by(self._runtime.now + GATHER)

    def _log_overridden(self) -> None:
        keys, self._overridden = self._overridden, []
        named = ", ".join(map(quote, list(dict.fromkeys(keys))[:NAMED_MAX]))
        log.warning(
            "writes lost to later ones that had not seen them, as after a partition: %d, to keys "
            "such as %s",
            len(keys),
            named,
        )

    def _on_evicted(self, count: int, age: int) -> None:
        log.warning(
            "the store is full, so it has dropped %d tombstones; a deletion is now remembered for "
            "%.1f h instead of %d h. Raise dht.store_mib",
            count,
            age / _HOUR,
            TOMBSTONE_LIFETIME // _HOUR,
        )
