"""Policies across an emulated fleet: who gets them, who cannot interfere, and what is reported."""

from functools import partial
from random import Random

import pytest

from emulator.policy.sites import EmulatedSite
from emulator.run import run
from emulator.scenario import load
from overlay.core import wire
from overlay.core.errors import Conflict, InputError, OverlayError
from overlay.core.runtime import SECOND
from overlay.policy.converge.memory import MemoryFileSystem
from overlay.policy.fleet import register
from overlay.policy.fleet.archive import RETRY_EVERY
from overlay.policy.fleet.bounds import bound, bound_without_precedences
from overlay.policy.fleet.fights import REST_FIRST
from overlay.policy.fleet.messages import HavePiece, OfferReleases, WantPiece
from overlay.policy.fleet.release import SIGNING_CONTEXT, Edition, Parcel, Release, digest_of
from overlay.policy.fleet.signing import Signer, _cut
from overlay.policy.system import Grant, LostRace
from tests.emulator.test_ranks import COSTS, on_ranks
from tests.support.estate import Estate, key, motd


def test_a_fleet_with_no_policy_says_nothing_of_them():
    estate = Estate()
    assert estate.status() == []
    assert not any(host.node.endpoint.sent_by_kind[OfferReleases] for host in estate.hosts)


def test_status_tells_every_kind_of_host_apart():
    estate = Estate(wary={0, 1}, interval_s=1000)
    estate.sites[estate.hosts[2]].files.put("/etc/motd/in-the-way", b"")
    estate.sites[estate.hosts[3]].files.put("/etc/motd", b"hello")
    estate.publish(motd("hello", where="number < 7"))
    (status,) = estate.status()
    counts = status.kept, status.repaired, status.failed, status.refusing, status.unmatched
    assert (counts, status.behind) == ((1, 3, 1, 2, 1), 0)
    assert [(each.host, each.state) for each in status.troubles] == [
        ("node-2", "failed"),
        ("node-0", "refusing"),
        ("node-1", "refusing"),
    ]
    assert "/etc/motd" in status.troubles[0].reason
    assert not estate.sites[estate.hosts[0]].files.states
    estate.fleet.run_for(3)
    (held,) = estate.hosts[0].node.policies.totals().policies
    assert (held.kept, held.repaired, held.failed, held.refusing, held.unmatched) == counts


def test_a_host_that_comes_to_match_complies_without_waiting_for_its_clock():
    estate = Estate(2, interval_s=1000)
    estate.publish(motd("hello", where="number > 5"))
    estate.fleet.set_attributes(estate.hosts[1], {"number": 6})
    estate.fleet.run_for(1.1)
    assert estate.contents() == [None, "hello"]


def test_rollout_grows_and_rolls_back_and_withdraws():
    estate = Estate(16)
    estate.publish(motd("one"))
    estate.publish(motd("two"), share=0.25)
    few = estate.contents()
    assert 0 < few.count("two") < few.count("one") == estate.status()[0].waiting
    estate.drift(few.index("one"))
    estate.send(estate.signer.roll_out("base", 0.75))
    more = estate.contents()
    assert few.count("two") < more.count("two") == 16 - more.count("one")
    assert all(now == "two" for then, now in zip(few, more, strict=True) if then == "two")
    estate.publish(motd("three"), share=0.75)
    estate.send(estate.signer.roll_back("base"))
    assert estate.contents() == ["one"] * 16
    estate.send(estate.signer.withdraw("base"))
    estate.drift()
    estate.fleet.run_for(8)
    assert estate.contents() == ["drift"] + ["one"] * 15
    assert estate.status()[0].withdrawn


def test_hosts_that_were_away_catch_up_and_a_restart_of_all_loses_nothing():
    estate = Estate()
    fleet, hosts = estate.fleet, estate.hosts
    estate.publish(motd("one"))
    fleet.kill(hosts[1])
    fleet.pause(hosts[2])
    estate.publish(motd("two"), wait_s=8)
    fleet.start(hosts[1])
    fleet.resume(hosts[2])
    fleet.join(1)
    fleet.run_for(5)
    assert estate.contents() == ["two"] * 9
    fleet.kill(*fleet.live)
    estate.drift()
    fleet.start(hosts[0])
    fleet.join(1)
    fleet.run_for(4)
    assert estate.contents() == ["two"] * 2
    known = fleet.wait(fleet.live[1].node.policies.releases())
    estate.send(Signer(key(1), known).roll_back("base"))
    assert estate.contents() == ["one"] * 2


def test_replays_forgeries_and_namesakes_change_nothing():
    estate = Estate(4)
    old = estate.publish(motd("one"))
    estate.publish(motd("two"))
    stranger = Signer(key(2))
    *_, namesake = [stranger.publish(motd(f"evil {n}"), "evil.toml") for n in range(5)]
    forged = namesake.signed.replace(stranger.public_key, estate.signer.public_key)
    estate.broadcast(OfferReleases(0, [old.signed, forged, b"", b"x" * 99]))
    estate.send(namesake)
    assert estate.contents() == ["two"] * 4
    assert {(each.version, each.refusing) for each in estate.status()} == {(2, 0), (5, 4)}
    with pytest.raises(Conflict, match="has version 2"):
        estate.send(old)
    with pytest.raises(InputError, match="signature"):
        estate.send(Parcel(forged, namesake.pieces))


def test_strangers_who_fill_the_relays_do_not_block_a_trusted_signer(monkeypatch):
    monkeypatch.setattr(register, "ROOM_RELEASES", 3)
    estate = Estate(8, wary={0, 1, 2, 3, 4})
    junk = [Signer(key(number)).publish(motd("junk"), "junk").signed for number in range(2, 9)]
    estate.broadcast(OfferReleases(0, junk))
    parcel = estate.publish(motd("hello"), wait_s=60)
    assert estate.contents() == [None] * 5 + ["hello"] * 3
    with pytest.raises(InputError, match="on a node that trusts"):
        estate.hosts[0].node.policies.publish(parcel)


def test_a_policy_passes_a_host_that_does_not_know_of_policies():
    estate = Estate(6, shape="chain")
    for kind in OfferReleases, WantPiece, HavePiece:
        estate.hosts[3].node.endpoint.serve(kind, lambda *_: None)
    estate.hosts[3].node.policies.register.merge = lambda _: None
    estate.publish(motd("hello"), wait_s=40)
    assert estate.contents() == ["hello"] * 3 + [None] + ["hello"] * 2


def test_a_policy_in_conflict_with_itself_is_neither_published_nor_applied():
    estate = Estate(2)
    text = motd("one") + "\n[[ensure]]\nfile = '/etc/motd'\ncontent = 'two'"
    with pytest.raises(Conflict):
        estate.publish(text)
    pieces = _cut(text, "")
    edition = Edition(1, tuple(map(digest_of, pieces)))
    encoded = wire.encode(Release(estate.signer.public_key, "base", 1, edition))
    estate.send(Parcel(key(1).sign(SIGNING_CONTEXT + encoded) + encoded, pieces))
    assert (estate.contents(), estate.status()[0].failed) == ([None] * 2, 2)


def test_signers_who_share_a_name_keep_their_own_grants():
    other = Signer(key(2))
    estate = Estate(2, grants={other.public_key: Grant(("/srv",))})
    estate.publish(motd("hello"))
    estate.send(other.publish(motd("no", path="/etc/other"), "other.toml"))
    assert (estate.contents(), estate.contents("/etc/other")) == (["hello"] * 2, [None] * 2)
    assert sorted(each.refusing for each in estate.status()) == [0, 2]


def test_a_long_text_crosses_a_lossy_network():
    estate = Estate(4, loss=0.05)
    content = Random(1).randbytes(300_000).hex()
    assert len(estate.publish(motd(content), wait_s=15).pieces) > 4
    assert estate.contents() == [content] * 4


@pytest.mark.parametrize("tree", [{"pattern": "gossip"}, {"pattern": "pull"}, {"shape": "none"}])
def test_policies_spread_whatever_the_tree(tree):
    estate = Estate(5, **tree)
    estate.publish(motd("hello"), wait_s=6)
    assert estate.contents() == ["hello"] * 5
    assert (estate.hosts[0].node.policies.totals() is None) == (tree != {"pattern": "pull"})


def test_a_fight_with_an_outside_program_is_named_stopped_and_resumed():
    estate = Estate(1)
    estate.publish(motd("hello"))
    for _ in range(400):
        estate.drift()
        estate.fleet.run_for(0.05)
    (status,) = estate.status()
    assert (status.failed, status.fighting, estate.contents()) == (1, 1, ["drift"])
    assert all(word in status.troubles[0].reason for word in ("/etc/motd", "P(consistent) <="))
    estate.fleet.run_for(REST_FIRST + 5)
    assert (estate.status()[0].kept, estate.contents()) == (1, ["hello"])


def test_a_rival_that_is_quicker_than_a_pass_is_stopped_too():
    class Contested(MemoryFileSystem):
        writes = 0

        def write(self, path, content, access):
            self.writes += 1
            if self.writes % 7 == 0:
                raise LostRace("another program has just changed it")
            super().write(path, b"rival", access)

    estate = Estate(1)
    estate.sites[estate.hosts[0]].files = files = Contested()
    estate.publish(motd("hello"), wait_s=20)
    writes = files.writes
    estate.fleet.run_for(10)
    assert files.writes == writes and "left alone" in estate.status()[0].troubles[0].reason


def test_a_host_that_cannot_store_a_release_says_so_and_acts_once_it_can(monkeypatch):
    estate = Estate(2)
    estate.publish(motd("one"))
    monkeypatch.setattr(EmulatedSite, "save", lambda site, changes: False)
    with pytest.raises(OverlayError, match="could not store version 2"):
        estate.publish(motd("two"))
    estate.fleet.run_for(2)
    assert estate.contents() == ["one"] * 2 and estate.status()[0].failed == 2
    monkeypatch.undo()
    estate.fleet.run_for(RETRY_EVERY / SECOND)
    assert estate.contents() == ["two"] * 2 and not estate.status()[0].failed


def test_occasional_drift_is_no_fight():
    estate = Estate(1)
    estate.publish(motd("hello"))
    for _ in range(60):
        estate.drift()
        estate.fleet.run_for(5)
        assert not estate.status()[0].failed


def test_two_policies_that_undo_each_other_are_both_named_until_one_goes():
    estate = Estate(2)
    estate.publish(motd("one", "first"))
    estate.publish(motd("two", "second"), wait_s=6)
    first, second = estate.status()
    assert first.fighting == second.fighting == 2
    assert all(name in first.troubles[0].reason for name in ("first v1", "second v1"))
    estate.send(estate.signer.withdraw("first"))
    assert (estate.contents(), estate.status()[1].failed) == (["two"] * 2, 0)


def test_the_bounds_are_those_of_the_slides():
    assert bound(3, 8) == pytest.approx(1 - (1 - 2.718281828 ** (-8 / 3)) ** 9)
    assert bound(1, 2) == bound_without_precedences(1, 2) == pytest.approx(0.135335, abs=1e-6)


def test_passes_are_exponentially_spaced_and_so_within_the_bound():
    drift = run(load("consistency", overrides=["nodes.count=40"]))["events"]["drift"]
    assert (drift["operators"], drift["hosts"]) == (3, 40)
    assert drift["unsettled"]["1"]["measured"] == pytest.approx(0.368, abs=0.2)
    assert all(row["measured"] <= row["bound"] for row in drift["unsettled"].values())


EVERY_EVENT = f"""
duration = 20
overlay.policy.interval = 1
nodes = {{ count = 8, join_over = 1 }}
policy = {{ where = 'name != "node-0"', paths = ["/etc"], files = {{ "/etc/motd" = "old" }} }}
events = [
  {{ at = 4, do = "publish", file = "one.toml" }},
  {{ at = 6, do = "publish", text = \"\"\"{motd("two")}\"\"\", share = 0.5 }},
  {{ at = 7.5, do = "publish", policy = "base" }},
  {{ at = 9, do = "rollback", policy = "base" }},
  {{ at = 11, over = 1, do = "drift", fraction = 1.0, path = "/etc/motd", content = "x" }},
  {{ at = 12, do = "kill", count = 2 }},
  {{ at = 13, do = "restart", count = 2 }},
]
"""


def test_a_scenario_gives_the_same_figures_on_ranks(tmp_path):
    (tmp_path / "one.toml").write_text(motd("one"))
    (tmp_path / "scenario.toml").write_text(EVERY_EVENT)
    play = partial(run, load(tmp_path / "scenario.toml"))
    alone = play()
    events = alone["events"]
    assert events["publish_2"]["hosts"] + events["publish_3"]["hosts"] == 7
    assert events["publish"]["hosts"] == events["rollback"]["hosts"] == 7
    assert 0 < events["publish"]["all_comply_s"] < 1
    assert (alone["policy"]["compliant"], alone["policy"]["reported"]["refusing"]) == (1, 1)
    for future in on_ranks(2, lambda ranks: play(ranks=ranks)):
        assert future.result() | COSTS == alone | COSTS


@pytest.mark.parametrize(
    "event,message",
    [
        ('do = "withdraw", policy = "base"', "events.withdraw: .*no policy called"),
        ('do = "publish", text = "name = ["', "events.publish: the policy"),
        ('do = "drift", count = 1, path = "etc/../x"', "not a plain absolute path"),
    ],
)
def test_a_bad_event_is_refused_before_the_run(tmp_path, event, message):
    path = tmp_path / "scenario.toml"
    path.write_text(f"duration = 5\nnodes.count = 2\nevents = [{{ at = 1, {event} }}]")
    with pytest.raises(InputError, match=message):
        load(path)
