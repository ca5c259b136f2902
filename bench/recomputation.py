"""The extra cycles that it takes to fit a share of the file order's load, beside evenly spaced checkpoints.

For growth, the same network at several lengths gets a time limit in proportion to its ops, which is the
whole limit at 10,000. If time grows linearly, the extra cycles stay level.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from allocator import Instance
from allocator.search.baselines import CHECKPOINTS
from bench.results import Results, amount
from bench.runs import OURS, Options, Run, run_ours
from instances.training import NETWORKS, load_in_file_order, random_layers, training_step

_GENERATED = [*(partial(training_step, 600, network=name) for name in NETWORKS), partial(random_layers, 400)]
_SHARES = (0.8, 0.5, 0.25)
_LENGTHS, _SHARE_FOR_GROWTH = (1250, 2500, 5000, 10_000), 0.25


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    table = results.table("Recomputation: extra cycles", "Graph", "Ops", "Budget", "Ours", "Checkpoints")
    for name, instance in options.chosen(instances, _GENERATED):
        for share in _SHARES if instance.has_recomputation and len(instance.pools) == 1 else ():
            limited = _within(instance, share)
            runs = [run_ours(name, limited, solver, options, "cycles")[0] for solver in (OURS, CHECKPOINTS)]
            results.runs["recomputation"] += runs
            extras = (_extra(instance, each) for each in runs)
            table.rows.append([name, amount(len(instance.op_named)), f"{share:.0%}", *extras])
    table = results.table("Recomputation: growth", "Graph", "Ops", "Limit", "Time", "Extra cycles")
    for name, instance in options.chosen({}, [partial(training_step, ops) for ops in _LENGTHS]):
        own = replace(options, time_limit=options.time_limit * len(instance.op_named) / _LENGTHS[-1])
        ours, _ = run_ours(name, _within(instance, _SHARE_FOR_GROWTH), OURS, own, "cycles")
        results.runs["recomputation"].append(ours)
        times = (f"{seconds:.1f} s" for seconds in (own.time_limit, ours.seconds))
        table.rows.append([name, amount(len(instance.op_named)), *times, _extra(instance, ours)])


def _within(instance: Instance, share: float) -> Instance:
    capacity = int(share * load_in_file_order(instance))
    return replace(instance, pools=[replace(instance.pools[0], capacity=capacity)])


def _extra(instance: Instance, run: Run) -> str:
    once = sum(spec.cycles for spec in instance.op_specs.values())
    return run.status if run.objective is None else f"{run.objective / max(once, 1) - 1:.1%}"
