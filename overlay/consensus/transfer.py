"""How a voter of a new view gets in sync.

It copies the registers of a majority of the former voters, each of which learns from the request
that its epoch is over. So the copy includes every value that the old epoch chose, or ever will.
Promises need not be copied, as every ballot of the new epoch is above them.

One voter that is already in sync with the new view will do instead. So all but the first voter try
that one before they ask everybody, which would take 15 times as many messages.
"""

from overlay.consensus.group import Group, ids
from overlay.consensus.messages import (
    NO_BALLOT,
    Ballot,
    Change,
    Closed,
    Copy,
    Fetch,
    Instance,
    Registers,
)
from overlay.consensus.poll import Replies
from overlay.consensus.view import View, majority_of
from overlay.core.backoff import Backoff
from overlay.core.procedure import Procedure, Sleep, Steps, result_of
from overlay.core.runtime import MILLISECOND, SECOND

TRANSFER_TIMEOUT = 120 * SECOND
TRIES_AT_FIRST = 3
SYNC_TIME = 10 * MILLISECOND
RETRY_MIN = SECOND // 4
RETRY_MAX = 5 * SECOND


class Transfer:
    def __init__(self, group: Group) -> None:
        self._group = group
        self._copying: Procedure[None] | None = None
        self._retries = Backoff(
            group.runtime, group.random, self._copy_if_behind, RETRY_MIN, RETRY_MAX
        )
        group.membership.on_joined.append(self._copy_if_behind)
        group.on_view.append(self._on_view)

    def _on_view(self, _: View | None) -> None:
        self._retries.pauses.reset()
        if self._copying:
            self._copying.cancel()
        self._copy_if_behind()

    def _copy_if_behind(self) -> None:
        group = self._group
        if group.view and group.index is not None and not group.in_sync:
            self._retries.stop()
            self._copying = Procedure(group.runtime, TRANSFER_TIMEOUT, self._copy(group.view))
            self._copying.when_done(self._on_ended)

    def _on_ended(self, _: object) -> None:
        self._copying = None
        self._retries.wait()

    def _copy(self, view: View) -> Steps[None]:
        """Instances are independent, so each page may come from other voters than the last."""
        group = self._group
        copies: dict[Instance, Copy] = {}
        after: bytes | None = b""
        while after is not None:
            pages = yield from self._fetch(view, after)
            if not pages or group.view is not view:
                return
            ends = (page.copies[-1].instance for page in pages if page.more and page.copies)
            after = min(ends, default=None)
            for copy in (copy for page in pages for copy in page.copies):
                if after is None or copy.instance <= after:
                    held = copies.get(copy.instance, copy)
                    copies[copy.instance] = max(held, copy, key=_progress)
        group.acceptor.install(view.stamp, filter(_outlives_epoch, copies.values()))
        group.on_synced()

    def _fetch(self, view: View, after: bytes) -> Steps[list[Registers]]:
        group, first = self._group, view.voters[0]
        contact = group.book.get(first.id)
        round_trip = group.membership.endpoint.round_trip(contact) if contact else 0
        for tries in range(TRIES_AT_FIRST if contact and first != group.me else 0):
            if not after:
                yield Sleep(group.runtime, (round_trip + SYNC_TIME) << tries)
            replies = yield from result_of(group.ask([first.id], Fetch(view, after)))
            if pages := _sources(view, replies):
                return pages
            if not replies:
                break
        everybody, fetch = ids(view.former + view.added), Fetch(view, after)
        poll = group.ask(everybody, fetch, lambda replies: bool(_sources(view, replies)))
        return _sources(view, (yield from result_of(poll)))


def _sources(view: View, replies: Replies) -> list[Registers]:
    """Pages that together are enough, or none."""
    pages = [reply for reply in replies.values() if isinstance(reply, Registers)]
    current = [page for page in pages if page.synced == view.stamp]
    former = [page for page in pages if view.stamp.follows(page.synced)]
    return current or (former if len(former) >= majority_of(view.former) else [])


def _progress(copy: Copy) -> tuple[int, Ballot]:
    if isinstance(copy.register, Closed):
        return 1 + bool(copy.register.winner), NO_BALLOT
    return 0, copy.register.accepted


def _outlives_epoch(copy: Copy) -> bool:
    return isinstance(copy.register, Closed) or isinstance(copy.register.value, Change)
