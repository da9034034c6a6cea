"""`overlay node`: run this host's node until it is told to leave."""

import logging
import os
import shlex
import signal
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import trio

from overlay.core.attributes import parse_assignment
from overlay.core.errors import OverlayError
from overlay.host.agent import Agent, open_agent
from overlay.host.keyring import KEYRING_FILE
from overlay.host.policy.settings import sandbox_trust
from overlay.host.settings import HostSettings, load_settings
from overlay.wording import printable

PATH = click.Path(path_type=Path)
ADDRESS = "HOST:PORT"

log = logging.getLogger(__name__)


class OneLineFormatter(logging.Formatter):
    """What a peer, an exporter or a file says can neither forge a line nor act on a terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


@click.command()
@click.option("--config", type=PATH, envvar="OVERLAY_CONFIG", help="A TOML file of settings.")
@click.option("--name", help="Unique in the fleet.  [default: the host name]")
@click.option("--bind", metavar=ADDRESS, help="Where to listen for UDP.  [default: :7400]")
@click.option("--advertise", metavar=ADDRESS, help="Where peers reach it.  [default: worked out]")
@click.option("--join", metavar=ADDRESS, multiple=True, help="A node of the fleet. Repeatable.")
@click.option("--mdns/--no-mdns", default=None, help="Also find nodes on the local network.")
@click.option("--http", metavar=ADDRESS, help="API and metrics, or off.  [default: 127.0.0.1:7401]")
@click.option("--key-file", type=PATH, help="The fleet's key. A first node makes one.")
@click.option("--state-dir", type=PATH, help="[default: ~/.local/state/overlay]")
@click.option("--attr", metavar="KEY=VALUE", multiple=True, help="An attribute. Repeatable.")
@click.option(
    "--sandbox",
    type=(str, click.Path(exists=True, file_okay=False, path_type=Path)),
    metavar="KEY DIR",
    help="Trust only this public key, and let its policies act on DIR as if it were /.",
)
def command(
    config: Path | None, attr: tuple[str, ...], sandbox: tuple[str, Path] | None, **options: Any
) -> None:
    """Run this host's node. SIGHUP reloads attributes and keys; SIGTERM leaves politely.

    A flag beats its variable, such as OVERLAY_KEY_FILE, which beats the file.
    """
    flags = {name: value for name, value in options.items() if value not in (None, ())}
    flags["attributes"] = dict(map(parse_assignment, attr))
    if sandbox:
        flags["policy"] = sandbox_trust(*sandbox)
    handler = logging.StreamHandler()
    handler.setFormatter(OneLineFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("overlay").setLevel(logging.INFO)
    trio.run(_run, partial(load_settings, config, os.environ, flags), config)


async def _run(read_settings: Callable[[], HostSettings], config: Path | None) -> None:
    with trio.open_signal_receiver(signal.SIGHUP, signal.SIGTERM, signal.SIGINT) as signals:
        async with open_agent(read_settings(), config) as agent, trio.open_nursery() as nursery:
            _introduce(agent)
            nursery.start_soon(_obey, signals, agent, read_settings)
            await agent.stopped.wait()
            nursery.cancel_scope.cancel()
    log.info("stopped")


def _introduce(agent: Agent) -> None:
    log.info("%s is at %s", agent.settings.name, agent.address)
    if agent.made_key:
        click.echo(
            "This is a new fleet, with a new key. To add a host, copy "
            f"{printable(str(agent.keyring_path))} to it, and run there:\n"
            f"  overlay node --key-file {KEYRING_FILE} --join {shlex.quote(agent.address)}",
            err=True,
        )


async def _obey(
    signals: AsyncIterator[int], agent: Agent, read_settings: Callable[[], HostSettings]
) -> None:
    leaving = False
    async for number in signals:
        if number == signal.SIGHUP:
            try:
                agent.reload(read_settings())
                log.info("reloaded attributes and keys")
            except OverlayError as error:
                log.error("%s; the old settings stay in force", error)
        elif leaving or not agent.joined.is_set():
            agent.stop()
        else:
            leaving = True
            log.info("leaving; a second signal stops the node at once")
            agent.leave(agent.local)
