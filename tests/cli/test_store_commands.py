"""Conditional writes, `list`, `lock`, `snapshot` and `forget --failed`, on real nodes."""

import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import trio

from tests.cli.test_commands import HTTP, document, run
from tests.support.hosts import OVERLAY, open_fleet, until

SLEEPER = "sleep 60 & echo $OVERLAY_FENCE $!; wait"


async def hold(nursery, agent, name, script=SLEEPER):
    """`overlay lock` as a process of its own, its fence, and a grandchild that does the work."""
    command = [*OVERLAY, "lock", name, "--ttl", "4s", "--state-dir", agent.settings.state_dir]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "check": False}
    process = await nursery.start(
        lambda task_status: trio.run_process(
            [*command, "--", "sh", "-c", script], task_status=task_status, **options
        )
    )
    fence, worker = map(int, (await process.stdout.receive_some()).split())
    return process, fence, psutil.Process(worker)


def has_ended(worker):
    try:
        return worker.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_conditions_listings_and_snapshots(tmp_path, monkeypatch):
    monkeypatch.setattr("overlay.cli.store.list.PAGE_KEYS", 2)
    monkeypatch.setattr("overlay.cli.store.snapshot.PART_ITEMS", 2)
    async with open_fleet(tmp_path, 3, http=HTTP) as fleet:
        first, second, _ = fleet.agents
        version = (await document(first, "put", "a/1", "one", "--if-absent"))["version"]
        got = await document(second, "get", "a/1")
        assert (got["version"], got["complete"]) == (version, True)
        assert (await run(second, "put", "a/1", "two", "--if-absent")).exit_code == 1
        newer = (await document(second, "put", "a/1", "two", "--if-version", version))["version"]
        assert (await run(first, "delete", "a/1", "--if-version", version)).exit_code == 1
        for wrong in (["--if-version", "7"], ["--if-version", newer, "--if-absent"]):
            assert (await run(first, "put", "a/1", "three", *wrong)).exit_code == 2
        for key in ("a/3", "b", "a/2"):
            await run(first, "put", key, "saved")

        assert (await run(second, "list")).stdout == "a/1\na/2\na/3\nb\n"
        page = await document(second, "list", "a/", "--limit", "2")
        assert page == {"keys": ["a/1", "a/2"], "complete": True, "after": "a/2"}
        assert (await document(second, "list", "a/", "--after", "a/2"))["keys"] == ["a/3"]

        file, cut = tmp_path / "snapshot", tmp_path / "cut"
        assert await document(first, "snapshot", "save", str(file)) == {"keys": 4}
        assert file.stat().st_mode & 0o777 == 0o600
        await document(first, "delete", "a/1", "--if-version", newer)
        cut.write_bytes(file.read_bytes()[:-120])
        for wrong in (cut, tmp_path / "missing"):
            assert (await run(second, "snapshot", "restore", str(wrong))).exit_code == 2
        assert (await run(first, "get", "a/1")).exit_code == 1
        assert await document(second, "snapshot", "restore", str(file)) == {"keys": 4}
        assert (await run(first, "get", "a/1")).stdout == "two\n"


KILLED_AS_IT_STARTS = """
import os, subprocess
from overlay.cli.store import leased

def start_and_die(*arguments, start=subprocess.Popen, **options):
    print(start(*arguments, stdout=subprocess.DEVNULL, **options).pid, flush=True)
    os.killpg(0, 9)

subprocess.Popen = start_and_die
leased.run_leased(["sleep", "60"], {}, leased.clock_s(), 15, print, print)
"""


async def test_a_command_is_stopped_if_its_holder_is_killed_as_it_starts():
    command = [sys.executable, "-c", KILLED_AS_IT_STARTS]
    holder = await trio.run_process(
        command, capture_stdout=True, check=False, start_new_session=True
    )
    assert holder.returncode == -signal.SIGKILL
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(int(holder.stdout))
        await until(lambda: has_ended(worker))


async def test_a_command_never_outlives_its_lock(tmp_path):
    async with open_fleet(tmp_path, 3, http=HTTP) as fleet, trio.open_nursery() as nursery:
        first, second, third = fleet.agents
        holder, fence, worker = await hold(nursery, first, "a")
        refused = await run(second, "lock", "a", "--timeout", "0", "--", "true")
        assert (refused.exit_code, refused.stderr) == (1, "Error: the lock 'a' is held on n0\n")
        assert (await run(second, "lock", "b", "--", "no-such-program")).exit_code == 2
        holder.terminate()
        assert await holder.wait() == 128 + signal.SIGTERM
        await until(lambda: has_ended(worker))

        killed, later_fence, orphan = await hold(nursery, second, "a")
        assert later_fence > fence
        killed.kill()
        await until(lambda: has_ended(orphan))

        stranded, _, stubborn = await hold(nursery, first, "b", f"trap '' TERM; {SLEEPER}")
        await fleet.crash(third)
        await fleet.crash(second)
        refused = await run(first, "lock", "c", "--", "true")
        assert refused.exit_code == 3
        assert "needs 2 of the 3 voters, and has 1" in refused.stderr
        assert await stranded.wait() == 3
        assert has_ended(stubborn)

        forgotten = await run(first, "forget", "--failed")
        assert (forgotten.exit_code, forgotten.stdout) == (0, "n1\nn2\n")
        assert "is dead" in forgotten.stderr
        assert not (await document(first, "status"))["cut_off"]
        again, last_fence, _ = await hold(nursery, first, "a", "echo $OVERLAY_FENCE $PPID; exit 7")
        assert await again.wait() == 7
        assert last_fence > later_fence
