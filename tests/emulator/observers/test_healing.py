"""Healing is timed against the error before the fault, and from the end of a pause."""

from emulator.observers.healing import Healing
from emulator.observers.raw import RawFiles
from emulator.scenario import load
from overlay.core.runtime import SECOND

CHURN = "churn = { uptime = { exponential = 600 }, downtime = { exponential = 10 } }"


def heal(tmp_path, event, answers, more=""):
    """Of 100 hosts, one is asked each second. `answers` has those that are not 100, by time."""
    text = f"duration = 90\nnodes = {{ count = 100, join_over = 2 }}\nevents = [{event}]\n{more}"
    (tmp_path / "s.toml").write_text(text)
    scenario = load(tmp_path / "s.toml")
    healing, fault = Healing(scenario, RawFiles(None)), scenario.events[0]
    for now in range(0, scenario.duration, SECOND):
        if now == fault.at:
            healing.note_fault(now, fault, hosts=1)
        healing.note_sample(now, [(answers.get(now // SECOND, 100), 100)])
    healing.close(scenario.duration)
    return healing.figures(fault.name)


KILL = '{ at = 30, do = "kill", count = 1 }'
NOISE = dict.fromkeys(range(1, 90, 2), 98)


def test_under_churn_a_fleet_has_healed_when_its_error_is_as_before(tmp_path):
    answers = NOISE | {3: 20} | dict.fromkeys(range(30, 34), 350) | {37: 90, 70: 95}
    figures = heal(tmp_path, KILL, answers, CHURN)
    assert (figures["heal_s"], figures["worst_error"], figures["lowest"]) == (8, 2.5, 0.9)
    assert round(figures["usual_error"], 6) == 0.02


def test_without_churn_the_count_must_stay_exact(tmp_path):
    assert heal(tmp_path, KILL, {29: 90, 30: 90, 70: 99})["heal_s"] == 41
    assert heal(tmp_path, KILL, NOISE)["heal_s"] is None


def test_a_fleet_with_no_answers_never_heals(tmp_path):
    assert heal(tmp_path, KILL, dict.fromkeys(range(90), 0), CHURN)["heal_s"] is None


def test_a_pause_is_not_charged_its_length(tmp_path):
    pause = '{ at = 30, do = "pause", count = 1, for = 20 }'
    figures = heal(tmp_path, pause, {31: 150, 50: 99, 51: 99})
    assert (figures["heal_s"], figures["worst_error"]) == (2, 0.5)
