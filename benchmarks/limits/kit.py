"""What a trial is, and the inputs that several topics make. A trial runs in a folder of its own."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

import click
import trio
from trio.testing import MockClock

from emulator.fleet import Fleet
from emulator.outline import outline
from emulator.pump import pumping
from emulator.scenario import load
from overlay.cli import main
from overlay.core.errors import InputError
from overlay.handle import Handle
from overlay.host import open_node
from overlay.host.keyring import new_key, write_key_file
from overlay.host.settings import load_settings

KIB, MIB = 1 << 10, 1 << 20
SCENARIO = "duration = 60\nnodes.count = 2\n"
ANY_PORT = "127.0.0.1:0"


class Trial(NamedTuple):
    unit: str
    limit: int
    use: Callable[[int], object]
    beyond: int = 1
    """How far past the limit to go: further where it bounds an encoding, and back for a least."""
    gradual: bool = False
    """Whether it takes as much work to pass the limit as to reach it."""


class Curbed(Exception):
    """The limit acted as the page says, in some other way than by an InputError."""


def kept(count: int, offered: int, limit: int) -> None:
    """For a limit that cuts its input short."""
    assert count == min(offered, limit), f"{count:,} of {offered:,} were kept"
    if count < offered:
        raise Curbed(f"only {count:,}")


def saved(text: str, name: str = "input") -> Path:
    (path := Path(name).absolute()).write_text(text, "utf-8")
    return path


def each(pattern: str, count: int, between: str = "") -> str:
    """The pattern so many times, with a number in place of each @."""
    parts = pattern.split("@")
    return between.join([str(number).join(parts) for number in range(count)])


def dense(size: int, head: str, pattern: str, tail: str = "") -> str:
    """Text of this size, with the pattern as often as it fits, and seven digits for each @."""
    parts, room = pattern.split("@"), size - len(head + tail)
    numbers = range(10**6, 10**6 + room // len("1000000".join(parts)))
    return (head + "".join([str(number).join(parts) for number in numbers]) + tail).ljust(size)


def scenario(text: str) -> object:
    """As `overlay scenario check` does."""
    return outline(load(saved(text)))


def settings(text: str) -> object:
    return load_settings(saved(text), {}, {})


def flags(command: str, *arguments: object) -> None:
    """Have a command read its arguments, and do nothing."""
    try:
        main.get_command(click.Context(main), command).make_context(command, [*map(str, arguments)])
    except click.UsageError as error:
        raise InputError(error.format_message()) from None


def on_a_fleet(
    call: Callable[..., Awaitable[object]], hosts: int, make: Callable[[], Fleet] = Fleet
) -> Callable[[int], object]:
    """`call` is given the emulated fleet, a handle on each host, and the size."""

    async def use(size: int) -> None:
        fleet = make()
        joined = fleet.join(hosts)
        async with pumping(fleet) as pump:
            await trio.sleep(10)
            await call(fleet, *map(pump.handle, joined), size)

    return lambda size: trio.run(use, size, clock=MockClock())


def on_a_node(call: Callable[[Handle, int], Awaitable[object]]) -> Callable[[int], object]:
    return on_a_fleet(lambda _, node, size: call(node, size), 1)


def real_node(**more: object):
    """On loopback, with its state in the folder `state`."""
    write_key_file(Path("key"), [new_key()])
    return open_node("one", bind=ANY_PORT, state_dir="state", key_file="key", **more)
