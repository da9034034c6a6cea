"""The kinds of random choice from which a case is drawn."""

import math
from random import Random

from emulator.fuzz.case import Table


class Dice(Random):
    def chance(self, share: float) -> bool:
        return self.random() < share

    def up_to(self, scales_s: tuple[float, ...]) -> float:
        """A time in seconds, of a scale that is itself chosen at random."""
        return round(0.001 + self.random() * self.choice(scales_s), 3)

    def some(self, share: float, **options: tuple[object, ...]) -> Table:
        """Each key with that chance, and one of its values."""
        return {key: self.choice(values) for key, values in options.items() if self.chance(share)}

    def mostly_few(self, counts: range) -> int:
        """Small fleets cost less, and show most faults."""
        return round(counts[0] * math.pow(counts[-1] / counts[0], self.random() ** 3))
