"""Reads a file that a user wrote. Every failure is an InputError that names the file."""

from pathlib import Path

from overlay.core.errors import InputError

MEBIBYTE = 1 << 20


def read_text(path: Path, bytes_max: int) -> str:
    """The UTF-8 text of a file, without a byte order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(bytes_max + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    if len(data) > bytes_max:
        raise InputError(f"{path}: larger than the limit of {bytes_max // MEBIBYTE} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line}: not UTF-8 text; save it as UTF-8") from None
