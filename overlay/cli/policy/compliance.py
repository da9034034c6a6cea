"""Shows and judges how the fleet stands with its policies, once or as a rollout goes on."""

import time
from collections.abc import Iterator
from typing import Any

from overlay.cli.common import Output, hosts, table
from overlay.client import Client
from overlay.core.errors import Conflict
from overlay.core.wording import quote

SIGNER_DIGITS_SHOWN = 8
PAUSE_FIRST_S = 0.1
PAUSE_MAX_S = 2
"""Each look asks every host."""

_COUNTS = ("kept", "repaired", "failed", "refusing", "behind", "waiting", "unmatched")
_NOT_COMPLYING = ("failed", "refusing", "behind")


def describe(answer: Any) -> Iterator[str]:
    if not (policies := answer["policies"]):
        yield "No policy has been published."
        return
    rows = [
        [each["name"], each["signer"][:SIGNER_DIGITS_SHOWN], each["version"], _share(each)]
        + [None if each["withdrawn"] else each[count] for count in _COUNTS]
        for each in policies
    ]
    yield from table(["POLICY", "SIGNER", "VERSION", "SHARE", *map(str.upper, _COUNTS)], *rows)
    yield f"{hosts(answer['hosts'])} answered."
    for policy in policies:
        if policy["canary"]:
            yield f"{policy['name']}: the canary is {policy['canary']}"
        if policy["overridden"]:
            yield (
                f"{policy['name']}: this replaced a version {policy['overridden']} that was "
                "published earlier elsewhere, as on the other side of a partition"
            )
        for each in policy["troubles"]:
            yield f"{policy['name']}: {each['host']}: {each['state']}: {each['reason']}"


def fault(answer: Any) -> str | None:
    in_force = [each for each in answer["policies"] if not each["withdrawn"]]
    if any(each[count] for each in in_force for count in _NOT_COMPLYING):
        return "not all hosts comply"
    for each in in_force:
        if not each["kept"] + each["repaired"]:
            return f"no host has tried {quote(each['name'])}; check its `where`, share and canary"
    return None


def follow(client: Client, release: Any, timeout_s: float) -> Output:
    """Until every host has acted on the release, or one fails."""
    from overlay.cli.progress import progress_bar  # slow to import

    deadline, pause_s = time.monotonic() + timeout_s, PAUSE_FIRST_S
    answer, policy = _look(client, release)
    with progress_bar("Rolling out", answer["hosts"], "hosts") as advance:
        while not policy["failed"] and (policy["behind"] or not answer["complete"]):
            advance(answer["hosts"] - policy["behind"])
            if time.monotonic() >= deadline:
                late = f"not all hosts have answered for it after {timeout_s:g} s; it goes on"
                return Output(policy | answer, describe(answer), late)
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, PAUSE_MAX_S)
            answer, policy = _look(client, release)
    return Output(policy | answer, describe(answer), fault(answer))


def _look(client: Client, release: Any) -> tuple[Any, Any]:
    answer = client.call("GET", "policies")
    key = release["name"], release["signer"]
    answer["policies"] = [
        each for each in answer["policies"] if (each["name"], each["signer"]) == key
    ]
    (policy,) = answer["policies"]
    if policy["version"] != release["version"]:
        raise Conflict(f"version {policy['version']} has replaced it; see `overlay policy status`")
    return answer, policy


def _share(release: Any) -> str:
    return "withdrawn" if release["withdrawn"] else f"{release['share'] * 100:g}%"
