"""Words and units for the dotted names of figures, and what the main measures mean."""

import re
from typing import NamedTuple

from emulator.report.summary import number, share
from overlay.core.wording import printable

TTA = "The age of the oldest sample in a fleet-wide total, as the tree's root completes it."
RECALL = "The share of the right answers that came back, in the event that did worst."
HOTSPOT = "The datagrams that the busiest node received, a second."
AGE = "How old the totals are that nodes hold, which is what a user reads."

LOWEST_RECALL = "recall"
"""No figure of a result, but the lowest of its events' recalls."""

_STATISTICS = {
    "p50": "median",
    "p99": "99th percentile",
    "max": "highest",
    "mean": "mean",
    "peak": "busiest second",
}
_TITLES = {
    "recall": ("Recall of the worst event", "%"),
    "nodes": ("Hosts", ""),
    "virtual_s": ("Emulated time", "s"),
    "datagrams": ("Datagrams in the whole run", ""),
    "bytes": ("Traffic in the whole run", "bytes"),
    "cpu_s": ("CPU time of the run", "s"),
    "peak_rss_mib": ("Peak memory of the run", "MiB"),
    "tree.tta_s": ("Time to aggregation", "s"),
    "tree.age_s": ("Age of totals at nodes", "s"),
    "tree.count_error": ("Error of the count", "%"),
    "membership.false_failures": ("Healthy hosts listed as failed", ""),
    "membership.detect_s": ("Time to detect a crash", "s"),
    "membership.undetected": ("Crashes that no node detected", ""),
    "load.received_per_s.max": ("Hotspot load", "datagrams/s"),
    "load.sent_per_s": ("Sent by a node", "datagrams/s"),
    "load.received_per_s": ("Received by a node", "datagrams/s"),
    "load.bytes_per_s": ("Bandwidth of a node", "bytes/s"),
    "load.by_kind.*.datagrams": ("{} sent in the window", "datagrams"),
    "load.by_kind.*.bytes": ("Size of {} in the window", "bytes"),
    "queues.*.served": ("Served by the {} queues", "datagrams"),
    "queues.*.dropped": ("Dropped by the {} queues", "datagrams"),
    "queues.*.delay_s": ("Wait in the {} queues", "s"),
    "events.*.outcomes.*": ("Operations of {} that ended as {}", ""),
    "events.*.unsettled.*.measured": ("Still unsettled from {} after {} intervals", "%"),
    "events.*.unsettled.*.bound": ("Bound for {} after {} intervals", "%"),
    "events.*.unsettled.*.simple_bound": ("Simple bound for {} after {} intervals", "%"),
    "events.*.hosts": ("Hosts hit by {}", ""),
    "events.*.heal_s": ("Time to heal after {}", "s"),
    "events.*.lowest": ("Lowest count after {}", "%"),
    "events.*.worst_error": ("Worst error of the count after {}", "%"),
    "events.*.usual_error": ("Usual error of the count before {}", "%"),
    "events.*.count": ("Operations of {}", ""),
    "events.*.left_out": ("Left out of {}", ""),
    "events.*.recall": ("Recall of {}", "%"),
    "events.*.latency_s": ("Latency of {}", "s"),
    "events.*.datagrams_per_op": ("Cost of an operation of {}", "datagrams"),
    "events.*.overhead": ("Wasted visits of a query of {}", "nodes"),
    "events.*.busiest": ("Queries of {} at the busiest node", ""),
    "events.*.wrong": ("Wrong answers of {}", ""),
    "events.*.complete": ("Complete answers of {}", "%"),
    "events.*.false_complete": ("Falsely complete answers of {}", ""),
    "events.*.checked": ("Answers of {} that were checked", ""),
    "events.*.workload": ("Most requests of {} open at one node", ""),
    "events.*.refused": ("Refused operations of {}", "%"),
    "events.*.lost_writes": ("Lost writes of {}", ""),
    "events.*.double_winners": ("Double winners in {}", ""),
    "events.*.false_conflicts": ("False conflicts in {}", ""),
    "events.*.false_absences": ("False absences in {}", ""),
    "events.*.stale_reads": ("Stale reads in {}", ""),
    "events.*.hops": ("Hops of {}", ""),
    "events.*.stretch": ("Stretch of {}", ""),
    "events.*.mean_latency_s": ("Mean latency of {}", "s"),
    "events.*.consistent": ("Lookups of {} that found the right node", "%"),
    "events.*.complied": ("Hosts that complied after {}", "%"),
    "events.*.comply_s": ("Time to comply after {}", "s"),
    "events.*.all_comply_s": ("Time until all comply after {}", "s"),
    "events.*.operators": ("Most assertions broken on a host by {}", ""),
    "standing.*.error": ("Error of {}", ""),
    "standing.*.error_now": ("Error of {}, with its delay", ""),
    "standing.*.updates": ("Value updates of {}", ""),
    "standing.*.crossings": ("Crossings of the limit of {}", ""),
    "standing.*.missed": ("Missed crossings of {}", ""),
    "standing.*.alerts": ("Alerts of {}", ""),
    "standing.*.false_alerts": ("False alerts of {}", ""),
    "standing.*.raise_s": ("Time to raise {}", "s"),
    "policy.compliant": ("Hosts that comply", "%"),
    "policy.reported.*": ("Nodes that report {}", ""),
    "observers.*.*": ("Observer {}: {}", ""),
}


class Title(NamedTuple):
    words: str
    unit: str

    def scaled(self, value: float | None) -> float | None:
        """In its unit: a result holds shares, and people read percentages."""
        if value is None:
            return None
        return float(f"{100 * value if self.unit == '%' else value:.6g}")

    def amount(self, value: float | None) -> str:
        if self.unit != "%":
            return number(value, f" {self.unit}".rstrip())
        return share(value) if value and 0.99 < value < 1 else number(self.scaled(value), "%")

    def __str__(self) -> str:
        return f"{self.words} ({self.unit})" if self.unit else self.words


def describe(name: str) -> Title:
    stem, _, statistic = name.rpartition(".")
    if title := _look_up(name):
        return title
    if statistic in _STATISTICS and (title := _look_up(stem)):
        return Title(f"{title.words}, {_STATISTICS[statistic]}", title.unit)
    return Title(printable(name), "")


def _look_up(name: str) -> Title | None:
    for pattern, (words, unit) in _TITLES.items():
        if match := re.fullmatch(re.escape(pattern).replace(r"\*", "(.+)"), name, re.DOTALL):
            return Title(printable(words.format(*match.groups())), unit)
    return None
