"""The job directory on emulated nodes: XtreemOS's unit tests (table 3.2), races and faults."""

import random
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest
import trio

from overlay.core.errors import InputError, OverlayError, Unreachable
from overlay.directory.errors import JobExists, NoSuchJob
from overlay.directory.jobs import INDEX_SHARDS, Job, Jobs
from tests.support.fleets import with_handles


async def ids(jobs, name, value):
    return [job.id for job in await jobs.find(name, value)]


def hints(host):
    entries = (held.entry for held in host.node.dht.store)
    return [each for each in entries if each.key.startswith(".job-index") and each.value == b""]


class Steered:
    """A back end that awaits `before()` ahead of each write."""

    def __init__(self, backend, before):
        self._backend = backend
        self._before = before

    def __getattr__(self, name):
        return getattr(self._backend, name)

    async def put(self, *arguments, **options):
        await self._before()
        return await self._backend.put(*arguments, **options)

    async def delete(self, *arguments, **options):
        await self._before()
        return await self._backend.delete(*arguments, **options)


def at_write(number, action):
    writes = count()

    async def before():
        if next(writes) == number:
            await action()

    return before


# Table 3.2: JDSClientImplementationTest and QueryProviderTest


async def test_add_and_remove_a_job(mock_clock):
    async with with_handles() as (_, hosts, (one, other, *_)):
        await one.jobs.add("JOB", {"Manager": "jbmng", "user": "me"})
        assert await other.jobs.get("JOB") == Job("JOB", {"manager": "jbmng", "user": "me"})
        await other.jobs.remove("JOB")
        with pytest.raises(NoSuchJob):
            await one.jobs.get("JOB")
        assert await ids(one.jobs, "user", "me") == hints(hosts[0]) == []
        await one.jobs.add("JOB")
        assert (await other.jobs.get("JOB")).attributes == {}


async def test_add_update_and_remove_attributes(mock_clock):
    async with with_handles() as (_, hosts, (one, other, *_)):
        await one.jobs.add("JOB")
        await one.jobs.add_attribute("JOB", "att1", "67")
        await one.jobs.add_attribute("JOB", "att2", "997")
        for _ in range(2):  # a duplicate update changes nothing
            await other.jobs.update_attribute("JOB", "att2", "998")
            assert await one.jobs.get_attribute("JOB", "att1") == "67"
            assert await one.jobs.get_attribute("JOB", "ATT2") == "998"
            assert await ids(one.jobs, "att2", "998") == ["JOB"]
            assert await ids(one.jobs, "att2", "997") == []
        await other.jobs.remove_attribute("JOB", "att1")
        assert (await one.jobs.get("JOB")).attributes == {"att2": "998"}
        assert await ids(one.jobs, "att1", "67") == []
        assert len(hints(hosts[0])) == 1


async def test_jobs_are_found_by_value(mock_clock):
    async with with_handles() as (_, _, (one, other, *_)):
        given = {"a/1": {"n": 67}, "b": {"n": "67"}, "c": {"n": "067"}, "d": {"m": 67, "n=6": 7}}
        for id, attributes in given.items():
            await one.jobs.add(id, attributes)
        assert await other.jobs.find("N", 67) == [Job("a/1", {"n": 67}), Job("b", {"n": "67"})]
        assert await ids(other.jobs, "n", "6=7") == []


# Table 3.2: DhtObjectFactoryTest, OWDHTTest and OWHLObjectTest


async def test_each_namespace_has_a_directory_of_its_own(mock_clock):
    async with with_handles() as (_, _, (one, other, *_)):
        await (await one.namespaces.create("grid", replicas=2)).jobs.add("JOB", {"user": "me"})
        await one.jobs.add("JOB", {"user": "you"})
        assert await ids((await other.namespaces.join("grid")).jobs, "user", "me") == ["JOB"]
        assert await ids((await other.namespaces.join("new")).jobs, "user", "me") == []
        assert await ids(other.jobs, "user", "me") == []


async def test_the_back_end_puts_gets_and_removes_values_and_sub_keys(mock_clock):
    async with with_handles() as (_, _, (one, other, *_)):
        for sub in ("", "a", "b"):
            await one.put("key", b"value", sub=sub)
            assert (await other.record("key", sub=sub)).data == b"value"
        await one.delete("key")
        await one.delete("key", sub="a")
        assert await other.record("key") is None
        assert [each.sub async for each in other.sub_keys("key")] == ["b"]


# Lifetimes, races and faults


async def test_a_job_is_found_for_as_long_as_its_namespace_keeps_it(mock_clock):
    async with with_handles(2) as (_, hosts, (one, _)):
        jobs = one.namespace("brief", ttl=500).jobs
        await jobs.add("JOB", {"user": "me", "step": 0})
        for step in (1, 2, 3):
            await trio.sleep(480)
            assert await ids(jobs, "user", "me") == ["JOB"]
            await jobs.update_attribute("JOB", "step", step)
        await trio.sleep(501)
        assert await ids(jobs, "user", "me") == []
        await trio.sleep(600)
        assert hints(hosts[0]) == []


async def test_one_of_several_concurrent_adds_succeeds(mock_clock):
    async with with_handles(25) as (_, _, nodes):
        winners = []

        async def add(id, number):
            with suppress(JobExists):
                await nodes[number].jobs.add(id, {"user": "me", "by": number})
                winners.append(Job(id, {"user": "me", "by": number}))

        for id in "abc":
            async with trio.open_nursery() as nursery:
                for number in range(5):
                    nursery.start_soon(add, id, number)
        assert [job.id for job in winners] == ["a", "b", "c"]
        assert await nodes[-1].jobs.find("user", "me") == winners


async def test_concurrent_changes_lose_nothing_and_leave_no_litter(mock_clock):
    async with with_handles() as (_, hosts, nodes):
        await nodes[0].jobs.add("JOB", {"state": "a"})

        async def meddle(number):
            await nodes[number].jobs.add_attribute("JOB", f"by{number}", number)
            for state in random.Random(number).choices("ab", k=3):
                await nodes[number].jobs.update_attribute("JOB", "state", state)

        async with trio.open_nursery() as nursery:
            for number in range(4):
                nursery.start_soon(meddle, number)
        job = await nodes[5].jobs.get("JOB")
        assert len(job.attributes) == len(hints(hosts[0])) == 5
        assert await nodes[5].jobs.find("state", job.attributes["state"]) == [job]


CHANGES = {
    "add": lambda jobs, id: jobs.add(id, {"state": f"{id} new"}),
    "update": lambda jobs, id: jobs.update_attribute(id, "state", f"{id} new"),
    "remove attribute": lambda jobs, id: jobs.remove_attribute(id, "state"),
    "remove": lambda jobs, id: jobs.remove(id),
}


async def assert_index_agrees(jobs, id):
    state = None
    with suppress(NoSuchJob):
        state = (await jobs.get(id)).attributes.get("state")
    for value in (f"{id} old", f"{id} new"):
        assert await ids(jobs, "state", value) == ([id] if value == state else [])
    return state


@pytest.mark.parametrize("change", CHANGES)
async def test_queries_stay_exact_wherever_a_writer_dies(mock_clock, change):
    async with with_handles() as (fleet, hosts, nodes):
        states = set()
        for writes in range(3):
            id = f"job{writes}"
            if change != "add":
                await nodes[0].jobs.add(id, {"state": f"{id} old"})

            async def die(host=hosts[-1 - writes]):
                fleet.kill(host)

            with suppress(Unreachable):
                await CHANGES[change](Jobs(Steered(nodes[-1 - writes], at_write(writes, die))), id)
            state = await assert_index_agrees(nodes[0].jobs, id)
            states.add(state and state.split()[1])
        assert len(states) == 2, "some writers died before their commit, and some after"


@pytest.mark.parametrize("writes", range(3))
async def test_a_slow_writer_does_not_undo_a_value_that_came_back(mock_clock, writes):
    async with with_handles() as (_, _, (slow, quick, *_)):
        await quick.jobs.add("JOB", {"state": "JOB old"})

        async def overtake():
            await quick.jobs.remove("JOB")
            await quick.jobs.add("JOB", {"state": "JOB old"})

        await CHANGES["update"](Jobs(Steered(slow, at_write(writes, overtake))), "JOB")
        assert await assert_index_agrees(quick.jobs, "JOB")


async def test_only_the_side_with_the_quorum_may_add_a_job(mock_clock):
    async with with_handles(5) as (fleet, hosts, nodes):
        fleet.partition(*hosts[:2])
        await trio.sleep(40)
        with pytest.raises(Unreachable):
            await nodes[0].jobs.add("JOB", {"state": "JOB old"})
        await nodes[4].jobs.add("JOB", {"state": "JOB new"})
        fleet.heal()
        await trio.sleep(60)
        assert len({await assert_index_agrees(node.jobs, "JOB") for node in nodes[1:3]}) == 1
        assert (await nodes[0].jobs.get("JOB")).attributes == {"state": "JOB new"}


async def test_the_next_change_restores_a_hint_that_was_lost(mock_clock):
    async with with_handles() as (_, hosts, (one, *_)):
        await one.jobs.add("JOB", {"user": "me"})
        (hint,) = hints(hosts[0])
        await one.delete(hint.key, sub=hint.sub)
        await one.jobs.add_attribute("JOB", "state", "done")
        assert await ids(one.jobs, "user", "me") == ["JOB"]


async def test_a_popular_value_is_spread_over_many_keys(mock_clock):
    async with with_handles(2) as (_, hosts, (one, other)):
        async with trio.open_nursery() as nursery:
            for number in range(320):
                nursery.start_soon(one.jobs.add, f"job{number}", {"user": "me"})
        assert len(await ids(other.jobs, "user", "me")) == 320
        by_key = Counter(hint.key for hint in hints(hosts[0]))
        assert len(by_key) == INDEX_SHARDS
        assert max(by_key.values()) <= 25


async def test_bad_jobs_are_refused_and_write_nothing(mock_clock):
    async with with_handles(1, roster=False) as (_, hosts, (node,)):
        for id, attributes, advice in (
            ("x" * 513, {}, "up to 512"),
            ("\ud800", {}, "Unicode"),
            ("JOB", {"": 1}, "some text"),
            ("JOB", {"a": 1, "A": 2}, "twice"),
            ("JOB", {"a": float("nan")}, "finite"),
            ("JOB", {"a": [1]}, "text or"),
            ("JOB", {"a": "x" * 70_000}, "limit is 65,536"),
            ("JOB", {f"a{number}": 1 for number in range(257)}, "too many"),
        ):
            with pytest.raises(InputError, match=advice):
                await node.jobs.add(id, attributes)
        assert not len(hosts[0].node.dht.store)
        await node.put(".job/JOB", "something else")
        with pytest.raises(OverlayError, match="delete the key"):
            await node.jobs.get("JOB")
