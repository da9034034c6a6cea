"""Small fleets for the DHT's tests, and the truth about where their records are."""

from emulator.fleet import Fleet
from emulator.network import Network
from overlay.core.contact import hash_id
from overlay.dht.records import make_slot
from overlay.dht.settings import DhtSettings
from overlay.settings import Settings
from overlay.tree.settings import TreeSettings


def make_fleet(count, seed=1, loss=0.0, **dht):
    settings = Settings(tree=TreeSettings(shape="none"), dht=DhtSettings(**dht), roster=False)
    fleet = Fleet(seed, settings, Network(seed, loss=loss))
    fleet.join(count, over_s=count / 20)
    fleet.run_for(count / 20 + 8)
    return fleet


def put(fleet, host, key, value, **options):
    return fleet.wait(host.node.dht.put(key, value, **options))


def get(fleet, host, key, **options):
    return value_of(fleet.wait(host.node.dht.get(key, **options)))


def value_of(record):
    return record and record.value


def wait_all(fleet, operations):
    return [fleet.wait(operation) for operation in list(operations)]


def read_everywhere(fleet, key, **options):
    """The different things that the live hosts read, all at once."""
    gets = (host.node.dht.get(key, **options) for host in fleet.live)
    return set(map(value_of, wait_all(fleet, gets)))


def fill(fleet, count):
    """Store keys that are their own values, from all over the fleet."""
    keys, live = [f"key-{number}" for number in range(count)], fleet.live
    puts = (live[at % len(live)].node.dht.put(key, key.encode()) for at, key in enumerate(keys))
    wait_all(fleet, puts)
    return keys


def missing(fleet, keys):
    live = fleet.live
    gets = (live[at % len(live)].node.dht.get(key) for at, key in enumerate(keys))
    found = wait_all(fleet, gets)
    return [key for key, got in zip(keys, found, strict=True) if value_of(got) != key.encode()]


def by_distance(fleet, key, namespace=""):
    place = make_slot(namespace, key, "")[0]
    return sorted(fleet.live, key=lambda host: hash_id(host.name) ^ place)


def holders(fleet, key, namespace=""):
    slot = make_slot(namespace, key, "")
    return [host for host in by_distance(fleet, key, namespace) if host.node.dht.store.get(slot)]


def datagrams_per_node_s(fleet, seconds):
    before = sum(host.machine.sent for host in fleet.live)
    fleet.run_for(seconds)
    return (sum(host.machine.sent for host in fleet.live) - before) / seconds / len(fleet.live)
