"""What each dialect makes of the constructs that its program has and others lack."""

import zlib

import pytest

from overlay.core.errors import InputError
from overlay.policy.consistency.check import conflicts
from overlay.policy.converge.memory import MemoryFileSystem
from overlay.policy.converge.passes import converge
from overlay.policy.dialects.catalog import KEY_FORMATS, RECORD_FORMATS, for_keys
from overlay.policy.fleet.release import Edition
from overlay.policy.fleet.texts import consistent_policy, signed_policy
from tests.support.operators import keep, policy, statuses

SSHD, DROP_IN = "/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d/a.conf"
INCLUDE = "Include sshd_config.d/*.conf\n"
UNIT, VENDOR = "/etc/systemd/system/a.service", "/usr/lib/systemd/system/a.service"
NGINX, ROTATE = "/etc/nginx/nginx.conf", "/etc/logrotate.d/a"
MYSQL, HAPROXY, DHCPD = "/etc/my.cnf", "/etc/haproxy/haproxy.cfg", "/etc/dhcp/dhcpd.conf"
GUARDED = "<IfModule a>\n<VirtualHost *>\nK 1\n</VirtualHost>\n</IfModule>\n"
BOB = "record = {1 = 'bob'} | "


def key(name, value=None, *section):
    wish = "absent = true" if value is None else f"value = '''{value}'''"
    return f"section = {list(section)} | key = '{name}' | {wish}"


def host(files):
    return MemoryFileSystem({path: text.encode() for path, text in files.items()})


def at(path, *edits):
    return [f"file = '{path}' | {edit}" for edit in edits]


@pytest.mark.parametrize(
    ("path", "format", "name"),
    [
        (SSHD, "ssh", "sshd"),
        ("/usr/local/etc/ssh/sshd_config", None, "sshd"),
        (SSHD, "ini", "sshd"),
        ("/srv/sshd.txt", "sshd", "sshd"),
        (HAPROXY, "braces", "haproxy"),
        (DHCPD, "nginx", "dhcpd"),
        ("/etc/logrotate.d/nginx.conf", None, "logrotate"),
        ("/etc/default/haproxy", None, "shell"),
        ("/srv/a.git/config", "ini", "git"),
        ("/etc/supervisor/conf.d/nginx.conf", None, "ini"),
        ("/etc/fail2ban/nginx.conf", "ini", "ini"),
        ("/etc/sudoers", None, "ini"),
    ],
)
def test_a_dialect_is_chosen_by_format_and_by_path(path, format, name):
    assert for_keys(path, format, None).name == name


@pytest.mark.parametrize(
    ("path", "before", "edits", "after"),
    [
        (
            "/etc/sysctl.conf",
            "-net/ipv4/ip_forward = 0 # c\n",
            [key("net.ipv4.ip_forward", 1)],
            "-net/ipv4/ip_forward = 1\n",
        ),
        (UNIT, "[S]\nK=yes # c\n", [key("K", "yes", "S")], "[S]\nK=yes\n"),
        (UNIT, "[S]\nK\n", [key("K", "", "S")], "[S]\nK=\n"),
        (UNIT, "[S]\nK=a\n  J=b\n", [key("J", "c", "S")], "[S]\nK=a\n  J=c\n"),
        (UNIT, "[S]\nExecStart=\n", [key("ExecStart", "a", "S")], "[S]\nExecStart=\nExecStart=a\n"),
        (MYSQL, "[m]\nskip-a = 0 # c\n", [key("skip_a", "", "m")], "[m]\nskip-a\n"),
        (MYSQL, "[m]\nskip-a# c\n", [key("a", 1, "m")], "[m]\na=1 # c\n"),
        (MYSQL, "[m]\n!include /x\n", [key("a", 1, "m")], "[m]\n!include /x\na=1\n"),
        (ROTATE, "/a {\n nocompress\n}\n", [key("compress", None, "/a")], None),
        (ROTATE, "/b /a {\n daily\n}\n", [key("size", 9, "/a /b")], "/b /a {\n size 9\n}\n"),
        (ROTATE, "/a {\n prerotate\n  x\n endscript\n}", [key("prerotate", None, "/a")], "/a {\n}"),
        (ROTATE, "# a\n/a {\n}\nsu a\n", [key("compress", "")], "compress\n# a\n/a {\n}\nsu a\n"),
        (
            DHCPD,
            "not authoritative;\noption a 1;\noption b 1;\n",
            [key("authoritative", ""), key("option b", 2)],
            "authoritative;\noption a 1;\noption b 2;\n",
        ),
        (
            NGINX,
            "add_header A 1;\nadd_header B 1;\nset $a 1;\nset $b 1;\n",
            [key("add_header", "B 2"), key("add_header", "C 3"), key("set")],
            "add_header A 1;\nadd_header B 2;\nadd_header C 3;\n",
        ),
        (NGINX, "a {}\nb 1;\n", [key("load_module", "m")], "load_module m;\na {}\nb 1;\n"),
        (
            "/etc/apache2/apache2.conf",
            "Define A 1\nUser ${B}\n",
            [key("Define", "B 2"), key("Define A")],
            "Define B 2\nUser ${B}\n",
        ),
        (
            HAPROXY,
            "backend b\n deny if bad\n",
            [key("acl", "bad src ::1", "backend b"), key("mode", "http", "defaults")],
            "defaults\n    mode http\nbackend b\n acl bad src ::1\n deny if bad\n",
        ),
        (
            "/etc/default/a",
            "export K='x\nJ=y' # c\n",
            [key("K", 1), key("A", "$B"), key("B", "${C}"), key("C", '"a b"')],
            'export K=1 # c\nC="a b"\nB=${C}\nA=$B\n',
        ),
        (
            "/etc/keepalived/keepalived.conf",
            "a b\n{\n k 1 ! c\n}\n",
            [key("k", 2, "a b")],
            "a b\n{\n k 2 ! c\n}\n",
        ),
        ("/etc/default/a", "K=1\nexport K\n", [key("K", 2)], "K=2\nexport K\n"),
        ("/etc/default/a", "K=1\nexport K=2\n", [key("K", 1)], "export K=1\n"),
        (
            SSHD,
            "AllowUsers a\nMatch User b\nAllowUsers b",
            [key("AllowUsers", "b", "Match User b")],
            None,
        ),
        ("/f", "Match all\nA 1\n", ["format = 'ssh' | " + key("A", 2)], "Match all\nA 2\n"),
        (NGINX, "return 200 '$a';\n", [key("set", "$a 1")], "set $a 1;\nreturn 200 '$a';\n"),
        (SSHD, "KeepAlive no\n", [key("TCPKeepAlive", "no")], None),
        (SSHD, "A 1\nMatch all\nA 1\n", [key("A")], "Match all\n"),
        (MYSQL, "[m]\nlog-bin = /a\n", [key("skip-log-bin", "", "m")], "[m]\nskip-log-bin\n"),
        (ROTATE, "/* {\n}\n", [key("su", "a", "/b/c")], "/* {\n}\n/b/c {\n    su a\n}\n"),
        (
            HAPROXY,
            "backend b\n server a\n",
            [key("default-server", "check", "backend b")],
            "backend b\n default-server check\n server a\n",
        ),
        ("/etc/tmpfiles.d/nginx.conf", "d /a\n", [BOB + "line = 'bob'"], "d /a\nbob\n"),
        ("/etc/pam.d/a", "bob a \\\n b\nann\n", [BOB + "absent = true"], "ann\n"),
        ("/etc/pam.d/a", "bob a \\\n b\n", [BOB + "make = {3 = 'c'}"], "bob a \\\n c\n"),
        (SSHD, "Port 1\n", ["record = {1 = 'Port', 2 = 2} | line = 'Port 2'"], "Port 1\nPort 2\n"),
    ],
)
def test_an_edit_is_written_as_its_program_reads_it(path, before, edits, after):
    for order in (edits, edits[::-1]):
        files = host({path: before})
        report = keep(files, *at(path, *order))
        assert not report.counts()["failed"], report.outcomes
        assert files.read(path, 999).decode() == (after or before)
        assert set(statuses(keep(files, *at(path, *order)))) == {"kept"}


@pytest.mark.parametrize(
    ("files", "edit", "cause"),
    [
        ({SSHD: INCLUDE + "A no\n", DROP_IN: "a yes\n"}, key("A", "no"), f"{DROP_IN} overrides"),
        ({SSHD: INCLUDE, DROP_IN: "A yes\n"}, key("A"), f"{DROP_IN} still sets"),
        ({DROP_IN: "", SSHD: "Port 22\n" + INCLUDE}, key("Port", 2), "add up"),
        ({DROP_IN: "", SSHD: ""}, key("A", "no"), "never reads it"),
        ({SSHD: "Include sshd_config\n"}, key("A", "no"), "circle"),
        ({SSHD: INCLUDE, DROP_IN: "A yes\n"}, "record = {1 = 'A'} | line = 'A no'", "overrides"),
        ({SSHD: "Match User a\n"}, "record = {1 = 'A'} | line = 'A no'", "has sections"),
        ({SSHD: "Match User a\nA no\n"}, "record = {1 = 'A'} | line = 'A no'", "only there"),
        ({VENDOR: "", UNIT: ""}, key("K", 1, "S"), "never reads it"),
        ({UNIT: "", f"{VENDOR}.d/z.conf": "[S]\nK=2\n"}, key("K", 1, "S"), "overrides"),
        ({UNIT: "", f"{UNIT}.d/z.conf": "[S]\nK=2\n"}, key("K", None, "S"), "still sets"),
        ({"/etc/sysctl.d/1.conf": "", "/etc/sysctl.conf": "a/b=0"}, key("a.b", 1), "overrides"),
        (
            {
                "/etc/systemd/system/a.service.d/a.conf": "",
                f"{VENDOR}.d/b.conf": "[S]\nK=2\n",
                "/etc/systemd/system/service.d/b.conf": "",
            },
            key("K", 1, "S"),
            "overrides",
        ),
        ({"/etc/keepalived.conf": "k 1\nincludea b", "/etc/b": "k 2"}, key("k", 1), "overrides"),
        (
            {f"{MYSQL}.d/a": "", MYSQL: f"!include {MYSQL}.d/a\n[m]\nk"},
            key("k", None, "m"),
            "still",
        ),
        ({"/etc/sysctl.d/1": ""}, key("a.b", 1), "never reads it"),
        ({"/etc/default/grub": "", "/etc/default/grub.d/a.cfg": "K=0"}, key("K", 1), "overrides"),
        ({"/etc/default/a": "if a; then\nK=1\nfi\n"}, key("K", 1), "line 1 is not"),
        ({"/etc/default/a": ""}, key("K", "a b"), "not one whole value"),
        ({"/etc/postgresql.conf": "\r"}, key("k", 1), "line 1 is not"),
        ({"/etc/gitconfig": "[a] k = 1\n"}, key("k", 2, "a"), "not understood"),
        ({"/etc/gitconfig": "[include]\npath = ~/a\n"}, key("k", 2, "a"), "cannot be followed"),
        ({"/etc/gitconfig": ""}, key("k", 2, "a b"), "read back"),
        ({MYSQL: "[m]\nk = a\n"}, key("k", "", "m"), "bare key"),
        ({NGINX: "a_by_lua_block { x; }"}, key("k", 1), "not understood"),
        ({NGINX: "include a;", "/etc/nginx/a": "}"}, key("k", 1), "also reads /etc/nginx/a"),
        ({NGINX: "include a;", "/etc/nginx/a": "s {}"}, key("k", 1, "s"), "such a section in"),
        ({NGINX: "access_log a;\nlog_format f x;"}, key("access_log", "a f"), "before any"),
        ({NGINX: "http {}"}, BOB + "line = 'bob 1;'", "has sections"),
        ({MYSQL: "[mysql]\n[client]\nk=1"}, key("k", 2, "mysql"), "'client' in this file"),
        ({"/a/postgresql.conf": "", "/a/postgresql.auto.conf": "k=1"}, key("k", 2), "overrides"),
        ({"/etc/httpd.conf": GUARDED}, key("K", 2, "VirtualHost *"), "under a condition"),
        ({"/etc/httpd.conf": GUARDED}, key("K", None, "VirtualHost *[K=1]"), "still sets"),
        (
            {"/etc/sudoers": "@include a", "/etc/a": "Cmnd_Alias A = /a"},
            "record = {2 = 'A'} | line = 'Cmnd_Alias A = /b'",
            "such a record too",
        ),
        ({HAPROXY: "global\n.if 1\n.endif\n"}, key("k", 1, "global"), "not understood"),
        ({ROTATE: "/a /b {\n}\n"}, key("rotate", None, "/a"), "already covers"),
        ({ROTATE: "/a {\n}\n"}, "format = 'braces' | " + key("postrotate", "x", "/a"), "a value"),
        ({"/f": "global\n k 1\n"}, "format = 'braces' | " + key("k", 2, "global"), "understood"),
        ({"/f": "a {\npostrotate\nendscript\n}"}, "format = 'braces' | " + key("k"), "understood"),
        ({"/f": "[a]\nMax-Size = 1\n"}, key("max_size", 2, "a"), "may be the same key"),
        ({"/f": "!includedir /a\n"}, key("k", 2), "not understood"),
        ({"/f": "bob a \\\n b\n"}, BOB + "absent = true", "backslash"),
        ({"/f": "ann \\\n bob\n"}, BOB + "absent = true", "backslash"),
        ({"/f": "ann \\\n"}, BOB + "line = 'bob'", "backslash"),
        ({"/etc/iptables/rules.v4": "*nat\nCOMMIT\n# c\n"}, BOB + "line = 'bob'", "COMMIT"),
    ],
)
def test_an_edit_that_its_program_would_not_heed_fails_and_changes_nothing(files, edit, cause):
    disk = host(files)
    before = dict(disk.states)
    (outcome,) = keep(disk, *at(next(iter(files)), edit)).outcomes
    assert outcome.status == "failed" and cause in outcome.reason
    assert disk.states == before


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        (at(SSHD, key("Port")) + at(DROP_IN, key("Port")), ["repaired"] * 2),
        (at(SSHD, key("Port", 3)) + at(DROP_IN, key("Port", 3)), ["repaired"] * 2),
        (at(SSHD, key("Port", 3)) + at(DROP_IN, "absent = true"), ["repaired"] * 2),
        (at(SSHD, key("A", 1)) + at(DROP_IN, "content = 'A 2'"), ["failed", "repaired"]),
        (at(SSHD, key("A", 1)) + at(DROP_IN, key("A", 2)), ["failed", "repaired"]),
        (at(SSHD, key("Port", 3), key("A", 1)), ["failed", "repaired"]),
        (at(SSHD, key("B", 1)) + at(DROP_IN, key("B")), ["repaired"] * 2),
    ],
)
@pytest.mark.parametrize("dry_run", [False, True])
def test_edits_are_judged_by_what_the_whole_run_leaves(tables, expected, dry_run):
    report = keep(
        host({SSHD: INCLUDE + "Port 1\n", DROP_IN: "Port 2\nB 2\n"}), *tables, dry_run=dry_run
    )
    assert statuses(report) == expected
    repaired = {each.assertion.operator.path for each in report.outcomes if each[1] == "repaired"}
    assert {change.path for change in report.changes} == repaired


def test_an_edit_that_fails_only_beside_another_new_line_is_taken_back():
    files = host({"/f": ""})
    report = keep(files, *at("/f", key("A-b", 1), key("A/b", 2), key("a-B", 3)))
    written = files.read("/f", 99).count(b"=")
    assert written == statuses(report).count("repaired") < 3


def test_a_drop_in_may_override_a_weaker_file_and_return_to_it():
    files, drop_in = host({VENDOR: "[S]\nK=0\n", f"{UNIT}.d/a.conf": ""}), f"{UNIT}.d/a.conf"
    for value in (1, None):
        assert statuses(keep(files, *at(drop_in, key("K", value, "S")))) == ["repaired"]


@pytest.mark.parametrize(
    ("path", "one", "other", "conflict"),
    [
        ("/etc/gitconfig", key("fileMode", 1, "core"), key("filemode", 0, "CORE"), True),
        (ROTATE, key("daily", ""), key("weekly", ""), True),
        (ROTATE, key("daily"), key("weekly", ""), False),
        (HAPROXY, key("timeout", "a 1", "global"), key("timeout b", 2, "global"), False),
        (HAPROXY, key("timeout", "a 1", "global"), key("timeout a", None, "global"), True),
        (UNIT, key("A", 1, "S"), key("B", 1, "S") + " | separator = ' = '", False),
    ],
)
def test_the_checker_knows_which_keys_are_one(path, one, other, conflict):
    assert bool(conflicts([policy(*at(path, one, other))])) == conflict


def test_a_value_that_only_the_paths_dialect_forbids_spoils_no_other_assertion():
    tables = at("/etc/postgresql.conf", key("a", "x y"), key("b", 1), key("c", 1, "s"))
    assert statuses(keep(host({}), *tables)) == ["failed", "repaired", "failed"]


def test_a_signed_policy_loads_though_it_could_no_longer_be_published():
    tables = at(ROTATE, key("daily", ""), key("size", 1), key("su", "a"), key("postrotate", "a"))
    text = policy(*tables).text
    with pytest.raises(InputError, match=r"line \d+ .*'postrotate' cannot be given a value"):
        consistent_policy(text, "p.toml")
    text += f"[[ensure]] | file = '/f' | format = 'bind' | {key('k', '/*')}".replace(" | ", "\n")
    edition, pieces = Edition(1, (bytes(32),)), (zlib.compress(text.encode()),)
    report = converge([signed_policy((bytes(32), "p"), edition, pieces)], host({ROTATE: ""}), {})
    assert statuses(report) == ["unsettled", "unsettled", "repaired", "failed", "failed"]


def test_the_manual_names_every_format(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/reference/configuration/dialects.md").read_text()
    assert not [name for name in {*KEY_FORMATS, *RECORD_FORMATS} if f"`{name}`" not in manual]
