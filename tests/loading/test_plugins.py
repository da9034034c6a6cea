import sys
from pathlib import Path

import pytest
import trio

from emulator.run import run
from emulator.scenario import load
from overlay.core.errors import InputError
from tests.support.hosts import Fleet, until

EXAMPLE = Path(__file__).parents[2] / "examples" / "highest.toml"
SERVICE = """
from overlay.core.wire import Message
class One(Message, tag={}): pass
class Other(Message, tag={}): pass
class Mine:
    def __init__(self, node):
        node.endpoint.serve(One, print, Other)
"""
TYPED = """
from __future__ import annotations
from typing import TYPE_CHECKING
from overlay.core.runtime import Duration
if TYPE_CHECKING:
    from overlay.node import Node
class Mine:
    def __init__(self, node: Node, period: Duration, peer: Node | None = None, **rest: int):
        assert (period, rest) == (2000, {"extra": 3})
"""
CARELESS = """
import numpy
class Mine:
    def __init__(self, node, table=""):
        table and open(table)
class Sums:
    figures = ("whole", "part")
    whole, part = numpy.int64(6), numpy.float32(0.5)
    probe = observe = lambda *_: None
class Misspelt(Sums):
    figures = ("whoel",)
class Hasty:
    def __init__(self, node):
        node.runtime.call_at(node.runtime.now + 1e6, print)
"""


@pytest.fixture(autouse=True)
def _forget_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("mine", None)


def with_service(folder, code, *overrides, file="mine.py"):
    (folder / file).write_text(code, "utf-8")
    (folder / "scenario.toml").write_text(
        f'duration = 1\nnodes.count = 2\noverlay.services.x = {{ file = "{file}", class = "Mine" }}'
    )
    return load(folder / "scenario.toml", overrides=overrides)


def test_the_example_is_short_and_meets_its_expectations():
    assert len(EXAMPLE.with_suffix(".py").read_text().splitlines()) < 60
    result = run(load(EXAMPLE))
    assert [verdict["met"] for verdict in result["expect"].values()] == [True, True]
    assert result["observers"]["agreement"]["since_s"] > 2


async def test_the_example_runs_on_real_nodes(tmp_path):
    service = {
        "file": EXAMPLE.with_suffix(".py"),
        "class": "Highest",
        "settings": {"attribute": "score", "period": "50ms"},
    }
    async with trio.open_nursery() as nursery:
        fleet = Fleet(tmp_path, nursery)
        for score in (3, 9, 5):
            await fleet.start(
                f"n{score}", attributes={"score": score}, overlay={"services": {"best": service}}
            )
        await until(lambda: {agent.local.services["best"].best for agent in fleet.agents} == {9})
        nursery.cancel_scope.cancel()


def test_loading_executes_nothing_and_a_run_names_the_failing_line(tmp_path):
    scenario = with_service(tmp_path, "\n1 / 0")
    assert list(scenario.plugins()) == ["overlay.services.x"]
    with pytest.raises(InputError, match=r"ZeroDivisionError.*mine\.py, line 2"):
        run(scenario)


@pytest.mark.parametrize(
    ("tags", "message"),
    [((90, 200), r"mine\.One has the tag 90"), ((200, 200), r"mine\.One and mine\.Other both")],
)
def test_a_tag_that_is_reserved_or_taken_is_refused(tmp_path, tags, message):
    with pytest.raises(InputError, match=message):
        run(with_service(tmp_path, SERVICE.format(*tags)))


def test_only_the_annotations_of_given_settings_must_resolve(tmp_path):
    given = 'overlay.services.x.settings={ period = "2ms", extra = 3 }'
    run(with_service(tmp_path, TYPED, given))
    with pytest.raises(InputError, match=r"settings\.peer: .*'Node' is not defined"):
        run(with_service(tmp_path, TYPED, given, "overlay.services.x.settings.peer=1"))


def test_figures_may_be_numpys_numbers(tmp_path):
    observer = f'observers.sums={{ file = "{tmp_path}/mine.py", class = "Sums" }}'
    result = run(with_service(tmp_path, CARELESS, observer), tmp_path / "out")
    assert result["observers"]["sums"] == {"whole": 6, "part": 0.5}


def test_a_figure_that_the_observer_lacks_is_not_taken_for_unmeasured(tmp_path):
    observer = f'observers.sums={{ file = "{tmp_path}/mine.py", class = "Misspelt" }}'
    with pytest.raises(InputError, match=r"'whoel'.*did you mean 'whole'"):
        run(with_service(tmp_path, CARELESS, observer))


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_time_that_is_not_whole_is_explained(tmp_path, noise):
    overrides = "overlay.services.x.class=Hasty", f"nodes.noise={noise}"
    with pytest.raises(TypeError, match="whole microseconds"):
        run(with_service(tmp_path, CARELESS, *overrides))


def test_a_file_that_a_service_misses_is_not_blamed_on_the_output_folder(tmp_path):
    table = f"overlay.services.x.settings.table={tmp_path}/absent.csv"
    with pytest.raises(FileNotFoundError):
        run(with_service(tmp_path, CARELESS, table), tmp_path / "out")


def test_a_file_may_not_hide_another_module(tmp_path):
    with pytest.raises(InputError, match="another module is called 'json'"):
        run(with_service(tmp_path, "", file="json.py"))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("overlay.services.highest.file=none.py", "highest.file.*there is no file"),
        ("overlay.services.highest.module=highest", "give either file"),
        ("overlay.services.highest.class=Hihgest", "did you mean 'Highest'"),
        ("overlay.services.highest.settings.perod=1", "did you mean 'period'"),
        ("overlay.services.highest.settings.period=soon", "settings.period: .* not a duration"),
        ("overlay.services.highest.settings={}", "settings.attribute: this key is required"),
        ("observers.agreement.class=Caller", "is no observer"),
        ('expect."observers.agreement.shar".min=1', "did you mean 'observers.agreement.share'"),
    ],
)
def test_a_slip_is_explained_before_any_node_runs(override, message):
    with pytest.raises(InputError, match=message):
        run(load(EXAMPLE, overrides=[override]))
