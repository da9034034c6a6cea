"""Picks samples from a page of Prometheus's text format, with labels that match as in PromQL."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from overlay.core.wording import quote

Labels = frozenset[tuple[str, str]]

_NAME = r"[a-zA-Z_:][a-zA-Z0-9_:]*"
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_TERM = rf"(?:(?:\w+|{_QUOTED})\s*=\s*)?{_QUOTED}"
_SELECTOR = re.compile(rf"{_NAME}|(?:{_NAME}\s*)?\{{\s*(?:{_TERM}\s*(?:,\s*|(?=\}})))*\}}")
_NUMERIC_LABELS = ("le", "quantile")


class Selector(NamedTuple):
    name: str
    labels: Mapping[str, str]
    rate: bool

    @classmethod
    def parse(cls, text: str) -> "Selector":
        rate = re.fullmatch(r"rate\s*\((.*)\)", text.strip())
        series = (rate[1] if rate else text).strip()
        with suppress(ValueError, IndexError):  # the parser refuses more, in words of no help
            if _SELECTOR.fullmatch(series):
                (sample,) = _parse([f"{series} 0"])
                return cls(sample.name, sample.labels, bool(rate))
        raise ValueError(
            f"{quote(text)} is not a series; write NAME, "
            'NAME{LABEL="VALUE", ...}, or either inside rate(...)'
        )

    @property
    def needs_quotes(self) -> bool:
        return not all(re.fullmatch(_NAME, name) for name in (self.name, *self.labels))

    def matches(self, sample: Sample) -> bool:
        """A label that is missing has the empty value."""
        return sample.name == self.name and all(
            sample.labels.get(label, "") == value for label, value in self.labels.items()
        )


def read_samples(page: str, selectors: Iterable[Selector]) -> list[Sample]:
    """At least those that the selectors match."""
    # Parsing all of node_exporter's thousand lines would cost more than the rest of the node.
    starts = ("{", *(selector.name for selector in selectors))
    return _parse(line for line in map(str.strip, page.split("\n")) if line.startswith(starts))


def identity(sample: Sample) -> Labels:
    """The same for every sample of one series of a metric, however its labels are written."""
    return frozenset((label, value) for label, value in sample.labels.items() if value)


def _parse(lines: Iterable[str]) -> list[Sample]:
    families = text_string_to_metric_families("\n".join(lines))
    samples = [sample for family in families for sample in family.samples]
    for labels in (sample.labels for sample in samples):
        for label in labels.keys() & _NUMERIC_LABELS:
            with suppress(ValueError):  # exporters write one bound as "1" or as "1.0"
                labels[label] = repr(float(labels[label]))
    return samples
