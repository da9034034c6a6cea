"""How long 32 MiB take to reach new hosts, in an emulated fleet with delays of 20-80 ms.

Three hosts hold the records, and three join. They either just fetch, or the old ones leave at once.
"""

import json

from emulator.fleet import Fleet
from overlay.dht.records import Entry, Version

TOTAL_BYTES = 32 << 20
STEP_S = 0.1


def move(value_bytes: int, leave: bool, seed: int = 1) -> float:
    """Seconds until every new host holds everything, and any that leave have gone."""
    fleet = Fleet(seed)
    old = fleet.join(3)
    fleet.run_for(10)
    keys = [str(number) for number in range(TOTAL_BYTES // value_bytes)]
    entries = [Entry("", key, "", Version(1, 1), bytes(value_bytes), None, 20) for key in keys]
    for host in old:
        host.node.dht.store.merge(entries)
    began_s, stores = fleet.now_s, [host.node.dht.store for host in fleet.join(3)]
    while not all(host.node.membership.joined for host in fleet.live):
        fleet.run_for(STEP_S)
    leaving = [fleet.depart(host) for host in old if leave]
    while not all(each.done for each in leaving) or any(
        store.used_bytes < TOTAL_BYTES or not all(store.get(each.slot) for each in entries)
        for store in stores
    ):
        fleet.run_for(STEP_S)
    return round(fleet.now_s - began_s, 1)


if __name__ == "__main__":
    for size in (64 << 10, 4 << 10):
        seconds = {"join_s": move(size, leave=False), "replace_s": move(size, leave=True)}
        print(json.dumps({"value_bytes": size, **seconds}), flush=True)
