import json
from itertools import pairwise

import pytest
import trio

from emulator.fleet import Fleet
from emulator.network import Network, UniformDelays
from overlay.core.errors import InputError
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.settings import Settings
from overlay.tree.functions.selection import Question
from overlay.tree.messages import Echo, Explore, Poll, Retime, Totals
from overlay.tree.settings import TreeSettings
from tests.support.hosts import OVERLAY, open_fleet

SHAPES = ["zones", "gap", "star", "chain", "kary"]
SUM = Question("sum(x)")


def settled(count, settle_s=20, loss=0.0, delays_ms=(20, 80), **tree):
    names = tuple(f"node-{number}" for number in range(count))
    tree = TreeSettings(members=names, fan_out=2, totals=("sum(x)",), **tree)
    delays = UniformDelays(1, *(delay * MILLISECOND for delay in delays_ms))
    fleet = Fleet(1, Settings(tree=tree), Network(1, delays, loss))
    fleet.join(count, over_s=1, attributes=lambda number: {"x": number})
    fleet.run_for(settle_s)
    return fleet


def truth(fleet):
    return sum(host.attributes["x"] for host in fleet.live)


def totals(fleet):
    answers = [host.node.tree.answer("sum(x)") for host in fleet.live]
    return {answer and answer.value for answer in answers}


def sent(fleet, kind):
    return sum(host.node.endpoint.sent_by_kind[kind] for host in fleet.live)


@pytest.fixture
def chain_tta(emulate):
    def chain_tta(pattern, phasing, noise=0, hosts=8):
        result, _ = emulate(f"""
            duration = "12m"
            measure.from = "6m"
            nodes = {{ count = {hosts}, join_over = 1, noise = {noise} }}
            network.latency.uniform = ["1ms", "2ms"]
            [overlay]
            tree = {{ shape = "chain", period = 20, pattern = "{pattern}", phasing = "{phasing}" }}
        """)
        return result["tree"]["tta_s"]

    return chain_tta


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("pattern", ["pull", "voluntary"])
def test_a_pulled_total_is_exact_after_loss_and_faults(pattern, shape):
    fleet = settled(10, 30, loss=0.02, pattern=pattern, shape=shape)
    assert totals(fleet) == {45}
    assert sent(fleet, Poll)
    first, second, third, fourth = fleet.live[1:5]
    fleet.kill(first)
    fleet.restart(second)
    fleet.pause(third)
    fleet.partition(fourth)
    fleet.run_for(8)
    fleet.resume(third)
    fleet.heal()
    fleet.run_for(50)
    assert totals(fleet) == {44}


@pytest.mark.parametrize("pattern", ["push", "pull", "voluntary"])
def test_a_fixed_sleep_costs_that_much_a_level(chain_tta, pattern):
    tta = chain_tta(pattern, "2s", noise=0.19)
    assert tta["p50"] == pytest.approx(7 * 2, abs=0.2)
    assert tta["max"] < 7 * 2 + 0.2


@pytest.mark.parametrize("pattern", ["push", "pull"])
def test_with_no_sleep_noise_loses_a_period_at_every_other_level(chain_tta, pattern):
    assert 2 * 20 <= round(chain_tta(pattern, "0s", noise=0.19)["p50"]) <= 5 * 20


@pytest.mark.parametrize("pattern", ["push", "pull"])
def test_automatic_phasing_pays_for_noise_once_and_not_at_each_level(chain_tta, pattern):
    quiet = chain_tta(pattern, "auto")["max"]
    assert quiet < 7 * 0.013
    assert chain_tta(pattern, "auto", noise=0.19)["max"] < quiet + 0.2


def test_a_voluntary_margin_widens_with_the_noise(chain_tta):
    assert chain_tta("voluntary", "auto")["max"] < 7 * 0.013
    assert chain_tta("voluntary", "auto", noise=0.19)["p50"] < 7 * 0.4


def test_under_loss_most_waves_still_carry_every_sample(emulate):
    result, _ = emulate("""
        duration = 60
        measure.from = 20
        nodes = { count = 80, join_over = 3 }
        network.loss = 0.04
    """)
    assert result["tree"]["tta_s"]["p50"] < 1


def test_unphased_pull_waits_at_every_level(chain_tta):
    assert chain_tta("pull", "off")["p50"] > 20


@pytest.mark.parametrize("pattern", ["push", "pull"])
def test_a_new_tick_descends_a_chain_within_one_long_period(pattern):
    fleet = settled(8, 130, delays_ms=(1, 2), shape="chain", period=60 * SECOND, pattern=pattern)
    fleet.restart(fleet.hosts["node-0"])
    fleet.run_for(190)
    sums_at = {}
    for name, host in fleet.hosts.items():
        host.node.tree.on_summary.append(lambda _, name=name: sums_at.update({name: fleet.now_s}))
    fleet.run_for(60)
    assert sent(fleet, Retime)
    gaps = [sums_at[above] - sums_at[below] for above, below in pairwise(fleet.hosts)]
    assert all(0 < gap % 60 < 0.05 for gap in gaps)


def test_volunteers_are_sent_no_totals_questions_or_answers():
    fleet = settled(12, pattern="voluntary", echo="voluntary")
    fleet.set_attributes(fleet.live[3], {"x": 100})
    assert fleet.wait(fleet.live[0].node.tree.echo(SUM)).value == truth(fleet)
    fleet.run_for(15)
    assert totals(fleet) == {truth(fleet)}
    assert not any(sent(fleet, kind) for kind in (Totals, Retime, Explore, Echo))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("echo", ["serial", "voluntary"])
def test_every_echo_covers_every_shape(echo, shape):
    fleet = settled(10, loss=0.02, shape=shape, echo=echo)
    for origin in fleet.live[::4]:
        answer = fleet.wait(origin.node.tree.echo(SUM))
        assert (answer.value, answer.nodes, answer.complete) == (45, 10, True)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("echo", ["serial", "voluntary"])
def test_an_echo_that_meets_a_dead_leader_is_right_or_says_otherwise(echo, shape):
    fleet = settled(10, shape=shape, echo=echo)
    leaders = [host for host in fleet.live if host.node.tree.role == "leader"]
    fleet.kill((leaders or fleet.live)[-1])
    (root,) = (host for host in fleet.live if host.node.tree.is_root)
    answer = fleet.wait(root.node.tree.echo(SUM))
    assert answer.value == truth(fleet) if answer.complete else answer.nodes <= 9
    fleet.run_for(20)
    answer = fleet.wait(root.node.tree.echo(SUM))
    assert (answer.value, answer.complete) == (truth(fleet), True)
    assert not any(host.node.tree.echoes.legs for host in fleet.live)


@pytest.mark.parametrize(("shape", "order"), [("chain", "parallel"), ("star", "serial")])
def test_the_deadline_suits_a_long_echo(shape, order):
    fleet = settled(45, delays_ms=(180, 200), shape=shape, period=30 * SECOND)
    answer = fleet.wait(fleet.live[0].node.tree.echo(SUM, order=order))
    assert (answer.nodes, answer.complete) == (45, True)
    assert answer.age_s > 15


@pytest.mark.parametrize(
    ("shape", "echo", "predicted_s"),
    [
        ("star", "parallel", 2 + 6 * 0.1 + 0.02 + 2),
        ("star", "serial", 2 + 6 * (0.1 + 0.02 + 2)),
        ("kary", "parallel", 2 + 2 * (2 * 0.1 + 0.02 + 2)),
    ],
)
def test_processing_costs_add_up_as_in_equation_1(emulate, shape, echo, predicted_s):
    result, _ = emulate(f"""
        duration = 45
        nodes = {{ count = 7, join_over = 1, processing = {{ query = 2, send = "100ms" }} }}
        network.latency.uniform = ["10ms", "10ms"]
        overlay.tree = {{ shape = "{shape}", fan_out = 2 }}
        events = [{{ name = "ask", at = 20, do = "aggregate", who = "root", echo = "{echo}" }}]
    """)
    assert result["events"]["ask"]["latency_s"]["max"] == pytest.approx(predicted_s, rel=0.001)


def test_noise_replays_from_the_seed(emulate):
    scenario = "duration = 15\nnodes = {{ count = 5, join_over = 1, noise = {} }}"
    first, again, quiet = (emulate(scenario.format(noise))[0]["digest"] for noise in (0.1, 0.1, 0))
    assert first == again != quiet


def test_bad_choices_are_explained(emulate):
    with pytest.raises(InputError, match='"auto", "off" or a duration'):
        emulate('duration = 1\nnodes.count = 1\noverlay.tree.phasing = "soon"')
    with pytest.raises(InputError, match='"parallel" or "serial"'):
        settled(1, 1).live[0].node.tree.aggregate(SUM, order="sideways")


@pytest.mark.parametrize(
    "tree",
    [{"pattern": "pull", "phasing": "20ms"}, {"pattern": "voluntary", "echo": "voluntary"}],
)
async def test_on_real_nodes(tmp_path, tree):
    overlay = {"tree": tree | {"period": "200ms"}}
    async with open_fleet(tmp_path, 4, overlay=overlay, http="127.0.0.1:0") as fleet:
        answer = await fleet.agents[1].handle.aggregate("count()", echo="parallel")
        assert (answer.value, answer.complete, answer.standing) == (4, True, False)
        command = ["aggregate", "count()", "--echo", "serial", "--json", "--state-dir"]
        done = await trio.run_process([*OVERLAY, *command, tmp_path / "n2"], capture_stdout=True)
        answer = json.loads(done.stdout)
        assert (answer["value"], answer["standing"]) == (4, False)
        await fleet.crash(fleet.agents[0])
        await fleet.settled()
