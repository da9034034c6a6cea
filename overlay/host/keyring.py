"""The files that hold cluster keys.

A key file has one base64 key a line. The first seals, and all open. A node keeps its keys of the
moment in such a file in its state directory, where a comment records what rotation has done. The
operator's own file is never written to, and it wins whenever its keys have changed.
"""

import base64
import logging
import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path

from overlay.core.errors import InputError, OverlayError
from overlay.files.textfile import MEBIBYTE, read_text
from overlay.keys.ring import KEY_BYTES, KEYS_MAX, Keyring, fingerprint

KEYRING_FILE = "cluster.key"

_HEADER = "# overlay keyring 1: key {} is generation {}, from {}"
_HEADER_PATTERN = re.compile(_HEADER.format(r"(\w+)", r"(\d{1,20})", r"(\w+)"))
_KEY_PATTERN = re.compile(r"[A-Za-z0-9+/]{43}=")

log = logging.getLogger(__name__)


def new_key() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


def write_key_file(path: Path, keys: Sequence[bytes], *comments: str) -> None:
    """Make a file that only its owner can read. Raises OSError, also if it exists."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        lines = (base64.b64encode(key).decode() for key in keys)
        print(*comments, *lines, sep="\n", file=file, flush=True)
        os.fsync(file)


def read_key_file(path: Path) -> Keyring:
    if not os.path.lexists(path):
        raise InputError(f"{path}: no such key file; copy the fleet's, or run `overlay keygen`")
    text = read_text(path, MEBIBYTE)
    keys = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if _KEY_PATTERN.fullmatch(line):
            keys.append(base64.b64decode(line))
        elif line and not line.startswith("#"):
            raise InputError(f"{path}: line {number}: not a key; copy a file from `overlay keygen`")
    if not 1 <= len(keys) <= KEYS_MAX:
        raise InputError(f"{path}: holds {len(keys)} keys; a key file needs 1 to {KEYS_MAX}")
    if path.stat().st_mode & 0o006:
        log.warning("%s is open to every user of this host; run chmod 600 on it", path)
    header = _HEADER_PATTERN.match(text)
    if header and header[1] == fingerprint(keys[0]):  # a key put first by hand must never travel
        return Keyring((), header[3], int(header[2])).with_keys(*keys)
    return Keyring((), fingerprint(*keys)).with_keys(*keys)


def save_keyring(path: Path, ring: Keyring) -> None:
    """Replace the file at one stroke, and durably."""
    draft = path.with_suffix(".draft")
    header = _HEADER.format(fingerprint(ring.keys[0]), ring.generation, ring.source)
    try:
        draft.unlink(missing_ok=True)
        write_key_file(draft, ring.keys, header)
        draft.replace(path)
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
    except OSError as error:
        raise OverlayError(f"cannot write {path}: {error.strerror}; check that disk") from None


def load_keyring(path: Path, key_file: Path | None) -> Keyring:
    """The keys in force, which are then also those at `path`."""
    if key_file is None or key_file.resolve() == path.resolve():
        return read_key_file(path)
    given = read_key_file(key_file).keys
    if path.exists() and (kept := read_key_file(path)).source == fingerprint(*given):
        return kept
    ring = Keyring(given, fingerprint(*given))
    save_keyring(path, ring)
    return ring


def create_keyring(path: Path) -> None:
    """Make the key of a new fleet."""
    key = new_key()
    save_keyring(path, Keyring((key,), fingerprint(key)))
