"""Attributes that a host senses, on its own and in a container."""

import os
import random
import sys
from types import SimpleNamespace

import psutil
import pytest

from overlay.host.attributes import sensors
from overlay.host.attributes.cgroups import Cgroups
from overlay.host.attributes.sensors import Sensors, settle
from tests.support.namespaces import open_network

MIB = 1 << 20
V1 = {
    "cgroup": "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/",
    "mountinfo": "1 0 0:1 /docker/a {top}/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
    "2 0 0:2 /docker/a {top}/memory ro master:1 - cgroup cgroup rw,memory\n",
    "cpu/cpu.cfs_quota_us": 50_000,
    "cpu/cpu.cfs_period_us": 100_000,
    "cpu/cpuacct.usage": 0,
    "memory/memory.limit_in_bytes": 512 * MIB,
    "memory/memory.usage_in_bytes": 410 * MIB,
    "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {100 * MIB}",
}
V2 = {
    "cgroup": "0::/job/step",
    "mountinfo": "1 0 0:1 / {top} rw - cgroup2 cgroup2 rw\n",
    "job/cpu.max": "50000 100000",
    "job/cpu.stat": "usage_usec 0",
    "job/memory.max": 512 * MIB,
    "job/memory.current": 410 * MIB,
    "job/memory.stat": f"inactive_file {100 * MIB}",
    "job/step/cpu.max": "max 100000",
    "job/step/memory.max": "max",
}


def cgroups(tmp_path, files):
    """One folder stands for both /proc/self and /sys/fs/cgroup."""
    top = tmp_path / "a b"
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{text}\n".format(top=str(top).replace(" ", r"\040")))
    return Cgroups(top)


def test_the_sensors_describe_this_host(tmp_path):
    sensed = Sensors(Cgroups(tmp_path)).read()
    assert (sensed["cores"], sensed["arch"]) == (len(os.sched_getaffinity(0)), os.uname().machine)
    assert 0 <= sensed["memory_free_gib"] <= sensed["memory_gib"]
    assert 0 <= sensed["disk_free_gib"] <= sensed["disk_gib"]
    assert 0 <= sensed["cpu_pct"] <= 100
    assert sensed["load1"] >= 0


def test_noise_around_a_rounding_boundary_changes_nothing_but_a_real_move_does():
    noise, given = random.Random(1), settle(None, 0.25, 0.1)
    assert {settle(given, noise.uniform(0.21, 0.29), 0.1) for _ in range(100)} == {given}
    assert settle(given, 1.4321, 0.1) == 1.4


@pytest.mark.parametrize(
    "files, used",
    [(V1, {"cpu/cpuacct.usage": 4 * 10**9}), (V2, {"job/cpu.stat": "usage_usec 4000000"})],
    ids=["v1", "v2"],
)
def test_a_container_reports_its_limits(tmp_path, monkeypatch, files, used):
    clock = iter([100, 110])
    monkeypatch.setattr(sensors, "time", SimpleNamespace(monotonic=clock.__next__))
    container = Sensors(cgroups(tmp_path, files))
    expected = {"cores": 1, "memory_gib": 0.5, "memory_free_gib": 0.2}
    assert expected.items() <= container.read().items()
    cgroups(tmp_path, used)
    assert container.read()["cpu_pct"] == 80


def test_the_limits_of_the_nodes_own_service_are_not_the_hosts(tmp_path):
    files = {name.replace("job", "overlay.service"): text for name, text in V2.items()}
    files |= {"cgroup": "0::/overlay.service", "memory.max": 900, "cpuset.cpus.effective": "0-2,7"}
    limits = cgroups(tmp_path, files)
    assert (limits.memory(), limits.cores()) == (900, 4)


def test_a_job_that_is_bound_to_processors_counts_those(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    assert Sensors(Cgroups(tmp_path)).read()["cores"] == 1


def test_offline_processors_do_not_lower_the_clock(monkeypatch):
    listed = [SimpleNamespace(current=mhz / 2, max=mhz) for mhz in (0, 3000)]
    monkeypatch.setattr(psutil, "cpu_freq", lambda percpu: listed)
    assert Sensors().read()["clock_mhz"] == 3000


@pytest.mark.parametrize(
    "call, name", [("cpu_freq", "clock_mhz"), ("getloadavg", "load1"), ("cpu_times", "cpu_pct")]
)
def test_a_sensor_that_fails_is_left_out_and_logged_once(tmp_path, monkeypatch, caplog, call, name):
    def fail(**_):
        raise NotImplementedError

    monkeypatch.setattr(psutil, call, fail)
    host = Sensors(Cgroups(tmp_path))
    assert all(name not in sensed and "cores" in sensed for sensed in (host.read(), host.read()))
    assert caplog.text.count("cannot sense") == 1


def test_only_a_physical_link_has_a_speed(tmp_path, monkeypatch):
    (tmp_path / "eth0" / "device").mkdir(parents=True)
    speeds = {"eth0": 1000, "docker0": 10_000}
    links = {name: SimpleNamespace(isup=True, speed=speed) for name, speed in speeds.items()}
    monkeypatch.setattr(psutil, "net_if_stats", lambda: links)
    monkeypatch.setattr(sensors, "LINKS", tmp_path)
    assert Sensors().read()["net_gbps"] == 1


def test_a_real_veth_has_no_speed(tmp_path):
    program = f"from {sensors.__name__} import Sensors; print(*Sensors().read())"
    with open_network(tmp_path) as network:
        sensed = network.host("h", "10.9.0.1/24").run(sys.executable, "-c", program).stdout.split()
    assert "cores" in sensed and "net_gbps" not in sensed
