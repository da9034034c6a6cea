"""`validate` guards a change, and `on_change` follows it, once and without fail."""

import os
import signal
import subprocess

import pytest

from overlay.core.errors import InputError
from overlay.host.policy import local
from overlay.host.policy.commands import run_program
from overlay.host.policy.journal import JOURNAL_DIRECTORY
from overlay.host.policy.keys import make_signing_key, public_text
from overlay.policy.converge.memory import MemoryFileSystem
from overlay.policy.system import Exit, Grant
from tests.host.test_policy_hosts import standing, trusting
from tests.support.hosts import OVERLAY, open_fleet
from tests.support.operators import keep, policy, statuses

A, B = "file = '/etc/f' | key = 'a' | value = 1", "file = '/etc/f' | key = 'b' | value = 1"
RELOAD = " | on_change = 'reload web'"


class Programs:
    def __init__(self, *failing):
        self.failing, self.calls = set(failing), []

    def __call__(self, words, timeout_s, draft=""):
        self.calls.append(words[0])
        return Exit(3, "noise\n" * 99 + "bad line 7") if words[0] in self.failing else Exit(0)


@pytest.fixture
def apply(tmp_path):
    (tmp_path / "etc").mkdir()
    return lambda *tables: local.apply([policy(*tables)], state_dir=tmp_path / "s", root=tmp_path)


def test_on_change_runs_once_for_many_changes_and_not_without_one():
    files, run, journal = MemoryFileSystem(), Programs(), {}
    tables = A + RELOAD, B + RELOAD, "directory = '/etc/d/e'" + RELOAD
    assert keep(files, *tables, run=run, journal=journal, dry_run=True).repairs == ["reload web"]
    assert not run.calls and not journal
    for status in ("repaired", "kept"):
        assert statuses(keep(files, *tables, run=run, journal=journal)) == [status] * 3
        assert run.calls == ["reload"] and not journal


def test_only_the_on_change_that_failed_is_tried_again():
    files, run, journal = MemoryFileSystem(), Programs("reload"), {}
    tables = A + RELOAD, B + " | on_change = 'tell'"
    first = keep(files, *tables, run=run, journal=journal)
    assert statuses(first) == ["failed", "repaired"]
    assert first.outcomes[0].reason.endswith("noise bad line 7")
    run.failing.clear()
    assert statuses(keep(files, *tables, run=run, journal=journal)) == ["repaired", "kept"]
    assert run.calls == ["reload", "tell", "reload"] and not journal


@pytest.mark.parametrize(
    ("hooks", "status"),
    [
        (" | validate = 'check {}'" + RELOAD, "failed"),
        (" | validate = 'other {}'", "refused"),
        (" | on_change = 'other'", "refused"),
    ],
)
def test_no_assertion_changes_a_file_past_anothers_hook(hooks, status):
    files, run, journal = MemoryFileSystem({"/etc/f": b"a=1\n"}), Programs("check"), {}
    grants = {"p": Grant(("/",), ("check", "reload"))}
    report = keep(files, A + hooks, B, run=run, journal=journal, grants=grants)
    assert statuses(report)[1] == status and files.read("/etc/f", 99) == b"a=1\n"
    assert "reload" not in run.calls and not journal


def test_validate_sees_the_whole_draft_and_leaves_nothing_behind(tmp_path, apply):
    (file := tmp_path / "etc/f").write_text("Z=0\n")
    (outcome,) = apply(A + " | validate = 'diff /dev/null'").outcomes
    assert outcome.status == "failed" and outcome.reason.endswith("> Z=0 > a=1")
    assert file.read_text() == "Z=0\n" and os.listdir(file.parent) == ["f"]
    assert statuses(apply(A + " | validate = 'grep -q b=1 {}'", B)) == ["repaired"] * 2
    assert os.listdir(file.parent) == ["f"]


@pytest.mark.parametrize("is_torn", [False, True])
def test_a_pending_on_change_survives_a_crash(tmp_path, apply, is_torn):
    (script := tmp_path / "hook").write_text("kill -9 $PPID")
    table = A + f" | on_change = 'sh {script}'"
    (tmp_path / "p.toml").write_text(policy(table).text)
    command = [*OVERLAY, "policy", "apply", "--root", ".", "--state-dir", "s", "p.toml"]
    assert subprocess.run(command, cwd=tmp_path).returncode == -signal.SIGKILL
    if is_torn:
        next((tmp_path / "s" / JOURNAL_DIRECTORY).iterdir()).write_text('{"for')
    script.write_text(f"echo ran >> {tmp_path}/log")
    assert statuses(apply(table)) + statuses(apply(table)) == ["repaired", "kept"]
    assert (tmp_path / "log").read_text() == "ran\n"


def test_nothing_changes_if_the_journal_cannot_be_written(tmp_path, apply):
    (tmp_path / "s").mkdir()
    (tmp_path / "s" / JOURNAL_DIRECTORY).touch()
    (outcome,) = apply(A + " | on_change = 'true'").outcomes
    assert "cannot note" in outcome.reason and not (tmp_path / "etc/f").exists()


def test_a_command_that_is_stopped_still_has_its_last_word():
    with pytest.raises(TimeoutError, match="waiting for a lock"):
        run_program(["sh", "-c", "echo waiting for a lock; exec sleep 9"], 0.5)


@pytest.mark.parametrize(
    "table",
    [
        A + " | on_change = ''",
        A + " | validate = 'a {} && b'",
        "directory = '/d' | validate = 'a'",
        "attribute = 'a' | value = 1" + RELOAD,
    ],
)
def test_a_hook_that_could_not_work_is_refused(table):
    with pytest.raises(InputError, match=r"on_change|validate"):
        policy(table)


async def test_a_node_judges_the_words_before_the_draft_is_named(tmp_path):
    key = make_signing_key(tmp_path / "signing.key")
    commands = {"compare": {"run": ["/usr/bin/diff", "/dev/null"], "arguments": r"\{\}"}}
    trust = trusting(public_text(key), tmp_path, commands=commands)
    async with open_fleet(tmp_path, 1, policy=trust) as fleet:
        (agent,) = fleet.agents
        await agent.handle.policies.publish(policy(A + " | validate = 'compare {}'").text, key)
        assert (await standing(agent, failed=1)).troubles[0].reason.endswith("> a=1")
    assert not os.listdir(tmp_path / "etc")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount")
@pytest.mark.parametrize(
    ("options", "table", "after"),
    [("rw", A, "a=1\n"), ("ro", A, None), ("rw", "file = '/etc/f' | absent = true", None)],
)
def test_a_mount_point_is_rewritten_in_place(tmp_path, apply, options, table, after):
    (real := tmp_path / "real").write_text(before := "a=a long value\n")
    (tmp_path / "etc/f").touch()
    (tmp_path / "p.toml").write_text(policy(table).text)
    script = f'mount --bind -o {options} real etc/f && "$@" --root . --state-dir s p.toml'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *OVERLAY, "policy", "apply"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 if after else "it is a mount point" in done.stderr
    assert real.read_text() == (after or before) and os.listdir(tmp_path / "etc") == ["f"]
