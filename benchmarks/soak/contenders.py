"""Clients that compete, through any nodes, for one counter and one lock."""

import random
from time import monotonic as now

from benchmarks.soak.fleet import Member
from benchmarks.soak.ledger import Hold, Increment, judge_counter, judge_lock
from benchmarks.soak.load import Load, Step, log

CONTENDERS = 3
THINKING_S_MAX = 1
"""Between a get and its put, so that conflicts are common."""
LEASE_S = 5
HOLDING_S_MAX = 1
ABANDON_SHARE = 0.15
"""These leases are left to run out."""


class Counters:
    def __init__(self, load: Load) -> None:
        self._load = load
        self._increments: list[Increment] = []
        self._seen: set[str] = set()

    def steps(self) -> list[Step]:
        return [self._increment] * CONTENDERS

    def audit(self) -> None:
        if found := self._read(self._load.members[0]):
            log.info("the counter ends at %d", found[0])
            for fault in judge_counter(self._increments, self._seen, found[0]):
                self._load.tally.fail(fault)

    def _read(self, member: Member) -> tuple[int, str | None] | None:
        """The count and its version."""
        least = max((each.count for each in list(self._increments) if each.succeeded), default=0)
        if not (answer := self._load.call("counter gets", member, "GET", "records", "counter")):
            return None
        count, _, token = (answer["value"] or "0").partition(" ")
        self._seen.add(token)
        if answer["complete"] and int(count) < least:
            self._load.tally.fail(f"{member.name} read the counter as {count}, after {least}")
        return int(count), answer["version"]

    def _increment(self, rng: random.Random) -> None:
        load = self._load
        if not (found := self._read(load.any_member(rng))):
            return
        load.pause(rng.uniform(0, THINKING_S_MAX))
        member, count, token = load.any_member(rng), found[0] + 1, f"{rng.getrandbits(48):012x}"
        condition = {"if_version": found[1]} if found[1] else {"if_absent": True}
        request = ("increments", member, "PUT", "records", "counter")
        answer = load.call(*request, refusable=True, value=f"{count} {token}", **condition)
        self._increments.append(increment := Increment(count, token, answer and True))
        log.debug("%s tried %s on %s", member.name, increment, found[1])


class Lockers:
    def __init__(self, load: Load) -> None:
        self._load = load
        self._holds: list[Hold] = []

    def steps(self) -> list[Step]:
        return [self._hold] * CONTENDERS

    def audit(self) -> None:
        for fault in judge_lock(self._holds):
            self._load.tally.fail(fault)

    def _hold(self, rng: random.Random) -> None:
        """Each request goes through another node, as a lease belongs to its token."""
        load = self._load

        def call(kind: str, method: str, **arguments: object):
            member = load.any_member(rng)
            answer = load.call(kind, member, method, "locks", "lock", **arguments)
            log.debug("%s: %s: %s", member.name, kind, answer)
            return answer

        asked = now()
        if not (lease := call("locks", "POST", refusable=True, timeout=1, ttl=LEASE_S)):
            return
        began, ends, token = now(), asked + lease["waited_s"] + LEASE_S, lease["token"]
        load.pause(rng.uniform(0, HOLDING_S_MAX))
        asked = now()
        if asked < ends and call("lock renewals", "PUT", token=token, ttl=LEASE_S):
            ends = asked + LEASE_S
        load.pause(rng.uniform(0, HOLDING_S_MAX))
        if rng.random() > ABANDON_SHARE:
            ends = min(ends, now())
            call("lock releases", "DELETE", token=token)
        self._holds.append(Hold(began, ends, lease["fence"]))
