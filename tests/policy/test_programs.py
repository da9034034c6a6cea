"""Seeded edits of Debian's stock files, judged by the programs that read them.

Whatever is `kept` or `repaired`, the program must accept and report. Whatever fails must leave the
files as they were. OVERLAY_EDIT_ROUNDS sets the number of rounds for a longer search.
"""

import json
import os
import re
import shutil
from random import Random

import pytest

from overlay.host.policy import local
from overlay.policy.consistency.check import conflicts
from tests.support import debian
from tests.support.operators import policy
from tests.support.programs import PROGRAMS

ROUNDS = int(os.environ.get("OVERLAY_EDIT_ROUNDS", 10))

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount the files on /etc"),
    pytest.mark.skipif(not debian.UNPACKED.exists(), reason="run python -m tests.support.debian"),
]


class Edit:
    def __init__(self, program, text, draw):
        self.may_be_refused = text.startswith("?")
        wish, _, self.pattern = text.removeprefix("?").partition(" @ ")
        place, _, values = wish.partition(" = ")
        file, *section, key = place.split(" > ")
        value, has_form, form = draw.choice(values.split(" | ")).partition("~")
        self.expected = [] if value == "-" else [form if has_form else value]
        table = {"file": f"/etc/{program.files[file]}"}
        if key.startswith("{"):
            table |= {"record.1": key.strip("{}"), "line": value}
        else:
            table |= {"section": section, "key": key, "value": value}
        if value == "-":
            table = {name: each for name, each in table.items() if each != "-"} | {"absent": True}
        self.table = " | ".join(f"{name} = {json.dumps(each)}" for name, each in table.items())


def contents(root):
    return {path: path.read_bytes() for path in (root / "etc").rglob("*") if path.is_file()}


def try_edits(program, stock, root, habits, edits):
    """Gives those that hold."""
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(stock, root, symlinks=True)
    for file, text in habits:
        with open(root / "etc" / program.files[file], "a") as opened:
            opened.write(text)
    before = contents(root)
    report = local.apply([policy(*(each.table for each in edits))], backup=False, root=root)
    pairs = zip(edits, report.outcomes, strict=True)
    holding = [edit for edit, outcome in pairs if outcome.status in ("kept", "repaired")]
    outcomes = [(each.assertion.subject, each.status, each.reason) for each in report.outcomes]
    story = f"{habits}\n{outcomes}\n{report.diff()}"
    if not holding:
        assert contents(root) == before, story
        return []
    done = debian.run_in(root, program.report)
    assert done.returncode == 0, f"{story}\n{done.stdout[-3000:]}"
    for edit in holding:
        found = re.findall(edit.pattern, done.stdout, re.MULTILINE)
        assert found[-1:] == edit.expected, f"{edit.table}\n{story}\n{done.stdout[-3000:]}"
    return holding


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_program_reads_what_was_asserted(name, tmp_path):
    program, draw = PROGRAMS[name], Random(name)
    stock, root = tmp_path / "stock", tmp_path / "root"
    debian.copy_stock(stock, program.stock)
    assert debian.run_in(stock, program.setup).returncode == 0
    for text in program.edits:
        edit = Edit(program, text, draw)
        assert try_edits(program, stock, root, [], [edit]) or edit.may_be_refused, edit.table
    for _ in range(ROUNDS):
        habits = draw.sample(program.habits, draw.randint(1, len(program.habits)))
        edits = [Edit(program, text, draw) for text in draw.sample(program.edits, 3)]
        while conflicts([policy(*(each.table for each in edits))]):
            edits.pop()
        try_edits(program, stock, root, habits, edits)
