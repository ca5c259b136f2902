"""What each method is worth: how much worse the plans of hard instances are when it is switched off.

Each run does a fixed amount of counted work. Each packer has a hard case that needs it: `breakout` has
`random_conflicts(6000)`, `time-windows` has `live_ranges(200000)`, `branch-and-bound` has `pinned(600)`,
`fusing` has `overlapping_layers(1000)`, `multistart` has SOMAS's PanGu 2.6B, and `intervals` has MiniMalloc's
F as conflict lists. `multistart` also takes time from better methods, and so costs a little on some others.
"""

from collections.abc import Mapping
from functools import partial
from statistics import mean

from allocator import Instance, portfolio
from allocator.portfolio.options import SolveOptions
from bench.results import Results, amount
from bench.runs import OURS, Options, Run
from instances import generators, planted

_GENERATED = (
    partial(planted.woven, 300),
    partial(planted.woven, 1500, shrink=0.1, aligned=True),
    partial(planted.woven, 6000, shrink=0.2),
    partial(planted.pinned, 600),
    partial(generators.live_ranges, 200_000),
    partial(generators.conflict_lists, 5000),
    partial(generators.random_conflicts, 300),
    partial(generators.random_conflicts, 6000),
    partial(generators.overlapping_layers, 200, chains=4),
    partial(generators.overlapping_layers, 1000, chains=12),
)


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    if not options.without:
        return
    title = "Ablation: the mean objective, and how far above it each is without a method"
    table = results.table(title, "Instance", "Tensors", "Objective", *options.without)
    for name, instance in options.chosen(instances, _GENERATED):
        objectives = []
        for method in (None, *options.without):
            runs = [_run_without(method, name, instance, options, seed) for seed in range(options.seeds)]
            results.runs["ablation"] += runs
            found = [run.objective for run in runs if run.objective is not None]
            objectives.append(mean(found) if len(found) == len(runs) else None)
        ours, *others = objectives
        cells = [f"{other / ours - 1:+.3%}" if other and ours else amount(other) for other in others]
        table.rows.append([name, amount(len(instance.tensors)), amount(ours), *cells])


def _run_without(method: str | None, name: str, instance: Instance, options: Options, seed: int) -> Run:
    """Solves by counted work, so that no difference comes from the machine's load."""
    without = frozenset([method] if method else [])
    plan = portfolio.solve(
        instance, SolveOptions(time_limit=options.time_limit, seed=seed, reproducible=True, without=without)
    )
    solver = f"{OURS} without {method}" if method else OURS
    return Run(name, solver, plan.status, options.time_limit, plan.objective, plan.bound).logged()
