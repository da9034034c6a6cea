"""Hashes of all that decides a result besides its seed, so that a stale one is never reused."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct, structs

import overlay
from emulator.scenario import Scenario
from overlay.expr import Expression
from overlay.settings import Plugin

DIGEST_BYTES = 10


def fingerprint(scenario: Scenario) -> str:
    """Of a scenario as loaded, with its data files and the user's modules that it names."""
    content = repr(_content(structs.replace(scenario, seed=0))).encode()
    return _digest([content, *map(_source, scenario.plugins().values())])


def code_fingerprint() -> str:
    """Of Overlay's source, which in a checkout changes more often than its version does."""
    packages = Path(overlay.__file__).parent, Path(__file__).parent
    sources = [path.read_bytes() for each in packages for path in sorted(each.rglob("*.py"))]
    return _digest([str(sys.version_info[:2]).encode(), *sources])


def _source(plugin: Plugin) -> bytes:
    with suppress(ImportError, OSError, ValueError):  # the run will say what is wrong
        spec = find_spec(plugin.module) if plugin.module else None
        if path := spec.origin if spec else plugin.file:
            return Path(path).read_bytes()
    return b""


def _content(value: object) -> object:
    """Plain data, whose `repr` is the same in every process."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple):
        return list(map(_content, value))
    if isinstance(value, dict):
        return {key: _content(item) for key, item in value.items()}
    if isinstance(value, Struct):
        return type(value).__name__, _content(structs.asdict(value))
    if isinstance(value, Expression | Path) or not hasattr(value, "__dict__"):
        return str(value)
    return _content(vars(value))


def _digest(parts: Iterable[bytes]) -> str:
    return blake2b(b"\0".join(parts), digest_size=DIGEST_BYTES).hexdigest()
