"""Each baseline beside `auto`, on any number of instances."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any

from allocator import portfolio
from allocator.backends.rewrites import restate
from allocator.base.errors import InputError
from allocator.base.pickling import public
from allocator.portfolio.options import ALL_SOLVERS, SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.objective import ObjectiveName
from allocator.problem.plan import Plan, Status
from allocator.problem.plan_fields import Figure


@public
@dataclass(frozen=True, kw_only=True)
class Row:
    """One solver's checked result. `bound` is the best that any solver proved for the instance."""

    instance: str
    solver: str
    status: Status
    peak: Figure | None
    cycles: int | None
    objective: Figure | None
    bound: Figure | None
    gap: float | None
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def compare(
    instances: Mapping[str, Instance],
    *,
    time_limit: float = 10,
    workers: int | None = None,
    seed: int = 0,
    objective: ObjectiveName = "weighted",
    executor: Executor | None = None,
) -> list[Row]:
    """For each named instance in turn, a row for `auto` and then one for each baseline.

    The limits apply to each run. Runs take turns in this thread, or all go to `executor`, which may
    be a pool of processes or a Dask cluster's. Runs that share cores slow each other down.
    Ctrl-C ends the comparison early, and the rows so far are returned.

    >>> from allocator import Tensor
    >>> instance = Instance(tensors=[Tensor("a", 8, live=(0, 2)), Tensor("b", 4, live=(1, 3))])
    >>> [(row.solver, row.peak) for row in compare({"pair": instance})][:2]
    [('auto', 12), ('greedy-by-size', 12)]
    """
    if not isinstance(instances, Mapping) or not all(isinstance(i, Instance) for i in instances.values()):
        raise InputError("'instances' must map names to instances")
    options = SolveOptions(time_limit=time_limit, workers=workers, seed=seed, objective=objective)
    return compared(instances, options, executor)[0]


def compared(
    instances: Mapping[str, Instance], options: SolveOptions, executor: Executor | None = None
) -> tuple[list[Row], bool]:
    """The rows, and whether Ctrl-C cut them short."""
    runs = [
        (name, instance, replace(options, solver=solver))
        for name, instance in instances.items()
        for solver in ALL_SOLVERS
        if solver in ("auto", *portfolio.baselines_for(instance))
    ]
    rows, interrupted = [], False
    try:
        for row, interrupted in (executor.map if executor else map)(_run, runs):
            rows.append(row)
            if interrupted:
                break
    except KeyboardInterrupt:
        interrupted = True
    by_instance = groupby(rows, lambda row: row.instance)
    return [row for _, own in by_instance for row in _with_best_bound(list(own))], interrupted


def _run(run: tuple[str, Instance, SolveOptions]) -> tuple[Row, bool]:
    name, instance, options = run
    started, interrupted = time.perf_counter(), False
    instance, options, expand = restate(instance, options)
    try:
        plan = expand(portfolio.solve(instance, options))
    except portfolio.Interrupted as stop:
        plan, interrupted = expand(stop.plan), True
    row = Row(
        instance=name,
        solver=options.solver,
        status=plan.status,
        peak=plan.peak,
        cycles=plan.cycles,
        objective=plan.objective,
        bound=plan.bound,
        gap=plan.gap,
        seconds=time.perf_counter() - started,
    )
    return row, interrupted


def _with_best_bound(rows: Sequence[Row]) -> list[Row]:
    bound = max((row.bound for row in rows if row.bound is not None), default=None)

    def judged(row: Row) -> Row:
        # Figures that are not whole have been rounded, so their being equal proves nothing.
        status = "optimal" if isinstance(bound, int) and row.objective == bound else row.status
        gap = Plan(status=status, objective=row.objective, bound=bound).gap
        return replace(row, status=status, bound=bound, gap=gap)

    return [judged(row) for row in rows]
