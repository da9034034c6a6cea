"""What the targets that read a user's text have in common."""

from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TypeVar

from overlay.core.errors import InputError

T = TypeVar("T")


def attempt(read: Callable[..., T], *arguments: object, refusal: type = InputError) -> T | None:
    """What a reader gives; or None if it refuses, which it must do in printable words."""
    try:
        return read(*arguments)
    except refusal as error:
        assert str(error).replace("\n", "").isprintable()
        return None


def attempt_file(read: Callable[[Path], T], content: bytes) -> T | None:
    with NamedTemporaryFile(buffering=0) as file:
        file.write(content)
        return attempt(read, Path(file.name))
