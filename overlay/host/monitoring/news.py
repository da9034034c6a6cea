"""Logs the fleet's totals when a host comes or goes, or a user sets an attribute."""

import logging

from overlay.tree.service import Tree

log = logging.getLogger(__name__)


class FleetNews:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._size: int | None = None
        self._line = ""
        tree.totals.on_newer.append(self._on_totals)

    def _on_totals(self, urgent: bool) -> None:
        size = self._tree.fleet_size()
        if not urgent and size == self._size:
            return
        line = ", ".join(
            f"{text} = {answer.value:.10g}"
            for text, answer in self._tree.answers().items()
            if isinstance(answer.value, int | float)
        )
        if line != self._line:
            log.info("fleet totals: %s", line)
        self._size, self._line = size, line
