"""Attributes that a host takes from a Prometheus exporter."""

import os
import socket
import subprocess

import pytest
import trio

from overlay.core.runtime import Duration
from overlay.host.attributes import exporters
from overlay.host.attributes.exporters import Exporter
from overlay.host.attributes.series import Selector
from overlay.host.attributes.settings import ExporterSettings
from tests.support.hosts import open_fleet, until
from tests.support.namespaces import program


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
    async def fetch(*_):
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


@pytest.mark.parametrize(
    "selector, page, value",
    [
        ("up", " \tup 1\r\n# up 2\nupper 4", 1),
        ("up", '{"up"} 1\n{a="b", "up"} 2\n{"down"} 4', 3),
        ('{"a.b", "c.d"="e"}', '{"a.b","c.d"="e"} 1\n{"a.b"} 2', 1),
        ('{__name__="up"}', "up 1", 1),
        ('up {b=""}', 'up 1\nup{a="x",b=""} 2\nup{b="x"} 4', 3),
        ('h{le="1.0"}', 'h{le="1"} 1\nh{le="10"} 2', 1),
        ('h{le="1000000"}', 'h{le="1e+06"} 1\nh{le="+Inf"} 2', 1),
        ('h{le="+Inf"}', 'h{le="1e+06"} 1\nh{le="+Inf"} 2', 2),
        ('h{quantile="0.50"}', 'h{quantile="0.5"} 1', 1),
        ('h{version="1.0"}', 'h{version="1"} 1', None),
    ],
)
def test_series_match_as_in_promql(selector, page, value):
    assert Exporter(ExporterSettings({"x": selector}), print).read(page, 0) == {"x": value}


def test_a_rate_goes_by_the_samples_own_timestamps():
    exporter = Exporter(ExporterSettings({"x": "rate(sent)"}), print)
    for now_s, line, rate in [
        (0, 'sent{a="1",b="2"} 0 60000', None),
        (15, 'sent{b="2",a="1",c=""} 600 120000', 10),
        (30, 'sent{a="1",b="2"} 600 120000', 10),  # a cached sample
        (45, 'sent{a="1",b="2"} 900 180000', 5),
        (400, 'sent{a="1",b="2"} 900 180000', None),
        (415, 'sent{a="1",b="2"} 950 1000', None),  # its clock was set back
        (430, 'sent{a="1",b="2"} 970 11000', 2),
    ]:
        assert exporter.read(line, now_s) == {"x": rate}


async def test_a_silent_exporter_holds_an_alert_and_an_ended_series_does_not(tmp_path, monkeypatch):
    pages = {"/hot": "heat 90", "/cool": "heat 10"}

    async def fetch(url, _):
        if page := pages[url.removeprefix("http://127.0.0.1")]:
            return page
        raise ConnectionRefusedError("refused")

    monkeypatch.setattr(exporters, "_fetch", fetch)
    async with open_fleet(tmp_path) as fleet:
        for path in pages:
            listed = {"series": {"Heat": "heat"}, "url": f"http://127.0.0.1{path}"}
            agent = await fleet.start(path[1:], exporters=[listed | {"period": "100ms"}])
        await agent.handle.register("highest", "max(heat)", above=80)
        await agent.handle.register("counted", "count()", where="heat > 80", above=0)

        def all_are(*state):
            answers = map(agent.local.tree.answer, ["highest", "counted"])
            return all(each and (each.alert, each.complete) == state for each in answers)

        await until(lambda: all_are("raised", True))
        pages["/hot"] = None
        await until(lambda: all_are("raised", False))
        assert "exporter is silent" in agent.local.tree.answer("highest").note
        pages["/hot"] = "other 1"
        await until(lambda: all_are("clear", True))
