"""Makes requests wait until a new node has joined, and its totals count the hosts that it knows."""

import trio

from overlay.node import Node

JOIN_POLL_S = 0.02
SETTLING_PERIODS = 3


class Readiness:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._joined_at = 0
        node.membership.on_joined.append(self._on_joined)

    async def wait(self, patience_s: int) -> None:
        with trio.move_on_after(patience_s):
            while not self._is_over():
                await trio.sleep(JOIN_POLL_S)

    def _on_joined(self) -> None:
        self._joined_at = self._node.runtime.now

    def _is_over(self) -> bool:
        node, tree = self._node, self._node.settings.tree
        if not node.membership.joined:
            return False
        counted = (node.tree.fleet_size() or 0) > len(node.membership.table)
        overdue = node.runtime.now - self._joined_at >= SETTLING_PERIODS * tree.period
        return counted or overdue or tree.shape == "none"
