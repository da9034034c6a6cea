"""`overlay snapshot`: save every key of the fleet in one file, or put them back."""

import os
from base64 import b64encode
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click

from overlay.cli import LazyGroup
from overlay.cli.common import Output, client_command
from overlay.client import Client
from overlay.core.errors import InputError

PART_BYTES = 512 * 1024
PART_ITEMS = 1024
"""A large snapshot goes to the node in parts, each of which is a snapshot too."""

_file_argument = click.argument("file", type=click.Path(dir_okay=False, path_type=Path))


@click.group(cls=LazyGroup)
def command() -> None:
    """Save the keys, namespaces and jobs of the whole fleet in one file, or restore them."""


@command.command()
@_file_argument
@client_command
def save(client: Client, file: Path) -> Output:
    """Write FILE, which only its owner may read. It is replaced only by a whole snapshot."""
    from tempfile import NamedTemporaryFile

    import msgspec

    from overlay.files import snapshot

    target = file.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{file}: not a regular file; name one")
    try:
        with NamedTemporaryFile(dir=target.parent, prefix=".overlay-", delete=False) as draft:
            try:
                for line in client.stream("snapshot"):
                    draft.write(msgspec.json.encode(line) + b"\n")
                    if line["type"] == "end":
                        break
                draft.seek(0)
                keys = snapshot.check(draft, "the node's answer")
                os.fsync(draft.fileno())
                os.replace(draft.name, target)
            finally:
                Path(draft.name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; nothing was saved") from None
    return Output({"keys": keys}, [f"Saved {_keys(keys)} in {file}."])


@command.command()
@_file_argument
@client_command
def restore(client: Client, file: Path) -> Output:
    """Put the keys of FILE over those in the fleet. Keys that it lacks stay as they are."""
    from overlay.files import snapshot

    try:
        with file.open("rb") as opened:
            if not opened.seekable():
                raise InputError(f"{file}: it is read twice, so it cannot be a pipe; name a file")
            read_line = partial(opened.readline, snapshot.LINE_BYTES_MAX)
            keys = snapshot.check(iter(read_line, b""), str(file))
            opened.seek(0)
            for part in _parts(opened, str(file)):
                client.call("POST", "snapshot", base64=b64encode(part).decode())
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; check the path") from None
    return Output({"keys": keys}, [f"Restored {_keys(keys)}."])


def _parts(file: BinaryIO, source: str) -> Iterator[bytes]:
    from overlay.files import snapshot

    items: list[snapshot.Item] = []
    size_bytes = 0
    for item in snapshot.read(file, source):
        items.append(item)
        size_bytes += len(snapshot.encode(item))
        if size_bytes >= PART_BYTES or len(items) == PART_ITEMS:
            yield snapshot.pack(items)
            items, size_bytes = [], 0
    yield snapshot.pack(items)


def _keys(count: int) -> str:
    return f"{count:,} key" if count == 1 else f"{count:,} keys"
