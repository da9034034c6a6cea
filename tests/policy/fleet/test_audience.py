"""Which hosts a release reaches, and which of two releases wins."""

import json
from base64 import b64decode
from pathlib import Path

import pytest

from emulator.run import run
from emulator.scenario import load
from overlay.core.errors import InputError
from overlay.policy.fleet.release import Parcel
from overlay.policy.fleet.signing import Audience, Signer
from tests.support.estate import Estate, key, motd


def first_turn(estate, where):
    policies = estate.hosts[0].node.policies
    return estate.fleet.wait(policies.first_turn((estate.signer.public_key, "base"), where)).value


@pytest.mark.parametrize("wary, eligible", [({4, 5}, {6, 7}), ({4, 6, 7}, {5})])
def test_the_smallest_share_reaches_one_host_that_matches_and_trusts(wary, eligible):
    estate, where = Estate(wary=wary), "number >= 4"
    estate.publish(motd("new", where=where), Audience(1e-9, first_turn=first_turn(estate, where)))
    (pilot,) = (number for number, content in enumerate(estate.contents()) if content)
    assert pilot in eligible
    estate.send(estate.signer.roll_out("base", 1e-8))
    (status,) = estate.status()
    assert (status.kept + status.repaired, status.share) == (1, 1e-8)


def test_a_scenarios_smallest_share_reaches_one_host(tmp_path):
    (tmp_path / "base.toml").write_text(motd("new", where='name != "node-0"'))
    (tmp_path / "scenario.toml").write_text(
        "duration = 10\nnodes = { count = 4, join_over = 1 }\nevents = [\n"
        '{ at = 4, do = "publish", file = "base.toml", share = 0.0001 },\n'
        """{ at = 7, do = "publish", policy = "base", canary = 'name >= "node-0"' }]"""
    )
    events = run(load(tmp_path / "scenario.toml"))["events"]
    assert [events[name]["hosts"] for name in ("publish", "publish_2")] == [1, 2]


def test_a_canary_follows_attributes_while_the_rest_keep_the_earlier_text():
    estate = Estate(4)
    estate.publish(motd("one"))
    estate.publish(motd("two"), Audience.of(None, "number >= 3"))
    estate.drift()
    estate.fleet.run_for(8)
    assert (estate.contents(), estate.status()[0].waiting) == (["one"] * 3 + ["two"], 3)
    estate.fleet.set_attributes(estate.hosts[1], {"number": 9})
    estate.fleet.set_attributes(estate.hosts[3], {"number": 0})
    estate.fleet.run_for(1.5)
    assert estate.contents() == ["one", "two", "one", "one"]
    estate.send(estate.signer.roll_out("base", 1e-9))
    assert estate.contents() == ["one", "two", "one", "one"]
    estate.send(estate.signer.roll_out("base", 0))
    assert estate.contents() == ["one"] * 4


@pytest.mark.parametrize("canary", ["cores >", "", f'name == "{"x" * 1024}"'], ids=len)
def test_a_bad_canary_is_refused(canary):
    with pytest.raises(InputError):
        Audience.of(None, canary)


@pytest.mark.parametrize("earlier_releases", [1, 2])
@pytest.mark.parametrize("later_side", [0, -1])
def test_across_a_partition_the_later_release_wins_and_the_status_says_so(
    earlier_releases, later_side
):
    estate = Estate(4)
    fleet, hosts = estate.fleet, estate.hosts
    estate.publish(motd("one"))
    fleet.partition(*hosts[:2])
    fleet.run_for(10)
    sides = [hosts[-1 - later_side]] * earlier_releases + [hosts[later_side]]
    for number, policies in enumerate(host.node.policies for host in sides):
        signer = Signer(key(1), fleet.wait(policies.releases()), policies.clock)
        fleet.wait(policies.publish(signer.publish(motd(number), "test.toml")))
        fleet.run_for(2)
    fleet.heal()
    fleet.run_for(60)
    assert estate.contents() == [str(earlier_releases)] * 4
    assert estate.status()[0].overridden == 1 + earlier_releases


def test_releases_signed_in_the_first_format_still_count():
    estate = Estate()
    for parcel in json.loads(Path(__file__).with_name("releases-1.json").read_text()):
        signed, *pieces = map(b64decode, parcel)
        estate.send(Parcel(signed, tuple(pieces)))
    assert set(estate.contents()) == {"one", "two"}
    estate.send(Signer(key(1), [signed]).roll_back("base"))
    assert (estate.contents(), estate.status()[0].overridden) == (["one"] * 8, None)
