"""Series of a Prometheus exporter as attributes.

A value that is not fresh is not given out. If that is because the exporter is silent, and not
because the series has ended, the value is kept as stale, and threshold alerts go by it.
"""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, NoReturn
from urllib.parse import urlsplit, urlunsplit

import h11
import trio
from prometheus_client.samples import Sample

from overlay.core.errors import InputError
from overlay.core.runtime import SECOND
from overlay.core.wording import printable, quote
from overlay.host.attributes.series import Labels, Selector, identity, read_samples
from overlay.host.attributes.settings import ExporterSettings

PAGE_BYTES_MAX = 16 << 20
TIMEOUT_S = 10
FAILURES_UNTIL_STALE = 2
RATE_DIGITS = 3
LOOKBACK_S = 300
"""As in Prometheus, a sample with a timestamp stands for this long if no newer one comes."""

# Unless asked for them, an exporter writes underscores in place of a name's dots and accents.
_QUOTED_NAMES = "text/plain;version=1.0.0;escaping=allow-utf-8,*/*;q=0.5"
_SCRAPE_ERRORS = (
    OSError,
    ValueError,
    IndexError,  # the parser's answer to a label with no name
    OverflowError,
    InputError,
    h11.ProtocolError,
    trio.BrokenResourceError,
    trio.TooSlowError,
)

log = logging.getLogger(__name__)


class _Count(NamedTuple):
    """The latest sample of one series of a counter."""

    value: float
    timestamp_s: float | None
    seen_s: float
    """When it was first scraped."""
    rate: float | None = None

    def after(self, earlier: "_Count | None") -> "_Count":
        """With its rate, by the exporter's own clock if both samples give that."""
        if earlier is None:
            return self
        elapsed_s = self.seen_s - earlier.seen_s
        if self.timestamp_s is not None and earlier.timestamp_s is not None:
            if self.timestamp_s == earlier.timestamp_s:
                return earlier if elapsed_s <= LOOKBACK_S else earlier._replace(rate=None)
            elapsed_s = self.timestamp_s - earlier.timestamp_s
        was_reset = self.value < earlier.value
        increase = self.value if was_reset else self.value - earlier.value
        return self._replace(rate=increase / elapsed_s) if elapsed_s > 0 else self


class Exporter:
    def __init__(
        self, settings: ExporterSettings, publish: Callable[[Mapping[str, float | None]], object]
    ) -> None:
        self.stale: dict[str, float] = {}
        """As of the latest `publish`, the last values of the attributes that are unknown."""
        self._settings = settings
        self._publish = publish
        self._selectors = {name: Selector.parse(text) for name, text in settings.series.items()}
        quoted = any(selector.needs_quotes for selector in self._selectors.values())
        self._accept = _QUOTED_NAMES if quoted else "*/*"
        self._counts: dict[str, dict[Labels, _Count]] = {}
        self._values: Mapping[str, float | None] = {}
        self._failures = 0
        self._absent: set[str] = set()

    async def run(self) -> NoReturn:
        while True:
            await self.scrape()
            await trio.sleep(self._settings.period / SECOND)

    async def scrape(self) -> None:
        try:
            with trio.fail_after(TIMEOUT_S):
                page = await _fetch(self._settings.url, self._accept)
            # A page of many wanted series takes seconds, and a silent node is taken for dead.
            values = await trio.to_thread.run_sync(self.read, page, trio.current_time())
            self._give(values, unknown=[name for name, counts in self._counts.items() if counts])
            self._failures = 0
        except _SCRAPE_ERRORS as error:
            self._failures += 1
            if self._failures == 1:
                cause = printable(str(error.__cause__ or error)) or "no answer in time"
                log.warning("cannot scrape %s: %s", self._settings.url, cause)
            if self._failures == FAILURES_UNTIL_STALE:
                self._counts.clear()
                self._give(dict.fromkeys(self._selectors), unknown=self._selectors)

    def read(self, page: str, now_s: float) -> dict[str, float | None]:
        """Every attribute's value on this page, or None."""
        samples = read_samples(page, self._selectors.values())
        values: dict[str, float | None] = {}
        for name, selector in self._selectors.items():
            matches = list(filter(selector.matches, samples))
            self._note_presence(name, bool(matches))
            if selector.rate:
                values[name] = self._rate(name, matches, now_s)
            else:
                values[name] = _plain(sum(each.value for each in matches)) if matches else None
        return values

    def _rate(self, name: str, samples: list[Sample], now_s: float) -> float | None:
        earlier, counts = self._counts.get(name, {}), {}
        for sample in samples:
            timestamp_s = None if sample.timestamp is None else float(sample.timestamp)
            series = identity(sample)
            counts[series] = _Count(sample.value, timestamp_s, now_s).after(earlier.get(series))
        self._counts[name] = counts
        rates = [count.rate for count in counts.values() if count.rate is not None]
        return _plain(float(f"{sum(rates):.{RATE_DIGITS}g}")) if rates else None

    def _give(self, values: Mapping[str, float | None], unknown: Iterable[str]) -> None:
        """`unknown` names those for which None does not mean that the series has ended."""
        last = {name: value for name, value in self._values.items() if value is not None}
        last |= self.stale
        self.stale = {name: last[name] for name in unknown if values[name] is None and name in last}
        self._values = values
        self._publish(values)

    def _note_presence(self, name: str, present: bool) -> None:
        if present:
            self._absent.discard(name)
        elif name not in self._absent:
            self._absent.add(name)
            series = quote(self._settings.series[name])
            log.warning("%s has no series %s", self._settings.url, series)


def _plain(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    return int(value) if value == int(value) else value


async def _fetch(url: str, accept: str) -> str:
    parts = urlsplit(url)
    target = urlunsplit(("", "", parts.path or "/", parts.query, ""))
    http = h11.Connection(h11.CLIENT)
    headers = [("Host", parts.netloc), ("Accept", accept)]
    request = h11.Request(method="GET", target=target, headers=headers)
    page = bytearray()
    async with await trio.open_tcp_stream(parts.hostname or "", parts.port or 80) as stream:
        await stream.send_all(http.send(request) + http.send(h11.EndOfMessage()))
        while not isinstance(event := http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                http.receive_data(await stream.receive_some())
            elif isinstance(event, h11.Response) and event.status_code != 200:
                raise ValueError(f"it answered with status {event.status_code}")
            elif isinstance(event, h11.Data):
                page += event.data
                if len(page) > PAGE_BYTES_MAX:
                    raise ValueError(f"its page is over the limit of {PAGE_BYTES_MAX >> 20} MiB")
    return page.decode()
