"""Overlay's own services, in the roles that a stand-in would play."""

from collections.abc import Callable
from typing import Any, TypeVar

from emulator.protocols.kademlia import Kademlia
from emulator.protocols.roles import Census, Role, Store
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Steps, result_of
from overlay.core.runtime import SECOND
from overlay.node import Node

T = TypeVar("T")


class Builtin(Kademlia, Store, Census):
    _node: Node

    @staticmethod
    def plays(node: Node, role: type[Role]) -> bool:
        return role is not Census or node.tree.keeps_totals

    def put(self, key: str, value: bytes) -> Operation[None]:
        return self._mapped(self._node.dht.put(key, value), lambda _: None)

    def get(self, key: str) -> Operation[bytes | None]:
        return self._mapped(self._node.dht.get(key), lambda it: it.value if it else None)

    def fleet_size(self) -> int | None:
        return self._node.tree.fleet_size()

    def _mapped(self, operation: Operation[Any], convert: Callable[[Any], T]) -> Operation[T]:
        def steps() -> Steps[T]:
            return convert((yield from result_of(operation)))

        return Procedure(self._node.runtime, operation.timeout + SECOND, steps())
