"""What is timed of conditional writes, locks, listings, snapshots and the lists of hosts."""

from base64 import b64encode
from functools import partial

from benchmarks.interfaces.features import HOSTS, Bench, Calls, Feature, call, service_find
from overlay.dht.records import ABSENT


def put_if_absent(b: Bench, size: int) -> Calls:
    value = b.text(size)
    return Calls(
        ["put", "once", value, "--if-absent"],
        b.api("PUT records/once", value=value, if_absent=True),
        call(partial(b.node.put, "once", value, expect=ABSENT)),
        call(b.node.delete, "once"),
    )


def lock(b: Bench, _: int) -> Calls:
    """Taken and released."""

    def http() -> None:
        lease = b.api("POST locks/deploy")()
        b.api("DELETE locks/deploy", token=lease["token"])()

    async def python() -> None:
        async with b.node.lock("deploy"):
            pass

    return Calls(["lock", "deploy", "--", "true"], http, call(python))


def list_keys(b: Bench, size: int) -> Calls:
    prefix = _fill(b, size)
    return Calls(["list", prefix], b.api("GET records", prefix=prefix), call(b.node.list, prefix))


def snapshot_save(b: Bench, size: int) -> Calls:
    """It also holds whatever the features before it have stored."""
    _fill(b, size)
    file = b.folder / "snapshot"
    return Calls(
        ["snapshot", "save", file],
        lambda: next(line for line in b.client.stream("snapshot") if line["type"] == "end"),
        call(b.node.snapshots.save),
        partial(file.unlink, missing_ok=True),
    )


def snapshot_restore(b: Bench, size: int) -> Calls:
    _fill(b, size)
    data, file = call(b.node.snapshots.save)(), b.folder / "snapshot"
    file.write_bytes(data)
    http = b.api("POST snapshot", base64=b64encode(data).decode())
    return Calls(["snapshot", "restore", file], http, call(b.node.snapshots.restore, data))


def missing(b: Bench, _: int) -> Calls:
    return Calls(["members", "--missing"], python=call(b.node.missing))


def service_list(b: Bench, size: int) -> Calls:
    service_find(b, size)
    return Calls(["service", "list"])


def _fill(b: Bench, keys: int) -> str:
    """Returns the prefix that they share."""
    prefix = f"{b.text(8)}/"
    for _ in range(keys):
        call(b.node.put, prefix + b.text(16), b.text(100))()
    return prefix


FEATURES = [
    Feature("put-if-absent", put_if_absent, 1000, "bytes"),
    Feature("lock", lock, HOSTS, "hosts"),
    Feature("missing", missing, HOSTS, "hosts"),
    Feature("service-list", service_list, 10, "services"),
    Feature("snapshot-save", snapshot_save, 20, "keys"),
    Feature("snapshot-restore", snapshot_restore, 20, "keys"),
    Feature("list", list_keys, 20, "keys"),
]
