"""Whether the figures that a plan states are the true ones."""

from collections.abc import Iterator, Mapping
from fractions import Fraction

from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.problem.plan_fields import Figure


def size_problems(plan: Plan, sizes: Mapping[str, int]) -> Iterator[str]:
    for name in plan.pools:
        if name not in sizes:
            yield f"the plan gives a size for the unknown pool {name!r}"
    for name, size in sizes.items():
        if plan.pools and plan.pools.get(name, 0) != size:
            yield f"the size of pool {name!r} is {size}, not {plan.pools.get(name, 0)}"


def cycle_problems(plan: Plan, cycles: int, interval: Fraction | None = None) -> Iterator[str]:
    yield from _misstated("cycles", plan.cycles, Fraction(cycles))
    if interval is not None:
        yield from _misstated("interval", plan.interval, interval)


def objective_problems(
    instance: Instance, plan: Plan, sizes: Mapping[str, int], cycles: int
) -> Iterator[str]:
    peak = sum((pool.peak_weight * sizes[pool.name] for pool in instance.pools), Fraction(0))
    objective = Fraction(plan.weights.peak) * peak + Fraction(plan.weights.cycles) * cycles
    yield from _misstated("peak", plan.peak, peak)
    yield from _misstated("objective", plan.objective, objective)
    if plan.bound is not None and plan.bound > objective and not _agrees(plan.bound, objective):
        yield f"the bound {plan.bound} is above the plan's own objective, {_shown(objective)}"
    met = plan.bound is not None and plan.objective in (None, plan.bound) and _agrees(plan.bound, objective)
    if plan.status == "optimal" and not met:
        yield f"the status is 'optimal', but the bound is {plan.bound} and the objective {_shown(objective)}"


def _misstated(key: str, stated: Figure | None, true: Fraction) -> Iterator[str]:
    if stated is not None and not _agrees(stated, true):
        yield f"the plan's {key!r} is {_shown(true)}, not {stated}"


def _agrees(stated: Figure, true: Fraction) -> bool:
    """Whether a stated figure is true: exactly if it is whole, or else as nearly as a float allows."""
    if isinstance(stated, int) and true.denominator == 1:
        return stated == true
    return abs(Fraction(stated) - true) <= true / 10**9


def _shown(value: Fraction) -> str:
    return str(value if value.denominator == 1 or value > 2**1000 else float(value))
