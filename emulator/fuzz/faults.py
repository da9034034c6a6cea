"""Draws the faults of one case.

They come in bursts, so that one often lands in the recovery from the last. Victims are named, which
keeps them the same when the shrinker removes other events. Between faults, every two live hosts
have a direct link or a common relay: each fault of the network ends, and one host that can be
dialled always comes back.
"""

from collections.abc import Iterator

from emulator.fuzz.case import Table, naming
from emulator.fuzz.dice import Dice

FAULTS_MAX = 10
GAPS_S = (0.05, 0.5, 2, 5, 15)
"""Between one fault and the next, up to one of these: from within a round trip to an eviction."""
SPELLS_S = (0.3, 1.5, 4, 12, 30, 45)
"""The same, for how long a fault lasts."""
KINDS = (
    *("kill", "leave", "pause", "bounce", "restart", "join", "root", "blackout"),
    *("crowd", "exodus", "partition", "break_links", "degrade", "move"),
)

Timed = Iterator[tuple[float, Table]]
"""Events, each with its delay from the start of their fault."""


class FaultDraw:
    def __init__(self, dice: Dice, hosts: int, hosts_max: int, has_root: bool) -> None:
        self.anchor: int | None = None
        """The relay of last resort, in a fleet with NAT. It never stays down."""
        self._dice = dice
        self._hosts = hosts
        self._hosts_max = hosts_max
        self._has_root = has_root

    def faults(self, start_s: float) -> Iterator[Table]:
        dice = self._dice
        kinds = [kind for kind in KINDS if self._has_root or kind != "root"]
        mix = dice.sample(kinds, dice.choice((1, 2, 3, 5, len(kinds))))
        for _ in range(dice.randint(1, min(FAULTS_MAX, 3 * len(mix)))):
            start_s += dice.up_to(GAPS_S)
            for delay, event in self._fault(dice.choice(mix), dice.up_to(SPELLS_S)):
                yield {"at": round(start_s + delay, 3), **event}

    def _fault(self, kind: str, spell: float) -> Timed:
        dice = self._dice
        match kind:
            case "kill":
                yield 0, self._stop("kill", self._victims(for_good=True))
            case "leave":
                yield 0, self._stop("leave", self._victims(for_good=True))
            case "exodus":
                yield 0, self._stop("leave", self._some(self._hosts * 9 // 10, for_good=True))
            case "pause":
                yield 0, {"do": "pause", **self._victims(), "for": spell}
            case "bounce":
                yield from self._bounce(self._victims(), spell)
            case "blackout":
                yield 0, {"do": "kill", "fraction": 1.0, "power": True}
                yield spell, {"do": "restart", "fraction": 1.0, **dice.some(0.5, over=(3,))}
            case "restart":
                yield 0, {"do": "restart", **self._victims(), **dice.some(0.3, wipe=(True,))}
            case "root":
                yield from self._strike_root(spell)
            case "join":
                yield 0, self._join(dice.randint(1, 4))
            case "crowd":
                yield 0, self._join(dice.choice((self._hosts, 57)))
            case "partition":
                yield from self._partition(spell)
            case "break_links":
                how_many = dice.choice(({"count": 1}, {"fraction": 0.05}, {"fraction": 0.2}))
                yield 0, {"do": "break_links", **how_many, "for": spell}
            case "degrade":
                yield 0, self._degrade(self._some(dice.randint(1, 3)), spell)
            case "move":
                yield 0, {"do": "move", **self._some(dice.choice((1, 1, 3, self._hosts // 4)))}

    def _victims(self, for_good: bool = False) -> Table:
        most = self._dice.choice((1, 3, self._hosts // 4, self._hosts * 2 // 3))
        return self._some(self._dice.randint(1, max(most, 1)), for_good)

    def _some(self, count: int, for_good: bool = False) -> Table:
        numbers = [each for each in range(self._hosts) if not (for_good and each == self.anchor)]
        return {"where": naming(self._dice.sample(numbers, min(max(count, 1), len(numbers))))}

    def _stop(self, verb: str, victims: Table) -> Table:
        power = self._dice.some(0.3, power=(True,)) if verb == "kill" else {}
        return {"do": verb, **victims, **power}

    def _bounce(self, victims: Table, spell: float) -> Timed:
        wipes = 0.3
        if self._dice.chance(0.25):
            victims, wipes = {"where": naming([0])}, 0.7  # the founder, and the first seed
        yield 0, self._stop(self._dice.choice(("kill", "kill", "leave")), victims)
        yield spell, {"do": "restart", **victims, **self._dice.some(wipes, wipe=(True,))}

    def _strike_root(self, spell: float) -> Timed:
        root = {"who": "root"}
        kill, pause = {"do": "kill", **root}, {"do": "pause", **root, "for": spell}
        event = self._dice.choice((kill, pause, self._degrade(root, spell)))
        yield 0, event
        if event is kill and self.anchor is not None:
            yield spell, {"do": "restart", "where": naming([self.anchor])}

    def _join(self, wanted: int) -> Table:
        count = max(min(wanted, self._hosts_max - self._hosts), 0)
        self._hosts += count
        return {"do": "join", "count": count}

    def _partition(self, spell: float) -> Timed:
        dice = self._dice
        yield 0, {"do": "partition", **self._victims(), **dice.some(0.3, one_way=(True,))}
        if dice.chance(0.2):
            yield spell * dice.random(), self._stop("leave", self._some(1, for_good=True))
        yield spell, {"do": "heal"}

    def _degrade(self, victims: Table, spell: float) -> Table:
        harm = self._dice.choice(({"loss": 0.5}, {"loss": 1.0}, {"delay": "700ms"}, {"mtu": 576}))
        return {"do": "degrade", **victims, **harm, "for": spell}
