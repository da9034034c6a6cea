"""Turns a seed into a case. The seed picks the mix too: each case leaves out some kinds of fault,
as a kind that is always present can hide what another would show (Groce et al., Swarm Testing).

Odd seeds run the shipped settings on more hosts than a key has replicas. Even seeds run small
fleets, most of them with other settings.
"""

from collections.abc import Iterator

from emulator.fuzz.case import Case, Table
from emulator.fuzz.checkers.counts import ROLL_CALL
from emulator.fuzz.dice import Dice
from emulator.fuzz.faults import GAPS_S, FaultDraw

LARGE = range(21, 151)
SMALL = range(3, 41)
SMALL_GROWN_MAX = 60
CALM_S = (0, 4, 8, 32, 32, 32)
"""Before the first fault. After 30 s, a host is steady, and must not be overlooked."""
QUERIES = ("cores >= 16", "site == 'lyon' and cores < 32", "load < 4", "cores == 8 and load >= 2")
SITES = {"by": "site", "within": ["0.05ms", "1ms"], "between": ["20ms", "80ms"]}
SHARES = (
    {"get": 0.5, "put": 0.25, "delete": 0.05, "increment": 0.2},
    {"get": 0.5, "put": 0.3, "delete": 0.2},
    {"get": 0.2, "increment": 0.8},
)
POLICY = "name = 'motd'\n[[ensure]]\nfile = '/etc/motd'\ncontent = 'edition {}'"
FLOOD = {"do": "cache", "count": 2200, "over": 4, "ttl": "0.2s", "bytes": 0}
"""More keys than a store of 1 MiB has room for, though few are ever live at once."""


def draw(seed: int) -> Case:
    return _Draw(seed).case()


class _Draw:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._dice = dice = Dice(f"fuzz {seed}")
        large = seed % 2 == 1
        self._shipped = large or dice.chance(0.4)
        self._count = dice.mostly_few(LARGE) if large else dice.choice((3, 5, dice.choice(SMALL)))
        self._has_tree = self._shipped or dice.chance(0.85)
        self._floods = not self._shipped and self._count == 3 and dice.chance(0.3)
        self._join_over = dice.choice((0, 1, 4))
        hosts_max = min(3 * self._count, LARGE[-1]) if large else SMALL_GROWN_MAX
        self._faults = FaultDraw(dice, self._count, hosts_max, self._has_tree)

    def case(self) -> Case:
        dice, nodes = self._dice, self._nodes()
        start = self._join_over + dice.choice(CALM_S)
        faults = list(self._faults.faults(start))
        last = max(each["at"] + each.get("for", 0) + each.get("over", 0) for each in faults)
        end = round(max(last + dice.up_to(GAPS_S), start + 5), 3)
        work = [*self._reads_and_writes(start, end), *self._administration(start, end)]
        work += self._flurries(faults, end)
        if dice.chance(0.25):
            work.append(
                {"at": start, "every": round((end - start) / 12, 3), "do": "job", "count": 2}
            )
        events = sorted([*faults, *work], key=lambda event: event["at"])
        for number, event in enumerate(events, 1):
            event["name"] = f"{event['do']}_{number}"  # an event's draws follow from its name
        return {
            "name": f"fuzz-{self._seed}",
            "seed": self._seed,
            "duration": end,
            "nodes": nodes,
            "network": self._network(),
            "overlay": {} if self._shipped else self._settings(),
            "events": events,
        }

    def _nodes(self) -> Table:
        dice = self._dice
        wave = {"low": 0, "high": 8, "every": 30, "noise": 1, "step": dice.choice((3, 10))}
        nodes = {
            "count": self._count,
            "join_over": self._join_over,
            **dice.some(0.7, seeds=(1, 3, 3)),
            "attributes": {
                "cores": {"choice": [4, 8, 16, 32]},
                "site": {"choice": ["lyon", "nancy"]},
            },
            **dice.some(0.4, metrics=({"load": {"wave": wave}},)),
            **dice.some(0.3, drift=("100ppm", "1%")),
            **dice.some(0.15, noise=("100ms",)),
        }
        if not self._shipped:
            nodes |= dice.some(0.2, cooperation=([{"fraction": 0.5, "lead": False}],))
        if dice.chance(0.2):
            self._faults.anchor = 0
            kind, share = dice.choice(("cone", "symmetric")), dice.choice((0.1, 0.3, 0.6))
            nodes["nat"] = {"fraction": share, "kind": kind}
        return nodes

    def _network(self) -> Table:
        return self._dice.some(
            0.25,
            latency=({"uniform": ["1ms", "2ms"]}, {"uniform": ["1ms", "250ms"]}, SITES),
            loss=(0.02, 0.1, 0.25),
            jitter=("30ms",),
            duplication=(0.05, 0.3),
            reordering=({"share": 0.1, "by": "200ms"}, {"share": 0.03, "by": "3s"}),
        )

    def _settings(self) -> Table:
        dice = self._dice
        tree: Table = {"shape": "none"}
        if self._has_tree:
            tree = {
                "totals": [],
                "standing": [{"name": "roll-call", "expr": ROLL_CALL.expr, "by": ROLL_CALL.by}],
                **dice.some(0.3, fan_out=(2, 4), pattern=("pull", "voluntary"), phasing=("off",)),
            }
        room = {"store_mib": 1} if self._floods else {}
        return {
            "tree": tree,
            "dht": {"replicas": dice.choice((1, 2, 2, 3, 3, 5, 20)), **room},
            "discovery": {"index": dice.choice((["cores", "site"], ["cores", "load"]))},
            **dice.some(0.15, roster=(False,)),
        }

    def _reads_and_writes(self, start: float, end: float) -> Iterator[Table]:
        """Each kind repeats so many times, from a little before the faults."""
        dice = self._dice
        rivals = {"count": dice.choice((2, 4)), "keys": dice.choice((1, 3, 10))}
        kinds: list[tuple[int, Table]] = [
            (dice.choice((30, 60)), {"do": "mix", **rivals, "shares": dice.choice(SHARES)}),
            (3, {"do": "put", "origins": dice.randint(2, 8), "bytes": dice.choice((16, 16, 2000))}),
            (3, {"do": "get", "count": 2}),
            (8, {"do": "find", "where": dice.sample(QUERIES, 3), **dice.some(0.3, limit=(1, 3))}),
        ]
        if dice.chance(0.4):
            kinds.append((4, {"do": "cache", "count": 2, "ttl": dice.choice((2, 20, 60))}))
        if self._has_tree:
            roll_call = {"do": "aggregate", "by": ROLL_CALL.by}
            kinds.append((8, roll_call | dice.some(0.2, echo=("serial",))))
        for times, event in kinds:
            at = round(max(start - dice.uniform(0, 5), 0), 3)
            yield {"at": at, "every": round(0.05 + (end - at) / times, 3), **event}
        if self._floods:
            yield {"at": start, **FLOOD}

    def _flurries(self, faults: list[Table], end: float) -> Iterator[Table]:
        """Many writes before a fault, and then fewer in its wake, which those must not outlive."""
        dice = self._dice
        if dice.chance(0.5):
            at, keys = dice.choice(faults)["at"], dice.choice((5, 20))
            wake = min(dice.choice((0.5, 3, 10)), round(end - at - 0.001, 3))
            mix = {"do": "mix", "keys": keys}
            before = max(round(at - 2, 3), 0)
            yield {"at": before, "over": 1, **mix, "count": 3 * keys, "shares": {"put": 1}}
            yield {"at": at, "over": wake, **mix, "count": 3 * keys, "shares": SHARES[1]}

    def _administration(self, start: float, end: float) -> Iterator[Table]:
        dice = self._dice
        events: list[Table] = []
        if dice.chance(0.25):
            events += [
                {"do": "publish", "text": POLICY.format(n)} for n in range(dice.randint(1, 3))
            ]
        if self._has_tree and dice.chance(0.15):
            events += [{"do": "rotate"}] * dice.randint(1, 2)
        for event in events:
            yield {"at": round(dice.uniform(start, end), 3), **event}
