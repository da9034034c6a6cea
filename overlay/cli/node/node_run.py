"""The process of a node: its log, and what it does on each signal."""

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

from overlay.core import collector
from overlay.core.attributes import parse_assignment
from overlay.core.errors import OverlayError
from overlay.core.wording import printable
from overlay.host.agent import Agent
from overlay.host.keyring import KEYRING_FILE
from overlay.host.lifecycle import open_agent
from overlay.host.policy.settings import sandbox_trust
from overlay.host.settings import HostSettings, load_settings

log = logging.getLogger(__name__)


class OneLineFormatter(logging.Formatter):
    """What a peer, an exporter or a file says can neither forge a line nor act on a terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def run_node(
    config: Path | None, attr: tuple[str, ...], sandbox: tuple[str, Path] | None, **options: Any
) -> None:
    flags = {name: value for name, value in options.items() if value not in (None, ())}
    flags["attributes"] = dict(map(parse_assignment, attr))
    if sandbox:
        flags["policy"] = sandbox_trust(*sandbox)
    handler = logging.StreamHandler()
    handler.setFormatter(OneLineFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("overlay").setLevel(logging.INFO)
    with collector.tuned_for(collector.NODE):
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
            agent.nursery.start_soon(agent.shut_down)
