"""Writes new scenarios, with comments. No file is ever overwritten."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import tomlkit
from jinja2 import Environment, PackageLoader, StrictUndefined

from emulator.scenario import JOIN_OVER_DEFAULT, load
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND
from overlay.files.config import format_duration

NODES = 200
DURATION_S = 120.0


def new_scenario(
    path: Path | None = None,
    *,
    nodes: int | None = None,
    inventory: Path | None = None,
    duration_s: float = DURATION_S,
    shape: str = "zones",
    loss: float = 0.0,
    churn_s: float | None = None,
    kill: float | None = None,
    seed: int = 1,
) -> str:
    """The text of a scenario that is known to load. It is also written to `path`, if given."""
    duration = round(duration_s * SECOND)
    text = render(
        "new.toml.jinja",
        nodes=nodes or (None if inventory else NODES),
        inventory=inventory and os.path.relpath(inventory.resolve(), _folder(path)),
        duration=format_duration(duration),
        join_over=format_duration(min(JOIN_OVER_DEFAULT, duration // 4)),
        store_at=format_duration(duration * 2 // 5),
        crash_at=format_duration(duration // 2),
        read_at=format_duration(duration * 3 // 4),
        churn=None if churn_s is None else format_duration(round(churn_s * SECOND)),
        shape=shape,
        loss=loss,
        kill=kill,
        seed=seed,
    )
    _check(text, inventory)
    if path:
        create(path, text)
    return text


def render(template: str, **values: object) -> str:
    """Text that comes from a user must pass through the filter `toml`, or `key`."""
    environment = Environment(
        loader=PackageLoader("emulator"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["toml"] = lambda value: tomlkit.item(value).as_string()
    environment.filters["key"] = lambda name: tomlkit.key(name).as_string()
    return environment.get_template(template).render(values)


def create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        cause = "it exists, and is left as it is; choose another name"
        raise InputError(f"{error.filename}: {cause}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; choose another place") from None


def _folder(path: Path | None) -> Path:
    return (path.parent if path else Path()).resolve()


def _check(text: str, inventory: Path | None) -> None:
    place = inventory and tomlkit.item(str(inventory.absolute())).as_string()
    overrides = [f"nodes.inventory={place}"] if place else []
    with TemporaryDirectory(prefix="overlay-") as scratch:
        (draft := Path(scratch, "new.toml")).write_text(text, "utf-8")
        try:
            load(draft, overrides=overrides)
        except InputError as error:
            message = str(error).removeprefix(f"{draft}: ").replace(" (from --set)", "")
            raise InputError(message) from None
