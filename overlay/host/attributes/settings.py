"""The `[[exporters]]` tables of a node's settings."""

import re
from urllib.parse import urlsplit

from msgspec import Struct

from overlay.core.runtime import MILLISECOND, SECOND, Duration
from overlay.core.wording import quote
from overlay.files.tomltext import BadKey

PERIOD_MIN = 100 * MILLISECOND


def check_period(key: str, period: int) -> None:
    if period < PERIOD_MIN:
        raise BadKey(key, f"it must be at least {PERIOD_MIN // MILLISECOND}ms")


class ExporterSettings(Struct, frozen=True, forbid_unknown_fields=True):
    series: dict[str, str]
    """Each attribute's selector. Where it matches several series, they are added up."""

    url: str = "http://127.0.0.1:9100/metrics"
    period: Duration = Duration(15 * SECOND)

    def __post_init__(self) -> None:
        from overlay.host.attributes.series import Selector  # it loads prometheus_client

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
