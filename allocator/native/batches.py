"""Runs a resumable kernel to its end in short batches, so that deadlines and Ctrl-C hold."""

from collections.abc import Callable
from typing import Protocol

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.native.rng import COMPILED

SLOWDOWN = 1 if COMPILED else Seconds.UNCOMPILED_SLOWDOWN
BATCH_SECONDS = 0.01 / SLOWDOWN


class Resumable(Protocol):
    @property
    def work(self) -> int: ...

    def run(self, budget: int) -> bool: ...


def cache_penalty(buffers: int) -> float:
    """How much longer a step takes once the tables of so many buffers outgrow the caches."""
    return 1 + min(buffers / 500_000, 1)


def run_to_end(
    kernel: Resumable,
    step_seconds: float,
    deadline: Deadline | None,
    give_up: Callable[[], bool] = lambda: False,
) -> bool:
    """Runs a kernel until it is done. False if time ran out first, or if it was told to `give_up`."""
    while not (deadline and deadline.expired) and not give_up():
        before = kernel.work
        done = kernel.run(int(BATCH_SECONDS / step_seconds))
        if deadline:
            deadline.spend((kernel.work - before) * step_seconds)
        if done:
            return True
    return False
