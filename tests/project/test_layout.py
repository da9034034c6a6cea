"""The shape of the source tree, and the paths into it that the manual shows."""

import ast
import pkgutil
import re
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path
from types import ModuleType

import grimp
import pytest
from msgspec import Struct

from overlay.settings import Settings

ROOT = Path(__file__).parents[2]
FOLDERS = ("benchmarks", "deploy", "docs", "emulator", "examples", "fuzz", "overlay", "scenarios")
FILES_MAX = {"overlay": 8, "emulator": 12}
FILES_MAX_ELSEWHERE = 20
MANUAL = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.py")]
FILE_NAMES = {"overlay.conf", "overlay.json", "overlay.service", "overlay.sysusers"}


def shown(pattern):
    return sorted({each for page in MANUAL for each in re.findall(pattern, page.read_text())})


def is_a_setting(path):
    """Scenarios name settings as `overlay.tree.period`, which looks like a module."""
    table = Settings()
    for key in path.split(".")[1:]:
        if not isinstance(table, Struct):
            break
        if not hasattr(table, key):
            return False
        table = getattr(table, key)
    return path.startswith("overlay.")


def test_no_folder_is_crowded():
    files = (path for top in (*FOLDERS, "tests") for path in (ROOT / top).rglob("[!.]*"))
    counts = Counter(
        str(path.parent.relative_to(ROOT))
        for path in files
        if path.is_file() and "__pycache__" not in path.parts and path.suffix != ".so"
    )
    assert counts["overlay"] and counts["tests/project"]
    crowded = {
        name: n for name, n in counts.items() if n > FILES_MAX.get(name, FILES_MAX_ELSEWHERE)
    }
    assert crowded == {}


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions count, and so do those for type checking."""
    graph = grimp.build_graph("overlay", "emulator", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # CycleError names the circle
    assert order.index("overlay.host.agent") < order.index("overlay.host.lifecycle")


def test_every_part_of_the_product_is_in_a_layer():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    layered = re.findall(r"overlay\.(\w+)", " ".join(contracts["contracts"][0]["layers"]))
    parts = {module.name for module in pkgutil.iter_modules([str(ROOT / "overlay")])}
    assert parts - {*layered} == {"__main__"}


def test_the_design_shows_every_package():
    tree = (ROOT / "docs/design/architecture.md").read_text().split("```")[1]
    packages = [each.name for each in pkgutil.iter_modules([str(ROOT / "overlay")]) if each.ispkg]
    assert [name for name in packages if f" {name}/" not in tree] == []


def imports_shown():
    for statement in shown(r"(?m)^ *(from (?:overlay|emulator)[\w.]* import (?:\([^)]*\)|.*))"):
        (parsed,) = ast.parse(statement).body
        yield from (f"{parsed.module}.{alias.name}" for alias in parsed.names)
    for path in shown(r"(?:`|import )((?:overlay|emulator)(?:\.\w+)+)"):
        if not is_a_setting(path) and ".".join(path.split(".")[:2]) not in FILE_NAMES:
            yield path


@pytest.mark.parametrize("path", sorted(set(imports_shown())))
def test_an_import_path_in_the_manual_is_the_home_of_its_name(path):
    found = pkgutil.resolve_name(path)
    if isinstance(found, ModuleType):
        assert found.__name__ == path
    elif callable(found):
        parent, _, name = path.rpartition(".")
        # The handle also offers the errors and the results of its own calls.
        offered = parent == "overlay.handle" and name in import_module(parent).__all__
        assert offered or f"{found.__module__}.{found.__qualname__}".startswith(f"{parent}.")


def test_every_file_that_the_manual_names_is_there():
    paths = shown(rf"(?<![\w/.-])((?:{'|'.join(FOLDERS)}|tests)/[a-z0-9_./-]*(?:\.\w+|/))(?![\w*])")
    assert len(paths) > 20
    tops = (ROOT, ROOT / "docs/reference")  # which has a folder `emulator` too
    assert [path for path in paths if not any((top / path).exists() for top in tops)] == []
