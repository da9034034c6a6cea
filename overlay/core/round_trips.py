"""How long replies take, and so how long to wait for one. Smoothing follows RFC 6298."""

from typing import Final

from overlay.core.bounded import remember
from overlay.core.contact import Contact, shared
from overlay.core.runtime import MILLISECOND, SECOND

PEERS_MAX: Final = 96
SAMPLE_MAX: Final = 10 * SECOND
"""A slower reply measures a paused host, not the network."""
SLACK = 100 * MILLISECOND
"""What a busy host may add to any round trip. More is allowed where queues are seen to be long."""
PATIENCE = 1200 * MILLISECOND
"""No peer is given up after a shorter silence, however fast the network."""
JITTER_SAMPLE_MAX: Final = 500 * MILLISECOND


class RoundTrips:
    __slots__ = ("_by_peer", "_deviation", "_jitter", "_mean", "patience", "slack")

    def __init__(self, slack: int = SLACK, patience: int = PATIENCE) -> None:
        self.slack = slack
        self.patience = patience
        self._by_peer: dict[Contact, int] = {}
        """Oldest first. Every request reads it, and a cache class would triple its memory."""
        self._mean = 100 * MILLISECOND
        self._deviation = 50 * MILLISECOND
        self._jitter = 0
        """By how much replies exceed their peers' usual round trips."""

    def record(self, peer: Contact, sample: int) -> None:
        if sample > SAMPLE_MAX:
            return
        by_peer = self._by_peer
        known = by_peer.pop(peer, None)
        if known is not None:
            by_peer[peer] = sample if sample <= known else (sample + known) // 2
            if sample > known or self._jitter:
                excess = min(max(sample - known, 0), JITTER_SAMPLE_MAX)
                self._jitter += (excess - self._jitter) // 8
            return
        remember(by_peer, shared(peer), sample, PEERS_MAX)
        # The estimate for strangers learns from strangers alone, or one close parent would set it.
        error = sample - self._mean
        self._mean += error // min(len(by_peer), 8)  # the first samples outweigh our guess
        self._deviation += (abs(error) - self._deviation) // 8

    @property
    def congested(self) -> bool:
        """Whether replies are waiting in queues, here or at the peers."""
        return 8 * self._jitter > self.slack

    def forget(self, peer: Contact) -> None:
        """The way to the peer has changed."""
        self._by_peer.pop(peer, None)

    def expected(self, peer: Contact) -> int:
        return self._by_peer.get(peer, self._mean)

    def timeout(self, peer: Contact) -> int:
        """How long to wait for a reply before asking again."""
        measured = self._by_peer.get(peer)
        slack = self.slack if 8 * self._jitter < self.slack else 8 * self._jitter
        if measured is None:
            return self._mean + max(4 * self._deviation, slack)
        return measured + (slack if measured < 2 * slack else measured // 2)
