"""Series of a Prometheus exporter as attributes. A series that is not fresh is not given out."""

import logging
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, NoReturn
from urllib.parse import urlsplit, urlunsplit

import h11
import trio
from msgspec import Struct
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from overlay.core.errors import InputError
from overlay.core.runtime import MILLISECOND, SECOND, Duration
from overlay.core.wording import printable, quote
from overlay.files.tomltext import BadKey

PAGE_BYTES_MAX = 16 << 20
PERIOD_MIN = 100 * MILLISECOND
TIMEOUT_S = 10
FAILURES_UNTIL_STALE = 2
RATE_DIGITS = 3

_SELECTOR = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*(\{\s*(\w+\s*=\s*\"([^\"\\]|\\.)*\"[\s,]*)*\})?")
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


class Selector(NamedTuple):
    name: str
    labels: Mapping[str, str]
    rate: bool

    @classmethod
    def parse(cls, text: str) -> "Selector":
        rate = re.fullmatch(r"rate\((.*)\)", text.strip())
        series = (rate[1] if rate else text).strip()
        with suppress(ValueError):  # the parser refuses more, in words that are of no help
            if _SELECTOR.fullmatch(series):
                (family,) = text_string_to_metric_families(f"{series} 0")
                return cls(family.samples[0].name, family.samples[0].labels, bool(rate))
        raise ValueError(
            f"{quote(text)} is not a series; write NAME, "
            'NAME{LABEL="VALUE", ...}, or either inside rate(...)'
        )

    def matches(self, sample: Sample) -> bool:
        return sample.name == self.name and self.labels.items() <= sample.labels.items()


def check_period(key: str, period: int) -> None:
    if period < PERIOD_MIN:
        raise BadKey(key, f"it must be at least {PERIOD_MIN // MILLISECOND}ms")


class ExporterSettings(Struct, frozen=True, forbid_unknown_fields=True):
    series: dict[str, str]
    """Each attribute's selector. Where it matches several series, they are added up."""

    url: str = "http://127.0.0.1:9100/metrics"
    period: Duration = Duration(15 * SECOND)

    def __post_init__(self) -> None:
        url = urlsplit(self.url)
        plain = re.fullmatch(r"[!-~]+", self.url) and "@" not in url.netloc
        if not plain or url.scheme != "http" or not url.hostname or url.port == 0:
            raise BadKey("url", f"{quote(self.url)} is not like http://127.0.0.1:9100/metrics")
        check_period("period", self.period)
        for name, text in self.series.items():
            try:
                if name.lower() == "name":
                    raise ValueError("that is the node's own name; choose another")
                Selector.parse(text)
            except ValueError as error:
                raise BadKey(f"series.{name}", str(error)) from None


class Exporter:
    def __init__(
        self, settings: ExporterSettings, publish: Callable[[Mapping[str, float | None]], object]
    ) -> None:
        self._settings = settings
        self._publish = publish
        self._selectors = {name: Selector.parse(text) for name, text in settings.series.items()}
        self._counters: dict[tuple[str, str], tuple[float, float]] = {}
        """The time and value at the last scrape, for each series of each rate."""
        self._failures = 0
        self._absent: set[str] = set()

    async def run(self) -> NoReturn:
        while True:
            await self.scrape()
            await trio.sleep(self._settings.period / SECOND)

    async def scrape(self) -> None:
        try:
            with trio.fail_after(TIMEOUT_S):
                page = await _fetch(self._settings.url)
            # A page of many wanted series takes seconds, and a silent node is taken for dead.
            self._publish(await trio.to_thread.run_sync(self.read, page, trio.current_time()))
            self._failures = 0
        except _SCRAPE_ERRORS as error:
            self._failures += 1
            if self._failures == 1:
                cause = printable(str(error.__cause__ or error)) or "no answer in time"
                log.warning("cannot scrape %s: %s", self._settings.url, cause)
            if self._failures == FAILURES_UNTIL_STALE:
                self._counters.clear()
                self._publish(dict.fromkeys(self._selectors))

    def read(self, page: str, now_s: float) -> dict[str, float | None]:
        """Every attribute's value on this page, or None."""
        # Parsing all of node_exporter's thousand lines would cost more than the rest of the node.
        wanted = tuple(selector.name for selector in self._selectors.values())
        lines = [line for line in page.split("\n") if line.startswith(wanted)]
        families = text_string_to_metric_families("\n".join(lines))
        samples = [sample for family in families for sample in family.samples]
        earlier, self._counters = self._counters, {}
        values: dict[str, float | None] = {}
        for name, selector in self._selectors.items():
            matches = list(filter(selector.matches, samples))
            self._note_presence(name, bool(matches))
            if selector.rate:
                counters = {(name, str(each.labels)): (now_s, each.value) for each in matches}
                self._counters |= counters
                rates = [_rate(earlier[key], counters[key]) for key in counters if key in earlier]
                values[name] = _plain(float(f"{sum(rates):.{RATE_DIGITS}g}")) if rates else None
            else:
                values[name] = _plain(sum(each.value for each in matches)) if matches else None
        return values

    def _note_presence(self, name: str, present: bool) -> None:
        if present:
            self._absent.discard(name)
        elif name not in self._absent:
            self._absent.add(name)
            series = quote(self._settings.series[name])
            log.warning("%s has no series %s", self._settings.url, series)


def _rate(earlier: tuple[float, float], later: tuple[float, float]) -> float:
    (then_s, before), (now_s, count) = earlier, later
    return (count - before if count >= before else count) / (now_s - then_s)  # less: it was reset


def _plain(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    return int(value) if value == int(value) else value


async def _fetch(url: str) -> str:
    parts = urlsplit(url)
    target = urlunsplit(("", "", parts.path or "/", parts.query, ""))
    http = h11.Connection(h11.CLIENT)
    request = h11.Request(method="GET", target=target, headers=[("Host", parts.netloc)])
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
