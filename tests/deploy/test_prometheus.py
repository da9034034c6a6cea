"""The files in deploy/, against the real Prometheus and real nodes."""

import json
import re
import runpy
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import trio
import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.hosts import PATIENCE_S, open_fleet, wait_for
from tests.support.scraping import HTTP, get, place_of

DEPLOY = Path(__file__).parents[2] / "deploy"
DASHBOARD = DEPLOY / "grafana" / "dashboards" / "overlay.json"
VARIABLES = {"$job": "overlay", "$instance": ".*", "$__rate_interval": "1m"}
QUIET_WHILE_WELL = {
    "overlay_dropped_total",
    "overlay_fleet_failed_node_info",
    "overlay_policy_failed_host_info",
}


def panel_queries():
    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        for target in panel.get("targets", []):
            yield panel["title"], re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"])


@pytest.fixture
def server(program):
    return program("prometheus", "prometheus")


class Prometheus:
    def __init__(self, place):
        self.place = place

    async def api(self, path, **query):
        """None while it is starting."""
        status, body = await get(self.place, f"/api/v1/{path}", **query)
        assert status in (200, 503), body
        return json.loads(body)["data"] if status == 200 else None

    async def values(self, query):
        data = await self.api("query", query=query)
        return [float(series["value"][1]) for series in data["result"]] if data else []

    async def targets(self, job):
        data = await self.api("targets") or {"activeTargets": []}
        found = (each for each in data["activeTargets"] if each["scrapePool"] == job)
        return {each["labels"]["instance"]: each["scrapeUrl"] for each in found}


async def eventually(read, expected):
    with trio.move_on_after(PATIENCE_S):
        while await read() != expected:
            await trio.sleep(0.2)
    assert await read() == expected


@contextmanager
def run_prometheus(program, folder, scraped, target_port):
    """With the shipped configuration, but for its ports and intervals."""
    config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    overlay, node = config["scrape_configs"]
    addresses = ["{}:{}".format(*place_of(agent)) for agent in scraped]
    overlay["static_configs"][0]["targets"] = addresses
    [discovery] = node["http_sd_configs"]
    url = discovery["url"].replace("127.0.0.1:7401", addresses[0])
    discovery.update(url=url.replace("9100", str(target_port)), refresh_interval="500ms")
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(DEPLOY / "prometheus" / "alerts.yml", folder)

    log = folder / "prometheus.log"
    command = [program, "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command += ["--web.listen-address=127.0.0.1:0"]
    with log.open("w") as file, subprocess.Popen(command, cwd=folder, stderr=file) as process:
        try:
            port = wait_for(lambda: re.search(r'Listening on" address=\S+:(\d+)', log.read_text()))
            yield Prometheus(("127.0.0.1", int(port[1])))
        finally:
            process.kill()


@pytest.mark.parametrize("check", ["check config prometheus.yml", "test rules alerts.test.yml"])
def test_promtool(promtool, check):
    command = [promtool, *check.split()]
    done = subprocess.run(command, cwd=DEPLOY / "prometheus", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_case_that_fires_and_a_row_in_the_manual():
    [group] = yaml.safe_load((DEPLOY / "prometheus" / "alerts.yml").read_text())["groups"]
    tests = yaml.safe_load((DEPLOY / "prometheus" / "alerts.test.yml").read_text())["tests"]
    cases = (case for test in tests for case in test["alert_rule_test"])
    manual = (DEPLOY.parent / "docs/reference/monitoring.md").read_text()
    alerts = {rule["alert"] for rule in group["rules"] if "alert" in rule}
    assert alerts == {case["alertname"] for case in cases if "exp_alerts" in case}
    assert alerts == set(re.findall(r"`(Overlay\w+)`", manual))


def test_the_committed_dashboard_is_what_its_builder_gives():
    builder = runpy.run_path(str(DEPLOY / "grafana" / "dashboard.py"))
    assert DASHBOARD.read_text() == builder["render"](), "run `make dashboard`"


async def test_prometheus_follows_a_fleet(tmp_path, server):
    """One story, since Prometheus takes five seconds over each change of its targets."""
    attributes = {"cores": 8, "os": "linux"}
    async with open_fleet(tmp_path, 5, attributes=attributes, **HTTP) as fleet:
        *scraped, victim, leaver = fleet.agents
        await scraped[2].handle.set_attributes({"os": "darwin"})
        await scraped[0].handle.register("large", "sum(cores)", above=1000)
        await scraped[0].handle.register("largest", "top(3, cores)")
        await scraped[0].handle.policies.publish('name = "base"', Ed25519PrivateKey.generate())
        port = place_of(scraped[0])[1]  # stands in for every host's node_exporter
        url = f"http://127.0.0.1:{port}/metrics"
        with run_prometheus(server, tmp_path, scraped, port) as prometheus:

            async def empty_panels():
                answers = [(title, await prometheus.values(q)) for title, q in panel_queries()]
                return [title for title, values in answers if not values]

            async def figures():
                titles = "Hosts", "Failed hosts", "Cores"
                return [await prometheus.values(dict(panel_queries())[each]) for each in titles]

            async def targets():
                return await prometheus.targets("node")

            await eventually(targets, dict.fromkeys(["n0", "n1", "n3", "n4"], url))
            await eventually(lambda: prometheus.values('up{job="overlay"}'), [1, 1, 1])
            await eventually(empty_panels, [])
            await eventually(figures, [[5], [0], [40]])
            lines = await prometheus.api("query", query=dict(panel_queries())["Standing totals"])
            assert sum("host" in line["metric"] for line in lines["result"]) == 3
            for name in set(
                re.findall(r"(?<!:)\boverlay_\w+", (tmp_path / "alerts.yml").read_text())
            ):
                assert name in QUIET_WHILE_WELL or await prometheus.values(name), name

            await fleet.crash(victim)
            await leaver.handle.leave()
            await fleet.start("new", attributes=attributes)
            await eventually(targets, dict.fromkeys(["n0", "n1", "new"], url))
            await eventually(figures, [[4], [1], [32]])
            await eventually(lambda: prometheus.values('up{instance="n3"}'), [])
            alerts = 'ALERTS{alertname="OverlayHostsMissing", job="overlay"}'
            await eventually(lambda: prometheus.values(alerts), [1])

            async def summaries():
                active = (await prometheus.api("alerts"))["alerts"]
                return any(each["annotations"]["summary"].endswith("return: n3") for each in active)

            await eventually(summaries, True)

            for agent in fleet.agents[1:]:
                agent.stop()
            await eventually(lambda: prometheus.values('overlay_cut_off{job="overlay"}'), [1])
            await trio.sleep(6)  # long enough for a shorter list to have taken effect
            assert await targets() == dict.fromkeys(["n0", "n1", "new"], url)
