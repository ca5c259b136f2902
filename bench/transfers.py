"""Cycles against the greedy baselines, and the gain from placing each half of a double buffer apart.

For that gain, a plan's buffers are packed twice with their live ranges fixed: as they are, and with each
double buffer as one block that is live for as long as either half.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import lcm

import allocator
from allocator import Instance, Pool, Tensor
from allocator.problem.plan import OpCommand, Plan
from bench.results import Results, amount
from bench.runs import OURS, Options, least_objective, run_ours
from instances import generators

_BASELINES = ("greedy-prefetch", "greedy-evict")
_GENERATED = (
    partial(generators.weight_streaming, 100, shared=True),
    partial(generators.weight_streaming, 500, shared=True),
    partial(generators.tiled_matmul_add, 64),
    partial(generators.tiled_matmul_add, 64, direct=True),
    partial(generators.split_k_matmul, 12),
    partial(generators.flash_attention, 256),
)
_REPACKING_SHARE = 0.1


def has_transfers(instance: Instance) -> bool:
    return bool(instance.ops and instance.paths and not instance.trips)


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    columns = ["Instance", "Ops", "Ours", "Gap", "Best baseline", "Saved"]
    cycles = results.table("Transfers: the objective", *columns)
    columns = ["Instance", "Pool", "Pairs", "Separate", "One block", "Saved", "Both proved"]
    halves = results.table("Halves: a plan's buffers, packed again", *columns)
    for name, instance in options.chosen(instances, _GENERATED):
        if not has_transfers(instance):
            continue
        ours, plan = run_ours(name, instance, OURS, options)
        theirs = [run_ours(name, instance, baseline, options)[0] for baseline in _BASELINES]
        results.runs["transfers"] += [ours, *theirs]
        gap = plan.status if plan.gap is None else f"{plan.gap:.1%}"
        best = least_objective(theirs)
        row = [name, amount(len(instance.ops or ())), amount(ours.objective), gap]
        cycles.rows.append([*row, amount(best), _saved(ours.objective, best)])
        for pool in instance.pools:
            if pairs := double_buffers(plan, pool.name):
                seconds = _REPACKING_SHARE * options.time_limit
                apart, fused = (_repacked(instance, plan, pool, each, seconds) for each in ([], pairs))
                sizes = [amount(apart.peak), amount(fused.peak), _saved(apart.peak, fused.peak)]
                proved = "yes" if apart.status == fused.status == "optimal" else "no"
                halves.rows.append([name, pool.name, str(len(pairs)), *sizes, proved])


def _saved(ours: float | None, theirs: float | None) -> str:
    return f"{1 - ours / theirs:.1%}" if ours is not None and theirs else ""


def double_buffers(plan: Plan, pool: str) -> list[tuple[str, str]]:
    """The buffers of a pool from which the first two parts of an op read one operand."""
    inputs = {(c.op, c.part): c.inputs for c in plan.commands or () if isinstance(c, OpCommand)}
    here = {buffer.name for buffer in plan.buffers if buffer.pool == pool and buffer.size}
    pairs = (
        pair
        for (op, part), second in inputs.items()
        if part == 1
        for pair in zip(inputs[op, 0], second, strict=True)
    )
    return [(one, other) for one, other in pairs if one != other and {one, other} <= here]


def _repacked(
    instance: Instance, plan: Plan, pool: Pool, fused: Sequence[tuple[str, str]], seconds: float
) -> Plan:
    """Each pair becomes one block, live from the first start of its halves to the last end."""
    named = instance.tensor_named
    tensors = {
        b.name: Tensor(b.name, b.size, alignment=named[b.tensor].alignment, live=b.live, hint=b.offset)
        for b in plan.buffers
        if b.pool == pool.name
    }
    for one, other in fused:
        first, second = tensors[one], tensors.pop(other)
        times = [*(first.live or ()), *(second.live or ())]
        padding = -first.size % lcm(pool.alignment, first.alignment)
        tensors[one] = replace(first, size=first.size + padding + second.size, live=(min(times), max(times)))
    alone = Pool(pool.name, alignment=pool.alignment, base=pool.base)
    return allocator.solve(Instance(pools=[alone], tensors=list(tensors.values())), time_limit=seconds)
