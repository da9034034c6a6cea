"""A client that asks for hosts, aggregates and services, and knows the right answers."""

import random
from typing import Any

from benchmarks.soak.fleet import RACKS, SERVICE, Member
from benchmarks.soak.load import Load, Step


def listed(answer: Any) -> dict[str, str]:
    return {service["host"]: service["address"] for service in answer["services"]}


def healthy(members: list[Member]) -> dict[str, str]:
    return {member.name: member.own_address for member in members if member.listener}


class Queries:
    def __init__(self, load: Load) -> None:
        self._load = load

    def steps(self) -> list[Step]:
        return [self._query]

    def audit(self) -> None:
        rng = random.Random(self._load.seed)
        for _ in self._load.members:
            self._query(rng)

    def _query(self, rng: random.Random) -> None:
        load = self._load
        member, rack, began = load.any_member(rng), rng.randrange(RACKS), load.phase
        where = f"rack == {rack}"
        matching = [each for each in load.members if each.rack == rack]
        match kind := rng.choice(["finds", "aggregates", "finds of services"]):
            case "finds":
                answer = load.call(kind, member, "GET", "hosts", where=where)
                got = answer and sorted(host["name"] for host in answer["hosts"])
                right = sorted(each.name for each in matching)
            case "aggregates":
                answer = load.call(kind, member, "GET", "aggregate", expr="sum(index)", where=where)
                got, right = answer and answer["value"], sum(each.index for each in matching)
            case _:
                answer = load.call(kind, member, "GET", "services", name=SERVICE, where=where)
                got, right = answer and listed(answer), healthy(matching)
        if answer and load.calm_since(began):
            load.tally.count(f"{kind} judged")
            if got != right:
                load.tally.fail(f"{member.name} gave {got} for {where}; the truth is {right}")
