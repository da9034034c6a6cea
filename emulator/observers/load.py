"""What each host sent and received, and when it was up: `load`, nodes.csv and uptime.csv."""

from collections import Counter
from typing import NamedTuple

from emulator.fleet import Fleet, Host
from emulator.observers.distribution import ratio
from emulator.observers.raw import RawFiles, as_text
from emulator.playback.timeline import BACKGROUND, Timeline
from overlay.core.runtime import SECOND


class _Traffic(NamedTuple):
    sent: int = 0
    received: int = 0
    bytes: int = 0


class LoadObserver:
    def __init__(self, fleet: Fleet, timeline: Timeline, window: range, raw: RawFiles) -> None:
        self._fleet = fleet
        self._window = window
        self._write_session = raw.table("uptime.csv", "node", "up_s", "down_s")
        self._write_host = raw.table(
            "nodes.csv",
            *("name", "sent", "received", "queries"),
            *("window_sent", "window_received", "window_bytes"),
        )
        self._before: dict[Host, _Traffic] | None = None
        self._within: dict[Host, _Traffic] = {}
        self._up_in_window: set[Host] = set()
        fleet.on_down.append(self._end_session)
        timeline.at(window.start, BACKGROUND, self._open_window)
        timeline.at(window.stop, BACKGROUND, self._close_window)

    def close(self, queries: Counter[Host]) -> None:
        self._close_window()
        for host, traffic in self._traffic().items():
            if host.up_since is not None:
                self._end_session(host, host.up_since)
            whole_run = traffic.sent, traffic.received, queries[host]
            self._write_host((as_text(host.name), *whole_run, *self._within.get(host, _Traffic())))

    def figures(self) -> dict[str, dict[str, float | None]]:
        hosts = len(self._up_in_window)
        length = min(self._window.stop, self._fleet.engine.now) - self._window.start
        seconds = max(length, 0) / SECOND
        figures = {}
        for kind in _Traffic._fields:
            counts = [getattr(traffic, kind) for traffic in self._within.values()]
            figures[f"{kind}_per_s"] = {
                "mean": ratio(sum(counts), hosts * seconds),
                "max": ratio(max(counts, default=0), seconds),
            }
        return figures

    def _end_session(self, host: Host, up_since: int) -> None:
        now = self._fleet.engine.now
        if up_since < now:
            self._write_session((as_text(host.name), up_since / SECOND, now / SECOND))
        if max(up_since, self._window.start) < min(now, self._window.stop):
            self._up_in_window.add(host)

    def _open_window(self) -> None:
        self._before = self._traffic()

    def _close_window(self) -> None:
        before, self._before = self._before, None
        if before is not None:
            for host, traffic in self._traffic().items():
                pairs = zip(traffic, before.get(host, _Traffic()), strict=True)
                self._within[host] = _Traffic(*(now - then for now, then in pairs))

    def _traffic(self) -> dict[Host, _Traffic]:
        return self._fleet.ask(self._fleet.numbered, _traffic_of)


def _traffic_of(host: Host) -> _Traffic:
    return _Traffic(host.machine.sent, host.machine.received, host.machine.sent_bytes)
