"""The front of peak against cycles: the fewest cycles for each amount of memory.

It finds the two ends, then probes the gaps between neighbouring points, each probe being the
fewest cycles under smaller capacities. Time that is left goes to the points not yet proved.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from itertools import filterfalse, islice, pairwise
from math import floor, nextafter
from typing import NamedTuple

from allocator import checker, portfolio
from allocator.analysis.explain.no_plan import why_no_plan
from allocator.analysis.explain.peak import what_sets_peak
from allocator.analysis.explain.relaxation import restated
from allocator.backends.rewrites import Restated, restate
from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.portfolio.options import SolveOptions
from allocator.problem import fields
from allocator.problem.instance import Instance
from allocator.problem.objective import Figures, ObjectiveName, Weights
from allocator.problem.plan import Plan

_SEARCH_SHARE = 0.95
_LEAST_SECONDS = 0.02
_LATE_SECONDS = 0.4
_FASTEST = Weights(cycles=1)
_RULES = {
    "instance": fields.instance_of(Instance),
    "points": fields.whole(2, 1000),
    "executor": fields.optional(fields.instance_of(Executor)),
}


@dataclass(frozen=True)
class _Arguments:
    instance: Instance
    points: int
    executor: Executor | None

    def __post_init__(self) -> None:
        fields.normalise(self, "", _RULES)


@dataclass(frozen=True)
class _Probe:
    """One solve, of the instance with these capacities or weights in place of its own."""

    objective: ObjectiveName
    capacities: Mapping[str, int] = field(default_factory=dict)
    weights: Weights | None = None
    again: bool = False
    """Whether it repeats an earlier probe, to improve or prove its point."""


class _Point(NamedTuple):
    figures: Figures
    plan: Plan


def pareto(
    instance: Instance,
    *,
    points: int = 8,
    time_limit: float = 10,
    workers: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> list[Plan]:
    """At most `points` checked plans, by rising peak and falling cycles, so that none is dominated.

    If there is no plan, the list holds one whose `status` and `reason` say so. Ctrl-C ends the
    sweep early, and the front so far is returned.

    A point's `bound` holds for the whole instance, under the `weights` that the point carries. So a
    point between the ends is often only `feasible`; its `explanation.proved` says that no plan
    takes fewer cycles without more memory in some pool.

    With one weighted pool, and enough time and points, the front is complete. Several shrink together, so
    points may be missed.

    Args:
        time_limit: Seconds for the whole call.
        workers: Threads for each solve.
        executor: Runs the solves, such as a `ProcessPoolExecutor` or a Dask client's `get_executor()`.

    >>> from allocator import Pool, Tensor
    >>> pools = [Pool("sram"), Pool("dram", weight=0, read_bandwidth=1)]
    >>> tensors = [Tensor("a", 8, live=(0, 2)), Tensor("b", 4, live=(1, 3))]
    >>> [(plan.peak, plan.cycles) for plan in pareto(Instance(pools=pools, tensors=tensors))]
    [(0, 12), (4, 8), (8, 4), (12, 0)]
    """
    options = SolveOptions(time_limit=time_limit, workers=workers, seed=seed)
    points = _Arguments(instance, points, executor).points
    form = restate(instance, options)
    return list(map(form.expand, _front(form, points, executor)))


def _front(form: Restated, points: int, executor: Executor | None) -> list[Plan]:
    instance, options = form.instance, form.options
    whole = Deadline(options.time_limit)
    items = len(instance.tensors) + sum(op.parts for op in instance.ops or ())
    searching = whole.within(_SEARCH_SHARE * options.time_limit - Seconds.FINISH_POINT_ITEM * items * points)
    sweep = _Sweep(instance, options, searching, points)
    try:
        sweep.run(executor)
    except KeyboardInterrupt:
        if not sweep.front():
            return [replace(sweep.failure, reason=portfolio.INTERRUPTED)]
    if front := sweep.front():
        return [sweep.finished(point, may_prove=form.keeps_proofs) for point in _thinned(front, points)]
    explanation = why_no_plan(instance, sweep.failure, replace(options, time_limit=whole.remaining))
    failure = replace(sweep.failure, reason=explanation.text, explanation=explanation)
    return [replace(failure, status="infeasible") if explanation.proved else failure]


def _solve(instance: Instance, probe: _Probe, options: SolveOptions) -> Plan:
    """Runs on the executor, perhaps in another process."""
    if probe.capacities or probe.weights:
        pools = [replace(p, capacity=probe.capacities.get(p.name, p.capacity)) for p in instance.pools]
        instance = replace(instance, pools=pools, objective=probe.weights or instance.objective)
    return portfolio.solve(instance, replace(options, objective=probe.objective))


class _Sweep:
    def __init__(self, instance: Instance, options: SolveOptions, deadline: Deadline, points: int) -> None:
        self._instance, self._options, self._deadline, self._wanted = instance, options, deadline, points
        self._weighted = [pool for pool in instance.pools if pool.peak_weight]
        self._found: list[_Point] = []
        self._solved: list[tuple[_Probe, Plan]] = []
        self._probed_peaks: list[Fraction] = []
        self._repeated: set[Figures] = set()
        self.failure = Plan(status="unknown", weights=instance.objective)

    def run(self, executor: Executor | None) -> None:
        probes, later = [_Probe("peak"), _Probe("cycles")], (self._wanted + 1) // 2
        while probes:
            # The shares are those of one solve at a time, since an executor may have one worker.
            # With more, each round ends early, which leaves time for further rounds.
            for done, batch in enumerate([probes] if executor else [[probe] for probe in probes]):
                seconds = self._deadline.remaining / (len(probes) - done + later)
                if self.failure.status == "infeasible" or (self._found and seconds < _LEAST_SECONDS):
                    return
                self._run_batch(executor, list(filterfalse(self._is_answered, batch)), seconds)
            probes, later = list(self._next_probes()), 1
            if not probes:
                probes, later = list(self._repeat_probes()), 0

    def front(self) -> list[_Point]:
        front: list[_Point] = []
        for point in sorted(self._found, key=lambda point: point.figures):
            if not front or point.figures.cycles < front[-1].figures.cycles:
                front.append(point)
        return front

    def finished(self, point: _Point, *, may_prove: bool) -> Plan:
        """The point as a plan of the instance. A bound under smaller capacities says nothing about that."""
        proofs = [(p.weights, self._bound(p)) for probe, p in self._solved if not probe.capacities]
        met = [(weights, bound) for weights, bound in proofs if bound >= point.figures.weighted(weights)]
        fewest = max((bound for weights, bound in proofs if weights == _FASTEST), default=Fraction(0))
        plan = restated(self._instance, point.plan, *(met[0] if met else (_FASTEST, fewest)))
        checker.check(self._instance, plan)
        explanation, proved = what_sets_peak(self._instance, plan), may_prove and self._is_proved(point)
        claim = " It is proved that no plan takes fewer cycles without more memory." if proved else ""
        return replace(plan, explanation=replace(explanation, text=explanation.text + claim, proved=proved))

    def _bound(self, plan: Plan) -> Fraction:
        """The plan's own may have been rounded up to a float."""
        if plan.status == "optimal":
            return Figures(self._instance.chip.peak(plan.pools), plan.cycles or 0).weighted(plan.weights)
        return Fraction(nextafter(plan.bound, 0) if isinstance(plan.bound, float) else plan.bound or 0)

    def _run_batch(self, executor: Executor | None, probes: Sequence[_Probe], seconds: float) -> None:
        runs: dict[Future[Plan], _Probe] = {}
        try:
            for probe in probes:
                options = replace(self._options, time_limit=seconds, warm_start=self._start_for(probe))
                if executor:
                    runs[executor.submit(_solve, self._instance, probe, options)] = probe
                else:
                    self._record_call(probe, partial(_solve, self._instance, probe, options))
            # As in `solve`, a first plan is worth more than the time limit.
            wait(runs, self._deadline.remaining + _LATE_SECONDS if self._found else None)
        finally:
            for run, probe in runs.items():
                if run.done():
                    self._record_call(probe, run.result)
                else:
                    run.cancel()

    def _record_call(self, probe: _Probe, call: Callable[[], Plan]) -> None:
        try:
            self._record(probe, call())
        except portfolio.Interrupted as interrupted:
            self._record(probe, interrupted.plan)
            raise

    def _record(self, probe: _Probe, plan: Plan) -> None:
        self._solved.append((probe, plan))
        if plan.found:
            self._found.append(_Point(Figures(self._instance.chip.peak(plan.pools), plan.cycles or 0), plan))
        elif plan.status == "infeasible" and not probe.capacities:
            self.failure = replace(self.failure, status="infeasible")

    def _is_answered(self, probe: _Probe) -> bool:
        """Whether a probe with more room came back with a plan that fits this one too."""
        return not probe.again and any(
            plan.found
            and earlier.capacities
            and probe.capacities
            and all(probe.capacities[name] <= room for name, room in earlier.capacities.items())
            and _within(plan, probe.capacities)
            for earlier, plan in self._solved
        )

    def _start_for(self, probe: _Probe) -> Plan | None:
        fitting = [point for point in self.front() if _within(point.plan, probe.capacities)]
        weights = probe.weights or (Weights(peak=1) if probe.objective == "peak" else _FASTEST)
        return min(fitting, key=lambda point: point.figures.weighted(weights)).plan if fitting else None

    def _next_probes(self) -> Iterator[_Probe]:
        """Shares out the missing points among the gaps, the widest and tallest first."""
        front = self.front()
        if not front and self.failure.status == "unknown" and self._deadline.remaining > _LEAST_SECONDS:
            yield _Probe("fit")
        step = min((pool.peak_weight for pool in self._weighted), default=Fraction(1))
        gaps = []
        for lean, fast in pairwise(front):
            probed = [peak for peak in self._probed_peaks if lean.figures.peak < peak < fast.figures.peak]
            low, high = max(probed, default=lean.figures.peak), fast.figures.peak - step
            if low < high:
                gaps.append(_Gap(lean, fast, low, high, fruitless=bool(probed)))
        for _ in range(self._wanted - len(front) if gaps else 0):
            max(gaps, key=_Gap.priority).probes += 1
        for gap in gaps:
            if gap.probes and len(self._weighted) > 1 and not gap.fruitless:
                yield gap.by_weights()
            for peak in gap.peaks(step):
                self._probed_peaks.append(peak)
                yield _Probe("cycles", self._capacities(gap, peak))

    def _capacities(self, gap: "_Gap", peak: Fraction) -> dict[str, int]:
        """No constraint bounds a weighted sum of pools, so each goes its share of the way across the gap."""
        lean, fast = gap.lean, gap.fast
        share = (peak - lean.figures.peak) / (fast.figures.peak - lean.figures.peak)
        sizes = {
            pool.name: (lean.plan.pools[pool.name], fast.plan.pools[pool.name]) for pool in self._weighted
        }
        return {name: floor(first + share * (last - first)) for name, (first, last) in sizes.items()}

    def _repeat_probes(self) -> Iterator[_Probe]:
        front = _thinned(self.front(), self._wanted)
        leanest = [plan for probe, plan in self._solved if probe.objective == "peak"]
        if front and len(leanest) == 1 and leanest[0].status != "optimal":
            yield _Probe("peak", again=True)
        for point in front:
            if point.figures not in self._repeated and not self._is_proved(point):
                self._repeated.add(point.figures)
                sizes = {pool.name: point.plan.pools[pool.name] for pool in self._weighted}
                yield _Probe("cycles", {} if point is front[-1] else sizes, again=True)

    def _is_proved(self, point: _Point) -> bool:
        """Whether no plan takes fewer cycles without a larger size for some pool that counts."""
        return any(
            plan.weights.cycles
            and _within(point.plan, probe.capacities)
            and self._bound(plan) >= point.figures.weighted(plan.weights)
            for probe, plan in self._solved
        )


@dataclass
class _Gap:
    """The peaks between two neighbours that are still to be probed: above `low`, and up to `high`."""

    lean: _Point
    fast: _Point
    low: Fraction
    high: Fraction
    fruitless: bool
    """Whether a probe of it has already found nothing new."""
    probes: int = 0

    def priority(self) -> Fraction:
        cycles = self.lean.figures.cycles - self.fast.figures.cycles
        return (self.high - self.low) * cycles / (self.probes + 1) ** 2

    def peaks(self, step: Fraction) -> list[Fraction]:
        """Evenly spaced and falling. After a fruitless probe, the first is at the top of the gap."""
        parts = self.probes + (not self.fruitless)
        spaced = (self.high - floor((self.high - self.low) * i / parts / step) * step for i in range(parts))
        return list(dict.fromkeys(islice(spaced, parts - self.probes, None)))

    def by_weights(self) -> _Probe:
        """Under these weights the neighbours tie, so any better plan lies between them."""
        (lean_peak, slow_cycles), (fast_peak, fast_cycles) = self.lean.figures, self.fast.figures
        slope = (slow_cycles - fast_cycles) / (fast_peak - lean_peak)
        slope = min(slope, Fraction(fields.LARGEST // 1000)).limit_denominator(1000)
        return _Probe("weighted", weights=Weights(peak=slope.numerator, cycles=slope.denominator))


def _within(plan: Plan, capacities: Mapping[str, int]) -> bool:
    return all(plan.pools[name] <= capacity for name, capacity in capacities.items())


def _thinned(front: Sequence[_Point], most: int) -> list[_Point]:
    """Keeps the ends, and drops the points that alone dominate the least area."""
    kept = list(front)

    def area(index: int) -> Fraction:
        before, point, after = (point.figures for point in kept[index - 1 : index + 2])
        return (after.peak - point.peak) * (before.cycles - point.cycles)

    while len(kept) > most:
        del kept[min(range(1, len(kept) - 1), key=area)]
    return kept
