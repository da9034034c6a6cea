"""`/metrics`, `/healthz` and `/sd` on real nodes."""

import json
import logging
import subprocess

import pytest
import trio
from prometheus_client.parser import text_string_to_metric_families

from overlay import __version__
from overlay.core.wire import Message
from overlay.discovery.service import Found
from overlay.host.monitoring import targets
from overlay.host.monitoring.metrics import _by_kind, _values
from tests.support.hosts import open_fleet, until
from tests.support.scraping import HTTP, get, place_of


async def scrape(agent):
    """Each sample's value, by its name and then the values of its labels."""
    status, page = await get(place_of(agent), "/metrics")
    assert status == 200
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }


async def discover(agent, **query):
    status, body = await get(place_of(agent), "/sd", **query)
    return status, json.loads(body) if status == 200 else body


async def test_one_scrape_sees_the_fleet_and_the_node(tmp_path):
    async with open_fleet(tmp_path, 3, attributes={"cores": 8}, **HTTP) as fleet:
        first, second, third = fleet.agents
        await third.handle.set_attributes({"cores": "many"})
        await until(lambda: second.local.tree.answer("sum(cores)").excluded)
        first.local.receive(b"not msgpack")
        samples = await scrape(second)
        pages = [await scrape(agent) for agent in fleet.agents]

    assert samples["overlay_fleet_nodes",] == 3
    assert 0 <= samples["overlay_fleet_age_seconds",] < 20
    suffixes = "", "_nodes", "_excluded_nodes", "_complete"
    cores = [samples[f"overlay_fleet_aggregate{each}", "sum(cores)"] for each in suffixes]
    assert cores == [16, 2, 1, 1]
    assert samples["overlay_build_info", __version__] == samples["overlay_node_info", "n1"] == 1
    assert samples["overlay_routing_contacts",] == 2
    assert samples["overlay_lookup_duration_seconds_count",] > 0
    assert samples["overlay_sent_bytes_total",] > 32 * samples["overlay_sent_datagrams_total",] > 0
    assert any(page.get(("overlay_received_messages_total", "tree.Report")) for page in pages)
    assert sum(page["overlay_tree_role", "root"] for page in pages) == 1
    assert pages[0]["overlay_dropped_total", "malformed"] == 1


async def test_promtool_accepts_the_page_whatever_the_name(tmp_path, promtool):
    async with open_fleet(tmp_path, 1) as fleet:
        agent = await fleet.start('a"} 1 \\ é', **HTTP)
        await fleet.settled()
        _, page = await get(place_of(agent), "/metrics")
    check = subprocess.run([promtool, "check", "metrics"], input=page.encode(), capture_output=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, b"")


def test_the_messages_of_a_users_own_file_are_counted():
    class Rumour(Message, tag=128):
        __module__ = "highest"

    assert _by_kind({Rumour: 3}) == [({"kind": "highest.Rumour"}, 3)]


def test_each_group_of_a_total_is_one_series():
    value = {"nancy": 2, 8: 1, "8": 1, "lyon": None}
    assert [labels["group"] for labels, _ in _values({}, value)] == ["nancy", "8"]


async def test_a_node_that_has_not_joined_claims_nothing(tmp_path):
    async with open_fleet(tmp_path, 1) as fleet:
        await fleet.crash(seed := fleet.agents[0])
        agent = await fleet.start("late", wait=False, join=[seed.address], **HTTP)
        assert await get(place_of(agent), "/healthz") == (503, "not joined yet\n")
        assert (await discover(agent))[0] == 503
        samples = await scrape(agent)
    assert samples["overlay_cut_off",] == 1
    assert not [name for name, *_ in samples if name.startswith("overlay_fleet")]


async def test_a_node_that_is_cut_off_never_gives_a_short_list(tmp_path):
    async with open_fleet(tmp_path, 4, **HTTP) as fleet:
        agent, *others = fleet.agents
        assert await get(place_of(agent), "/healthz") == (200, "ok\n")
        assert len((await discover(agent))[1]) == 4
        for other in others:
            other.stop()
        assert (await discover(agent))[0] == 503
        await until(lambda: agent.local.tree.fleet_size() == 1)
        assert (await discover(agent))[0] == 503
        assert await get(place_of(agent), "/healthz") == (503, "cut off from the fleet\n")


async def test_an_incomplete_answer_is_an_error(tmp_path, monkeypatch):
    async def find_some(_):
        return Found([], complete=False)

    async with open_fleet(tmp_path, 1, **HTTP) as fleet:
        monkeypatch.setattr(fleet.agents[0].handle, "find", find_some)
        status, message = await discover(fleet.agents[0])
    assert status == 503 and "incomplete" in message


async def test_targets_carry_their_attributes_as_meta_labels(tmp_path):
    async with open_fleet(tmp_path, 1, **HTTP) as fleet:
        agent = fleet.agents[0]
        await fleet.start("v6", attributes={"address": "::1", "rack.row": 7})
        await fleet.settled()
        _, groups = await discover(agent)
        assert [group["targets"] for group in groups] == [["127.0.0.1:7401"], ["[::1]:7401"]]
        _, [group] = await discover(agent, where="rack.row > 6", port=9100)
        assert await discover(agent, where="rack.row > 7") == (200, [])
    assert group["targets"] == ["[::1]:9100"]
    assert group["labels"]["__meta_overlay_name"] == "v6"
    assert group["labels"]["__meta_overlay_attribute_rack_row"] == "7"
    assert all(label.startswith("__meta_overlay_") for label in group["labels"])


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"where": "cores >"}, "cores >"),
        ({"were": "gpus > 0"}, "where"),
        *(({"port": port}, "1 to 65535") for port in ("0", "65536", "http", "", "9" * 5000)),
    ],
    ids=range(7),
)
async def test_a_bad_request_is_explained(tmp_path, query, words):
    async with open_fleet(tmp_path, 1, **HTTP) as fleet:
        status, message = await discover(fleet.agents[0], **query)
    assert status == 400 and words in message


async def test_queries_are_limited_in_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(targets, "QUERIES_BURST", 3)
    monkeypatch.setattr(targets, "VISITS_PER_S", 0.001)
    async with open_fleet(tmp_path, 1, **HTTP) as fleet:
        agent = fleet.agents[0]
        assert [(await discover(agent))[0] for _ in range(5)] == [200, 200, 200, 429, 429]
        assert await scrape(agent)
        monkeypatch.undo()
        await trio.sleep(2 / targets.QUERIES_PER_S)
        assert (await discover(agent))[0] == 200


async def test_the_log_tells_of_changes_to_the_fleet(tmp_path, caplog):
    caplog.set_level(logging.INFO, "overlay.host.monitoring.news")
    async with open_fleet(tmp_path, 2, attributes={"cores": 8}) as fleet:
        await fleet.agents[1].handle.set_attributes({"cores": 100})
        await until(lambda: caplog.text.count("totals: count() = 2, sum(cores) = 108,") >= 2)
