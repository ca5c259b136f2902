"""The CP-SAT models. OR-Tools is slow to import, so the modules here are imported only within `running`.

`graph/` and `loops/` describe their models. Live ranges have fixed times, so theirs (`ranges.py`) has only a
literal for each tensor and pool, a load for each clique, and addresses. In all of them the objective is
`weights.peak * sum(pool.weight * size) + weights.cycles * cycles`, scaled to integers in `model.py`.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from allocator.base.budget import Budget
from allocator.base.threads import run_in_threads
from allocator.base.timings import Seconds


class NotBuiltError(Exception):
    """A model's numbers would overflow, or the deadline passed while it was being built."""


def has_time(budget: Budget, seconds: float = 0) -> bool:
    """Whether that much would be left after importing OR-Tools, which cannot be cut short."""
    return budget.deadline.remaining >= Seconds.IMPORT_CPSAT + seconds


@contextmanager
def running() -> Iterator[None]:
    """Imports OR-Tools where Ctrl-C cannot leave it half loaded, and skips a model that cannot be built."""
    run_in_threads([lambda: import_module("ortools.sat.python.cp_model")], stop=lambda: None)
    with suppress(NotBuiltError):
        yield
