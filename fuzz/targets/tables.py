"""A CSV file is refused in printable words, or reads the same when it is written out again."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from unicodedata import normalize

from fuzz.reading import attempt_file
from overlay.core.attributes import Value
from overlay.files.csvfile import CsvFile, write_csv
from overlay.files.inventory import Inventory
from overlay.loading.planfile import read_plan

SEEDS = [
    b'name,cores,site\nn1,8,lyon\n"n 2",1.5e1,"a, ""b"""\n# c\n\'=n3,,\'12\n',
    b"\xef\xbb\xbfsep=;\r\nHosts\r\n\r\nName;load;ip;\r\na;0,5;10.0.0.1;\r\nb;1234;n/a;\r\n",
    b"name\tparent\nroot\t\na\troot\nb\ta\n",
    b'name,rack\nn[01-03],a\n"r[1-2]-n[1,3-9/3],login",b\n',
    b"0,1.5,NA\n1.5,0,2\n",
]
WORDS = """total 1,234 1.234 1'000 "1 000" "a\nb" "\r" @ + \0 \x1b \x1c
\u00a0 \u2028 \u2212 \uff11 \u0663 \u00b2 \u0130 \ufeff""".encode()


def check(data: bytes) -> None:
    attempt_file(read_plan, data)
    attempt_file(_numbers, data)
    if inventory := attempt_file(Inventory.read, data):
        assert all(warning.isprintable() for warning in inventory.warnings())
        if not inventory.columns[0].startswith("\ufeff"):  # which would become a byte order mark
            assert attempt_file(partial(_rewritten, inventory), b"") == inventory
    with suppress(UnicodeDecodeError):
        cells = normalize("NFC", data.decode()).split(",")
        _check_texts([text for cell in cells if (text := cell.rstrip())])


def _numbers(path: Path) -> list[list[Value | None]]:
    file = CsvFile(path)
    return [[file.number(row, at) for at in range(len(row.cells))] for row in file.rows()]


def _rewritten(inventory: Inventory, path: Path) -> Inventory:
    hosts = ({**host, "name": name} for name, host in inventory.hosts.items())
    write_csv(path, [inventory.columns, *(map(host.get, inventory.columns) for host in hosts)])
    return Inventory.read(path)


def _check_texts(texts: list[str]) -> None:
    """Any text that is written comes back as that text."""

    def through_file(path: Path) -> list[Value]:
        write_csv(path, [["text", "number"], *([text, 1] for text in texts)])
        file = CsvFile(path, ["text"])
        return [file.value(row, 0) for row in file.rows()]

    assert not texts or attempt_file(through_file, b"") == texts
