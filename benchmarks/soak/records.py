"""Clients that read and write keys, and judge each get as it comes.

Each owns its keys, and reads a key before it writes it again, so that no loss is covered up.
"""

import random
from functools import partial

from benchmarks.soak.fleet import Member
from benchmarks.soak.ledger import Ledger, Write
from benchmarks.soak.load import Load, Step, log

KEYS = [f"key-{number}" for number in range(400)]
WRITERS = 4
HOT_KEYS = 4
"""Half of a writer's turns go to so many keys, so that both sides of a partition write them."""
DELETE_SHARE = 0.2
PADDING_BYTES = (0, 100, 100, 3000)
"""The last takes several datagrams."""
RETRY_S = 0.2
AUDIT_READERS = 3


class Records:
    def __init__(self, load: Load) -> None:
        self._load, self._tally = load, load.tally
        self._ledger = Ledger()

    def steps(self) -> list[Step]:
        return [partial(self._rewrite, KEYS[first::WRITERS]) for first in range(WRITERS)]

    def audit(self) -> None:
        rng = random.Random(self._load.seed)
        for key in KEYS:
            for member in rng.sample(self._load.members, AUDIT_READERS):
                self._read(member, key)

    def _rewrite(self, keys: list[str], rng: random.Random) -> None:
        key = rng.choice(rng.choice([keys, keys[:HOT_KEYS]]))
        self._read(self._load.any_member(rng), key)
        while not self._write(self._load.any_member(rng), key, rng):
            if not self._load.pause(RETRY_S):
                return

    def _write(self, member: Member, key: str, rng: random.Random) -> bool:
        if rng.random() < DELETE_SHARE:
            value = None
            answer = self._load.call("deletes", member, "DELETE", "records", key)
        else:
            value = f"{rng.getrandbits(48):012x}"
            padded = value + " " * rng.choice(PADDING_BYTES)
            answer = self._load.call("puts", member, "PUT", "records", key, value=padded)
        write = Write(value, bool(answer and answer["complete"]))
        log.debug("%s wrote %s: %s at %s", member.name, key, write, answer and answer["version"])
        self._ledger.record(key, write)
        return bool(answer)

    def _read(self, member: Member, key: str) -> None:
        began = self._load.phase
        if not (answer := self._load.call("gets", member, "GET", "records", key)):
            return
        value, complete = answer["value"] and answer["value"].rstrip(), answer["complete"]
        log.debug("%s read %s: %s, complete=%s", member.name, key, value, complete)
        allowed = self._ledger.allowed(key, complete, healed=began.calm)
        if len(allowed) == 1:
            self._tally.count("gets with one right answer")
        if value not in allowed:
            self._tally.fail(f"{member.name} read {value} for {key}, not one of {allowed}")
