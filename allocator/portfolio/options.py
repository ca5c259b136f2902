"""How one call should search."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import TypeAlias, get_args

from allocator.base.budget import Deadline, WorkClock
from allocator.graph.removals import Removals
from allocator.problem import fields
from allocator.problem.objective import ObjectiveName
from allocator.problem.plan import Plan
from allocator.problem.plan_fields import Figure
from allocator.search import baselines

BASELINES = tuple(baselines.METHODS)
SOLVERS = ("auto", "cpsat", *BASELINES)
ALL_SOLVERS = (*SOLVERS, *baselines.FOR_LOOPS)

OnImprovement: TypeAlias = Callable[[Plan], bool | None]
"""A callback that gets each better plan, checked. Returning true ends the search."""

_FOR_EVER = 10**9
_RULES = {
    "time_limit": lambda seconds: fields.real()(_FOR_EVER if seconds == inf else seconds),
    "workers": fields.optional(fields.whole(1, 1024)),
    "seed": fields.whole(0, 2**63),
    "objective": fields.one_of(*get_args(ObjectiveName)),
    "solver": fields.one_of(*ALL_SOLVERS),
    "gap": fields.real(),
    "patience": fields.optional(fields.real()),
    "reproducible": fields.flag,
    "warm_start": fields.optional(fields.instance_of(Plan)),
}


@dataclass(frozen=True, kw_only=True)
class SolveOptions:
    """The arguments of `allocator.solve`, which documents them."""

    time_limit: float = 10
    workers: int | None = None
    seed: int = 0
    objective: ObjectiveName = "weighted"
    solver: str = "auto"
    gap: float = 0
    patience: float | None = None
    reproducible: bool = False
    warm_start: Plan | None = None
    on_improvement: OnImprovement | None = None
    on_progress: Callable[[Figure | None, Figure], None] | None = None
    """A callback that gets the best objective and the bound as either improves, at no cost."""
    removals: Removals = field(default=Removals())
    """What the caller has removed from the lifetime graph."""
    explaining_share: float = 0
    """The share of the time limit that is kept back for as long as there is no plan."""
    most_work: float | None = None
    """The seconds of counted work to stop at. If the time limit allows them, the clock changes nothing."""
    without: frozenset[str] = frozenset()
    """The names of methods to leave out, to measure what they are worth."""

    def __post_init__(self) -> None:
        fields.normalise(self, "", _RULES)
        object.__setattr__(self, "time_limit", float(self.time_limit))

    def deadline(self) -> Deadline:
        """The deadline of a search that starts now."""
        if self.reproducible:
            return Deadline(min(self.time_limit, self.most_work or inf), WorkClock())
        limit = Deadline(self.time_limit)
        return limit if self.most_work is None else Deadline(self.most_work, WorkClock(), limit)

    @property
    def is_baseline(self) -> bool:
        return self.solver not in ("auto", "cpsat")

    @property
    def threads(self) -> int:
        if self.reproducible or self.most_work is not None:
            return 1
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.workers or min(cores or 1, 8)
