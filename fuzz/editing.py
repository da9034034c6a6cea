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
}
_RECORDS = {
    "": b"\xef\xbb\xbf# c\na 1\nport\t2 # c\nz 3",
    "separator = ',' | fields = ['a', 'b'] | header = true |": b'a,b\r\n"port", "1,2"\r\nz,\r\n',
}
_CASES = [
    (content, f"format = '{format}' | key = 'port' | {within} | {change}")
    for format, (content, section) in _KEYS.items()
    for within in ("", f"section = '{section}'")
    for change in ("value = 1", "absent = true")
] + [
    (content, f"{syntax} record = {{1 = 'port'}} | {change}")
    for syntax, content in _RECORDS.items()
    for change in ("make = {2 = 1}", "absent = true", f"line = 'port{',' if syntax else ' '}1'")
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
    remaining = iter(after)
    assert all(byte in remaining for byte in _untouchable(before, "record" in policy.text))


def _untouchable(content: bytes, by_line: bool) -> bytes:
    """The lines that cannot be part of what is edited. A key's value may run over later ones."""
    kept = []
    for line in content.split(b"\n"):
        if NAME not in line.lower().replace(b'"', b""):
            kept.append(line)
        elif not by_line:
            break
    return b"".join(kept)
