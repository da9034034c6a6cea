"""Handlers, on real nodes."""

import json

import pytest

from overlay.core.errors import InputError
from overlay.host.programs import handlers
from overlay.host.settings import settings_from_keywords
from tests.support.hosts import open_fleet, until


async def test_a_handler_gets_its_events_as_json_while_another_hangs(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(handlers, "QUEUE_MAX", 4)
    (log := tmp_path / "log").touch()
    listed = [
        {"run": ["/bin/sleep", "60"], "timeout": 1},
        {"run": ["/usr/bin/tee", "-a", str(log)], "where": 'kind == "failed" or name == "deploy"'},
    ]
    async with open_fleet(tmp_path, 2) as fleet:
        await fleet.start("watcher", handlers=listed)
        await fleet.settled()
        sender, victim, _ = fleet.agents
        for name in (*"abcdefgh", "deploy"):
            await sender.handle.events.send(name, "$(id)\n")
        await until(lambda: log.read_text())
        await fleet.crash(victim)
        await until(lambda: log.read_text().count("\n") == 2)
        user, failure = map(json.loads, log.read_text().splitlines())
        assert (user["kind"], user["host"], user["payload"]) == ("user", "n0", "$(id)\n")
        assert (failure["kind"], failure["host"]) == ("failed", "n1")
        await until(lambda: "is behind" in caplog.text and "stopped after 1 s" in caplog.text)


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        ({"run": ["notify"]}, "full path"),
        ({"run": ["/bin/true"], "kinds": ["died"]}, "died"),
        ({"run": ["/bin/true"], "where": 'hots == "a"'}, "did you mean 'host'"),
        ({"run": ["/bin/true"], "where": "host = 1"}, "write =="),
    ],
)
def test_a_bad_handler_is_refused(handler, cause):
    with pytest.raises(InputError, match=cause):
        settings_from_keywords({"handlers": [handler]})
