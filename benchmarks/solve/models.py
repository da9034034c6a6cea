"""The models that are timed, each with a check that shares nothing with the solver."""

import csv
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Vector = tuple[int, ...]
Values = dict[str, Any]


@dataclass(frozen=True)
class Case:
    name: str
    text: str
    check: Callable[[Values], int | None]
    """Raises WrongAnswer, or gives the objective, worked out afresh, if the model has one."""
    seconds_max: float | None = None
    objective_max: int | None = None
    optimum: int | None = None


class WrongAnswer(Exception):
    pass


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise WrongAnswer(otherwise)


def places_used(placed: Iterable[tuple[Vector, Any]], capacities: dict[Any, Vector]) -> int:
    held = defaultdict(list)
    for size, place in placed:
        held[place].append(size)
    for place, sizes in held.items():
        require(place in capacities, f"{place} does not exist")
        loads = zip(map(sum, zip(*sizes, strict=True)), capacities[place], strict=True)
        require(all(load <= most for load, most in loads), f"{place} is overloaded")
    return len(held)


def alike(name: str, count: int, capacity: Vector) -> dict[str, Vector]:
    return {f"@{name}[{index}]": capacity for index in range(count)}


def fixed(fields: Sequence[str], values: Vector, owner: str = "") -> str:
    return " ".join(f"{owner}{name} = {value};" for name, value in zip(fields, values, strict=True))


def slides(vms: int, seconds_max: float) -> Case:
    """The model of Hewson and Anderson's slides, in their form: disks are left to the solver."""
    capacities = " ".join(
        f"sum (r in roles where r.host == m) {{ r.{field} }} <= m.{field}\n"
        for field in ("cpu", "memory", "disk")
    )
    text = f"""
        enum Network {{ Public, Private }}
        class Equipped {{
          var cpu as int  var memory as int  var disk as int  var network as Network
        }}
        class Machine extends Equipped {{
          where cpu == 16  where memory == 16384  where disk == 2048
          where network == Network.Public
        }}
        class Role extends Equipped {{ var host as ref Machine }}
        class SmallRole extends Role {{ where cpu == 1  where memory == 768  where disk <= 20 }}
        class LargeRole extends Role {{ where cpu == 4  where memory == 3584  where disk <= 490 }}
        var machines as Machine[{vms // 2}]
        var small as SmallRole[{vms // 2}]
        var large as LargeRole[{vms // 2}]
        var roles as ref Role[{vms}]
        where foreach (m in machines) {{ {capacities} }}
    """

    def check(values: Values) -> None:
        placed = []
        for name, size, disk_max in [("small", (1, 768), 20), ("large", (4, 3584), 490)]:
            require(all(role["disk"] <= disk_max for role in values[name]), "a disk is too large")
            placed += [((*size, role["disk"]), role["host"]) for role in values[name]]
        require(len(placed) == len(set(values["roles"])) == vms, "roles are missing")
        places_used(placed, alike("machines", vms // 2, (16, 16384, 2048)))

    return Case(f"slides-{vms}", text, check, seconds_max)


def full(vms: int, seconds_max: float) -> Case:
    """No room to spare, with the capacities stated inside the machine's class."""
    text = f"""
        abstract class VM {{ var host as ref Server; var cores as 1..8; var gib as 1..64; }}
        class Compute extends VM {{ cores = 6; gib = 16; }}
        class Cache extends VM {{ cores = 2; gib = 48; }}
        class Server {{
          sum vm in vms {{ bool2int(vm.host = this) * vm.cores; }} <= 8;
          64 >= sum vm in vms where this = vm.host {{ vm.gib; }};
        }}
        var servers as Server[{vms // 2}];
        var compute as Compute[{vms // 2}];
        var caches as Cache[{vms // 2}];
        var vms as ref VM[{vms}];
    """

    def check(values: Values) -> None:
        kinds = {"compute": (6, 16), "caches": (2, 48)}
        placed = [(size, vm["host"]) for name, size in kinds.items() for vm in values[name]]
        require(len(placed) == vms, "VMs are missing")
        places_used(placed, alike("servers", vms // 2, (8, 64)))

    return Case(f"full-{vms}", text, check, seconds_max)


def unlike(vms: int, seconds_max: float) -> Case:
    """Every VM and machine declared by name, with sizes of its own: nothing is interchangeable."""
    rng, fields = random.Random(vms), ("cpu", "memory")
    sizes = {f"vm{n}": (rng.randint(1, 12), rng.randint(512, 12_000)) for n in range(vms)}
    hosts = {f"pm{n}": (rng.randint(12, 24), rng.randint(12_000, 24_000)) for n in range(vms // 2)}
    lines = [
        "class Machine { var cpu as int; var memory as int; }",
        "class VM { var cpu as int; var memory as int; var host as ref Machine; }",
        *(f"var {n} as Machine; {fixed(fields, size, f'{n}.')}" for n, size in hosts.items()),
        *(f"var {n} as VM; {fixed(fields, size, f'{n}.')}" for n, size in sizes.items()),
        f"var machines as ref Machine[{len(hosts)}]; var vms as ref VM[{vms}];",
        "forall m in machines {",
        "  sum v in vms where v.host = m { v.cpu; } <= m.cpu &&",
        "  sum v in vms where v.host = m { v.memory; } <= m.memory;",
        "};",
    ]

    def check(values: Values) -> None:
        placed = [(size, values[name]["host"]) for name, size in sizes.items()]
        places_used(placed, {f"@{name}": capacity for name, capacity in hosts.items()})

    return Case(f"unlike-{vms}", "\n".join(lines), check, seconds_max)


def services(vms: int, seconds_max: float) -> Case:
    """Nested objects: replicas kept apart, databases on fast disks, and a limit by count."""
    text = f"""
        class Host {{ var ssd as bool; var slots as int; }}
        class Fast extends Host {{ ssd; slots = 2; }}
        class Slow extends Host {{ !ssd; slots = 3; }}
        class Task {{ var host as ref Host; }}
        class Service {{
          var web as Task[3];
          var primary as Task;
          var standby as Task;
          primary.host.ssd && standby.host.ssd;
          primary.host != standby.host;
          forall a in web {{ forall b in web where a != b {{ a.host != b.host; }}; }};
        }}
        var fast as Fast[{vms // 4}];
        var slow as Slow[{vms // 4}];
        var services as Service[{vms // 5}];
        var hosts as ref Host[{vms // 2}];
        var tasks as ref Task[{vms}];
        forall h in hosts {{ count (t in tasks where t.host = h) <= h.slots; }};
    """

    def check(values: Values) -> None:
        fast, placed = alike("fast", vms // 4, (2,)), []
        for service in values["services"]:
            web = {task["host"] for task in service["web"]}
            databases = {service["primary"]["host"], service["standby"]["host"]}
            require(databases <= fast.keys(), "a database is on a slow disk")
            placed += [((1,), host) for host in [*web, *databases]]
        require(len(placed) == vms, "replicas share a host, or are missing")
        places_used(placed, fast | alike("slow", vms // 4, (3,)))

    return Case(f"services-{vms}", text, check, seconds_max)


def sets(vms: int, seconds_max: float) -> Case:
    """Machines that hold sets of VMs, and as few of them as will do."""
    text = f"""
        abstract class VM {{ var cores as int; var gib as int; }}
        class Small extends VM {{ cores = 1; gib = 2; }}
        class Large extends VM {{ cores = 4; gib = 12; }}
        class Machine {{
          var runs as ref VM[];
          sum vm in runs {{ vm.cores; }} <= 8;
          sum vm in runs {{ vm.gib; }} <= 32;
        }}
        var machines as Machine[{vms // 2}];
        var small as Small[{vms // 2}];
        var large as Large[{vms // 2}];
        forall vm in VM {{ count (m in machines where vm in m.runs) = 1; }};
        minimize count (m in machines where m.runs.size > 0);
    """
    sizes = alike("small", vms // 2, (1, 2)) | alike("large", vms // 2, (4, 12))

    def check(values: Values) -> int:
        machines = enumerate(values["machines"])
        held = [(vm, f"@machines[{n}]") for n, machine in machines for vm in machine["runs"]]
        require(sorted(vm for vm, _ in held) == sorted(sizes), "VMs are missing, or run twice")
        placed = [(sizes[vm], machine) for vm, machine in held]
        return places_used(placed, alike("machines", vms // 2, (8, 32)))

    least = math.ceil(vms // 2 * 5 / 8)
    return Case(f"sets-{vms}", text, check, seconds_max, least, least)


def racks(vms: int, seconds_max: float) -> Case:
    """The replicas of each service are in different racks, of 25 machines each."""
    text = f"""
        class Rack {{ var machines as Machine[25]; forall m in machines {{ m.rack = this; }}; }}
        class Machine {{
          var rack as ref Rack;
          sum vm in VM where vm.host = this {{ vm.cores; }} <= 8;
        }}
        abstract class VM {{ var host as ref Machine; var cores as int; }}
        class Web extends VM {{ cores = 2; }}
        class Database extends VM {{ cores = 5; }}
        class Service {{
          var web as Web[3];
          var db as Database[2];
          forall a in web {{ forall b in web where a != b {{ a.host.rack != b.host.rack; }}; }};
          db[0].host.rack != db[1].host.rack;
        }}
        var racks as Rack[{vms // 50}];
        var services as Service[{vms // 5}];
    """

    def check(values: Values) -> None:
        placed, machines = [], {}
        for service in values["services"]:
            for name, cores in [("web", 2), ("db", 5)]:
                hosts = [vm["host"] for vm in service[name]]
                in_racks = {host.partition(".")[0] for host in hosts}
                require(len(in_racks) == len(hosts), "replicas share a rack")
                placed += [((cores,), host) for host in hosts]
        require(len(placed) == vms, "VMs are missing")
        for rack in range(vms // 50):
            machines |= alike(f"racks[{rack}].machines", 25, (8,))
        places_used(placed, machines)

    return Case(f"racks-{vms}", text, check, seconds_max)


def pairwise(count: int) -> Case:
    """Pairwise `!=` with an objective, whose proof needs all-different."""
    text = f"""
        class Service {{ var port as 1..{2 * count}; }}
        var services as Service[{count}];
        forall a in services {{ forall b in services where a != b {{ a.port != b.port; }}; }};
        minimize sum s in services {{ s.port; }};
    """

    def check(values: Values) -> int:
        ports = {service["port"] for service in values["services"]}
        require(len(ports) == count and min(ports) >= 1, "ports clash or are out of range")
        return sum(ports)

    least = count * (count + 1) // 2
    return Case(f"pairwise-{count}", text, check, objective_max=least, optimum=least)


def read_instance(path: Path) -> tuple[Vector, list[Vector]]:
    """The capacity of a bin, and the size of each item, from a `.vbp` file."""
    rows = [tuple(map(int, line.split())) for line in path.read_text().strip().splitlines()]
    return rows[1], [row[:-1] for row in rows[3:] for _ in range(row[-1])]


def bin_packing(path: Path, heuristic: int, optimum: int) -> Case:
    """A published instance, with a bin on offer for every item so that the model hints nothing."""
    capacity, sizes = read_instance(path)
    fields = [f"size{dimension}" for dimension in range(len(capacity))]
    lines = [
        "class Bin { var used as 0..1; }",
        f"class Item {{ var bin as ref Bin; {' '.join(f'var {f} as int;' for f in fields)} }}",
        *(f"var item{n} as Item; {fixed(fields, s, f'item{n}.')}" for n, s in enumerate(sizes)),
        f"var bins as Bin[{len(sizes)}]; var items as ref Item[{len(sizes)}];",
        "forall b in bins {",
        *(
            f"  sum i in items where i.bin = b {{ i.{field}; }} <= {most} * b.used;"
            for field, most in zip(fields, capacity, strict=True)
        ),
        "};",
        "minimize sum b in bins { b.used; };",
    ]

    def check(values: Values) -> int:
        used = {f"@bins[{n}]": capacity for n, bin in enumerate(values["bins"]) if bin["used"]}
        places_used([(size, values[f"item{n}"]["bin"]) for n, size in enumerate(sizes)], used)
        return len(used)

    return Case(path.stem, "\n".join(lines), check, 60, heuristic, optimum)


def cases(instances: Path) -> Iterator[Case]:
    for model in (slides, full, unlike, services, sets, racks):
        yield model(500, seconds_max=1.5)
        yield model(5000, seconds_max=5)
    yield pairwise(300)
    if instances.exists():
        for row in csv.DictReader((instances / "optima.csv").read_text().splitlines()):
            bins = int(row["best_heuristic_bins"]), int(row["optimum_bins"])
            yield bin_packing(instances / row["file"], *bins)
