"""Runs the programs that a host's settings list for events.

Each handler has a queue and a task of its own, and takes one event at a time, so one that hangs
holds up nothing but itself.
"""

import logging

import msgspec
import trio

from overlay.events.event import Event
from overlay.host.programs.process import run_process, trouble
from overlay.host.programs.settings import HandlerSettings

QUEUE_MAX = 1024

log = logging.getLogger(__name__)


class Handler:
    def __init__(self, settings: HandlerSettings) -> None:
        self._settings = settings
        self._queue, self._queued = trio.open_memory_channel[Event](QUEUE_MAX)
        self._dropped = 0

    def offer(self, event: Event) -> None:
        if not self._settings.wants(event):
            return
        try:
            self._queue.send_nowait(event)
        except trio.WouldBlock:
            self._dropped += 1

    async def run(self) -> None:
        program, timeout = self._settings.run, self._settings.timeout
        async for event in self._queued:
            outcome = await run_process(program, timeout, msgspec.json.encode(event) + b"\n")
            if cause := trouble(outcome):
                log.warning("handler %s, on %s %s: %s", program[0], event.kind, event.host, cause)
            if self._dropped:
                log.warning("handler %s is behind, and missed %d events", program[0], self._dropped)
                self._dropped = 0
