"""How the hosts stand with each policy, gathered up the tree.

A host speaks only of the releases that it has acted on. So whoever is counted in the fleet, yet not
under the latest release, is `behind`: on an older version, or still fetching this one.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta, Struct

from overlay.core.attributes import Value
from overlay.policy.fleet.register import RELEASES_MAX, Held
from overlay.policy.fleet.release import Label, Version, label_of
from overlay.tree.functions.base import Aggregate, Summary

TROUBLES_EACH = 5
TROUBLES_MAX = 100
REASON_CHARACTERS_MAX = 400

State = Literal["fighting", "failed", "refusing", "repaired", "kept", "unmatched", "waiting"]
STATES: tuple[State, ...] = get_args(State)
"""The gravest first. A host that is `fighting` is shown as failed too."""
Counts = Annotated[
    list[Annotated[int, Meta(ge=0, lt=2**32)]], Meta(min_length=len(STATES), max_length=len(STATES))
]


class Standing(NamedTuple):
    """One host's, with one release."""

    state: State
    reason: str = ""
    overridden: int | None = None
    """A version that the host held, of which this release's signer did not know."""


@dataclass(frozen=True, slots=True)
class Trouble:
    host: str
    state: State
    reason: str


@dataclass(frozen=True, slots=True)
class PolicyStatus:
    name: str
    signer: str
    """The public key, in hexadecimal."""
    version: int
    share: float
    canary: str | None
    withdrawn: bool
    kept: int
    repaired: int
    """Hosts that comply, and whose latest pass had to change something."""
    failed: int
    refusing: int
    unmatched: int
    waiting: int
    """Hosts outside the rollout's share."""
    behind: int
    fighting: int
    """Those of the failed that have stopped a fight."""
    troubles: list[Trouble]
    """A few of the hosts that fail or refuse, or where a rollback left a file alone."""
    overridden: int | None
    """A version that was published elsewhere at about the same time, and lost to this one."""


@dataclass(frozen=True, slots=True)
class FleetStatus:
    policies: list[PolicyStatus]
    hosts: int
    complete: bool
    """Whether every branch of the tree answered."""


class Example(Struct, array_like=True, frozen=True, order=True):
    gravity: Annotated[int, Meta(ge=0, lt=len(STATES))]
    host: str
    label: Label
    reason: Annotated[str, Meta(max_length=REASON_CHARACTERS_MAX)]


class Census(Summary, frozen=True):
    counts: Annotated[dict[Label, Counts], Meta(max_length=RELEASES_MAX)]
    examples: Annotated[list[Example], Meta(max_length=TROUBLES_MAX)]
    overridden: Annotated[dict[Label, Version], Meta(max_length=RELEASES_MAX)] = {}


class Compliance(Aggregate[Census]):
    """`standings` gives this host's, by signed release.

    Without `reasons`, it names only hosts that fail, and so changes only when their states do.
    """

    summary_type = Census

    def __init__(self, standings: Callable[[], Mapping[bytes, Standing]], reasons: bool) -> None:
        super().__init__(".policy_troubles" if reasons else ".policies")
        self._standings = standings
        self._reasons = reasons

    def sample(self, attributes: Mapping[str, Value]) -> Census:
        host = str(attributes["name"])
        standings = {label_of(signed): each for signed, each in self._standings().items()}
        counts = {
            label: [int(state == each.state) for state in STATES]
            for label, each in sorted(standings.items())
        }
        examples = (
            Example(STATES.index(state), host, label, _shorten(reason) if self._reasons else "")
            for label, (state, reason, _) in standings.items()
            if (reason if self._reasons else state in ("fighting", "failed"))
        )
        overridden = {
            label: each.overridden for label, each in standings.items() if each.overridden
        }
        return Census(1, 0, counts, _gravest(examples), dict(sorted(overridden.items())))

    def merge(self, summaries: Sequence[Census]) -> Census:
        rows: dict[bytes, list[list[int]]] = {}
        for summary in summaries:
            for label, row in summary.counts.items():
                rows.setdefault(label, []).append(row)
        counts = {
            label: list(map(sum, zip(*rows[label], strict=True)))
            for label in sorted(rows)[:RELEASES_MAX]
        }
        examples = _gravest(each for summary in summaries for each in summary.examples)
        lost = sorted(pair for summary in summaries for pair in summary.overridden.items())
        overridden = {label: version for label, version in lost if label in counts}
        return Census(
            sum(summary.covered for summary in summaries), 0, counts, examples, overridden
        )

    def value(self, summary: Census) -> Census:
        return summary


def fleet_status(held: Iterable[Held], census: Census, hosts: int, complete: bool) -> FleetStatus:
    policies = [_status(each, census, hosts) for each in held]
    policies.sort(key=lambda policy: (policy.name, policy.signer))
    return FleetStatus(policies, hosts, complete)


def _status(held: Held, census: Census, hosts: int) -> PolicyStatus:
    release, label = held.release, label_of(held.signed)
    row = census.counts.get(label, [0] * len(STATES))
    counts: dict[str, int] = dict(zip(STATES, row, strict=True))
    counts["failed"] += counts["fighting"]
    return PolicyStatus(
        release.name,
        release.signer.hex(),
        release.version,
        release.share,
        release.canary,
        withdrawn=release.edition is None,
        behind=max(hosts - sum(row), 0),
        troubles=[
            Trouble(each.host, STATES[each.gravity], each.reason)
            for each in census.examples
            if each.label == label
        ],
        overridden=census.overridden.get(label),
        **counts,
    )


def _gravest(examples: Iterable[Example]) -> list[Example]:
    by_label: dict[bytes, list[Example]] = {}
    for example in sorted(examples):
        by_label.setdefault(example.label, []).append(example)
    few = (example for each in by_label.values() for example in each[:TROUBLES_EACH])
    return sorted(few)[:TROUBLES_MAX]


def _shorten(reason: str) -> str:
    """From the middle, as a reason ends with the last output of a command."""
    if len(reason) <= REASON_CHARACTERS_MAX:
        return reason
    head = REASON_CHARACTERS_MAX // 3
    return f"{reason[:head]}...{reason[head + 3 - REASON_CHARACTERS_MAX :]}"
