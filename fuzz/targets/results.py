"""A damaged folder of a run or a sweep is refused in printable words, or gives a report.

The first byte of an input chooses a file, and each further four damage one of its words.
"""

import re
import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from emulator.report import write_report
from emulator.run import run
from emulator.scenario import load
from emulator.sweep.files import DOCUMENT, write_sweep_report
from fuzz.reading import attempt

FORMAT_1 = Path(__file__).parents[2] / "tests/emulator/report/format-1"
SCENARIO = """
duration = 4
nodes = { count = 3, join_over = 0.1 }
events = [{ at = 2, do = "mix", count = 3 }, { at = 2.5, do = "kill", count = 1 }]
expect."tree.tta_s.p50" = { max = 9 }
"""
SEEDS = [bytes([number, number, 0, number, 0]) for number in range(0, 24, 8)]
DAMAGE = [
    *rb'null true [] {} "" "a" "\u001b" "\ud800" "</script>" NaN Infinity nan inf " , ['.split(),
    *(b"0", b"-1", b"0.5", b"1e308", b"1e-320", b"9" * 30, b"", b"\n", b"\xff", b"\x1b"),
]
_WORD = re.compile(rb'"[^"\n]*"|[\w.+-]+|\{[^{}]*\}|\[[^][]*\]')


@cache
def _originals() -> TemporaryDirectory:
    folder = TemporaryDirectory()
    (path := Path(folder.name, "scenario.toml")).write_text(SCENARIO)
    run(load(path), out=path.with_name("run"))
    shutil.copytree(FORMAT_1, path.with_name("sweep"))
    return folder


def check(data: bytes) -> None:
    originals = Path(_originals().name)
    files = sorted(originals.glob("*/*.*"))
    original = files[sum(data[:1]) % len(files)]
    content = original.read_bytes()
    for low, high, choice, _ in zip(*[iter(data[1:13])] * 4, strict=False):
        if words := list(_WORD.finditer(content)):
            start, end = words[(high << 8 | low) % len(words)].span()
            content = content[:start] + DAMAGE[choice % len(DAMAGE)] + content[end:]
    with TemporaryDirectory() as scratch, patch("plotly.offline.get_plotlyjs", str):
        folder = shutil.copytree(original.parent, Path(scratch, "copy"))
        (folder / original.name).write_bytes(content)
        attempt(write_sweep_report if (folder / DOCUMENT).exists() else write_report, folder)
