"""An edit of any file fails and changes nothing, or holds at once and keeps the other bytes.

The first byte of an input chooses the edit, and the rest is the file.
"""

from overlay.policy.converge.memory import MemoryFileSystem
from overlay.policy.converge.passes import converge
from overlay.policy.reader import parse_policy

PATH = "/etc/f"
NAME = b"port"
"""Every edit is of the key or the record with this name."""

_BLOCKS = b"a 1; # c\ns {\n  b { port 'x;'; }\n  port  2;\n};\n"
_KEYS = {
    "ini": (b"a=1\n[s] ; c\r\n port = 2 ; c\nb = \\\n  x\n[t]\n", "s"),
    "ssh": (b"A 1\nHost s\n\tPort=2\n# c\nMatch all\n", "Host s"),
    "apache": (b"A 1\n<s>\n  port 2\n</s>\n", "s"),
    "braces": (b"a 1\ns {\n\tport 2 # c\n}\n", "s"),
    "nginx": (_BLOCKS, "s"),
    "bind": (b"/* c */\n" + _BLOCKS, "s"),
    "dhcpd": (_BLOCKS, "s"),
    "systemd": (b"[s]\nport=\nport=2 \\\n# c\n x\n[t]\n", "s"),
    "git": (b'[S] ; c\n\tPort = "2;" # c\n\tb\n[s "t"]\n', "s"),
    "mysql": (b"[s]\nloose_port = 2#c\nb\n!include /x\n", "s"),
    "samba": (b"a=1\n[S]\n port = 2 \\\n x\n[global]\n", "s"),
    "postgresql": (b"a 1\nPort = '2#' # c\ninclude 'x'\n", ""),
    "sysctl": (b"a/b=1\n-port = 2\n", ""),
    "shell": (b"a='1\n'\nexport port=\"$a\" # c\n", ""),
    "grub": (b'a=1\nport="$a 2" # c\n', ""),
    "sshd": (b"Include x\nPort=2\nMatch=all\n\tport 3\n", ""),
    "keepalived": (b"a 1\ns\n{\n\tport 2 ! c\n}\n", "s"),
    "logrotate": (b"a\n/s\n{\n\tprerotate\n}\n\tendscript\n\tport=2\n}\n", "/s"),
    "haproxy": (b"global\n\tport 2#c\nbackend b\n\tno option x\n", "global"),
}
_RECORDS = {
    "format = 'sudoers' |": b"#include x\na \\\n 1\nport \\\n 2\n",
    "": b"\xef\xbb\xbf# c\na 1\nport\t2 # c\nz 3",
    "separator = ',' | fields = ['a', 'b'] | header = true |": b'a,b\r\n"port", "1,2"\r\nz,\r\n',
}
_CASES = [
    (content, f"format = '{format}' | key = 'port' | {within} | {change}")
    for format, (content, section) in _KEYS.items()
    for within in ("", f"section = '{section}'")[: 1 + bool(section)]
    for change in ("value = 1", "absent = true")
] + [
    (content, f"{syntax} record = {{1 = 'port'}} | {change}")
    for syntax, content in _RECORDS.items()
    for change in (
        "make = {2 = 1}",
        "absent = true",
        f"line = 'port{',' if ',' in syntax else ' '}1'",
    )
]
POLICIES = [
    parse_policy(f"name = 'p' | [[ensure]] | file = '{PATH}' | {edit}".replace("|", "\n"), "p")
    for _, edit in _CASES
]
SEEDS = [bytes([number]) + content for number, (content, _) in enumerate(_CASES)]
WORDS = b'\\\n\\\r\\\x0c\\\t\\ "" ${a} // \xff \xc2\xa0'


def check(data: bytes) -> None:
    if not data:
        return
    policy, before = POLICIES[data[0] % len(POLICIES)], data[1:]
    files = MemoryFileSystem({PATH: before})
    (first,) = converge([policy], files, {}).outcomes
    after = files.states[PATH].content
    assert first.status != "unsettled"
    if first.status != "repaired":
        assert after == before
        return
    (second,) = converge([policy], files, {}).outcomes
    assert second.status == "kept" and files.states[PATH].content == after
    remaining, by_line = iter(after), "record" in policy.text and "sudoers" not in policy.text
    assert all(byte in remaining for byte in _untouchable(before, by_line))


def _untouchable(content: bytes, by_line: bool) -> bytes:
    """The lines that cannot be part of what is edited. A key's value may run over later ones."""
    kept = []
    for line in content.split(b"\n"):
        if NAME not in b"".join(line.lower().replace(b'"', b"").split()) and b"\\" not in line:
            kept.append(line)
        elif not by_line:
            break
    return b"".join(kept)
