"""The Python programs in the last release's manual, on this code. Large fleets are scaled down."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from textwrap import indent

import pytest

from tests.support.release import CHECKOUT, at_home, example, examples

SMALL = "nodes.count=24"
IN_A_FLEET = """
import trio
from trio.testing import MockClock
from emulator.fleet import Fleet
from emulator.pump import pumping

async def main():
    fleet = Fleet()
    host, *_ = fleet.join(5, attributes=lambda number: dict(gpus=number, cpu_pct=1))
    async with pumping(fleet) as pump:
        await trio.sleep(20)
        with trio.move_on_after(5):
            await program({})

trio.run(main, clock=MockClock())
"""
AS_A_TEST = """
import trio
from trio.testing import MockClock
from emulator.fleet import Fleet
from emulator.pump import pumping

trio.run(test_a_record_outlives_its_writer, None, clock=MockClock())
print("passed")
"""
COUNT_TWICE = "for _ in 1, 2: await increment(node, 'n')\nprint(await node.get('n'))"
A_RUN = f"""
from emulator.run import run
from emulator.scenario import load

run(load("churn", overrides=["{SMALL}"]), out="out")
"""
A_POLICY = """
from pathlib import Path

motd = Path("motd").resolve()
motd.write_text("before")
Path("base.toml").write_text(f'name = "b"\\n[[ensure]]\\nfile = "{motd}"\\ncontent = "after"')
"""
A_COLUMN = "column, wanted = 'cores', 8"


def given(before="", after="", changes=()):
    def complete(text):
        for old, new in dict(changes).items():
            assert old in text
            text = text.replace(old, new)
        return f"{before}\n{text}\n{after}"

    return complete


def given_node(node, after=""):
    return lambda text: (
        f"async def program(node):\n{indent(text + after, '    ')}\n{IN_A_FLEET.format(node)}"
    )


# By its page and some of its words: what completes a program or scales it down, and what it prints.
PROGRAMS = {
    ("python.md", "last.total"): (
        given(changes={"join(200": "join(40", ":50": ":10"}),
        r"^hello\n\d+\n\['node",
    ),
    ("python.md", "mock_clock"): (given(after=AS_A_TEST), "^passed$"),
    ("python.md", "increment"): (given_node("pump.handle(host)", COUNT_TWICE), "^2$"),
    ("python.md", "list_backups"): (
        given(A_POLICY, "print(motd.read_text())", {'"/etc/motd"': "str(motd)"}),
        r"(?s)\+after.*^before$",
    ),
    ("python.md", "fleet.partition"): (given(changes={"100": "20", ":30": ":6"}), "^6 6$"),
    ("python.md", "figure("): (given(changes={"nodes.count=100": SMALL}), r"^0\.\d+$"),
    ("results.md", "fleet.csv"): (given(A_RUN), r"^0\.\d+$"),
    ("dht.md", "watch_key"): (given_node("pump.handle(host)"), "^free$"),
    ("expressions.md", "quote_name"): (
        given(A_COLUMN, "print(expression.matches({'cores': 8}))"),
        "^True$",
    ),
    ("extending.md", "tag=128"): (
        given("from overlay.core.wire import Message", "print(Rumour(1))"),
        "value=1",
    ),
    ("extending.md", "when_done"): (
        given_node("host.node", "await trio.sleep(4)"),
        "node-4.* True$",
    ),
    ("extending.md", "Highest"): (given(), r"^19\.0$"),
    ("fuzz.md", "shrink"): (
        given(after="    print(seed, outcome.failure)", changes={"(1, 21)": "(1, 2)"}),
        r"\A1 None$",
    ),
    ("mpi.md", "world()"): (
        given(changes={'load("churn")': f'load("churn", overrides=["{SMALL}"])'}),
        "^[0-9a-f]{8,}$",
    ),
    ("solve.md", "Problem"): (given(), "^optimal"),
    ("sweeps.md", "estimates"): (given(changes={": 50": ": 9", "seeds=3": "seeds=1"}), "fan_out"),
}
ON_REAL_NODES = ["python.md", "http.md", "recording.md"]
"""Each has one program that check_fleet.py runs."""


@pytest.mark.parametrize(("page", "words"), PROGRAMS)
def test_a_program(release, tmp_path, page, words):
    complete, prints = PROGRAMS[page, words]
    for name in ("highest.py", "solve/roles.csm"):
        shutil.copy(release / "examples" / name, tmp_path)
    (tmp_path / "program.py").write_text(complete(example(release, page, "python", words)))
    command = [*at_home(tmp_path, CHECKOUT), sys.executable, "program.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(prints, done.stdout, re.MULTILINE), done.stdout


def test_no_program_is_left_out(release):
    pages = [path.name for path in (release / "docs").glob("*.md")]
    pages.remove("development.md")  # its fragments are parts of Overlay itself
    shown = Counter(page for page in pages for _ in examples(release, page, "python"))
    assert shown == Counter([*(page for page, _ in PROGRAMS), *ON_REAL_NODES])
