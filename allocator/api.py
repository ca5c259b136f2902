"""The library's calls. `allocator` exports them."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields, replace

from allocator import checker, portfolio
from allocator.errors import AllocatorWarning, InputError
from allocator.explain import what_sets_peak, why_no_plan
from allocator.goal import Objective
from allocator.instance import Instance
from allocator.kernels.dice import COMPILED
from allocator.plan import Figure, Plan
from allocator.settings import OnImprovement, Settings

_EXPLAINING_SHARE = 0.03
"""Of the time limit, kept back in case there is no plan and that has to be explained."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _DrawablePlan(Plan):
    """A plan that knows its instance, so that a notebook can draw it."""

    _instance: Instance

    def __repr__(self) -> str:
        return super().__repr__().replace(type(self).__name__, Plan.__name__, 1)

    def _repr_svg_(self) -> str:
        from allocator.report import still

        return still.render(self._instance, self)


def solve(
    instance: Instance,
    *,
    time_limit: float = 10,
    workers: int | None = None,
    seed: int = 0,
    objective: Objective = "weighted",
    solver: str = "auto",
    reproducible: bool = False,
    warm_start: Plan | None = None,
    on_improvement: OnImprovement | None = None,
    on_progress: Callable[[Figure | None, Figure], None] | None = None,
) -> Plan:
    """Finds the best plan that it can within the time limit. Every plan that it returns is checked.

    If there is no plan, the result's status is `infeasible` or `unknown`, and its `reason` says why.
    Ctrl-C ends the search early, and the best plan so far is returned.

    Args:
        time_limit: Seconds for the whole call. If that is too short for any search, the quickest
            valid plan is returned.
        workers: Threads. The default is one for each core, up to 8.
        objective: `weighted` uses the instance's weights. `peak` and `cycles` minimise one and break
            ties by the other. `fit` stops at the first plan within the capacities.
        solver: `auto`, `cpsat` for the CP-SAT model alone, or a baseline's name.
        reproducible: Counts work instead of time, on one thread, so that the same instance, seed and
            version give the same plan.
        warm_start: An earlier plan, of this instance or a similar one, to start from.
        on_improvement: Gets each better plan, from any thread. Returning true ends the search.
        on_progress: Gets the best objective (`None` before the first plan) and the bound, as
            either improves.

    >>> from allocator import Tensor
    >>> plan = solve(Instance(tensors=[Tensor("a", 8, live=(0, 2)), Tensor("b", 4, live=(1, 3))]))
    >>> plan.status, plan.peak
    ('optimal', 12)
    """
    started = time.monotonic()
    _expect("instance", instance, Instance)
    settings = Settings(
        time_limit=time_limit,
        workers=workers,
        seed=seed,
        objective=objective,
        solver=solver,
        reproducible=reproducible,
        warm_start=warm_start,
        on_improvement=on_improvement,
        on_progress=on_progress,
    )
    if not COMPILED:
        message = "the kernels are not compiled, so searches are about 200 times slower; reinstall with a C compiler"
        warnings.warn(message, AllocatorWarning, stacklevel=2)
    bounded = any(pool.capacity is not None for pool in instance.pools)
    kept_back = settings.time_limit * _EXPLAINING_SHARE * bounded
    plan = portfolio.solve(instance, replace(settings, time_limit=settings.time_limit - kept_back))
    if plan.found:
        plan = replace(plan, explanation=what_sets_peak(instance, plan))
    else:
        left = kept_back if reproducible else max(0.0, settings.time_limit - (time.monotonic() - started))
        quiet = replace(settings, time_limit=left, on_improvement=None, on_progress=None)
        explanation = why_no_plan(instance, plan, quiet)
        plan = replace(plan, explanation=explanation, reason=explanation.text)
    return _DrawablePlan(
        _instance=instance, **{field.name: getattr(plan, field.name) for field in fields(Plan)}
    )


def check(instance: Instance, plan: Plan) -> None:
    """Checks anyone's plan, trusting only the instance. Raises `InvalidPlanError` if it is wrong."""
    _expect("instance", instance, Instance)
    _expect("plan", plan, Plan)
    checker.check(instance, plan)


def _expect(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name!r} must be of type {kind.__name__}, not {type(value).__name__}")
