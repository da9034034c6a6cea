"""TTA and the age of held totals show outages, and agree with what travels in the totals."""

from pytest import approx

from emulator.fleet import Fleet
from emulator.observers.raw import RawFiles
from emulator.observers.tta import TtaObserver
from emulator.playback.timeline import Timeline
from overlay.core.runtime import SECOND
from overlay.settings import Settings
from overlay.tree.settings import TreeSettings

STAR = """
duration = 120
measure.from = {start}
nodes = {{ count = 5, join_over = 1 }}
overlay.tree.shape = "star"
events = [{{ at = 22, do = "kill", who = "root" }}]
"""


def test_a_dead_root_shows_in_both_ages(emulate):
    tree = emulate(STAR.format(start=20))[0]["tree"]
    for ages in (tree["tta_s"], tree["age_s"]):
        assert (ages["p50"], ages["max"]) == approx((49, 99), abs=3)


def test_an_outage_that_began_before_the_window_shows(emulate):
    assert emulate(STAR.format(start=100))[0]["tree"]["tta_s"]["p50"] == approx(89, abs=2)


def test_with_no_tree_there_is_no_age(emulate):
    tree = emulate('duration = 20\nnodes.count = 3\nmeasure.from = 5\noverlay.tree.shape = "none"')
    assert tree[0]["tree"]["tta_s"]["max"] is tree[0]["tree"]["age_s"]["max"] is None


def test_the_age_at_a_node_is_that_of_the_oldest_timestamp_that_it_holds():
    fleet = Fleet(settings=Settings(tree=TreeSettings(totals=("min(time)",))))
    timeline = Timeline(fleet.engine)

    def tick():
        for host in fleet.live:
            fleet.set_attributes(host, {"time": fleet.now_s})

    observer = TtaObserver(fleet, timeline, range(25 * SECOND), 25 * SECOND, RawFiles(None))
    hosts = fleet.join(20)
    timeline.follow(((when, tick) for when in range(15 * SECOND, 25 * SECOND, SECOND // 50)), 0)
    timeline.run_until(23 * SECOND)
    observer.sample(hosts)
    ages_s = sorted(23 - host.node.tree.answer("min(time)").value for host in hosts)
    expected = {"p50": ages_s[9], "p99": ages_s[-1], "max": ages_s[-1]}
    assert observer.figures()["age_s"] == approx(expected, abs=0.021)
