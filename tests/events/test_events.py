"""History and live notices, on emulated fleets."""

import pytest
import trio

from overlay.core.errors import InputError, OverlayError
from overlay.core.runtime import SECOND
from overlay.events import history, notices, service
from overlay.events.event import Event
from overlay.handle import events as calls
from tests.support.fleets import with_handles


async def story(node, host, since=None):
    found = await node.events.list(since)
    assert found.complete
    return [event.kind for event in found.events if event.host == host.name]


def overhear(hosts):
    heard = {host: [] for host in hosts}
    for host, events in heard.items():
        host.node.events.notices.listen(events.append)
    return heard


async def test_each_outage_is_on_record_once_and_outlasts_a_restart_of_the_fleet(mock_clock):
    async with with_handles(12, wait_s=30) as (fleet, hosts, nodes):
        crashed, bounced, polite, paused = hosts[4:8]
        fleet.restart(bounced)
        await trio.sleep(10)
        fleet.kill(crashed)
        fleet.leave(polite)
        fleet.pause(paused)
        await trio.sleep(30)
        fleet.start(crashed, polite)
        fleet.resume(paused)
        await trio.sleep(40)
        stories = {
            hosts[0]: ["joined"],
            crashed: ["joined", "failed", "restarted"],
            bounced: ["joined", "restarted"],
            polite: ["joined", "left", "joined"],
            paused: ["joined", "failed", "joined"],
        }
        assert {host: await story(nodes[1], host) for host in stories} == stories
        assert await story(nodes[1], crashed, since=45) == ["restarted"]
        fleet.kill(*hosts)
        for host in hosts:
            fleet.start(host)
            await trio.sleep(0.5)
        await trio.sleep(60)
        for host, before in stories.items():
            assert await story(nodes[9], host) == [*before, "restarted"]


async def test_every_listener_hears_once_of_each_of_a_third_that_fail(mock_clock):
    async with with_handles(30, wait_s=30) as (fleet, hosts, nodes):
        dead, heard = hosts[20:], overhear(hosts[:20])
        await trio.sleep(5)
        fleet.kill(*dead)
        await trio.sleep(60)
        due = sorted(("failed", host.name) for host in dead)
        for events in (*heard.values(), (await nodes[0].events.list(61)).events):
            assert sorted((event.kind, event.host) for event in events) == due


async def test_a_users_event_reaches_all_at_once_and_no_later_listener(mock_clock):
    async with with_handles(20, wait_s=30) as (_, hosts, nodes):
        heard = overhear(hosts[1:])
        await trio.sleep(10)
        sent = await nodes[3].events.send("deploy", '$(id) "é"\n')
        await trio.sleep(0.5)
        assert list(heard.values()) == [[sent]] * 19
        late = overhear(hosts[:1])
        await trio.sleep(30)
        assert list(heard.values()) == [[sent]] * 19 and late == {hosts[0]: []}
        assert (await nodes[7].events.list(40)).events == [sent]


async def test_notices_that_do_not_fit_wait_their_turn(mock_clock, monkeypatch):
    monkeypatch.setattr(notices, "ROOM_BYTES", 600)
    async with with_handles(6, wait_s=30) as (_, hosts, nodes):
        heard = overhear(hosts[:1])
        await trio.sleep(1)
        sent = [await nodes[1 + n % 5].events.send(f"e{n}") for n in range(20)]
        await trio.sleep(70)
        assert heard[hosts[0]] == sent


async def test_each_of_a_great_many_waiting_notices_is_told_once(mock_clock):
    async with with_handles(1) as (_, (host,), _):
        heard = overhear([host])[host]
        await trio.sleep(1)
        sent = [Event(0, "failed", f"h{number}", host.name, str(number)) for number in range(9000)]
        for event in sent:
            host.node.events.notices.post(event)
        await trio.sleep(12)
        assert [event for event in heard if event.kind == "failed"] == sent


async def test_with_no_listener_an_event_is_in_no_totals_and_on_few_nodes(mock_clock):
    async with with_handles(16, wait_s=30) as (_, hosts, nodes):
        changed = []
        for host in hosts:
            host.node.dht.store.on_change.append(changed.append)
        sent = await nodes[0].events.send("deploy")
        await trio.sleep(3)
        node = hosts[5].node
        assert node.tree.totals.summary(node.events.notices).notices == []
        assert sum(sent.id in sub for *_, sub in changed) == history.REPLICAS


async def test_following_joins_the_past_to_the_present_and_marks_a_gap(mock_clock):
    async with with_handles(4, wait_s=30) as (_, _, nodes):
        first = await nodes[1].events.send("first")
        follower = nodes[0].events.follow(since=5)
        assert (await anext(follower)).events == [first]
        with trio.move_on_after(100):
            await anext(follower)
        second = await nodes[2].events.send("second")
        news = await anext(follower)
        assert news.events == [second] and news.complete
        await trio.sleep(calls.IDLE_MAX / SECOND + 1)
        assert not (await anext(follower)).complete


async def test_history_spans_days_and_ends_after_a_week(mock_clock, monkeypatch):
    async with with_handles(1) as (_, (host,), (node,)):
        for day in range(1, 10):
            host.node.events.wall_clock = lambda day=day: (day * history.DAY_S + day) * SECOND
            await node.events.send(f"day {day}")
        names = [event.name for event in (await node.events.list()).events]
        assert names == [f"day {day}" for day in range(3, 10)]
        monkeypatch.setattr(history, "LISTED_MAX", 2)
        found = await node.events.list()
        assert [event.name for event in found.events] == names[-2:] and not found.complete


async def test_bad_events_and_floods_are_refused(mock_clock, monkeypatch):
    monkeypatch.setattr(service, "USER_BURST", 3)
    async with with_handles(1) as (_, _, (node,)):
        for words in [""], ["a\nb"], ["n" * 129], ["a", "é" * 513], ["a", "\ud800"], ["a", 1]:
            with pytest.raises(InputError):
                await node.events.send(*words)
        for _ in range(3):
            await node.events.send("a")
        with pytest.raises(OverlayError, match="burst"):
            await node.events.send("a")
        await trio.sleep(6)
        await node.events.send("a")
