"""Solves easier instances, to learn what would make the real one work."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil

from allocator import portfolio
from allocator.base.budget import Deadline, WorkClock
from allocator.base.timings import Seconds
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.objective import ObjectiveName, Weights
from allocator.problem.plan import Plan
from allocator.schedule.plans import scored

_MOST_SECONDS, _MOST_SECONDS_WITH_TRANSFORMS = 1.5, 6
_SHARE = 0.75
"""The share of the time left that one solve may take. Most end much sooner."""
_GRACE_SECONDS = 0.25
"""The time for one quick plan of a small instance, even if the search has left none."""


@dataclass(frozen=True)
class Relaxation:
    """A checked plan of the instance with more room."""

    plan: Plan
    overflowing: Sequence[str]
    """The pools in which it exceeds the real capacity."""
    least: int = 0
    """A proved bound on what the pool needs, if only one was given more room."""


class Trials:
    """The solves of one explanation, which share a small budget."""

    def __init__(self, instance: Instance, options: SolveOptions) -> None:
        self._instance = instance
        self._options = replace(options, on_improvement=None, on_progress=None, explaining_share=0)
        self._cost = Seconds.QUICKEST_PLAN_ITEM * (len(instance.tensors) + len(instance.op_named))
        has_transforms = instance.has_windows or instance.has_recomputation
        most = _MOST_SECONDS_WITH_TRANSFORMS if has_transforms else _MOST_SECONDS
        seconds = min(options.time_limit, max(most, 2 * self._cost))
        self._deadline = Deadline(seconds, WorkClock() if options.reproducible else None)
        self._capped = [pool.name for pool in instance.pools if pool.capacity is not None]
        self.never_fits = False
        """Whether it is proved that no capacities would do."""

    def more_room(self, lacking: Sequence[str]) -> Relaxation | None:
        """Enlarges as few pools as it can, as little as it can. Those in `lacking` are known to need it."""
        if self._cost > self._deadline.remaining + _GRACE_SECONDS:
            return None
        plan = self._solve(self._enlarged(self._capped), "weighted" if len(self._capped) == 1 else "fit")
        if not plan.found:
            self.never_fits = plan.status == "infeasible"
            return None
        first = self._relaxation(plan, self._capped)
        if len(self._capped) <= 1:
            return first
        for pools in self._smaller_sets(lacking, first.overflowing):
            if self._deadline.remaining <= self._cost:
                break
            start = plan if set(first.overflowing) <= set(pools) else None
            if (better := self._solve(self._enlarged(pools), "weighted", start)).found:
                return self._relaxation(better, pools)
        return first

    def pins_to_blame(self) -> list[str]:
        """Pins that cannot all be kept, if there is a plan without any. Ask once it `never_fits`."""
        blamed = [tensor.name for tensor in self._instance.tensors if tensor.offset is not None]
        if not blamed or not self._solve(self._pinning(()), "fit").found:
            return []
        for name in list(blamed):
            if self._deadline.remaining <= self._cost or len(blamed) == 1:
                break
            others = [other for other in blamed if other != name]
            if self._solve(self._pinning(set(others)), "fit", solver="cpsat").status == "infeasible":
                blamed = others
        return blamed

    def _smaller_sets(self, lacking: Sequence[str], overflowing: Sequence[str]) -> Iterator[Sequence[str]]:
        if lacking:
            yield lacking
        if set(overflowing) <= set(lacking):
            return
        others = [pool for pool in dict.fromkeys([*overflowing, *self._capped]) if pool not in lacking]
        yield from ([*lacking, pool] for pool in others)
        if len(overflowing) > len(lacking) + 1:
            yield overflowing

    def _enlarged(self, names: Collection[str]) -> Instance:
        """The instance in which these pools have no capacity, and their size is all that counts."""
        pools = [
            replace(pool, capacity=None, weight=1) if pool.name in names else replace(pool, weight=0)
            for pool in self._instance.pools
        ]
        return replace(self._instance, pools=pools, objective=Weights(peak=1))

    def _pinning(self, names: Collection[str]) -> Instance:
        tensors = [t if t.name in names else replace(t, offset=None) for t in self._instance.tensors]
        return replace(self._enlarged(self._capped), tensors=tensors)

    def _solve(
        self, instance: Instance, objective: ObjectiveName, start: Plan | None = None, solver: str = "auto"
    ) -> Plan:
        seconds = self._deadline.remaining * _SHARE
        options = replace(self._options, time_limit=seconds, objective=objective, warm_start=start)
        try:
            plan = portfolio.solve(instance, replace(options, solver=solver))
        except portfolio.Interrupted as interrupted:
            plan = interrupted.plan
            self._deadline.stop()
        self._deadline.spend(seconds if plan.status == "unknown" else min(seconds, 0.02 + self._cost))
        return plan

    def _relaxation(self, plan: Plan, enlarged: Sequence[str]) -> Relaxation:
        instance = self._instance
        over = [p.name for p in instance.pools if p.capacity is not None and plan.pools[p.name] > p.capacity]
        least = ceil(plan.bound or 0) if len(enlarged) == 1 and over else 0
        return Relaxation(restated(instance, plan, instance.objective, Fraction(0)), over, least)


def restated(instance: Instance, plan: Plan, weights: Weights, bound: Fraction) -> Plan:
    """A plan of an altered instance, with the figures that it has in this one. `bound` must hold here."""
    pipeline = plan.pipeline and replace(plan.pipeline, steady_bound=None)
    return scored(instance.chip, replace(plan, pipeline=pipeline), weights, bound)
