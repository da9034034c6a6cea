"""No page of an exporter ends the scraping, and whatever is published is a finite number.

The first line of an input is a selector, and the rest is the page.
"""

import logging
import math
from contextlib import suppress

from fuzz.reading import attempt
from overlay.core.attributes import Attributes
from overlay.core.wire import encode
from overlay.host.attributes.exporters import _SCRAPE_ERRORS, Exporter
from overlay.host.attributes.series import Selector
from overlay.host.attributes.settings import ExporterSettings

_PAGE = b"""# TYPE up counter
up{cpu="0",mode="a \\"b\\", c"} 1.5e3 1700000000
up{cpu="1",} 2
up_too 3
 {"up.b",le="1"} 4
"""
SEEDS = [selector + b"\n" + _PAGE for selector in (b"up", b'up{cpu="0"}', b'rate(up{cpu = "1",})')]
WORDS = b'NaN +Inf -Inf __name__ "" "\\n" \\ \t \r 1_0 ' + b"9" * 400

logging.getLogger("overlay.host.attributes.exporters").disabled = True


def check(data: bytes) -> None:
    series, _, page = data.decode(errors="replace").partition("\n")
    if not (selector := attempt(Selector.parse, series, refusal=ValueError)):
        return
    exporter = Exporter(ExporterSettings({"a": series}), print)
    with suppress(*_SCRAPE_ERRORS):
        first, second = (exporter.read(page, now_s)["a"] for now_s in (0, 1))
        assert first is None or (math.isfinite(first) and not selector.rate)
        assert second in ((None, 0) if selector.rate else (first,))
        encode(Attributes("n", {"a": first}).values)
