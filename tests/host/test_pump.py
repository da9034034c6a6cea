"""Timers and datagrams take turns on a real node."""

import socket

import pytest

from overlay.host.network import pump
from tests.support.hosts import open_fleet, until

BURST = 30


@pytest.mark.parametrize("paused", [False, True])
async def test_only_a_pause_lets_timers_into_a_batch_of_datagrams(tmp_path, monkeypatch, paused):
    def always_overdue():
        received_at_timers.add(runtime.traffic.received)
        if runtime.traffic.received < BURST:
            runtime.call_at(runtime.now + 1, always_overdue)

    async with open_fleet(tmp_path, 1) as fleet:
        runtime, received_at_timers = fleet.agents[0].runtime, set()
        host, port = fleet.agents[0].address.split(":")
        if paused:
            monkeypatch.setattr(pump, "PAUSE", 0)
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for _ in range(BURST):
                sender.sendto(b"noise", (host, int(port)))
        runtime.call_at(runtime.now, always_overdue)
        await until(lambda: max(received_at_timers, default=0) >= BURST)
        assert (len(received_at_timers) > BURST // 2) == paused
