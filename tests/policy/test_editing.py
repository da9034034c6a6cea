"""Edits of records and keys change what they assert, and no other byte."""

import pytest

from overlay.policy.converge.memory import MemoryFileSystem
from tests.support.operators import edited, keep

TFTP = "record = {1 = 'tftp'} | "
LINE = TFTP + "line = 'tftp 6900/udp'"
SORTED = " | position = 'sorted'"
PASSWD = "separator = ':' | fields = ['user', 'pw', 'shell'] | record = {user = 'bob'} | "
SERVER = "format = 'nginx' | key = 'listen' | section = ['http', 'server%s'] | "
NGINX = b"""http {
    # a { in a comment
    server { server_name a; listen 80; }
    server {
        server_name b;
        listen   80;  # plain
        log_format x '};'
            "${y}";
    }
}
"""
SSHD = b"#Port 22\npermitrootlogin  yes\n\nMatch User ann\n\tPermitRootLogin yes\n"
APACHE = b'<VirtualHost *:80>\n  ServerName a\n  <Directory "/w">\n  </Directory>\n</VirtualHost>\n'

CASES = [
    (b"# \xe9\r\ntftp\t69/udp # c\r\nz\x0c 1", LINE, b"# \xe9\r\ntftp 6900/udp\r\nz\x0c 1"),
    (b"\xef\xbb\xbftftp 1\nx 1\ntftp 2\n", LINE, b"\xef\xbb\xbftftp 6900/udp\nx 1\n"),
    (b"a 1\r\n#tftp 1\r\ntftpd", TFTP + "absent = true", b"a 1\r\n#tftp 1\r\ntftpd"),
    (b"a 1\r\nb 2", LINE, b"a 1\r\nb 2\r\ntftp 6900/udp\r\n"),
    (b"z 1\n# end\n", LINE + SORTED, b"z 1\n# end\ntftp 6900/udp\n"),
    (b"z 1\na 1\nu 1\n", LINE + SORTED, b"z 1\na 1\ntftp 6900/udp\nu 1\n"),
    (b"u 1\n", LINE, b"u 1\ntftp 6900/udp\n"),
    (b"z /a\n", "record = {2 = '/a/b'} | line = 'b /a/b'", b"z /a\nb /a/b\n"),
    (b"  skip\nz=0\n", "key = 'k' | value = 1" + SORTED, b"  skip\nk=1\nz=0\n"),
    (b"u 1", LINE + SORTED, b"tftp 6900/udp\nu 1"),
    (b"#! /bin/sh\nu 1\n", LINE + SORTED + " | comment = ''", b"#! /bin/sh\nu 1\ntftp 6900/udp\n"),
    (b"#!/bin/sh\nz=0\n", "key = 'k' | value = '$z'" + SORTED, b"#!/bin/sh\nz=0\nk=$z\n"),
    (b"a \\\nu\n", LINE + SORTED, b"a \\\nu\ntftp 6900/udp\n"),
    (b"a:\n  u\n", LINE + SORTED, b"a:\n  u\ntftp 6900/udp\n"),
    (b"a = 1\nb =\n  x\n", "key = 'k' | value = 1", b"a = 1\nb =\n  x\nk = 1\n"),
    (b"z=0\n", "key = 'k' | value = 1", b"z=0\nk=1\n"),
    (b"[z]\n", "section = 's' | key = 'k' | value = 1 | position = 'end'", b"[z]\n[s]\nk=1\n"),
    (b"a=0\n# on z\nz=0\n", "key = 'k' | value = 1" + SORTED, b"a=0\n# on z\nz=0\nk=1\n"),
    (
        b"Host *\n",
        "format = 'ssh' | section = 'Host a' | key = 'K' | value = 1",
        b"Host a\n    K 1\nHost *\n",
    ),
    (b" tftp\t\t69  x # c\ntftp 1\n", TFTP + "make = {2 = 7}", b" tftp\t\t7  x # c\ntftp 7\n"),
    (b"tftp 69 # c\n", TFTP + "make = {3 = 'x'}", b"tftp 69 x # c\n"),
    (b"", TFTP + "make = {2 = 7}", b"tftp 7\n"),
    (b"bob::\n", PASSWD + "make = {shell = '/bin/sh'}", b"bob::/bin/sh\n"),
    (b"bob:x:sh\n", PASSWD + "make = {pw = ''}", b"bob::sh\n"),
    (b"ann::\n", PASSWD + "make = {pw = 'x', shell = 'sh'}", b"ann::\nbob:x:sh\n"),
    (
        b'"a", "1,2", x\n',
        "separator = ',' | record = {1 = 'a'} | make = {3 = 'y'}",
        b'"a", "1,2", y\n',
    ),
    (
        b"n,v\n",
        "separator = ',' | header = true | record = {1 = 'a'} | line = 'a,1'",
        b"n,v\na,1\n",
    ),
    (b"a\t\tc\n", 'separator = "\\t" | record = {1 = "a"} | make = {2 = "b"}', b"a\tb\tc\n"),
    (
        b"k=0\n[s] ; c\r\n k\t=  0 ; why\r\n[t]\nk=0",
        "section = 's' | key = 'k' | value = 1",
        b"k=0\n[s] ; c\r\n k\t=  1 ; why\r\n[t]\nk=0",
    ),
    (
        b"[s]\na    = 0\n\n# t\n[t]\n",
        "section = 's' | key = 'k' | value = 1",
        b"[s]\na    = 0\nk = 1\n\n# t\n[t]\n",
    ),
    (b"[s]\na=0", "section = 't' | key = 'k' | value = ''", b"[s]\na=0\n[t]\nk=\n"),
    (
        b"[s]\nk=1\nk=2\n[s]\nk=3\n",
        "section = 's' | key = 'k' | value = 1",
        b"[s]\nk=1\n[s]\nk=1\n",
    ),
    (b"k = C:\\\nj = 1\n", "key = 'k' | value = 'c'", b"k = c\nj = 1\n"),
    (b"a = b \\", "key = 'k' | value = 1", b"a = b \\\n\nk = 1\n"),
    (
        b"A b \\\n",
        "format = 'apache' | section = 's' | key = 'K' | value = 1",
        b"A b \\\n\n<s>\n    K 1\n</s>\n",
    ),
    (b"k = #fff\n", "key = 'k' | value = '#000'", b"k = #000\n"),
    (b'k = "a ; b"\n', "key = 'k' | value = 'c # d'", b"k = c # d\n"),
    (b"k = a \\\n  b\nj = 1\n", "key = 'k' | value = 'c'", b"k = c\nj = 1\n"),
    (b"k =\n  a>=1\n  b>=2\nj = 1\n", "key = 'k' | absent = true", b"j = 1\n"),
    (
        SSHD,
        "format = 'ssh' | key = 'PermitRootLogin' | value = 'no'",
        SSHD.replace(b"  yes", b"  no"),
    ),
    (
        SSHD,
        "format = 'ssh' | key = 'Port' | value = 2",
        SSHD.replace(b"  yes\n", b"  yes\nPort 2\n"),
    ),
    (NGINX, SERVER % "" + "value = 81", NGINX.replace(b"80", b"81")),
    (NGINX, SERVER % "[server_name=b]" + "value = 81", NGINX.replace(b"  80", b"  81")),
    (NGINX, SERVER % "[server_name=a]" + "absent = true", NGINX.replace(b" listen 80;", b"")),
    (
        b"",
        "format = 'nginx' | section = ['a', 'b /'] | key = 'k' | value = ''",
        b"a {\n    b / {\n        k;\n    }\n}\n",
    ),
    (
        APACHE,
        "format = 'apache' | section = ['virtualhost *:80', 'Directory /w']"
        " | key = 'K' | value = 1",
        APACHE.replace(b'w">\n', b'w">\n      K 1\n'),
    ),
    (
        b"/l {\n\trotate 4\n\tdaily\n}\n",
        "format = 'braces' | section = '/l' | key = 'rotate' | value = 9",
        b"/l {\n\trotate 9\n\tdaily\n}\n",
    ),
]


@pytest.mark.parametrize(("before", "edit", "after"), CASES)
def test_edit(before, edit, after):
    assert edited(before, edit) == after


@pytest.mark.parametrize(
    ("content", "edit", "reason"),
    [
        (b"ann:x:sh\n", PASSWD + "make = {shell = 'sh'}", "no record"),
        (b"tftp 1 2\ntftp\n", TFTP + "make = {3 = 'x'}", "no field 2"),
        ("tftp 1\n".encode("utf-16"), LINE, "UTF-16"),
        (b"k=1\n  j=2\n", "key = 'k' | value = ''", "how other lines are read"),
        (b"a=1\n  k=2\n  skip\n", "key = 'k' | absent = true", "how other lines are read"),
        (b"a\nb \\\r", "format = 'apache' | section = 's' | key = 'k' | value = 1", "other lines"),
        (b"a {\n", "format = 'nginx' | key = 'k' | value = 1", "never closed"),
        (b"Port 22\n", "key = 'Port' | value = 1", "set `format`"),
        (b"Port 22\n", "key = 'Banner' | value = 1", "set `format`"),
        (b"", "section = 's[a=1]' | key = 'k' | value = 1", "no such section"),
    ],
)
def test_an_edit_that_fails_leaves_the_file_as_it_was(content, edit, reason):
    files = MemoryFileSystem({"/etc/f": content})
    (outcome,) = keep(files, f"file = '/etc/f' | {edit}").outcomes
    assert outcome.status == "failed" and reason in outcome.reason
    assert files.read("/etc/f", 99) == content


def test_only_a_template_is_filled():
    assert edited(b"", "content = '${HOME} {{x}} {{ name }}'") == b"${HOME} {{x}} {{ name }}"
    template = """template = true | content = '${HOME} {{ Name }}:{{cores}} {{ "{{" }}x}}'"""
    assert edited(b"", template) == b"${HOME} web1:8 {{x}}"
    assert edited(b"", TFTP + "template = true | make = {2 = '{{ site }}'}") == b"tftp lyon\n"


@pytest.mark.parametrize(
    ("edit", "site"),
    [
        ("content = '{{ site }}'", "a\nb"),
        ("content = '{{ rack }}'", "a"),
        (TFTP + "line = 'tftp {{ site }}'", "a b"),
        (PASSWD + "line = 'bob:{{ site }}:sh'", "a:0"),
        ("format = 'nginx' | key = 'k' | value = '{{ site }}'", "a; root /"),
    ],
)
def test_an_attribute_cannot_add_a_line_a_field_or_a_key(edit, site):
    files = MemoryFileSystem()
    report = keep(files, f"file = '/etc/f' | template = true | {edit}", attributes={"site": site})
    assert report.counts()["failed"] == 1 and not files.inspect("/etc/f")
