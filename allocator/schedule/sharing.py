"""Which views share their bytes. The other solvers see a view as an overlap, and this decides afterwards."""

from collections.abc import Collection
from dataclasses import replace
from math import inf

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.model import LifetimeGraph
from allocator.native.arrays import IntArray
from allocator.packing.problem import Packing
from allocator.packing.solve import pack
from allocator.problem.accesses import view_range
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.objective import Objective
from allocator.problem.workload import Op, Operand, Overlap, View
from allocator.schedule.addresses import lay_out
from allocator.schedule.figures import measure
from allocator.schedule.model import OpStep, Schedule


def without_views(graph: LifetimeGraph, *, assume_shared: bool) -> Instance:
    """If `assume_shared`, each op with views costs only what it would if all were shared."""
    instance = graph.instance
    if not instance.has_views:
        return instance
    pool_of = _pools_of_required_views(graph)

    def operand(op: Op, each: Operand) -> Operand:
        pinned = (
            any(v.required and each.tensor in (v.input, v.output) for v in op.views)
            and each.tensor in pool_of
        )
        return replace(
            each,
            pools=[pool_of[each.tensor]] if pinned else each.pools,
            passes=each.passes * (not assume_shared),
        )

    def plain(op: Op) -> Op:
        whole = sum(instance.tensor_named[each.tensor].size for each in op.outputs)
        shared = (
            sum(high - low for low, high in (view_range(instance, view) for view in op.views)) * assume_shared
        )
        return replace(
            op,
            inputs=[operand(op, each) for each in op.inputs],
            outputs=[operand(op, each) for each in op.outputs],
            cycles=op.cycles * (whole - shared) // whole,
            overlaps=[Overlap(view.output, view.input, 0) for view in op.views if assume_shared],
            views=(),
        )

    return replace(instance, ops=[plain(op) if op.views else op for op in instance.ops or ()])


def _pools_of_required_views(graph: LifetimeGraph) -> dict[str, str]:
    """One pool that all the views among a set of aliases can reach, where there is one."""
    common: dict[str, list[str]] = {}
    for op in graph.instance.ops or ():
        for view in (each for each in op.views if each.required and each.input in graph.aliases):
            for use in map(graph.operands[op.name].__getitem__, op.positions(view)):
                earlier = common.get(graph.aliases[view.input], use.pools)
                common[graph.aliases[view.input]] = [pool for pool in earlier if pool in use.pools]
    return {name: common[alias][0] for name, alias in graph.aliases.items() if common.get(alias)}


def with_views(
    instance: Instance, schedule: Schedule, objective: Objective, budget: Budget, *, optional: bool
) -> Schedule | None:
    """Packs again the pools in which views lie: with all shared, and then without those that do not pay."""
    steps = [(step, instance.op_named[step.op]) for step in schedule.steps if isinstance(step, OpStep)]
    pools = {schedule.slots[slot].pool for step, op in steps if op.views for slot in step.slots}
    offsets = {slot: at for slot, at in schedule.offsets.items() if schedule.slots[slot].pool not in pools}

    def tried(views: Collection[tuple[str, View]], share: float) -> tuple[tuple[float, ...], Schedule | None]:
        def packer(pool: Pool, packing: Packing) -> IntArray | None:
            return pack(packing, budget.share(share), good_enough=objective.good_enough(pool)).offsets

        budget.deadline.spend(2 * len(schedule.steps) * Seconds.LOWER_STEP)
        placed = lay_out(instance, replace(schedule, offsets=offsets, views=views), packer)
        figures = placed and measure(instance, placed)
        return (tuple(map(float, objective.rank(figures))), placed) if figures else ((inf,), None)

    chosen = {(op.name, view) for _, op in steps for view in op.views if optional and not view.required}
    rank, best = tried(chosen, 0.2)
    by_op = [{(op.name, view) for view in op.views} for _, op in steps if op.views]
    for dropped in [
        chosen,
        *by_op,
        *({each} for group in by_op if len(group) > 1 for each in sorted(group, key=repr)),
    ]:
        if budget.deadline.expired and best:
            break
        if chosen & dropped and (other := tried(chosen - dropped, 0.05))[0] < rank:
            chosen, (rank, best) = chosen - dropped, other
    return best
