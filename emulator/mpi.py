"""MPI as the transport between ranks. mpi4py is imported only when it is asked for."""

import faulthandler
import os
import time
import traceback
from functools import partial
from typing import TYPE_CHECKING, Any

from emulator.engine.ranks import Ranks
from overlay.core.errors import InputError
from overlay.loading.optional import how_to_install

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

START_S = 120
"""MPI would wait for ever for a process that failed before it could report in."""
SPIN_S = 500e-6
NAP_SHARE = 1 / 20
"""Of the wait so far, so that waking late costs at most that share."""
NAP_MAX_S = 2e-3
_STDERR = 2
_LAUNCHERS = (("PMI_RANK", "PMI_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"))


def launched_as() -> tuple[int, int]:
    """This process's rank and the number of ranks, as far as `mpiexec` has announced them."""
    for rank, size in _LAUNCHERS:
        if rank in os.environ and size in os.environ:
            return int(os.environ[rank]), int(os.environ[size])
    return 0, 1


def has_peers() -> bool:
    """Judged without starting MPI. Slurm's PMIx launcher announces no number of ranks."""
    announced = any(size in os.environ for _, size in _LAUNCHERS)
    return launched_as()[1] > 1 if announced else "PMIX_RANK" in os.environ


def world() -> Ranks:
    """All the processes that were started together."""
    faulthandler.dump_traceback_later(START_S, file=_STDERR, exit=True)
    try:
        from mpi4py.MPI import COMM_WORLD
    except (ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"running on MPI needs mpi4py and an MPI library ({cause}); load your cluster's MPI or "
            f"pip install mpich, and for the extra `mpi`, {how_to_install('mpi')}"
        ) from None
    finally:
        faulthandler.cancel_dump_traceback_later()
    if COMM_WORLD.size < launched_as()[1]:
        raise InputError(
            "the processes cannot see each other, as this mpiexec belongs to another MPI library "
            "than the one that mpi4py loaded; use that library's mpiexec"
        )
    return Ranks(COMM_WORLD.rank, COMM_WORLD.size, partial(_swap, COMM_WORLD))


def _swap(comm: "Intracomm", parcels: list[Any]) -> list[Any]:
    try:
        _await_all(comm)
        return comm.alltoall(parcels)
    except BaseException:  # half an exchange cannot be taken back, so no word would get through
        traceback.print_exc()
        comm.Abort(1)


def _await_all(comm: "Intracomm") -> None:
    """MPI's own waiting spins, which starves the rank that it waits for if they share a core."""
    barrier, began = comm.Ibarrier(), time.monotonic()
    while not barrier.Test():
        if (waited_s := time.monotonic() - began) > SPIN_S:
            time.sleep(min(waited_s * NAP_SHARE, NAP_MAX_S))
