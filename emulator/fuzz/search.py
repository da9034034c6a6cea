"""Checks many seeds, on any `concurrent.futures` executor. A worker is sent only the seeds."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Executor, Future

from emulator.fuzz.draw import draw
from emulator.fuzz.trial import Outcome, check_case

BATCH_SEEDS = 3
"""Enough to pay for the start of a process."""
BATCHES_AHEAD_MAX = 1024


def search(seeds: range, executor: Executor) -> Generator[tuple[int, Outcome], None, None]:
    """Yield each seed with its outcome, in the order of the seeds."""
    pending: deque[Future[list[tuple[int, Outcome]]]] = deque()
    try:
        for start in range(0, len(seeds), BATCH_SEEDS):
            pending.append(executor.submit(_check_seeds, seeds[start : start + BATCH_SEEDS]))
            if len(pending) == BATCHES_AHEAD_MAX:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _check_seeds(seeds: range) -> list[tuple[int, Outcome]]:
    return [(seed, check_case(draw(seed))) for seed in seeds]
