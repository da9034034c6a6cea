"""A rollback restores what only the withdrawn text changed, and nothing that was changed since."""

import pytest

from overlay.policy.fleet.signing import Audience
from overlay.policy.system import Access, Exit, Grant
from tests.support.estate import Estate, motd

ONE = motd("one")
ASSERTIONS = {
    "new file": "file = '/etc/new', content = 'x'",
    "content": "file = '/etc/app', content = 'x', mode = '0600'",
    "key": "file = '/etc/app', key = 'b', value = '2'",
    "mode": "file = '/etc/app', mode = '0600'",
    "removal": "file = '/etc/app', absent = true",
    "link": "link = '/etc/link', target = 'app'",
    "directories": "directory = '/etc/a/b' }, { file = '/etc/a/b/c', content = 'x'",
}


def text(assertions, name="base"):
    return f"name = '{name}'\nensure = [{{ {assertions} }}]"


class Lone(Estate):
    """One host, which has kept the first text."""

    def __init__(self, first=ONE):
        super().__init__(1)
        self.site = self.sites[self.hosts[0]]
        self.files = self.site.files
        self.files.put("/etc/app", b"a = 1\n")
        self.publish(first)

    def disk(self):
        return {path: state for path, state in self.files.states.items() if state}

    def roll_back(self):
        self.send(self.signer.roll_back("base"))

    def restart(self):
        self.fleet.kill(self.hosts[0])
        self.fleet.start(self.hosts[0])
        self.fleet.run_for(2)


@pytest.mark.parametrize("assertions", ASSERTIONS.values(), ids=ASSERTIONS)
def test_each_kind_of_change_is_taken_back_even_after_a_restart(assertions):
    host = Lone()
    before = host.disk()
    host.publish(text(assertions))
    assert host.disk() != before and not host.status()[0].troubles
    host.restart()
    host.roll_back()
    assert host.disk() == before and not host.status()[0].troubles


def test_a_file_that_someone_has_changed_since_is_left_and_named():
    host = Lone()
    host.publish(text(ASSERTIONS["key"] + "}, {" + ASSERTIONS["directories"]))
    host.files.put("/etc/app", b"a = 9\nb = 2\n")
    host.files.put("/etc/a/theirs", b"")
    host.roll_back()
    assert host.contents("/etc/app") == ["a = 9\nb = 2\n"]
    assert host.disk().keys() == {"/etc/motd", "/etc/app", "/etc/a", "/etc/a/theirs"}
    (status,) = host.status()
    assert not status.failed
    assert (
        "did not restore /etc/app" in (reason := status.troubles[0].reason) and "1 more" in reason
    )


def test_drift_that_was_repaired_is_not_brought_back():
    host = Lone()
    before = host.disk()
    host.publish(text(ASSERTIONS["content"]))
    for tamper in (
        lambda: host.files.put("/etc/app", b"drift"),
        lambda: host.files.remove("/etc/app"),
    ):
        tamper()
        host.fleet.run_for(10)
        assert host.contents("/etc/app") == ["x"]
    host.roll_back()
    assert host.disk() == before


def test_a_mode_is_restored_without_touching_newer_content():
    host = Lone()
    host.publish(text(ASSERTIONS["mode"]))
    host.files.put("/etc/app", b"newer")
    host.roll_back()
    assert host.disk()["/etc/app"][1:] == (Access(0o644, 0, 0), b"newer")


def test_a_template_that_kept_changing_needs_one_note():
    host = Lone()
    before = host.disk()
    host.publish(text("file = '/etc/app', content = '{{ number }}', template = true"))
    for number in range(1, 4):
        host.fleet.set_attributes(host.hosts[0], {"number": number})
        host.fleet.run_for(15)
    assert len(host.site.undo_log.notes(f"base@{host.signer.public_key.hex()}")) == 1
    host.roll_back()
    assert host.disk() == before


def test_what_the_earlier_text_or_another_policy_asserts_stays():
    host = Lone(text("file = '/etc/app', key = 'c', value = '3'"))
    host.publish(text("file = '/etc/new', content = 'x'", name="other"))
    before = host.disk()
    host.publish(text("}, {".join(ASSERTIONS[each] for each in ("key", "new file"))))
    host.roll_back()
    assert host.disk() == before


def test_a_rollback_goes_one_step_and_a_withdrawal_none():
    host = Lone()
    host.publish(text(ASSERTIONS["key"]))
    before = host.disk()
    host.publish(text(ASSERTIONS["link"]))
    host.roll_back()
    assert host.disk() == before
    host.publish(text(ASSERTIONS["new file"]))
    host.send(host.signer.withdraw("base"))
    host.publish(ONE)
    assert host.contents("/etc/new") == ["x"]


def test_canaries_are_undone_in_turn_when_the_share_shrinks():
    host = Lone()
    before = host.disk()
    for kind in ("mode", "key", "removal"):
        host.publish(text(ASSERTIONS[kind]), Audience.of(None, "true"))
    host.send(host.signer.roll_out("base", 0))
    assert host.disk() == before


def test_a_host_that_missed_the_rollback_still_undoes():
    host = Lone()
    host.publish(text(ASSERTIONS["new file"]))
    host.signer.roll_back("base")
    host.publish(motd("three"))
    assert (host.contents(), host.contents("/etc/new")) == (["three"], [None])


@pytest.mark.parametrize("first_has_it", [False, True])
def test_on_change_runs_once_after_a_restore_and_until_it_succeeds(monkeypatch, first_has_it):
    ran, statuses = [], [0]

    def run(_, words, timeout_s):
        ran.append(host.contents("/etc/app"))
        return Exit(statuses[0], "no such unit")

    hook = ", on_change = 'reload'"
    host = Lone(text("file = '/etc/app', key = 'a', value = '1'" + hook * first_has_it))
    monkeypatch.setattr(type(host.site), "run", run)
    monkeypatch.setattr(type(host.site), "journal", {})
    host.site.grants[host.signer.public_key] = Grant(("/etc",), ("reload",))
    host.publish(text(ASSERTIONS["key"] + hook))
    statuses[0] = 1
    host.roll_back()
    assert host.status()[0].troubles[0].reason.endswith("exited with 1: no such unit")
    statuses[0], ran[:] = 0, []
    host.restart()
    host.fleet.run_for(10)
    assert (ran, host.status()[0].kept) == ([["a = 1\n"]], 1)
