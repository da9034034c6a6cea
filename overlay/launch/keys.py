"""The cluster key of launched nodes, on the launching host and on theirs."""

from pathlib import Path

from overlay.core.errors import InputError
from overlay.host.keyring import new_key, write_key_file

KEY_FILE = "launch.key"


def ensure_key(directory: Path) -> Path:
    """The key file that earlier launches from this directory used, or else a new one."""
    path = directory / KEY_FILE
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            write_key_file(path, [new_key()])
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}; check the path") from None
    return path


def install_keys(directory: Path, keys: list[bytes]) -> Path:
    path = directory / KEY_FILE
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    write_key_file(path, keys)
    return path
