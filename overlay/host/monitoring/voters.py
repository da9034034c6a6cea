"""Logs when this node loses or regains the majority of the voters, or enters another group."""

import logging

from overlay.consensus.quorum import describe_shortage
from overlay.consensus.service import Consensus
from overlay.consensus.view import View

log = logging.getLogger(__name__)


class VoterNews:
    def __init__(self, consensus: Consensus) -> None:
        self.regroupings = 0
        """Times that this node has given up one group of voters for another."""
        self._group = consensus.group
        self._quorum = consensus.quorum
        self._warned = False
        self._group.on_view.append(self._on_view)
        self._quorum.on_change.append(self._on_quorum)
        self._quorum.on_attendance.append(self._on_quorum)

    def _on_view(self, replaced: View | None) -> None:
        view = self._group.view
        if not (view and replaced) or view.stamp.group == replaced.stamp.group:
            return
        self.regroupings += 1
        if view.stamp.era > replaced.stamp.era:
            cause = "`overlay forget --failed` has replaced the voters"
        else:
            cause = "this node has met voters that were founded apart from its own, and joined them"
        log.warning(
            "%s; if both groups were at work, the later of two conditional writes stands, and a "
            "lock that both granted ends for one holder",
            cause,
        )

    def _on_quorum(self) -> None:
        view, present = self._group.view, self._quorum.present
        if not self._quorum.cut_off:
            if self._warned:
                log.info("a majority of the voters is within reach again")
            self._warned = False
        elif view and present is not None and not self._warned:
            self._warned = True
            log.warning("no quorum: each conditional write %s", describe_shortage(view, present))
