"""Bare nodes, services that stand in for Overlay's, and services on some hosts only."""

import pytest

from emulator.playback.wiring import fleet_for
from emulator.protocols.roles import Census
from emulator.report.run_page import run_page
from emulator.run import figure
from emulator.scenario import load
from emulator.scenario.figures import figure_names
from overlay.core.errors import InputError
from overlay.host.settings import load_settings

EVERY_WORKLOAD = """
duration = 16
measure.from = 11
nodes = { count = 5, join_over = 1, attributes.cores.choice = [4], processing.query = "1ms" }
events = [
  { at = 2, do = "put" },
  { at = 3, do = "get" },
  { at = 3, do = "lookup" },
  { at = 3, do = "mix" },
  { at = 3, do = "job" },
  { at = 3, do = "rotate" },
  { at = 3, do = "cache", ttl = 5 },
  { at = 3, do = "find", where = "true" },
  { at = 3, do = "aggregate", who = "root" },
  { at = 4, do = "leave", count = 1 },
  { at = 5, do = "forget" },
  { at = 12, do = "kill", count = 1 },
]
[overlay]
builtin = false
tree.standing = [{ name = "big", expr = "sum(cores)", above = 1 }]
"""
CHORD = """
[overlay.services]
ring = { module = "emulator.protocols.chord", class = "Chord" }
"""
GUESSES = """
from emulator.protocols.roles import Census

class Guess(Census):
    def __init__(self, node, size: int):
        self.size = size

    def fleet_size(self):
        return self.size
"""


def written(tmp_path, text):
    (tmp_path / "scenario.toml").write_text(text)
    return tmp_path / "scenario.toml"


@pytest.fixture(scope="module")
def guess(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugins") / "guesses.py"
    path.write_text(GUESSES)
    return f"file = '{path}', class = 'Guess'"


def test_bare_nodes_send_nothing_and_their_figures_are_null(emulate, tmp_path):
    result, out = emulate(EVERY_WORKLOAD)
    scenario = load(written(tmp_path, EVERY_WORKLOAD))
    assert result["datagrams"] == 0
    for name in figure_names(scenario.events):
        counted = (
            name.endswith((".count", ".left_out", ".hosts", ".checked")) or ".outcomes." in name
        )
        if name.startswith(("tree.", "membership.", "events.")) and not counted:
            assert figure(result, name) is None, name
    assert result["events"]["put"]["left_out"] == 5
    assert sum("does nothing" in warning for warning in scenario.warnings()) == 6
    assert run_page(out, result).sections


def test_with_aggregation_off_no_count_is_judged(emulate):
    result, _ = emulate("""
        duration = 20
        nodes = { count = 4, join_over = 1 }
        overlay.tree.shape = "none"
        events = [{ at = 15, do = "kill", count = 1, name = "crash" }]
    """)
    assert result["tree"]["count_error"]["mean"] is None
    assert result["events"]["crash"]["worst_error"] is None
    assert result["tree"]["tta_s"]["p50"] is None


def test_a_stand_in_is_measured_though_overlay_runs_beside_it(emulate, guess):
    result, _ = emulate(f"""
        duration = 14
        nodes = {{ count = 4, join_over = 1 }}
        overlay.services.guess = {{ {guess}, settings.size = 6 }}
    """)
    assert result["tree"]["count_error"]["mean"] == 0.5
    assert result["tree"]["tta_s"]["p50"] > 0


def test_all_the_traffic_of_a_bare_run_is_its_services(emulate):
    result, _ = emulate(f"""
        duration = 20
        measure.from = 0
        nodes = {{ count = 6, join_over = 1 }}
        overlay.builtin = false
        {CHORD}
    """)
    sent = {kind for kind, load in result["load"]["by_kind"].items() if load["datagrams"]}
    assert "chord.Notify" in sent
    assert {kind for kind in sent if not kind.startswith("chord.")} == {
        "core.Hello",
        "core.Welcome",
    }


def test_a_history_is_left_out_when_another_store_stands_in(emulate):
    result, _ = emulate(f"""
        duration = 8
        nodes = {{ count = 3, join_over = 1 }}
        events = [{{ at = 5, do = "mix", count = 4 }}]
        {CHORD}
        store = {{ module = "emulator.protocols.chord_store", class = "ChordStore" }}
    """)
    mix = result["events"]["mix"]
    assert (mix["left_out"], mix["recall"], mix["lost_writes"]) == (4, None, None)


@pytest.mark.parametrize("selection", ["where = 'odd == 1'", "fraction = 0.5"])
def test_a_service_replaces_another_on_some_hosts(tmp_path, guess, selection):
    text = f"""
        duration = 1
        nodes.count = 1
        overlay.builtin = false
        overlay.services.honest = {{ {guess}, settings.size = 1 }}
        overlay.services.liar = {{ {guess}, settings.size = 9, {selection}, replaces = "honest" }}
    """
    hosts = fleet_for(load(written(tmp_path, text))).join(60, 0, lambda n: {"odd": n % 2})
    liars = [host for host in hosts if host.playing(Census).fleet_size() == 9]
    assert all(list(it.node.services) == ["liar" if it in liars else "honest"] for it in hosts)
    assert liars == hosts[1::2] if "where" in selection else 20 < len(liars) < 40


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("where = 'cores >'", "services.a.where"),
        ("where = 'true', fraction = 0.5", "cannot go with where"),
        ("replaces = 'a'", "no other service is called 'a'"),
    ],
)
def test_a_bad_selection_is_refused(tmp_path, guess, keys, complaint):
    text = f"duration = 1\nnodes.count = 1\noverlay.services.a = {{ {guess}, {keys} }}"
    with pytest.raises(InputError, match=complaint):
        load(written(tmp_path, text))


@pytest.mark.parametrize(
    "line", ["builtin = false", "services.a = { module = 'a', class = 'A', fraction = 0.5 }"]
)
def test_a_real_node_refuses_what_only_an_emulation_means(tmp_path, line):
    with pytest.raises(InputError, match=r"emulated|scenarios"):
        load_settings(written(tmp_path, f"[overlay]\n{line}"), {}, {})
