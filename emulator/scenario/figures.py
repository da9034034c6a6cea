"""The dotted names of a result's figures, so that `[expect]` can be checked before the run."""

import re
from collections.abc import Iterable, Iterator

from emulator.scenario.events import Aggregate, Event, Fault, Find, Lookup, Mix
from emulator.scenario.limits import QUEUES
from emulator.scenario.policies import Drift, PolicyEvent
from overlay.policy.fleet.status import STATES
from overlay.tree.standing.register import StandingQuery

OUTCOMES = ("ok", "no_value", "stale", "conflict", "unreachable", "error")
VIOLATIONS = ("lost_writes", "double_winners", "false_conflicts", "false_absences", "stale_reads")
UNSETTLED_AFTER = (1, 2, 4, 8, 16)
"""In mean intervals between passes."""


def _each(figure: str, *statistics: str) -> tuple[str, ...]:
    return tuple(f"{figure}.{statistic}" for statistic in statistics)


_OF_RUN = (
    *("nodes", "virtual_s", "datagrams", "bytes", "cpu_s", "peak_rss_mib"),
    *_each("tree.tta_s", "p50", "p99", "max"),
    *_each("tree.age_s", "p50", "p99", "max"),
    *_each("membership", "false_failures", "undetected"),
    *_each("membership.detect_s", "p50", "p99", "max"),
    *_each("tree.count_error", "mean", "p99", "max"),
    *_each("load.sent_per_s", "mean", "max"),
    *_each("load.received_per_s", "mean", "max", "peak"),
    *_each("load.bytes_per_s", "mean", "max"),
)
_OF_QUEUE = ("served", "dropped", *_each("delay_s", "p50", "p99", "max"))
_OF_FAULT = ("hosts", "heal_s", "lowest", "worst_error", "usual_error")
_OF_WORKLOAD = (
    *("count", "left_out", "recall", "datagrams_per_op"),
    *_each("latency_s", "p50", "p99", "max"),
    *_each("outcomes", *OUTCOMES),
)
_OF_QUERY = (*_OF_WORKLOAD, "complete", "false_complete", "wrong")
_OF_FIND = (*_OF_QUERY, "overhead", "busiest")
_OF_AGGREGATE = (*_OF_QUERY, "checked", "workload")
_OF_MIX = (*_OF_WORKLOAD, "complete", "refused", *VIOLATIONS)
_OF_LOOKUP = (
    *(*_OF_WORKLOAD, "consistent", "mean_latency_s"),
    *_each("hops", "mean", "max"),
    *_each("stretch", "p50", "p99", "max"),
)
_OF_KIND = {Find: _OF_FIND, Aggregate: _OF_AGGREGATE, Mix: _OF_MIX, Lookup: _OF_LOOKUP}
_OF_STANDING = (
    "updates",
    *_each("error", "mean", "p99", "max"),
    *_each("error_now", "mean", "p99", "max"),
)
_OF_ALERT = (
    *("crossings", "missed", "alerts", "false_alerts"),
    *_each("raise_s", "p50", "p99", "max"),
)
_OF_POLICIES = ("compliant", *_each("reported", *STATES))
_OF_SIGNING = (
    *("hosts", "left_out", "complied", "all_comply_s"),
    *_each("comply_s", "p50", "p99", "max"),
)
_OF_DRIFT = (
    *_OF_SIGNING,
    "operators",
    *(f"unsettled.{after}.measured" for after in UNSETTLED_AFTER),
)


def is_of_a_kind(name: str) -> bool:
    """Whether it counts one kind of message. Which kinds there are is known only in the run."""
    return re.fullmatch(r"load\.by_kind\..+\.(datagrams|bytes)", name) is not None


def figure_names(events: Iterable[Event], standing: Iterable[StandingQuery] = ()) -> Iterator[str]:
    yield from _OF_RUN
    for queue in QUEUES:
        yield from _each(f"queues.{queue}", *_OF_QUEUE)
    for query in standing:
        if "." not in query.name:
            alert = () if query.limit is None else _OF_ALERT
            yield from _each(f"standing.{query.name}", *_OF_STANDING, *alert)
    for event in events:
        if isinstance(event, Fault):
            figures: tuple[str, ...] = _OF_FAULT
        elif isinstance(event, PolicyEvent):
            yield from _each("policy", *_OF_POLICIES)
            figures = _OF_DRIFT if isinstance(event, Drift) else _OF_SIGNING
        else:
            figures = _OF_KIND.get(type(event), _OF_WORKLOAD)
        yield from _each(f"events.{event.name}", *figures)
