"""The directory as a black box on real nodes: XtreemOS's table 3.1, and services."""

import json

import pytest
import trio

from tests.cli.test_commands import HTTP, document, run
from tests.host.test_http import call
from tests.host.test_kademlia import plain_network
from tests.support.hosts import PATIENCE_S, open_fleet

JOBS, OF_JOB, OF_NONE = "/v1/jobs", "/v1/job-attributes/JOB", "/v1/job-attributes/none"
AS_ADDED = {"manager": "jbmng", "user": "me"}
REFUSALS = {
    "no-job-id": (400, 2, "id is missing"),
    "job-exists": (409, 1, "exists already"),
    "no-such-job": (404, 1, "there is no job"),
    "attribute-exists": (409, 1, "already; update it"),
    "no-such-attribute": (404, 1, "has no attribute"),
    "no-value": (400, 2, "has no value"),
}
NEW, CHANGED = {"name": "state", "value": "007"}, {"name": "user", "value": "you"}

# The command, the same as a request, and the error's code or else the job's attributes afterwards.
TABLE_3_1 = {
    "InsertJob": ("add other user=me", ("POST", JOBS, {"id": "other"}), AS_ADDED),
    "InsertJobWithoutId": ("add ", ("POST", JOBS, {}), "no-job-id"),
    "InsertDuplicateJob": ("add JOB", ("POST", JOBS, {"id": "JOB"}), "job-exists"),
    "Add": ("attr add JOB state=007", ("POST", OF_JOB, NEW), AS_ADDED | {"state": "007"}),
    "AddAttributeExist": ("attr add JOB user=you", ("POST", OF_JOB, CHANGED), "attribute-exists"),
    "AddAttributeNull": ("attr add JOB state", ("POST", OF_JOB, {"name": "state"}), "no-value"),
    "AddJobIdNotExist": ("attr add none state=007", ("POST", OF_NONE, NEW), "no-such-job"),
    "Update": ("attr update JOB user=you", ("PUT", OF_JOB, CHANGED), AS_ADDED | {"user": "you"}),
    "UpdateJobIdNotExist": ("attr update none user=you", ("PUT", OF_NONE, CHANGED), "no-such-job"),
    "UpdateAttributeNotExist": ("attr update JOB a=1", ("PUT", OF_JOB, NEW), "no-such-attribute"),
    "GetAttribute": ("attr get JOB user", ("GET", f"{OF_JOB}?name=user"), AS_ADDED),
    "GetAttributeJobIdNotExist": ("attr get none a", ("GET", f"{OF_NONE}?name=a"), "no-such-job"),
    "GetAttributeNotExist": ("attr get JOB a", ("GET", f"{OF_JOB}?name=a"), "no-such-attribute"),
    "RemoveJob": ("remove JOB", ("DELETE", f"{JOBS}/JOB"), None),
    "RemoveJobNotExist": ("remove none", ("DELETE", f"{JOBS}/none"), "no-such-job"),
    "RemoveAttribute": (
        "attr remove JOB manager",
        ("DELETE", f"{OF_JOB}?name=manager"),
        {"user": "me"},
    ),
    "RemoveAttributeNotExist": (
        "attr remove JOB a",
        ("DELETE", f"{OF_JOB}?name=a"),
        "no-such-attribute",
    ),
    "RemoveAttributeJobIdNotExist": (
        "attr remove none user",
        ("DELETE", f"{OF_NONE}?name=user"),
        "no-such-job",
    ),
}


async def request(agent, method, target, body=None):
    status, answer = await call(agent, method, target, None if body is None else json.dumps(body))
    return status, json.loads(answer)


@pytest.mark.parametrize("way", ["command", "http"])
@pytest.mark.parametrize("row", TABLE_3_1)
async def test_table_3_1(tmp_path, row, way):
    words, asked, outcome = TABLE_3_1[row]
    code = outcome if isinstance(outcome, str) else None
    status, exit_code, message = REFUSALS.get(code, (200, 0, ""))
    async with open_fleet(tmp_path, 1, http=HTTP) as fleet:
        (agent,) = fleet.agents
        await document(agent, "job", "add", "JOB", "manager=jbmng", "user=me")
        if way == "command":
            result = await run(agent, "job", *words.split(" "), "--json")
            assert result.exit_code == exit_code
            assert message in result.stderr
            answer = json.loads(result.stdout or "{}")
        else:
            found, answer = await request(agent, *asked)
            assert (found, answer.get("code")) == (status, code)
        if row == "GetAttribute":
            assert answer["value"] == "me"
        if row == "InsertJob":
            assert (await request(agent, "GET", f"{JOBS}/other"))[0] == 200
        _, job = await request(agent, "GET", f"{JOBS}/JOB")
        assert job.get("attributes") == (AS_ADDED if code else outcome)


async def test_jobs_are_found_from_another_node_and_in_a_namespace(tmp_path):
    async with open_fleet(tmp_path, 2, http=HTTP) as fleet:
        one, other = fleet.agents
        await one.handle.namespaces.create("grid")
        await document(one, "job", "add", "a/b?\x1b", "user=me")
        await document(one, "job", "add", "c", "user=me", "--namespace", "grid")
        assert (await run(other, "job", "get", "a/b?\x1b")).stdout == "user  me\n"
        assert "a/b?\\x1b  user=me" in (await run(other, "job", "find", "user=me")).stdout
        assert await document(other, "job", "find", "user=me", "--namespace", "grid") == {
            "jobs": [{"id": "c", "attributes": {"user": "me"}}],
            "complete": True,
        }
        assert (await run(other, "job", "get", "c", "--namespace", "grit")).exit_code == 2


async def test_a_kademlia_network_refuses_jobs_and_is_left_untouched(tmp_path):
    async with (
        plain_network() as (_, servers, table),
        open_fleet(tmp_path, 1, http=HTTP, kademlia=table) as fleet,
    ):
        for words in ("add JOB", "add JOB user=me", "find user=me"):
            result = await run(fleet.agents[0], "job", *words.split(), "--namespace", "legacy")
            assert result.exit_code == 2
            assert "use a native namespace" in result.stderr
        assert not any(server.storage.data for server in servers)


async def test_a_service_is_in_sd_lapses_with_its_host_and_returns_with_it(tmp_path):
    async with open_fleet(tmp_path, 3, http=HTTP) as fleet:
        client, _, server = fleet.agents

        async def until_listed(count):
            with trio.fail_after(PATIENCE_S):
                while len(await client.handle.services.find("db")) != count:
                    await trio.sleep(0.2)

        await document(server, "service", "register", "db", "5432", "shard=3", "--ttl", "3s")
        await document(server, "service", "register", "web", "80", "--address", "::1")
        found = await document(client, "service", "find", "--where", "shard > 2")
        assert [each["name"] for each in found["services"]] == ["db"]
        _, (db, web) = await request(client, "GET", "/sd?service=*")
        assert db["targets"] + web["targets"] == ["127.0.0.1:5432", "[::1]:80"]
        assert db["labels"]["__meta_overlay_service"] == "db"
        assert db["labels"]["__meta_overlay_attribute_shard"] == "3"
        _, (db,) = await request(client, "GET", "/sd?service=db&port=9187")
        assert db["targets"] == ["127.0.0.1:9187"]

        await document(server, "service", "unregister", "web")
        await fleet.crash(server)
        await until_listed(0)
        await fleet.start("n2")
        await until_listed(1)
        assert await client.handle.services.find("web") == []
