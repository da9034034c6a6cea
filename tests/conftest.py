"""Fixtures that several test files share."""

import gc
import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from emulator.run import run
from emulator.scenario import load
from overlay import is_compiled

SHARED = Path(__file__).resolve().parents[2] / "shared"

# The same examples on every run, and no limit on wall time, so that a busy machine fails nothing.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A background job ignores Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_report_header():
    return f"overlay: {'compiled' if is_compiled() else 'not compiled'}"


def pytest_collection_finish():
    """With Python's defaults, a tenth of the time goes on rescanning modules and live fleets."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_sessionfinish(session):
    """CI has every tool and privilege, so a skip there is a test that was lost."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") == "true" and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nWith CI=true, no test may be skipped.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def program():
    """Find a program, or skip the test and name the Debian package that has it.

    Call it from a fixture: a skip inside a trio test loses its reason.
    """

    def program(name, package):
        return shutil.which(name) or pytest.skip(f"needs {name}: apt-get install {package}")

    return program


@pytest.fixture(scope="session")
def promtool(program):
    return program("promtool", "prometheus")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data. A test that asks for it is skipped where it is absent."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def emulate(tmp_path_factory):
    """Run a scenario given as text, beside its CSV files. Returns the result and its folder."""

    def emulate(text, progress=None, **tables):
        folder = tmp_path_factory.mktemp("run")
        for name, content in tables.items():
            (folder / f"{name}.csv").write_text(content, encoding="utf-8")
        (folder / "scenario.toml").write_text(text, encoding="utf-8")
        return run(load(folder / "scenario.toml"), folder / "out", progress), folder / "out"

    return emulate
