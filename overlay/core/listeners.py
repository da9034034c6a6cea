"""How a lower layer tells higher ones that something happened, without importing them."""

from collections.abc import Callable
from typing import ParamSpec

from mypy_extensions import mypyc_attr

P = ParamSpec("P")


@mypyc_attr(native_class=False)
class Listeners(list[Callable[P, object]]):
    """Callbacks, called in the order in which they were appended."""

    __slots__ = ()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for listener in self:
            listener(*args, **kwargs)
