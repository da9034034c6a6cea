"""One odd name goes through the places that write users' text, and stays text in each."""

import csv
import json
import logging

import pytest
from click.testing import CliRunner

from emulator.observers.raw import RawFiles, as_text
from overlay.cli import main
from overlay.cli.node.node_run import OneLineFormatter
from overlay.files.csvfile import write_csv
from overlay.files.inventory import Inventory

ODD = '="it\'s" [red]<b>\x1b[2J\nforged\r=1'
IN_TOML = json.dumps(ODD)
FILES = {
    "odd.toml": f"""
        name = {IN_TOML}
        duration = 2
        nodes.inventory = "hosts.csv"
        events = [{{ name = {IN_TOML}, at = 1, do = "heal" }}]
        """,
    "key.toml": f"{IN_TOML} = 1",
    "policy.toml": f'name = "p"\n[[ensure]]\nfile = {json.dumps("/" + ODD.partition(chr(10))[0])}',
    "model.csm": "class Host { } class Role { var host as ref Host; } var hosts as Host[];",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "hosts.csv", [["name", ODD], [ODD, ODD], ["a\r=1", "\uff11"]])
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["run", "odd.toml"], 0),
        (["scenario", "check", "odd.toml"], 0),
        (["scenario", "check", "key.toml"], 2),
        (["sweep", "odd.toml", "--vary", "events.nobody.at=1,2"], 2),
        (["fuzz", "--replay", "key.toml"], 2),
        (["policy", "check", "key.toml"], 2),
        (["policy", "apply", "policy.toml", "--root", ".", "--dry-run", "--state-dir", "s"], 0),
        (["solve", "model.csm", "--inventory", "Host=hosts.csv"], 0),
        (["keygen", ODD], 0),
        (["keygen", f"{ODD}/key"], 2),
        (["run", f"{ODD}.toml"], 2),
        (["policy", "check", ODD], 2),
        (["status", "--wait", "0", "--state-dir", ODD], 3),
        (["status", ODD], 2),
        (["status", "\x1b[2J"], 2),
    ],
)
def test_a_terminal_gets_no_escape_and_no_forged_line(arguments, status):
    done = CliRunner().invoke(main, arguments, color=True)
    assert done.exit_code == status, done.output
    assert "\\x1b[2J" in done.output
    assert not any(active in done.output for active in ("\x1b[2J", "\nforged", "\r"))


def test_a_log_entry_is_one_line():
    assert OneLineFormatter().format(logging.makeLogRecord({"msg": ODD})).isprintable()


def test_a_spreadsheet_gets_no_formula(tmp_path):
    hosts = Inventory.read(tmp_path / "hosts.csv").hosts
    assert hosts == {ODD: {ODD.lower(): ODD}, "a\r=1": {ODD.lower(): "\uff11"}}
    with RawFiles(tmp_path) as raw:
        write = raw.table("nodes.csv", "name")
        for name in hosts:
            write([as_text(name)])
    for name in ("hosts.csv", "nodes.csv"):
        with open(name, newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file))
        assert len(rows) == 3
        assert not any(cell.startswith("=") for row in rows for cell in row)
