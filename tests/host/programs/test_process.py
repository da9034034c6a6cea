"""Real programs, run from the node's loop."""

import psutil
import trio

from overlay.core.runtime import SECOND
from overlay.execution.outcome import OUTPUT_BYTES_MAX, Outcome
from overlay.host.programs.process import run_process
from tests.support.hosts import until


async def shell(script, timeout_s=20, stdin=b""):
    return await run_process(["/bin/sh", "-c", script], round(timeout_s * SECOND), stdin)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_the_streams_and_the_status_are_kept_apart():
    outcome = await shell(r"cat; printf '\377' >&2; exit 3", stdin=b"$(id)")
    assert outcome == Outcome("exited", 3, "$(id)", "\ufffd")


async def test_only_the_end_of_a_flood_is_kept():
    outcome = await shell("head -c 3000000 /dev/zero; echo end", stdin=bytes(1 << 20))
    assert outcome.truncated and len(outcome.stdout) == OUTPUT_BYTES_MAX
    assert outcome.stdout.endswith("end\n")


async def test_a_timeout_kills_its_children_too():
    outcome = await shell("trap '' TERM; sleep 60 & echo $!; wait", timeout_s=0.5)
    assert (outcome.state, outcome.status) == ("timed out", None)
    await until(lambda: is_gone(int(outcome.stdout)))


async def test_a_daemon_that_it_starts_is_neither_awaited_nor_killed():
    with trio.fail_after(10):
        outcome = await shell("sleep 20 & echo $!")
    psutil.Process(int(outcome.stdout)).kill()
    assert outcome.status == 0


async def test_a_missing_program_is_reported():
    outcome = await run_process(["/no/such/program"], SECOND)
    assert outcome.state == "not started" and "No such file" in outcome.reason
