"""Logs who joins, leaves and fails, and what stands between this node and its peers."""

import logging

from overlay.core.contact import Address, Contact, format_address
from overlay.core.runtime import SECOND
from overlay.core.wire import VERSION
from overlay.node import Node
from overlay.roster.connectivity import Connectivity, connectivity

REPEAT_AFTER = 60 * SECOND

log = logging.getLogger(__name__)


class MembershipNews:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._known = Connectivity(None, [], [], None)
        self._failed: list[str] = []
        self._quiet_until: dict[str, int] = {}
        node.roster.on_news.append(self._on_host)
        node.tree.totals.on_newer.append(self._on_totals)
        node.membership.on_tick.append(self._check_own_state)
        node.membership.on_removed.append(self._on_removed)
        node.endpoint.paths.on_narrowed.append(self._on_narrowed)
        node.endpoint.on_other_version.append(self._on_other_version)

    def _on_host(self, name: str, state: str) -> None:
        if name != self._node.name:
            level = logging.WARNING if state == "failed" else logging.INFO
            log.log(level, "%s has %s", name, state)

    def _on_totals(self, _: bool) -> None:
        """In a large fleet most nodes hold no record of a host, and learn of it from the totals."""
        roster = self._node.roster
        before, self._failed = self._failed, roster.failed_names()
        for name in self._failed:
            if name not in before and not roster.holds(name):
                self._on_host(name, "failed")

    def _check_own_state(self) -> None:
        membership, before = self._node.membership, self._known
        if not (
            membership.reachability.home
            or membership.health.ailment
            or before.home
            or before.ailment
        ):
            return
        self._known = now = connectivity(membership, self._node.roster)
        if bool(now.home) != bool(before.home):
            own = format_address(self._node.runtime.address)
            why = "cannot dial" if now.home else "can dial"
            log.info("peers %s this node at %s, so it is reached %s", why, own, now.reached)
        if now.ailment and not before.ailment:
            log.warning("this node gives up leading, as %s", now.ailment)
        elif before.ailment and not now.ailment:
            log.info("this node is well again")

    def _on_removed(self, peer: Contact) -> None:
        node = self._node
        if not node.membership.table and node.membership.lost:
            own = format_address(node.runtime.address)
            self._warn(
                "this node is cut off, as none of its peers answers, directly or through another; "
                "check that they run, and that UDP passes both ways between them and %s",
                own,
            )

    def _on_narrowed(self, _: Contact) -> None:
        peers = connectivity(self._node.membership, self._node.roster).narrow_peers
        self._warn(
            "large datagrams get lost on the way to or from %s, so small ones are sent; "
            "check the MTU of that path",
            ", ".join(peers[:5]),
        )

    def _on_other_version(self, source: Address) -> None:
        self._warn(
            f"ignoring %s, which does not speak version {VERSION} of the protocol; "
            "run the same release of Overlay on every host",
            format_address(source) if source else "a peer",
        )

    def _warn(self, message: str, subject: str) -> None:
        now = self._node.runtime.now
        if now >= self._quiet_until.get(message, now):
            self._quiet_until[message] = now + REPEAT_AFTER
            log.warning(message, subject)
