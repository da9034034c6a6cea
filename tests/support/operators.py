"""Short ways to write policies and to run them."""

from functools import cache

from overlay.policy.converge.memory import MemoryFileSystem
from overlay.policy.converge.passes import converge
from overlay.policy.reader import parse_policy

HOST = {"name": "web1", "site": "lyon", "cores": 8}


@cache
def policy(*assertions, name="p", where="true"):
    """Each assertion is the inside of a table, with ` | ` between its lines."""
    tables = "".join("[[ensure]]\n" + text.replace(" | ", "\n") + "\n" for text in assertions)
    return parse_policy(f"name = '{name}'\nwhere = '{where}'\n{tables}", f"{name}.toml")


def keep(files, *assertions, attributes=HOST, **options):
    return converge([policy(*assertions)], files, attributes, **options)


def statuses(report):
    return [outcome.status for outcome in report.outcomes]


def edited(content, *edits):
    """The bytes after the edits, which must all succeed, and hold on a second run."""
    files = MemoryFileSystem({"/etc/f": content})
    assertions = [f"file = '/etc/f' | {edit}" for edit in edits]
    report = keep(files, *assertions)
    assert not report.counts()["failed"], report.outcomes
    assert set(statuses(keep(files, *assertions))) == {"kept"}
    return files.read("/etc/f", 1 << 20)


def snapshot(files, directory="/etc"):
    found = {}
    for name in files.names(directory):
        path = f"{directory}/{name}"
        kind, access = files.inspect(path)
        if kind == "directory":
            found |= {path: access.mode} | snapshot(files, path)
        else:
            found[path] = (
                files.read_link(path)
                if kind == "link"
                else (access.mode, files.read(path, 1 << 20))
            )
    return found
