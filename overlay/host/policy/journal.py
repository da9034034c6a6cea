"""The changes whose `on_change` has yet to succeed, as small files in the state directory.

Each has a file of its own, so a node and `policy apply` can share the directory with no lock.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from overlay.policy.system import Failure

JOURNAL_DIRECTORY = "on-change"
FORMAT = 1


class DiskJournal:
    def __init__(self, state_dir: Path, root: Path | None = None) -> None:
        self._directory = state_dir / JOURNAL_DIRECTORY
        self._root = os.path.realpath(root or "/")

    def get(self, key: tuple[str, str]) -> list[str] | None:
        with self._entry(key) as file:
            try:
                entry = json.loads(file.read_bytes())
                return list(entry["done"]) if entry["format"] == FORMAT else []
            except FileNotFoundError:
                return None
            except (ValueError, KeyError, TypeError):
                return []  # torn by a crash; that it exists is enough to run the commands

    def __setitem__(self, key: tuple[str, str], done: list[str]) -> None:
        with self._entry(key) as file:
            for directory in (self._directory.parent, self._directory):
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            entry = {"format": FORMAT, "policy": key[0], "path": key[1], "done": done}
            file.write_text(json.dumps(entry), encoding="ascii")
            for path in (file, self._directory, self._directory.parent):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def __delitem__(self, key: tuple[str, str]) -> None:
        with self._entry(key) as file:
            file.unlink(missing_ok=True)

    @contextmanager
    def _entry(self, key: tuple[str, str]) -> Iterator[Path]:
        from hashlib import sha256  # slow to load, and most policies have no `on_change`

        try:
            yield self._directory / sha256(json.dumps([self._root, *key]).encode()).hexdigest()
        except OSError as error:
            raise Failure(
                f"cannot note a pending `on_change` in {self._directory}: {error.strerror}"
            ) from None
