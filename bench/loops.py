"""Each loop's pipeline beside its baselines, and beside our plan for the same loop unrolled."""

from collections.abc import Mapping

from allocator import Instance
from allocator.problem.unrolling import unrolled_instance
from allocator.search.baselines import FOR_LOOPS
from bench.results import Results, amount
from bench.runs import OURS, Options, least_objective, run_ours


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    columns = ["Loop", "Trips", "Interval", "Ours", "Gap", "Unrolled", "Best baseline"]
    table = results.table("Loops: the objective", *columns)
    for name, loop in options.chosen(instances, ()):
        if not loop.trips:
            continue
        ours, plan = run_ours(name, loop, OURS, options)
        unrolled, _ = run_ours(f"{name}, unrolled", unrolled_instance(loop, loop.trips), OURS, options)
        baselines = [run_ours(name, loop, baseline, options)[0] for baseline in FOR_LOOPS]
        results.runs["loops"] += [ours, unrolled, *baselines]
        figures = map(amount, (loop.trips, plan.interval, ours.objective))
        gap = plan.status if plan.gap is None else f"{plan.gap:.1%}"
        others = map(amount, (unrolled.objective, least_objective(baselines)))
        table.rows.append([name, *figures, gap, *others])
