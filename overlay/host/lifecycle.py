"""Starts an agent with the servers that its settings ask for, and stops it again."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from importlib import import_module
from pathlib import Path

import trio

from overlay import statedir
from overlay.host.agent import Agent
from overlay.host.network.addresses import (
    advertised_address,
    parse_host_port,
)
from overlay.host.network.udp import bind_socket
from overlay.host.settings import HTTP_OFF, HostSettings
from overlay.host.state.database import State
from overlay.loading.optional import require_extra


@asynccontextmanager
async def open_agent(
    settings: HostSettings, config: Path | None = None, durable: bool = True
) -> AsyncIterator[Agent]:
    """Run a node, which may still be joining. It leaves politely when the block ends.

    If the node loses its name, the block is cancelled and `Conflict` is raised. `config` is the
    file that the settings came from, which no policy may touch. A state directory that is not
    `durable` is removed afterwards.
    """
    with _lone_errors(), ExitStack() as resources:
        state = resources.enter_context(State(settings.state_dir, settings.fsync))
        state.durable = durable
        resources.enter_context(statedir.starting(settings.state_dir))
        udp = resources.enter_context(bind_socket(parse_host_port(settings.bind)))
        address = await advertised_address(udp, settings.advertise, settings.seeds)
        agent = Agent(settings, state, udp, address)
        resources.callback(agent.stop)
        async with trio.open_nursery() as nursery:
            agent.restore(nursery, config)
            await _start_servers(agent, nursery)
            agent.join()
            nursery.start_soon(_raise_failure, agent)
            try:
                yield agent
            finally:
                await _depart(agent)
            nursery.cancel_scope.cancel()
    if agent.failure:
        raise agent.failure


async def _start_servers(agent: Agent, nursery: trio.Nursery) -> None:
    """Each is imported only if it is wanted, which keeps a plain node small."""
    settings = agent.settings
    if any(signer.commands for signer in settings.policy.signers.values()):
        from overlay.host.programs.runner import HostRunner

        agent.local.runner = HostRunner(settings.policy, nursery, agent.stopped)
        import_module("overlay.execution.service")  # so that the first order does not wait for it
    if settings.handlers:
        from overlay.host.programs.handlers import Handler

        for handler in map(Handler, settings.handlers):
            agent.local.events.notices.listen(handler.offer)
            nursery.start_soon(handler.run)
    if settings.kademlia:
        require_extra("kademlia", "the table [kademlia]")
        from overlay.host.kademlia.space import run_spaces

        namespaces = agent.handle.namespaces
        await nursery.start(run_spaces, settings.kademlia, agent.foreign, namespaces, agent.joined)
    if settings.http != HTTP_OFF:
        from overlay.host.http.server import serve_http

        await nursery.start(serve_http, agent)
    if settings.dns:
        from overlay.host.dns.server import serve_dns

        await nursery.start(serve_dns, agent, settings.dns)
    if settings.mdns:
        require_extra("mdns", "mDNS")
        from overlay.host.network.mdns import run_mdns

        await nursery.start(run_mdns, agent.local.endpoint.me, settings.bind, agent.seeds)


async def _raise_failure(agent: Agent) -> None:
    await agent.stopped.wait()
    if agent.failure:
        raise agent.failure


async def _depart(agent: Agent) -> None:
    if agent.joined.is_set() and not agent.stopped.is_set():
        with trio.CancelScope(shield=True):
            await agent.shut_down()


@contextmanager
def _lone_errors() -> Iterator[None]:
    """Unwrap an exception group of one, so that callers can catch the error itself."""
    try:
        yield
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        raise group.exceptions[0] from group.exceptions[0].__cause__
