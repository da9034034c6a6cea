"""A policy is refused in printable words, or, if it has no conflict, converges in one run."""

from fuzz.reading import attempt
from overlay.policy.consistency.check import conflicts
from overlay.policy.converge.memory import MemoryFileSystem
from overlay.policy.converge.passes import converge
from overlay.policy.reader import parse_policy

_ASSERTIONS = [
    'file = "/etc/d/f" | content = "{{ site }}" | template = true | mode = "0644"',
    'directory = "/etc/d" | owner = "daemon" | group = 0 | where = "cores > 1"',
    'link = "/etc/l" | target = "d" | needs = ["/etc/d"]',
    'file = "/etc/l/f" | absent = true',
    'file = "/etc/r" | record = { 1 = "a" } | line = "a 2" | position = "end"',
    'file = "/etc/r" | record = { 1 = "b" } | make = { 2 = "x" } | comment = "#"',
    'file = "/etc/p" | separator = ":" | fields = ["a", "b"] | record = { a = 1 } | make = {b = 2}',
    'file = "/etc/i" | section = "s" | key = "k" | value = "v"',
    'file = "/etc/n" | format = "nginx" | section = ["a", "b[k=1]"] | key = "j" | value = 1',
    'file = "/etc/i" | key = "a" | value = 1 | validate = "c {}" | on_change = ["c", "reload"]',
    'file = "/etc/ssh/sshd_config" | key = "Port" | value = 2 | position = "sorted"',
    'attribute = "tier" | by_host = { web1 = "x" } | value = 1.5',
    'command = "c" | probe = "a b" | repair = ["c"] | timeout = "1m"',
]
_TABLES = ["[[ensure]]\n" + each.replace(" | ", "\n") + "\n" for each in _ASSERTIONS]
SEEDS = [f'name = "p"\n{"".join(_TABLES[at : at + 2])}'.encode() for at in range(len(_TABLES))]
WORDS = rb"""header false inf nan "" " " "\u0000" "\u001b" "\t" "\n" "\\" "\u00a0" "\u2028" "/" ".."
"ssh" "sshd" "systemd" "shell" "git" "apache"
 "braces" "bind" "Host x" "=" ";" "{" "}" "'" "," "\ufeff" "{{" "a b" "k # c" """
FILES = {
    "/etc/ssh/sshd_config": b"Include /etc/r\n",
    "/etc/r": b"b 1\n",
    "/etc/i": b"[s]\nk=0\n",
    "/etc/n": b"a {\n b { k 1; }\n}\n",
}
HOST = {"name": "web1", "site": "lyon", "cores": 8}


def check(data: bytes) -> None:
    policy = attempt(parse_policy, data.decode(errors="surrogateescape"), "p.toml")
    if not policy or conflicts([policy]):
        return
    files = MemoryFileSystem(FILES)
    first = converge([policy], files, HOST)
    assert all(outcome.reason.isprintable() for outcome in first.outcomes)
    assert first.outcomes[1:] or "unsettled" not in [each.status for each in first.outcomes]
    after = dict(files.states)
    converge([policy], files, HOST)
    assert files.states == after
