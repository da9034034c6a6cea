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
            *("window_sent", "window_received", "window_bytes", "window_up_s", "window_peak"),
        )
        self._before: dict[Host, _Traffic] | None = None
        self._within: dict[Host, _Traffic] = {}
        self._time_up: Counter[Host] = Counter()
        self._received: dict[Host, int] = {}
        """By this rank's hosts, as of the last whole second."""
        self._peaks: dict[Host, int] = {}
        fleet.on_down.append(self._end_session)
        timeline.at(window.start, BACKGROUND, self._open_window)
        seconds = range(window.start + SECOND, window.stop, SECOND)
        timeline.follow(((when, self._note_second) for when in seconds), BACKGROUND)
        timeline.at(window.stop, BACKGROUND, self._close_window)

    def close(self, queries: Counter[Host]) -> None:
        self._close_window()
        for host, traffic in self._traffic().items():
            if host.up_since is not None:
                self._end_session(host, host.up_since)
            whole_run = traffic.sent, traffic.received, queries[host]
            within = *self._within.get(host, _Traffic()), self._time_up[host] / SECOND
            self._write_host((as_text(host.name), *whole_run, *within, self._peaks.get(host, 0)))

    def figures(self) -> dict[str, dict[str, float | None]]:
        host_seconds = self._time_up.total() / SECOND
        length = min(self._window.stop, self._fleet.engine.now) - self._window.start
        seconds = max(length, 0) / SECOND
        figures = {}
        for kind in _Traffic._fields:
            counts = [getattr(traffic, kind) for traffic in self._within.values()]
            figures[f"{kind}_per_s"] = {
                "mean": ratio(sum(counts), host_seconds),
                "max": ratio(max(counts, default=0), seconds),
            }
        figures["received_per_s"]["peak"] = (
            max(self._peaks.values(), default=0) if seconds else None
        )
        return figures

    def _end_session(self, host: Host, up_since: int) -> None:
        now = self._fleet.engine.now
        if up_since < now:
            self._write_session((as_text(host.name), up_since / SECOND, now / SECOND))
        self._time_up[host] += max(
            min(now, self._window.stop) - max(up_since, self._window.start), 0
        )

    def _open_window(self) -> None:
        self._before = self._traffic()
        self._received = {host: traffic.received for host, traffic in self._before.items()}

    def _note_second(self) -> None:
        received, peaks = self._received, self._peaks
        for host in self._fleet.numbered:
            if host.here and (count := host.machine.received - received.get(host, 0)):
                received[host] = host.machine.received
                peaks[host] = max(peaks.get(host, 0), count)

    def _close_window(self) -> None:
        before, self._before = self._before, None
        if before is not None:
            self._note_second()
            self._peaks = self._fleet.ask(self._fleet.numbered, self._peaks.get)
            for host, traffic in self._traffic().items():
                pairs = zip(traffic, before.get(host, _Traffic()), strict=True)
                self._within[host] = _Traffic(*(now - then for now, then in pairs))

    def _traffic(self) -> dict[Host, _Traffic]:
        return self._fleet.ask(self._fleet.numbered, _traffic_of)


def _traffic_of(host: Host) -> _Traffic:
    return _Traffic(host.machine.sent, host.machine.received, host.machine.sent_bytes)
