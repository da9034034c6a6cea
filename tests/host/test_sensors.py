"""Attributes that a host senses, or takes from a Prometheus exporter."""

import os
import random
import socket
import subprocess

import pytest
import trio

from overlay.core.runtime import Duration
from overlay.host.attributes import exporters
from overlay.host.attributes.exporters import Exporter, ExporterSettings, Selector
from overlay.host.attributes.sensors import Sensors, settle
from tests.support.hosts import open_fleet, until
from tests.support.namespaces import program


def test_the_sensors_describe_this_host():
    sensed = Sensors().read()
    assert (sensed["cores"], sensed["arch"]) == (os.cpu_count(), os.uname().machine)
    assert 0 <= sensed["memory_free_gib"] <= sensed["memory_gib"]
    assert 0 <= sensed["disk_free_gib"] <= sensed["disk_gib"]
    assert 0 <= sensed["cpu_pct"] <= 100
    assert sensed["load1"] >= 0


def test_noise_around_a_rounding_boundary_changes_nothing_but_a_real_move_does():
    noise, given = random.Random(1), settle(None, 0.25, 0.1)
    assert {settle(given, noise.uniform(0.21, 0.29), 0.1) for _ in range(100)} == {given}
    assert settle(given, 1.4321, 0.1) == 1.4


def test_series_are_selected_added_up_and_turned_into_rates():
    series = {
        "root": 'free{mount="/"}',
        "all": "free",
        "odd": r'free{mount="a \"b\", c"}',
        "speed": "rate(sent_total)",
        "broken": "temperature",
        "absent": "fre",
    }
    page = """# TYPE free gauge
free{mount="/",device="a"} 1e3
free{mount="a \\"b\\", c"} 0.5
free_inodes 7
temperature NaN
# TYPE sent_total counter
sent_total{device="a"} %d
sent_total{device="b"} %d
"""
    exporter = Exporter(ExporterSettings(series), print)
    expected = dict.fromkeys(series) | {"root": 1000, "all": 1000.5, "odd": 0.5}
    assert exporter.read(page % (100, 500), 0) == expected
    assert exporter.read(page % (200, 30), 10) == expected | {"speed": 13}  # b was reset


@pytest.mark.parametrize(
    "fields",
    [
        {"series": {"x": 'up{job=~"a.*"}'}},
        {"series": {"x": "rate(up[5m])"}},
        {"series": {"Name": "up"}},
        {"series": {}, "url": "file:///etc/hosts"},
        {"series": {}, "url": "127.0.0.1:9100"},
        {"series": {}, "url": "http://127.0.0.1:99999/"},
        {"series": {}, "period": Duration(0)},
    ],
)
def test_a_bad_exporter_is_refused(fields):
    with pytest.raises(ValueError):
        ExporterSettings(**fields)


@pytest.mark.parametrize("line", ['up{a="1", ="2"} 1', "up " + "9" * 400], ids=["label", "number"])
async def test_a_page_that_cannot_be_read_is_a_failed_scrape(line, monkeypatch, caplog):
    async def fetch(_):
        await trio.lowlevel.checkpoint()
        return line

    monkeypatch.setattr(exporters, "_fetch", fetch)
    published = []
    await Exporter(ExporterSettings({"x": "up"}), published.append).scrape()
    assert not published
    assert "cannot scrape" in caplog.text


async def test_node_exporters_series_come_and_go(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (own := tmp_path / "own.prom").write_text('queue_jobs{queue="long"} 12\n')
    command = [
        program("prometheus-node-exporter"),
        f"--web.listen-address={address}",
        "--collector.disable-defaults",
        *(f"--collector.{name}" for name in ("cpu", "meminfo", "textfile")),
        f"--collector.textfile.directory={tmp_path}",
    ]
    series = {
        "memory": "node_memory_MemTotal_bytes",
        "cpu": "rate(node_cpu_seconds_total)",
        "jobs": 'queue_jobs{queue="long"}',
    }
    listed = [{"series": series, "url": f"http://{address}/metrics", "period": "100ms"}]
    async with open_fleet(tmp_path, 1, exporters=listed) as fleet:
        attributes = fleet.agents[0].local.attributes
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                await until(lambda: series.keys() <= attributes.values.keys())
                memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
                assert (attributes.values["memory"], attributes.values["jobs"]) == (memory, 12)
                own.unlink()
                await until(lambda: series.keys() - attributes.values.keys() == {"jobs"})
            finally:
                process.kill()
        await until(lambda: series.keys().isdisjoint(attributes.values))


@pytest.mark.parametrize("text", ["up{", 'up{0a="1"}', 'up{a="1",a="2"}', 'up{a="\n"}'])
def test_a_bad_selector_is_refused_in_our_own_words(text):
    with pytest.raises(ValueError, match="is not a series; write NAME"):
        Selector.parse(text)
