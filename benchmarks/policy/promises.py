"""One mix of promises, written for Overlay, CFEngine and Ansible, and a tree that breaks them all.

Of every ten: three are a file's content and mode, two a record, and one each a key in a section,
a mode alone, a directory, a link and an absence. Ten edits of a kind share a file.
"""

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
import yaml

MIX = (*["content"] * 3, *["record"] * 2, "key", "mode", "directory", "link", "absent")
FOLDERS = 10
OTHER_LINES = 100

Picture = dict[str, tuple[str, object]]

CFENGINE_BODIES = r"""
body common control { bundlesequence => { "main" }; }
body perms m(mode) { mode => "$(mode)"; rxdirs => "false"; }
body link_from to(target) { source => "$(target)"; when_no_source => "force"; }
body delete gone { rmdirs => "false"; }
body edit_defaults plain { edit_backup => "false"; }
body replace_with line(text) { replace_value => "$(text)"; occurrences => "all"; }
body select_region section(name) { select_start => "\[$(name)\]"; select_end => "\[.*\]";
                                   select_end_match_eof => "true"; }
"""


class Promise(NamedTuple):
    kind: str
    path: str
    name: str
    value: str

    @property
    def line(self) -> str:
        return f"{self.name}{' = ' if self.kind == 'key' else ' '}{self.value}"

    @property
    def target(self) -> str:
        return f"{self.path}.real"

    @property
    def content(self) -> str:
        return f"{self.name} is managed, at {self.value}\n" * 20


def promises(top: Path, count: int, edition: int = 1) -> list[Promise]:
    found, seen = [], dict.fromkeys(MIX, 0)
    for number in range(count):
        kind = MIX[number % len(MIX)]
        file = seen[kind] // 10 if kind in ("record", "key") else seen[kind]
        seen[kind] += 1
        path = top / f"folder{file % FOLDERS}" / f"{kind}{file}"
        found.append(Promise(kind, str(path), f"item{number}", f"{edition}{number:05}"))
    return found


def break_all(top: Path, wanted: list[Promise]) -> None:
    shutil.rmtree(top, ignore_errors=True)
    for number in range(FOLDERS):
        (top / f"folder{number}").mkdir(parents=True)
    texts: dict[str, str] = {}
    for each in wanted:
        stale = each._replace(value="0").line
        if each.kind == "record":
            others = "".join(f"other{n} {n}/tcp\n" for n in range(OTHER_LINES))
            texts[each.path] = f"{stale}\n{texts.get(each.path, others)}"
        elif each.kind == "key":
            texts[each.path] = f"{texts.get(each.path, '')}[{each.name}]\n{stale}\nother = 1\n\n"
        elif each.kind in ("content", "mode", "absent"):
            texts[each.path] = "stale\n"
    for path, text in texts.items():
        Path(path).write_text(text)


def picture(top: Path) -> Picture:
    """Every name under `top`, with its kind, mode and content."""
    found = {}
    for path in top.rglob("*"):
        mode = path.lstat().st_mode
        read = {stat.S_IFLNK: os.readlink, stat.S_IFREG: Path.read_bytes}.get(stat.S_IFMT(mode))
        found[str(path.relative_to(top))] = stat.filemode(mode), read and read(path)
    return found


def for_overlay(wanted: list[Promise]) -> str:
    def table(each: Promise) -> dict[str, Any]:
        file = {"file": each.path}
        return {
            "content": file | {"content": each.content, "mode": "0640"},
            "record": file | {"record": {"1": each.name}, "line": each.line},
            "key": file | {"section": each.name, "key": each.name, "value": each.value},
            "mode": file | {"mode": "0600"},
            "directory": {"directory": each.path, "mode": "0750"},
            "link": {"link": each.path, "target": each.target},
            "absent": file | {"absent": True},
        }[each.kind]

    return tomlkit.dumps({"name": "benchmark", "ensure": list(map(table, wanted))})


def for_ansible(wanted: list[Promise]) -> str:
    def task(each: Promise) -> dict[str, Any]:
        path = {"path": each.path}
        edit = {"lineinfile": path | {"regexp": f"^{each.name} ", "line": each.line}}
        link = {"state": "link", "src": each.target, "force": True, "follow": False}
        return {
            "content": {"copy": {"dest": each.path, "content": each.content, "mode": "0640"}},
            "record": edit,
            "key": edit,
            "mode": {"file": path | {"mode": "0600"}},
            "directory": {"file": path | {"state": "directory", "mode": "0750"}},
            "link": {"file": path | link},
            "absent": {"file": path | {"state": "absent"}},
        }[each.kind]

    play = {"hosts": "localhost", "gather_facts": False, "tasks": list(map(task, wanted))}
    return yaml.safe_dump([play])


def for_cfengine(wanted: list[Promise]) -> str:
    """A file's edits share one bundle, so that it is read once, as Overlay reads it."""
    files, edits = [], {}
    for each in wanted:
        bundle = Path(each.path).name
        if each.kind in ("record", "key"):
            edits.setdefault(bundle, []).append(each)
        edit = f'"{each.path}" edit_line => {bundle}, edit_defaults => plain;'
        promise = {
            "content": f'"{each.path}" content => "{each.content}", perms => m("0640");',
            "mode": f'"{each.path}" perms => m("0600");',
            "directory": f'"{each.path}/." create => "true", perms => m("0750");',
            "link": f'"{each.path}" link_from => to("{each.target}");',
            "absent": f'"{each.path}" delete => gone;',
        }
        files.append(promise.get(each.kind, edit))
    lines = [CFENGINE_BODIES, "bundle agent main { files:", *dict.fromkeys(files), "}"]
    for bundle, its in edits.items():
        lines += [f"bundle edit_line {bundle} {{", *_cfengine_edits(its), "}"]
    return "\n".join(lines) + "\n"


def _cfengine_edits(wanted: list[Promise]) -> Iterator[str]:
    """It only mends a line that differs. Adding a missing one too would cost it more time."""
    for each in wanted:
        region = f', select_region => section("{each.name}")' * (each.kind == "key")
        wrong = f"^(?!{each.line}$){each.name} .*$"
        yield f'replace_patterns: "{wrong}" replace_with => line("{each.line}"){region};'
