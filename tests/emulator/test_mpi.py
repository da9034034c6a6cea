"""`overlay run` under a real `mpiexec`. test_ranks.py holds the split itself to account."""

import json
import shutil
import signal
import subprocess
import sys
import sysconfig
import time

import psutil
import pytest
from click.testing import CliRunner

from emulator.run import run
from emulator.scenario import load
from overlay.cli import main

SCENARIO = """
duration = 8
nodes = { count = 6, join_over = 1 }
events = [{ at = 5, do = "put" }, { at = 6, do = "kill", who = "root" }]
"""
SERVICE = """
import os, pathlib, signal

class Mishap:
    def __init__(self, node):
        if node.name == "node-3":
            {}
"""
PATIENCE_S = 120


@pytest.fixture
def mpiexec(tmp_path):
    """Start two ranks. `mishap` is a statement that the second runs as one of its nodes boots."""
    pytest.importorskip("mpi4py")
    program = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
    if not program:
        pytest.skip("needs mpiexec: pip install mpich")
    jobs = []

    def mpiexec(*arguments, mishap="pass"):
        (tmp_path / "mishap.py").write_text(SERVICE.format(mishap))
        service = 'overlay.services.mishap = { file = "mishap.py", class = "Mishap" }'
        (tmp_path / "small.toml").write_text(SCENARIO + service)
        overlay = [sys.executable, "-m", "overlay", "run", tmp_path / "small.toml", *arguments]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        jobs.append(psutil.Popen([program, "-n", "2", *overlay], text=True, **pipes))
        return jobs[-1]

    yield mpiexec
    for job in jobs:
        if job.poll() is None:
            for process in (*job.children(recursive=True), job):
                process.kill()


def ending(job):
    out, errors = job.communicate(timeout=PATIENCE_S)
    return job.returncode, out, errors


def test_two_ranks_print_the_result_of_one_process_once(mpiexec, tmp_path):
    status, out, _ = ending(mpiexec("--mpi", "--json"))
    costs = dict.fromkeys(("cpu_s", "peak_rss_mib"))
    assert status == 0
    assert json.loads(out) | costs == run(load(tmp_path / "small.toml")) | costs


def test_an_exception_on_the_second_rank_is_told_once(mpiexec):
    status, out, errors = ending(mpiexec("--mpi", mishap="raise KeyError(node.name)"))
    assert (status, out) == (1, "")
    assert errors.count("rank 1 failed") == errors.count("KeyError: 'node-3'") == 1


def test_a_rank_that_is_killed_ends_the_run(mpiexec):
    status, out, _ = ending(mpiexec("--mpi", mishap="os.kill(os.getpid(), signal.SIGKILL)"))
    assert status != 0
    assert "digest" not in out


def test_ctrl_c_keeps_what_was_measured(mpiexec, tmp_path):
    begun = tmp_path / "begun"
    job = mpiexec("--mpi", "--set", "duration=1h", mishap=f"pathlib.Path({str(begun)!r}).touch()")
    while not begun.exists() and job.poll() is None:
        time.sleep(0.01)
    job.send_signal(signal.SIGINT)
    _, out, errors = ending(job)
    assert out.count("digest") == errors.count("Error: ") == 1


def test_mpiexec_without_the_flag_is_refused_once(mpiexec):
    status, _, errors = ending(mpiexec())
    assert (status, errors.count("add --mpi")) == (2, 1)


@pytest.mark.parametrize("arguments", ["run faults --mpi", "sweep faults"])
def test_a_rank_without_mpi_names_the_extra(monkeypatch, arguments):
    monkeypatch.setenv("PMI_RANK", "0")
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", None)
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert "extra `mpi`" in result.output
