"""Each loop's pipeline beside its baselines, and beside our plan for the same loop unrolled."""

from collections.abc import Mapping

from allocator import Instance
from allocator.problem.unrolling import unrolled_instance
from allocator.search.baselines import FOR_LOOPS
from bench.results import Results, amount
from bench.runs import OURS, Options, run_ours


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    columns = ["Loop", "Trips", "Interval", "Stages", "Ours", "Gap", "Unrolled", *FOR_LOOPS]
    table = results.table("Loops: the objective", *columns)
    for name, loop in options.chosen(instances, ()):
        if not loop.trips:
            continue
        ours, plan = run_ours(name, loop, OURS, options)
        others = [run_ours(f"{name}, unrolled", unrolled_instance(loop, loop.trips), OURS, options)[0]]
        others += [run_ours(name, loop, baseline, options)[0] for baseline in FOR_LOOPS]
        results.runs["loops"] += [ours, *others]
        shape = map(amount, (loop.trips, plan.interval, plan.pipeline.stages if plan.pipeline else None))
        gap = plan.status if plan.gap is None else f"{plan.gap:.1%}"
        table.rows.append(
            [name, *shape, amount(ours.objective), gap, *(amount(each.objective) for each in others)]
        )
