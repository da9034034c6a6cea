"""The real file system behind the operators: confinement, atomic writes, backups and commands."""

import errno
import os
import resource
import sqlite3
import stat
import struct
import sys
from contextlib import closing

import psutil
import pytest

from overlay.core.errors import OverlayError
from overlay.host.policy import backups, metadata
from overlay.host.policy.backups import Backups
from overlay.host.policy.commands import OUTPUT_BYTES_KEPT, run_program
from overlay.host.policy.disk import Disk
from overlay.host.policy.guard import Guard, real_roots
from overlay.host.policy.restore import list_backups, restore
from overlay.policy.system import Access, Failure, Refusal
from tests.support.hosts import wait_for

PUBLIC, PRIVATE = Access(0o644), Access(0o600)
NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give files away")


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def disk(state):
    with closing(Disk(Backups(state), Guard([state]))) as disk:
        yield disk


@pytest.fixture
def file(tmp_path):
    (tmp_path / "etc").mkdir()
    (file := tmp_path / "etc" / "file").write_text("old")
    file.chmod(0o644)
    return file


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


def changes(disk, path):
    return [
        lambda: disk.write(str(path), b"new", PUBLIC),
        lambda: disk.make_link(str(path), "elsewhere", PUBLIC),
        lambda: disk.set_access(str(path), Access(0o777)),
        lambda: disk.remove(str(path)),
    ]


def test_a_directory_swapped_for_a_link_during_a_pass_leads_nowhere(tmp_path, disk, file):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("secret")
    before = (outside / "file").stat()
    assert disk.inspect(str(file)).kind == "file"
    file.parent.rename(tmp_path / "moved")
    file.parent.symlink_to(outside)
    assert disk.read(str(file), 99) == b"old"
    for change in changes(disk, file):
        with pytest.raises(NotADirectoryError):
            change()
    assert (outside / "file").stat() == before and os.listdir(outside) == ["file"]


def test_a_file_swapped_for_a_link_is_not_followed(disk, file):
    (link := file.with_name("link")).symlink_to(file)
    with pytest.raises(OSError):
        disk.read(str(link), 99)
    with pytest.raises(Failure, match="is a link"):
        disk.set_access(str(link), Access(0o777))
    disk.write(str(link), b"new", PUBLIC)
    assert (file.read_text(), mode(file), link.is_symlink()) == ("old", 0o644, False)


def test_dots_and_hard_links_are_refused(disk, file):
    os.link(file, twin := file.with_name("twin"))
    for path in (twin, file.parent / ".." / "new"):
        for change in [*changes(disk, path), lambda path=path: disk.read(str(path), 9)]:
            with pytest.raises(Refusal):
                change()
    assert (file.read_text(), mode(file)) == ("old", 0o644)


def test_the_nodes_own_files_and_the_way_to_them_are_refused(tmp_path, file):
    (link := tmp_path / "settings").symlink_to("etc")
    with closing(Disk(guard=Guard([link / "file", tmp_path / "state"]))) as disk:
        for path in (file, link, file.parent, tmp_path, tmp_path / "state" / "new"):
            for change in changes(disk, path):
                with pytest.raises(Refusal, match="no policy may"):
                    change()
        with pytest.raises(Refusal):
            disk.read(str(file), 99)
        disk.write(f"{file}.other", b"", PUBLIC)


def test_an_allowed_path_follows_only_links_that_no_policy_could_have_made(tmp_path, file):
    (tmp_path / "lib").symlink_to("etc")
    (tmp_path / "etc" / "app").symlink_to(tmp_path / "outside")
    fixed, itself, below = (f"{tmp_path}/{name}" for name in ("lib/file", "lib/app", "etc/app/x"))
    assert real_roots([fixed, itself, below]) == {fixed: str(file), itself: itself, below: below}


def test_a_fifo_is_left_alone(disk, file):
    os.mkfifo(fifo := file.with_name("fifo"))
    assert disk.inspect(str(fifo)).kind == "special file"
    for change in [*changes(disk, fifo), lambda: disk.read(str(fifo), 9)]:
        with pytest.raises(Failure):
            change()
    assert fifo.is_fifo()


@pytest.mark.parametrize("old, new", [(b"old", bytes(300_000)), (bytes(300_000), b"new")], ids=len)
def test_no_room_for_the_draft_or_the_backup_changes_nothing(disk, file, state, old, new):
    file.write_bytes(old)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises((OSError, Failure)):
            disk.write(str(file), new, PUBLIC)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert file.read_bytes() == old and os.listdir(file.parent) == ["file"]
    assert list_backups(state) == []


def test_what_another_program_has_just_written_is_not_lost(disk, file):
    edited = disk.read(str(file), 99) + b" and ours"
    file.write_text("old and theirs")
    with pytest.raises(Failure, match="another program"):
        disk.write(str(file), edited, PUBLIC)
    assert file.read_text() == "old and theirs" and os.listdir(file.parent) == ["file"]


def test_a_change_that_fails_leaves_no_backup(disk, file, state):
    with pytest.raises(OSError, match="not empty"):
        disk.remove(str(file.parent))
    assert list_backups(state) == []


@as_root
def test_a_write_keeps_owners_and_attributes_and_is_private_until_its_end(disk, file, monkeypatch):
    entries = [(1, 6, 0), (2, 4, NOBODY), (4, 4, 0), (0x10, 4, 0), (0x20, 4, 0)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    os.setxattr(file, "system.posix_acl_access", acl)
    os.setxattr(file, "user.note", b"kept")
    modes, chmod = [], os.chmod

    def watch(descriptor, mode):
        modes.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        chmod(descriptor, mode)

    monkeypatch.setattr(metadata.os, "chmod", watch)
    with file.open() as reader:
        before = metadata.read_extended(reader.fileno())
        disk.write(str(file), b"new", Access(0o4644, NOBODY, NOBODY))
        assert reader.read() == "old"
    assert modes == [0o600]
    assert metadata.access_of(file.stat()) == (0o4644, NOBODY, NOBODY)
    assert {name: os.getxattr(file, name) for name in os.listxattr(file)} == before


@as_root
def test_the_owner_of_a_link_is_not_that_of_its_target(disk, file):
    disk.make_link(str(link := file.with_name("link")), "file", Access(0o777, NOBODY))
    assert (link.lstat().st_uid, file.stat().st_uid) == (NOBODY, 0)


def test_every_change_can_be_undone_from_private_backups(disk, file, state):
    folder, link = file.with_name("folder"), file.with_name("link")
    disk.write(str(file), b"new", PRIVATE)
    disk.set_access(str(file), Access(0o400))
    disk.make_link(str(link), "one", PUBLIC)
    disk.make_link(str(link), "two", PUBLIC)
    disk.make_directory(str(folder), Access(0o750))
    disk.remove(str(folder))
    disk.remove(str(file))
    assert {mode(each) for each in state.iterdir()} == {0o600}
    for backup in reversed(list_backups(state)):
        restore(state, str(backup.id))
    assert (os.listdir(file.parent), file.read_text(), mode(file)) == (["file"], "old", 0o644)
    with pytest.raises(OverlayError, match="outside the paths"):
        restore(state, str(file), allowed=[folder])


def test_backups_are_bounded_and_keep_the_original(disk, file, state, monkeypatch):
    for number in range(backups.PER_PATH_MAX + 3):
        disk.write(str(file), b"x" * (10 + number), PUBLIC)
    assert [each.bytes for each in list_backups(state, str(file))] == [3, *range(13, 22)]
    assert list_backups(state, str(file)[:-1]) == []
    monkeypatch.setattr(backups, "TOTAL_BYTES_MAX", 45)
    disk.close()
    assert [each.bytes for each in list_backups(state)] == [20, 21]


def test_backups_of_a_newer_release_stop_a_change(disk, file, state):
    disk.set_access(str(file), PRIVATE)
    disk.close()
    with closing(sqlite3.connect(state / backups.BACKUPS_FILE)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(Failure, match="newer release"):
        disk.remove(str(file))
    assert file.exists()


def test_a_program_gets_no_shell_and_gives_the_end_of_its_output():
    assert run_program(["echo", "$HOME; *"], 30) == (0, "$HOME; *")
    program = "print('x' * 999_999 + 'end'); raise SystemExit(3)"
    status, output = run_program([sys.executable, "-S", "-c", program], 30)
    assert (status, output[-3:]) == (3, "end") and len(output) <= OUTPUT_BYTES_KEPT


def test_a_timeout_ends_the_programs_children_too(tmp_path):
    with pytest.raises(OSError, match="stopped after") as caught:
        run_program(["sh", "-c", 'sleep 60 & echo $! > "$0"; wait', str(tmp_path / "pid")], 1)
    assert caught.value.errno == errno.ETIMEDOUT

    def ended():
        try:
            return psutil.Process(int((tmp_path / "pid").read_text())).status() == "zombie"
        except psutil.NoSuchProcess:
            return True

    wait_for(ended)
