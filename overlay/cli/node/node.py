"""`overlay node`: run this host's node until it is told to leave.

The node is slow to import, so this first tells other commands that it is worth waiting for.
"""

import os
from pathlib import Path
from typing import Any

import click

from overlay import statedir

PATH = click.Path(path_type=Path)
ADDRESS = "HOST:PORT"


@click.command()
@click.option("--config", type=PATH, envvar="OVERLAY_CONFIG", help="A TOML file of settings.")
@click.option("--name", help="Unique in the fleet.  [default: the host name]")
@click.option("--bind", metavar=ADDRESS, help="Where to listen for UDP.  [default: :7400]")
@click.option("--advertise", metavar=ADDRESS, help="Where peers reach it.  [default: worked out]")
@click.option("--join", metavar=ADDRESS, multiple=True, help="A node of the fleet. Repeatable.")
@click.option("--mdns/--no-mdns", default=None, help="Also find nodes on the local network.")
@click.option("--http", metavar=ADDRESS, help="API and metrics, or off.  [default: 127.0.0.1:7401]")
@click.option("--dns", metavar=ADDRESS, help="Answer DNS for services and hosts.  [default: off]")
@click.option("--key-file", type=PATH, help="The fleet's key. A first node makes one.")
@click.option("--state-dir", type=PATH, help="[default: ~/.local/state/overlay]")
@click.option("--attr", metavar="KEY=VALUE", multiple=True, help="An attribute. Repeatable.")
@click.option(
    "--sandbox",
    type=(str, click.Path(exists=True, file_okay=False, path_type=Path)),
    metavar="KEY DIR",
    help="Trust only this public key, and let its policies act on DIR as if it were /.",
)
def command(config: Path | None, state_dir: Path | None, **options: Any) -> None:
    """Run this host's node. SIGHUP reloads attributes and keys; SIGTERM leaves politely.

    A flag beats its variable, such as OVERLAY_KEY_FILE, which beats the file.
    """
    with statedir.announcing(state_dir or _unflagged_state_dir(config)):
        from overlay.cli.node.node_run import run_node

        run_node(config, state_dir=state_dir, **options)


def _unflagged_state_dir(config: Path | None) -> Path:
    if named := os.environ.get(statedir.ENVIRONMENT_VARIABLE):
        return Path(named)
    if config and os.path.isfile(config):  # a pipe can be read only once
        from overlay.files.config import Document

        if directory := Document(config).convert_key("state_dir", Path):
            return directory
    return statedir.default_state_dir()
