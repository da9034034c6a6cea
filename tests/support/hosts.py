"""Real nodes on loopback, inside the test's trio program or as processes."""

import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager

import trio

from overlay import statedir
from overlay.host.keyring import new_key, write_key_file
from overlay.host.lifecycle import open_agent
from overlay.host.settings import settings_from_keywords

PATIENCE_S = 40
POLL_S = 0.02
OVERLAY = [sys.executable, "-m", "overlay"]


async def until(condition):
    with trio.fail_after(PATIENCE_S):
        while not condition():
            await trio.sleep(POLL_S)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(POLL_S)
    return result


def key_in(folder):
    folder.mkdir(exist_ok=True)
    if not (path := folder / "key").exists():
        write_key_file(path, [new_key()])
    return path


class Fleet:
    """Agents in this program. Each joins the first live one, and keeps its state in folder/NAME."""

    def __init__(self, folder, nursery):
        self.folder = folder
        self.key_file = key_in(folder)
        self.agents = []
        self._nursery = nursery
        self._closed = {}

    def settings(self, name, **changes):
        defaults = {
            "name": name,
            "bind": "127.0.0.1:0",
            "http": "off",
            "join": [agent.address for agent in self.agents[:1]],
            "key_file": self.key_file,
            "state_dir": self.folder / name,
        }
        return settings_from_keywords(defaults | changes)

    async def start(self, name, wait=True, **changes):
        agent = await self._nursery.start(self._run, self.settings(name, **changes))
        self.agents.append(agent)
        if wait:
            await until(agent.joined.is_set)
        return agent

    async def crash(self, agent):
        agent.stop()
        await self._closed[agent].wait()

    async def settled(self):
        """Wait until every agent counts them all, and three of them vote."""
        await until(lambda: {a.local.tree.fleet_size() for a in self.agents} == {len(self.agents)})
        nodes = [each.local for each in self.agents if not each.local.membership.confined]
        await until(lambda: all((each.quorum.present or 0) >= min(len(nodes), 3) for each in nodes))

    async def _run(self, settings, task_status):
        async with open_agent(settings) as agent:
            self._closed[agent] = trio.Event()
            task_status.started(agent)
            await agent.stopped.wait()
        self.agents.remove(agent)
        self._closed[agent].set()


@asynccontextmanager
async def open_fleet(folder, count=0, **changes):
    """A settled fleet of nodes n0, n1 and so on. For HTTP, pass `http="127.0.0.1:0"`."""
    async with trio.open_nursery() as nursery:
        fleet = Fleet(folder, nursery)
        try:
            for index in range(count):
                await fleet.start(f"n{index}", **changes)
            if count:
                await fleet.settled()
            yield fleet
        finally:
            for agent in fleet.agents:
                agent.stop()


class NodeProcess(subprocess.Popen):
    """`overlay node`, with its state in folder/NAME and its log beside that."""

    def __init__(self, folder, name, *flags, key=True, **options):
        self.state_dir = folder / name
        self._log = folder / f"{name}.log"
        command = [*OVERLAY, "node", "--name", name, "--state-dir", self.state_dir]
        command += ["--bind", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        command += ["--key-file", key_in(folder)] if key else []
        with self._log.open("w") as log:
            super().__init__([*command, *flags], stdout=log, stderr=log, **options)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def address(self):
        return self.says(" is at ").split()[0]

    @property
    def http(self):
        """The host and port of its API."""
        return wait_for(lambda: statedir.read_listening(self.state_dir))

    def says(self, text):
        """Wait for text in the log, and give what follows it."""
        wait_for(lambda: text in self.log or self.poll() is not None)
        assert text in self.log, self.log
        return self.log.partition(text)[2]

    def run(self, *arguments):
        """Run a client command against this node."""
        command = [*OVERLAY, *arguments, "--state-dir", self.state_dir]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


@contextmanager
def node_process(folder, name, *flags, **options):
    """Later flags override the defaults. The process is killed when the block ends."""
    with NodeProcess(folder, name, *flags, **options) as process:
        try:
            yield process
        finally:
            process.kill()
