"""Runs a node on a real machine: its socket, clock, disk, sensors and HTTP server.

Only this package does I/O for a node, all of it on one trio loop, so the node needs no locks.
`agent` joins the node to those parts, the HTTP routes act on an agent, and `lifecycle` starts both.
It may import the handle and everything below that, and never the emulator.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from overlay.handle import Handle


@asynccontextmanager
async def open_node(
    name: str,
    *,
    join: Sequence[str] = (),
    key_file: str | PathLike[str] | None = None,
    state_dir: str | PathLike[str] | None = None,
    **settings: Any,
) -> AsyncIterator["Handle"]:
    """Run a node inside a trio program, and give its handle once it has joined.

    The keywords are the keys of a node's settings file. Unlike `overlay node`, it serves no HTTP,
    keeps no state after the block, and takes any free port if it joins, unless told otherwise.
    """
    # Imported here, as `overlay policy apply` uses this package and needs no node.
    from tempfile import TemporaryDirectory

    from overlay.host.lifecycle import open_agent
    from overlay.host.network.addresses import OVERLAY_PORT
    from overlay.host.settings import HTTP_OFF, settings_from_keywords

    with ExitStack() as resources:
        durable = state_dir is not None
        state_dir = state_dir or resources.enter_context(TemporaryDirectory(prefix="overlay-"))
        defaults = {"http": HTTP_OFF, "bind": f":{0 if join else OVERLAY_PORT}"}
        named = {"name": name, "join": join, "key_file": key_file, "state_dir": state_dir}
        async with open_agent(
            settings_from_keywords(defaults | settings | named), durable=durable
        ) as agent:
            await agent.joined.wait()
            yield agent.handle
