"""A snapshot is refused in printable words, or all its records are restored.

A damaged file seldom keeps its checksum, so its lines are also tried under a new one.
"""

from contextlib import suppress
from io import BytesIO

import msgspec
import trio
from trio.testing import MockClock

from emulator.fleet import Fleet
from emulator.pump import pumping
from fuzz.reading import attempt
from overlay.core.errors import InputError
from overlay.files import snapshot
from overlay.files.snapshot import Item, Row, Space

SEEDS = [
    snapshot.pack([]),
    snapshot.pack([Row("", "motd", "", b"hi", None), Row("", "set", "one", b"\xff", 1e6)]),
    snapshot.pack([Space("few", 2, 1e6), Row("few", ".job/a", "", b"{}", None)]),
]
WORDS = rb'null "" ".locks" "\u0000" "\u001b" "\ud800" "e\u0301" "=" "%s"' % (b"k" * 1025)
LASTING_S = 60


def check(data: bytes) -> None:
    attempt(snapshot.check, BytesIO(data), "file")
    items: list[Item] = []
    for line in data.splitlines():
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            items.append(msgspec.json.decode(line, type=Space | Row))
    if items:
        trio.run(_restore, items, clock=MockClock())


async def _restore(items: list[Item]) -> None:
    fleet = Fleet()
    (host,) = fleet.join(1)
    async with pumping(fleet) as pump:
        node = pump.handle(host)
        await trio.sleep(2)
        try:
            await node.snapshots.restore(snapshot.pack(items))
        except InputError as error:
            assert str(error).isprintable()
            return
        saved = snapshot.read(BytesIO(await node.snapshots.save()), "file")
        brief = any((item.ttl_s or LASTING_S) < LASTING_S for item in items)
        assert brief or _names(saved) == _names(items)


def _names(items: list[Item]) -> set[tuple[str, str, str]]:
    return {(row.namespace, row.key, row.sub) for row in items if isinstance(row, Row)}
