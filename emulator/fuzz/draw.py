"""Turns a seed into a case. The seed picks the mix too: each case leaves out some kinds of fault,
as a kind that is always present can hide what another would show (Groce et al., Swarm Testing).

Faults come in bursts, so that one often lands in the recovery from the last. Victims are named,
which keeps them the same when the shrinker removes other events.
"""

from collections.abc import Iterator
from random import Random
from typing import Any

from emulator.fuzz.case import Case
from emulator.fuzz.counts import ROLL_CALL

NODES = range(5, 41)
FAULTS_MAX = 12
FAULTS = ("kill", "leave", "bounce", "restart", "join", "pause", "partition", "root")
GAPS_S = (0.05, 0.5, 2, 5, 15)
"""Between one fault and the next, up to one of these: from within a round trip to an eviction."""
SPELLS_S = (0.3, 1.5, 4, 12, 30)
"""The same, for the length of a pause or a partition."""
QUERIES = ("cores >= 16", "site == 'lyon' and cores < 32", "load < 4", "cores == 8 and load >= 2")

Table = dict[str, Any]


def draw(seed: int) -> Case:
    return _Draw(seed).case()


def naming(hosts: list[str]) -> str:
    """The expression that selects these hosts."""
    return f"name in ({', '.join(map(repr, hosts))})"


class _Draw:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._random = random = Random(f"fuzz {seed}")
        self._count = self._hosts = round(random.triangular(NODES[0], NODES[-1], NODES[0]))
        self._has_tree = self._chance(0.85)
        self._join_over = random.choice((0, 1, 4))

    def case(self) -> Case:
        faults = list(self._faults())
        end = round(max(event["at"] for event in faults) + self._up_to(GAPS_S), 3)
        events = sorted([*faults, *self._workload(end)], key=lambda event: event["at"])
        for number, event in enumerate(events, 1):
            event["name"] = f"{event['do']}_{number}"  # an event's draws follow from its name
        return {
            "name": f"fuzz-{self._seed}",
            "seed": self._seed,
            "duration": max(end, self._join_over),
            "nodes": self._nodes(),
            "network": self._network(),
            "overlay": self._settings(),
            "events": events,
        }

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _up_to(self, scales_s: tuple[float, ...]) -> float:
        return round(0.001 + self._random.random() * self._random.choice(scales_s), 3)

    def _some(self, share: float, **options: tuple[object, ...]) -> Table:
        """Each key with that chance, and one of its values."""
        return {key: self._random.choice(of) for key, of in options.items() if self._chance(share)}

    def _nodes(self) -> Table:
        wave = {"low": 0, "high": 8, "every": 30, "noise": 1, "step": self._random.choice((3, 10))}
        return {
            "count": self._count,
            "join_over": self._join_over,
            "attributes": {
                "cores": {"choice": [4, 8, 16, 32]},
                "site": {"choice": ["lyon", "nancy"]},
            },
            "metrics": {"load": {"wave": wave}},
            **self._some(0.3, drift=("100ppm", "1%")),
            **self._some(0.15, cooperation=([{"fraction": 0.5, "lead": False}],), noise=("100ms",)),
        }

    def _network(self) -> Table:
        return self._some(
            0.35,
            latency=({"uniform": ["1ms", "2ms"]}, {"uniform": ["1ms", "250ms"]}),
            loss=(0.02, 0.1, 0.25),
            jitter=("30ms",),
            duplication=(0.05, 0.3),
            reordering=({"share": 0.1, "by": "200ms"}, {"share": 0.03, "by": "3s"}),
        )

    def _settings(self) -> Table:
        tree: Table = {"shape": "none"}
        if self._has_tree:
            tree = {
                "totals": [],
                "standing": [{"name": "roll-call", "expr": ROLL_CALL.expr, "by": ROLL_CALL.by}],
                **self._some(0.3, fan_out=(2, 4), pattern=("pull", "voluntary"), phasing=("off",)),
            }
        index = self._random.choice((["cores", "site"], ["cores", "site"], ["cores", "load"]))
        return {
            "tree": tree,
            "dht": {"replicas": self._random.choice((1, 2, 2, 3, 3, 5, 20))},
            "discovery": {"index": index},
            **self._some(0.15, roster=(True,)),
        }

    def _faults(self) -> Iterator[Table]:
        random = self._random
        kinds = [kind for kind in FAULTS if self._has_tree or kind != "root"]
        mix = random.sample(kinds, random.randint(1, len(kinds)))
        at: float = self._join_over + random.choice((0, 4, 8))
        for _ in range(random.randint(1, FAULTS_MAX)):
            at += self._up_to(GAPS_S)
            for delay, event in self._fault(random.choice(mix)):
                yield {"at": round(at + delay, 3), **event}

    def _fault(self, kind: str) -> Iterator[tuple[float, Table]]:
        random = self._random
        most = random.choice((1, 3, self._hosts // 4, self._hosts * 2 // 3))
        victims = sorted(random.sample(range(self._hosts), random.randint(1, most)))
        where, spell = naming([f"node-{number}" for number in victims]), self._up_to(SPELLS_S)
        match kind:
            case "kill" | "leave":
                yield 0, {"do": kind, "where": where}
            case "root":
                yield (
                    0,
                    random.choice(({"do": "kill"}, {"do": "pause", "for": spell}))
                    | {"who": "root"},
                )
            case "bounce":
                yield 0, {"do": random.choice(("kill", "kill", "leave")), "where": where}
                yield spell, {"do": "restart", "fraction": 1.0}
            case "restart":
                yield 0, {"do": "restart", "count": len(victims)}
            case "join":
                count = max(min(len(victims), NODES[-1] - self._hosts), 1)
                self._hosts += count
                yield 0, {"do": "join", "count": count}
            case "pause":
                yield 0, {"do": "pause", "where": where, "for": spell}
            case "partition":
                yield 0, {"do": "partition", "where": where, **self._some(0.3, one_way=(True,))}
                yield spell, {"do": "heal"}

    def _workload(self, end: float) -> Iterator[Table]:
        random = self._random
        kinds: list[Table] = [
            {"do": "put", "origins": random.randint(2, 8), "bytes": random.choice((16, 16, 2000))},
            {"do": "get", "count": 2},
            {"do": "find", "where": random.sample(QUERIES, 3), **self._some(0.3, limit=(1, 3))},
        ]
        if self._has_tree:
            roll_call = {"do": "aggregate", "by": ROLL_CALL.by}
            kinds.append(roll_call | self._some(0.2, echo=("serial",)))
        for event in kinds:
            at = round(random.uniform(0, end / 3), 3)
            yield {"at": at, "every": round(1 + end / random.randint(1, 8), 3), **event}
