"""Reading policies, checking them, and passes to the fixed point."""

from contextlib import closing
from itertools import permutations

import pytest

from overlay.core.errors import Conflict, InputError
from overlay.host.policy.disk import Disk
from overlay.policy.consistency import check
from overlay.policy.consistency.check import conflicts, require_consistent
from overlay.policy.converge.memory import MemoryFileSystem
from overlay.policy.converge.passes import converge
from overlay.policy.reader import parse_policy
from overlay.policy.system import Access, Exit, Grant
from tests.support.operators import HOST, keep, policy, snapshot, statuses

FILE = "file = '/etc/f' | "
SERVICE = "command = 'web' | probe = 'is-up web' | repair = ['start', 'web']"


@pytest.mark.parametrize(
    ("assertion", "message"),
    [
        (FILE + "mode = 'u+X'", r"line 5: mode: 'u\+X' is stateful.*0644"),
        (FILE + "mode = 644", "octal or decimal"),
        (FILE + "append = 'x'", "line 5: append: this form is stateful"),
        (FILE + "contnet = 'x'", "did you mean 'content'"),
        ("path = '/etc/f'", "name it with `file`"),
        (FILE + "template = true | content = '{{ a or b }}'", "not an attribute's name"),
        (FILE + "key = 'a' | value = 1 | position = 'top'", "position: 'top' is not known"),
        (FILE + "line = 'x'", "say what this edits"),
        (FILE + "absent = true | content = ''", "line 6: content: an absent file"),
        (FILE + "record = {1 = 'a'} | line = 'b 1'", "would add it again"),
        (FILE + 'record = {1 = "a"} | line = "a\\nb"', "one line"),
        (FILE + "record = {1 = 'a'} | make = {1 = 'b'}", "stateful"),
        (FILE + "record = {0 = 'a'} | absent = true", "count from 1"),
        (FILE + "record = {1 = 'a'} | make = {2 = 'b c'}", "not one field"),
        (FILE + "record = {1 = 'a'} | absent = false", "exactly one of"),
        (FILE + "key = 'a=b' | value = 1", "key: in ini format"),
        (FILE + "format = 'nginx' | key = 'a' | value = '1; b 2'", "value: in nginx format"),
        (FILE + "key = 'a' | value = 'b \\'", "value: in ini format"),
        (FILE + "where = 'cores = 1'", "line 5: where: bad expression"),
        ("file = 'etc/f'", "not an absolute path"),
        ("file = '/{{ name }}' | template = true", "cannot use attributes"),
        ("attribute = 'a' | value = 2 | where = 'a == 1'", "there before"),
        ("command = 'c' | probe = 'a && b' | repair = 'c'", "no shell"),
        ("file = ", "not valid TOML.*line 4"),
    ],
)
def test_a_fault_is_named_with_its_place(assertion, message):
    with pytest.raises(InputError, match=f"^p.toml: .*{message}"):
        policy(assertion)


def test_places_skip_headers_within_text_and_paths_start_at_the_base():
    text = 'name = "p" # it\'s\n[[ensure]]\nfile = "a"\n'
    text += 'content = """\n[[ensure]]\n"""\n[[ensure]]\nfile = "../b"'
    first, second = parse_policy(text, "p.toml", "/srv/x").assertions
    assert str(first) == "p.toml: line 2 (file /srv/x/a)"
    assert str(second) == "p.toml: line 7 (file /srv/b)"


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [
        ('site == "a"', 'site == "b"', False),
        ('site in ("a", "b")', 'site not in ("a", "b")', False),
        ('site in ("a", "b")', 'site != "a"', True),
        ("cores < 8", "cores >= 8", False),
        ("cores <= 8", "cores >= 8", True),
        ("cores > 8", "cores < 9", True),
        ("not cores < 8", "not cores >= 8", True),
        ("gpus > 0 or cores > 8", "not gpus > 0 and cores < 4", False),
        ('site == "a"', "cores == 8", True),
    ],
)
def test_policies_conflict_only_if_a_host_could_have_both(one, other, overlap):
    p = policy(FILE + "content = 'p'", where=one)
    q = policy("file = '/etc//x/../f' | content = 'q'", name="q", where=other)
    message = "p.toml: line 3 (file /etc/f) conflicts with q.toml: line 3 (file /etc/f): "
    assert [str(found)[: len(message)] for found in conflicts([p, q])] == [message] * overlap


def test_attributes_owners_and_commands_conflict():
    roles = "attribute = 'role' | by_host = {a = 'web'}"
    pinned = "attribute = 'role' | value = 'web' | where = 'name == \"%s\"'"
    require_consistent(policy(roles, pinned % "a"))
    for pair in [
        (roles, pinned % "b"),
        (FILE + "owner = 1 | key = 'a' | value = 1", FILE + "owner = 2 | key = 'b' | value = 1"),
        (FILE + "key = 'a' | value = 1", FILE + "record = {1 = 'b'} | absent = true"),
        (SERVICE, SERVICE.replace("start", "stop")),
        ("link = '/etc/f' | target = 'd'", "file = '/etc/f/g'"),
    ]:
        with pytest.raises(Conflict, match="conflicts with itself"):
            require_consistent(policy(*pair))


def test_only_edits_that_add_must_agree_on_position():
    removal = FILE + "key = 'a' | absent = true"
    at_end = FILE + "key = 'b' | value = 1 | position = 'end'"
    assert not conflicts([policy(removal, at_end)])
    silent = FILE + "key = 'c' | value = 1"
    in_order = FILE + "key = 'd' | value = 1 | position = 'sorted'"
    assert not conflicts([policy(silent, in_order)]) and not conflicts([policy(silent, at_end)])
    (found,) = conflicts([policy(removal, silent, in_order, at_end)])
    assert "position" in found.reason


def test_the_checker_compares_only_assertions_that_could_meet(monkeypatch):
    forms = [
        FILE + "record = {1 = 'n%d'} | make = {2 = 'x'}",
        "file = '/etc/g' | key = 'k%d' | value = 1",
        "file = '/etc/d/%d'",
        "attribute = 'role' | value = 1 | where = 'name == \"n%d\"'",
    ]
    monkeypatch.setattr(check, "PAIRS_MAX", 200)
    assert not conflicts(
        [policy("directory = '/etc/d'", *(f % n for f in forms for n in range(100)))]
    )


def test_preconditions_need_no_order():
    chain = [
        "file = '/etc/a' | needs = '/etc/b' | template = true | content = '{{ role }}'",
        "file = '/etc/b' | needs = '/etc/d/e/c' | where = 'role == \"web\"'",
        "file = '/etc/d/e/c' | owner = 'nobody'",
        "directory = '/etc/d/e'",
    ]
    for order in permutations(chain):
        files = MemoryFileSystem()
        report = keep(files, *order, "attribute = 'role' | by_host = {web1 = 'web'}")
        assert statuses(report) == ["repaired"] * 5 and report.passes <= 6
        assert files.read("/etc/a", 9) == b"web" and report.attributes == {"role": "web"}
        assert files.inspect("/etc/d/e/c").access.uid == 65534


def test_a_chain_of_needs_takes_one_pass_however_long():
    links = [f"file = '/etc/c{n}' | needs = '/etc/c{n + 1}'" for n in range(30)]
    report = keep(MemoryFileSystem(), *links, "file = '/etc/c30'")
    assert statuses(report) == ["repaired"] * 31 and report.passes == 2


def test_ranges_that_do_not_overlap_are_never_compared(monkeypatch):
    monkeypatch.setattr(check, "PAIRS_MAX", 5)
    steps = [f"{FILE}content = '{n}' | where = 'a >= {n} and a < {n + 1}'" for n in range(30)]
    assert not conflicts([policy(*steps)])
    touching = FILE + "content = 'x' | where = 'a <= 0'"
    assert len(conflicts([policy(*steps, touching)])) == 1


def test_a_failure_does_not_stop_the_others():
    files = MemoryFileSystem({"/etc/f": b"old"})
    report = keep(
        files,
        FILE + "content = 'x' | owner = 'ann'",
        "file = '/etc/f/g'",
        "file = '/etc/no/g'",
        "file = '/etc/h'",
    )
    assert statuses(report) == ["failed"] * 3 + ["repaired"]
    assert files.read("/etc/f", 9) == b"old"


def test_a_change_of_owner_that_is_denied_does_not_stop_edits():
    class Unprivileged(MemoryFileSystem):
        def write(self, path, content, access):
            if access.uid:
                raise PermissionError
            super().write(path, content, access)

    files = Unprivileged({"/etc/f": b""})
    report = keep(files, FILE + "owner = 1 | key = 'j' | value = 1", FILE + "key = 'k' | value = 1")
    assert statuses(report) == ["failed", "repaired"] and files.read("/etc/f", 9) == b"k=1\n"


def test_a_setuid_file_changes_hands_only_with_its_mode():
    files = MemoryFileSystem()
    files.write("/etc/f", b"", Access(0o4755, 1000))
    assert statuses(keep(files, FILE + "owner = 'root'")) == ["failed"]
    assert statuses(keep(files, FILE + "owner = 'root' | mode = '0755'")) == ["repaired"]


def test_assertions_that_undo_each_other_are_named_and_not_applied():
    files = MemoryFileSystem({"/etc/f": b"k=0\n"})
    p = policy(FILE + "key = 'k' | value = 1", FILE + "key = 'm' | value = 1")
    report = converge([p, policy(FILE + "key = 'k' | value = 2", name="q")], files, HOST)
    assert statuses(report) == ["unsettled", "repaired", "unsettled"]
    assert "q.toml: line 3" in report.outcomes[0].reason
    assert files.read("/etc/f", 99) == b"k=0\nm=1\n"


class Service:
    """Starts only if it is configured, and may then spoil its configuration."""

    def __init__(self, files, spoils=False):
        self.files, self.spoils, self.starts, self.is_up = files, spoils, 0, False

    def __call__(self, arguments, timeout_s):
        if arguments[0] == "start":
            self.starts += 1
            self.is_up = bool(self.files.inspect("/etc/f"))
            return Exit(not self.is_up, "no configuration")
        is_up = self.is_up
        if self.spoils and is_up:
            self.is_up = False
            self.files.put("/etc/f", b"spoiled")
        return Exit(not is_up)


def test_a_repair_runs_only_if_allowed_and_needed():
    service = Service(files := MemoryFileSystem())
    only_probe = {"p": Grant(commands=("is-up",))}
    assert statuses(keep(files, SERVICE, run=service, grants=only_probe)) == ["refused"]
    assert keep(files, SERVICE, run=service, dry_run=True).diff() == "run: start web\n"
    assert service.starts == 0
    assert "no configuration" in keep(files, SERVICE, run=service).outcomes[0].reason
    assert statuses(keep(files, SERVICE, "file = '/etc/f'", run=service)) == ["repaired"] * 2
    assert statuses(keep(files, SERVICE, run=service)) == ["kept"] and service.starts == 2


def test_passes_stop_at_the_maelstrom_bound():
    service = Service(files := MemoryFileSystem(), spoils=True)
    report = keep(files, SERVICE, FILE + "content = 'x'", run=service)
    assert statuses(report) == ["unsettled"] * 2 and report.passes == 3


@pytest.mark.parametrize(
    "assertion",
    [
        "file = '/srv/app/../x'",
        "file = '/srv/apple'",
        "file = '/srv/app/out/f' | content = 'x'",
        "file = '/srv/app/out/f' | absent = true",
        "directory = '/srv/app/out' | mode = '0777'",
        "link = '/srv/app/new' | target = '../../etc'",
        "directory = '/opt/a/b'",
    ],
)
def test_nothing_leads_out_of_a_grant(assertion):
    files = MemoryFileSystem({"/srv/app/f": b"", "/etc/f": b""})
    files.make_link("/srv/app/out", "../../etc", Access(0o777))
    report = keep(files, assertion, grants={"p": Grant(("/srv/app", "/opt/a/b"))})
    assert statuses(report) == ["refused"] and not report.changes


def test_a_link_is_followed_unless_a_user_aimed_it_at_the_file_of_another():
    files = MemoryFileSystem({"/etc/real": b"old"})
    files.make_link("/etc/f", "real", Access(0o777, 1000))
    assert statuses(keep(files, FILE + "content = 'new'")) == ["failed"]
    files.make_link("/etc/f", "real", Access(0o777))
    keep(files, FILE + "content = 'new'")
    assert snapshot(files) == {"/etc/f": "real", "/etc/real": (0o644, b"new")}


def test_a_dry_run_shows_what_a_real_run_then_does(tmp_path):
    (tmp_path / "etc/old").mkdir(parents=True)
    (tmp_path / "etc/old/f").touch()
    (tmp_path / "etc/f").write_bytes(b"k=0\n\x1b\xff\n")
    assertions = [
        FILE + "key = 'k' | value = 1 | mode = '0600'",
        "file = '/etc/d/e/g' | content = 'x'",
        "directory = '/etc/d/e'",
        "link = '/etc/l' | target = 'd'",
        "directory = '/etc/old' | absent = true",
        "file = '/etc/old/f' | absent = true",
    ]
    with closing(Disk(root=tmp_path)) as disk:
        before, dry = snapshot(disk), keep(disk, *assertions, dry_run=True)
        assert snapshot(disk) == before
        assert dry == keep(disk, *assertions) and statuses(dry) == ["repaired"] * 6
        assert statuses(keep(disk, *assertions)) == ["kept"] * 6
    assert "-k=0\n+k=1\n \\x1b\\xff\n" in dry.diff()
