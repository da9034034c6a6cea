"""The real fleet's trials again in the emulator: the same names, attributes and victims."""

from collections import defaultdict
from pathlib import Path

from benchmarks.fleet.processes import name_of
from benchmarks.fleet.trials import SETTLE_S, Crash, Figures
from emulator.run import figure, run
from emulator.scenario import load
from overlay.core.attributes import Value
from overlay.files.csvfile import write_csv
from overlay.host.attributes.sensors import STEPS

IP_AND_UDP_HEADER_BYTES = 28
JOIN_S = 10
HEAL_S = 30
REVIVE_S = 10

Reading = dict[str, Value]


def emulate(
    folder: Path,
    hosts: list[Reading],
    readings: dict[int, Reading],
    idle_s: int,
    crashes: list[Crash],
    seed: int,
) -> Figures:
    """`readings` are this machine's sensors during the idle window, by second."""
    fixed = [name for name in hosts[0] if name not in STEPS]
    write_csv(folder / "hosts.csv", [fixed, *(map(host.get, fixed) for host in hosts)])
    for name in STEPS:
        rows = [[second, reading[name]] for second, reading in readings.items()]
        write_csv(folder / f"{name}.csv", [["time_s", "all"], *rows])
    path = folder / "fleet.toml"
    path.write_text(_scenario(idle_s, crashes))
    result = run(load(path, seed))

    packets = figure(result, "load.sent_per_s.mean")
    size = figure(result, "load.bytes_per_s.mean") + packets * IP_AND_UDP_HEADER_BYTES
    figures = defaultdict(list, idle_packets_per_s=[packets], idle_bytes_per_s=[size])
    for number, crash in enumerate(crashes):
        heal_s = figure(result, f"events.crash{number}.heal_s")
        if heal_s is None:
            raise RuntimeError(f"the emulated fleet did not heal in {HEAL_S} s")
        figures[crash.figure].append(heal_s)
    return figures


def _scenario(idle_s: int, crashes: list[Crash]) -> str:
    at = JOIN_S + SETTLE_S + idle_s
    lines = [
        f"duration = {at + len(crashes) * (HEAL_S + REVIVE_S)}",
        f"measure = {{ from = {at - idle_s}, to = {at} }}",
        'network.latency.uniform = ["0.5ms", "1ms"]',
        'nodes.inventory = "hosts.csv"',
        f"nodes.join_over = {JOIN_S}",
        *(f'nodes.metrics.{name}.trace = "{name}.csv"' for name in STEPS),
    ]
    for number, (_, victims, delay_s) in enumerate(crashes):
        names = ", ".join(f'"{name_of(index)}"' for index in victims)
        lines += [
            f'[[events]]\nname = "crash{number}"\nat = {at + delay_s}\ndo = "kill"',
            f"where = 'name in ({names})'",
            f'[[events]]\nat = {at + HEAL_S}\ndo = "restart"\nfraction = 1.0',
        ]
        at += HEAL_S + REVIVE_S
    return "\n".join(lines)
