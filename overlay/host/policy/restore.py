"""Puts a backup back. That is a change like any other, so it leaves a backup too."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from overlay.core.errors import NotFound, OverlayError
from overlay.core.wording import quote
from overlay.host.policy.backups import Backup, Backups, Snapshot
from overlay.host.policy.disk import Disk
from overlay.host.policy.guard import Guard
from overlay.policy.system import Failure


def list_backups(state_dir: Path, under: str = "/") -> list[Backup]:
    with closing(Backups(state_dir)) as backups:
        return backups.list(under)


def restore(
    state_dir: Path, which: str, guard: Guard | None = None, allowed: Sequence[Path] = (Path("/"),)
) -> Backup:
    """`which` is a backup's number, or a path, which stands for its latest."""
    backups = Backups(state_dir)
    with closing(Disk(backups, guard or Guard([]))) as disk:
        matches = [each for each in backups.list() if which in (str(each.id), each.path)]
        if not matches:
            raise NotFound(f"there is no backup of {quote(which)}; see `overlay policy backups`")
        backup = matches[-1]
        if not any(Path(backup.path).is_relative_to(root) for root in allowed):
            raise OverlayError(f"{backup.path} is outside the paths that this node may touch")
        if (snapshot := backups.snapshot(backup.id)) is None:
            raise NotFound(f"backup {backup.id} has just made room for a newer one")
        try:
            put_back(disk, backup.path, snapshot)
        except (OSError, Failure) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise OverlayError(f"cannot restore {backup.path}: {cause}") from None
    return backup


def put_back(disk: Disk, path: str, old: Snapshot) -> None:
    if old.was == "file":
        disk.write(path, old.content, old.access, old.extended)
    elif old.was == "link":
        disk.make_link(path, os.fsdecode(old.content), old.access)
    elif old.was == "access":
        disk.set_access(path, old.access)
    elif old.was == "directory":
        disk.make_directory(path, old.access)
    elif disk.inspect(path):
        disk.remove(path)
