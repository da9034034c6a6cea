"""`exec`, `drain` and the commands on events, against real nodes on loopback."""

import time

from overlay.host.policy.keys import make_signing_key, public_text
from tests.cli.test_commands import HTTP, document, run
from tests.support.hosts import open_fleet


async def test_exec_groups_equal_output_and_names_those_that_refuse(tmp_path):
    key = ("--key", str(tmp_path / "signing.key"))
    signer = {"key": public_text(make_signing_key(tmp_path / "signing.key")), "commands": ["say"]}
    trust = {"signers": {"ops": signer}, "commands": {"say": {"run": ["/bin/echo"]}}}
    async with open_fleet(tmp_path, 2, http=HTTP, policy=trust) as fleet:
        asker = await fleet.start("wary", http=HTTP)
        await fleet.settled()
        result = await run(asker, "exec", *key, "--", "say", "$(id);\x1b[2J")
        assert result.stdout.splitlines() == [
            "n0, n1 (2 hosts): exit 0",
            r"  $(id);\x1b[2J",
            "wary (1 host): refused: this host's settings let nobody run commands",
        ]
        assert result.exit_code == 1 and "wary" in result.stderr
        found = await document(asker, "exec", *key, "--where", 'name == "n1"', "say", "hi")
        (host,) = found["hosts"]
        assert [host[each] for each in ("name", "status", "stdout", "stderr")] == [
            "n1",
            0,
            "hi\n",
            "",
        ]
        assert "say.arguments" in (await run(asker, "exec", *key, "--", "say", "-n")).stdout
        assert "no host matches" in (await run(asker, "exec", *key, "--where=x > 1", "say")).stderr


async def test_a_host_says_why_its_services_are_not_listed_and_stays_drained(tmp_path):
    settings = {"http": HTTP, "checks": {"no": {"run": ["/bin/false"]}}}
    async with open_fleet(tmp_path, 1, **settings) as fleet:
        (agent,) = fleet.agents
        await run(agent, "service", "register", "web", "80")
        result = await run(agent, "service", "register", "db", "1", "--check-command", "no 'a b'")
        assert result.exit_code == 0 and "not listed for now: it exited with 1" in result.stderr
        result = await run(agent, "service", "register", "x", "1", "--check-command", "reboot")
        assert result.exit_code == 2
        assert len((await document(agent, "service", "find"))["services"]) == 1
        await run(agent, "drain")
        await fleet.crash(agent)
        agent = await fleet.start("n0", **settings)
        assert "the host is drained" in (await run(agent, "service", "list")).stdout
        assert await agent.handle.services.find() == []
        await run(agent, "drain", "--off")
        assert [each.name for each in await agent.handle.services.find()] == ["web"]


async def test_events_are_listed_as_text(tmp_path):
    async with open_fleet(tmp_path, 1, http=HTTP) as fleet:
        (agent,) = fleet.agents
        await run(agent, "event", "deploy", "v2\n\x1b[2J")
        joined, deployed = (await run(agent, "events", "--since", "1h")).stdout.splitlines()
        assert joined.split()[1:] == ["joined", "n0"]
        assert deployed.split()[1:] == ["user", "n0", "deploy", r"v2\n\x1b[2J"]
        events = (await document(agent, "events", "--since", "2020-01-31 22:00"))["events"]
        assert [abs(each["time"] - time.time()) < 600 for each in events] == [True, True]
        assert (await document(agent, "events", "--since", "0"))["events"] == []
        for bad in "soon", "2020-13-01", "-1":
            assert (await run(agent, "events", "--since", bad)).exit_code == 2
