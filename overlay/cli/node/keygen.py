"""`overlay keygen`: make a cluster key."""

from pathlib import Path

import click

from overlay.core.errors import InputError
from overlay.core.wording import printable
from overlay.host.keyring import new_key, write_key_file
from overlay.keys.ring import fingerprint


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def command(file: Path) -> None:
    """Write a new cluster key to FILE, which only you can read."""
    key = new_key()
    try:
        write_key_file(file, [key])
    except FileExistsError:
        raise InputError(f"{file}: exists, and may be a fleet's key; name a new file") from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; check the path") from None
    click.echo(
        f"Wrote key {fingerprint(key)} to {printable(str(file))}. Copy it to each host, and give "
        "it to `overlay node` with --key-file.",
        err=True,
    )
