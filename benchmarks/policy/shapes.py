"""How the time to read, check and apply a policy grows, in shapes that strain one part each.

    python -m benchmarks.policy.shapes [--size N] [SHAPE...]

Each shape runs at a tenth of the size and at the size, as a dry run over files in memory. Linear
work grows about ten times.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatch
from typing import NamedTuple

import click

from overlay.policy.consistency.check import conflicts
from overlay.policy.converge.memory import MemoryFileSystem
from overlay.policy.converge.passes import converge
from overlay.policy.reader import parse_policy

FILE = "file = '/etc/f' | "
HOST = {"name": "h000001", "cores": 8}


class Shape(NamedTuple):
    """An assertion is the inside of a table, with ` | ` between its lines."""

    policies: list[str]
    content: str = ""


def policy(assertions: Iterable[str], name: str = "p", where: str = "true") -> str:
    tables = "".join(f"[[ensure]] | {each} | " for each in assertions)
    return f"name = '{name}' | where = '{where}' | {tables}".replace(" | ", "\n")


def numbered(pattern: str, count: int) -> list[str]:
    """The pattern with each number in place of its `@`, in ascending order."""
    return [pattern.replace("@", f"{number:06}") for number in range(count)]


def each(assertion: str, line: str = "", lines_each: int = 1) -> Callable[[int], Shape]:
    return lambda n: Shape(
        [policy(numbered(assertion, n))], "".join(numbered(line, n * lines_each))
    )


def few(assertion: str, line: str) -> Callable[[int], Shape]:
    return lambda n: Shape([policy(numbered(assertion, 3))], "".join(numbered(line, 20 * n)))


def many_policies(n: int) -> Shape:
    shared = "directory = '/etc/d'"
    own = numbered("file = '/etc/d/@'", n // 2)
    return Shape([policy([shared, f], f"p{k}", f"cores > {k}") for k, f in enumerate(own)])


def listed_hosts(n: int) -> Shape:
    hosts = ", ".join(numbered('"h@"', n // 10))
    edits = numbered(FILE + "key = 'k@' | value = 1", n)
    return Shape([policy(edits, where=f"name in ({hosts})")])


def directory_by_host(n: int) -> Shape:
    owners = numbered("directory = '/etc/d' | owner = '1@' | where = 'name == \"h@\"'", n // 2)
    return Shape([policy(owners + numbered("file = '/etc/d/@'", n // 2))])


def attribute_by_host(n: int) -> Shape:
    table = "attribute = 'a' | by_host = {" + ", ".join(numbered("h@ = 1", n)) + "} | where = "
    return Shape([policy([table + "'cores > 4'", table + "'cores <= 4'"])])


def wide_record(n: int) -> Shape:
    make = ", ".join(f"{field} = 'x'" for field in range(2, n // 5))
    return Shape([policy([FILE + f"record = {{1 = 'a'}} | make = {{{make}}}"])], "a" + " b" * n)


def long_value(n: int) -> Shape:
    return Shape([policy([FILE + "key = 'b' | value = 1"])], "a =\n" + "  a long list\n" * 5 * n)


def repeated_lines(n: int) -> Shape:
    edits = numbered(FILE + "record={1='k@'} | make={2=1}", n // 10)
    return Shape([policy(edits)], "".join(numbered("k@ 0\nx@\ny@\n", n // 10)) * 10)


def chain(n: int) -> Shape:
    links = [f"file = '/etc/c{k}' | needs = '/etc/c{k + 1}'" for k in range(n - 1)]
    return Shape([policy([*links, f"file = '/etc/c{n - 1}'"])])


def ranges(n: int) -> Shape:
    return Shape(
        [
            policy(
                f"{FILE}content='{k}' | where='cores >= {k} and cores < {k + 1}'" for k in range(n)
            )
        ]
    )


SERVER = FILE + "format='nginx' | section='s[n=@]' | "
SHAPES: dict[str, Callable[[int], Shape]] = {
    "files": each("file = '/etc/f@' | content = 'x'"),
    "records-added": each(FILE + "record={1='k@'} | line='k@ 1'", "k@x 0\n"),
    "records-changed": each(FILE + "record={1='k@'} | line='k@ 1'", "k@ 0\nk@ 0\n"),
    "records-removed": each(FILE + "record={1='k@'} | absent=true", "x@ 0\nk@ 0\n"),
    "records-one-selection": few(FILE + "record={2='0'} | absent=true", "k@ 0\n"),
    "records-long-file": few(FILE + "record={1='k@'} | line='k@ 1'", "k@ 0 and some more text\n"),
    "records-repeated": repeated_lines,
    "records-wide": wide_record,
    "keys-added": each(FILE + "key='k@' | value=1", "k@x=0\n"),
    "keys-removed": each(FILE + "key='k@' | absent=true", "x@=0\nk@=0\n"),
    "keys-long-file": few(FILE + "key='k@' | value=1", "k@ = 0 and some more text\n"),
    "keys-long-value": long_value,
    "sections-added": each(FILE + "section='s@' | key='k' | value=1", "[s@x]\nk=0\n"),
    "blocks-chosen": each(SERVER + "key='k' | value=1", "s {\n n @;\n}\n"),
    "wheres": each(FILE + "content='@' | where='name == \"h@\"'"),
    "needs": chain,
    "wheres-ranges": ranges,
    "wheres-owners": each(FILE + "key='k' | value=1 | owner='1@' | where='a==1@'"),
    "wheres-listed-hosts": listed_hosts,
    "wheres-directory": directory_by_host,
    "by-host": attribute_by_host,
    "policies": many_policies,
}


def stages_s(shape: Shape) -> Iterator[float]:
    files = MemoryFileSystem({"/etc/f": shape.content.encode()})
    began_s = time.process_time()
    policies = [parse_policy(text, "policy") for text in shape.policies]
    yield (read_s := time.process_time()) - began_s
    assert not conflicts(policies)
    yield (checked_s := time.process_time()) - read_s
    report = converge(policies, files, HOST, dry_run=True)
    yield (applied_s := time.process_time()) - checked_s
    report.diff()
    yield time.process_time() - applied_s
    assert not report.counts()["failed"]


@click.command(help=__doc__)
@click.argument("only", metavar="[SHAPE]...", nargs=-1)
@click.option("--size", default=20_000, show_default=True, help="Assertions, in most shapes.")
def main(only: tuple[str, ...], size: int) -> None:
    click.echo(f"{'CPU seconds':24}   read  check  apply   diff  growth")
    for name, make in SHAPES.items():
        if any(fnmatch(name, pattern) for pattern in only or "*"):
            small, large = (list(stages_s(make(n))) for n in (size // 10, size))
            figures = "".join(f"{seconds:7.2f}" for seconds in large)
            click.echo(f"{name:24}{figures}{sum(large) / sum(small):8.1f}")


if __name__ == "__main__":
    main()
