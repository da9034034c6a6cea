"""The state directory, as the place where commands find their node and its API token.

Standard library only, as every client command imports this. A file that says "a node is here"
counts only while a process holds its lock, so a crash leaves nothing that misleads, and the token
is never sent to a port that another program has taken over.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

ENVIRONMENT_VARIABLE = "OVERLAY_STATE_DIR"
SYSTEM_STATE_DIR = Path("/var/lib/overlay")

TOKEN_FILE = "api-token"
LISTENING_FILE = "listening.json"
STARTING_FILE = "starting.lock"

LISTENING_VERSION = 1


def default_state_dir() -> Path:
    """Where a node keeps its state, unless it is told otherwise."""
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(home) / "overlay"


def default_signing_key() -> Path:
    """Where an operator keeps the key that signs policies: apart from any node's state."""
    home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(home) / "overlay" / "signing.key"


def shared_mode(directory: Path) -> int:
    """The mode of the files that commands read: a directory such as 0750 admits its group."""
    for_a_group = directory.stat().st_mode & 0o017 == 0o010
    return 0o640 if for_a_group else 0o600


@contextmanager
def starting(directory: Path) -> Iterator[None]:
    """While this is held, commands wait for the node to listen instead of giving up."""
    with _create(directory / STARTING_FILE) as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield


@contextmanager
def announcing(directory: Path) -> Iterator[None]:
    """As `starting`, before there is a node. It is for the node to refuse a bad directory."""
    with ExitStack() as held:
        with suppress(OSError):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(starting(directory))
        yield


def is_starting(directory: Path) -> bool:
    try:
        with (directory / STARTING_FILE).open() as file:
            return _is_held(file, fcntl.LOCK_EX)
    except FileNotFoundError:
        return False


@contextmanager
def listening(directory: Path, host: str, port: int) -> Iterator[None]:
    """Tell commands where the node's API is."""
    record = {"version": LISTENING_VERSION, "host": host, "port": port, "pid": os.getpid()}
    path = directory / LISTENING_FILE
    with _publish(path, json.dumps(record)):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def read_listening(directory: Path) -> tuple[str, int] | None:
    """The host and port of the running node's API, or None if no node is listening."""
    try:
        with (directory / LISTENING_FILE).open() as file:
            if not _is_held(file, fcntl.LOCK_SH):
                return None
            record = json.load(file)
    except FileNotFoundError:
        return None
    return record["host"], record["port"]


def read_token(directory: Path) -> str:
    return (directory / TOKEN_FILE).read_text(errors="replace").strip()


def write_token(directory: Path, token: str) -> None:
    _publish(directory / TOKEN_FILE, token).close()


def _publish(path: Path, text: str) -> TextIO:
    """Replace the file at one stroke. It is locked until the result is closed."""
    draft = path.with_suffix(".new")
    file = _create(draft)
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(text, file=file, flush=True)
        os.fsync(file)
        draft.replace(path)
    except OSError:
        file.close()
        raise
    return file


def _create(path: Path) -> TextIO:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600)
    os.fchmod(descriptor, shared_mode(path.parent))
    return open(descriptor, "w")


def _is_held(file: TextIO, rival_lock: int) -> bool:
    try:
        fcntl.flock(file, rival_lock | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
