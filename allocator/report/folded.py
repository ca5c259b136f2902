"""What the loops of a TFLite model hide. Each is one op of its plan, which names no layer and no weight."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, OpCommand, Plan, Rewrite
from allocator.problem.workload import Tensor


class FoldedLoop(NamedTuple):
    """The op that stands for a loop, and what the model had in its place."""

    op: str
    layers: Sequence[str]
    rows: int
    tensors: Sequence[str]
    """The tensors between its layers, of which only some rows are ever held."""
    weights: Sequence[tuple[Tensor, Pool]]


def folded_loops(instance: Instance, rewrite: Rewrite | None, given: Instance | None) -> list[FoldedLoop]:
    """The loops of a rewritten instance. Without the `given` one, only their layers are known."""
    if not (rewrite and rewrite.loops):
        return []
    known = given or instance
    ops = [each.name for each in rewrite.inner if each.name in instance.op_named]
    loops = []
    for op, loop in zip(ops, rewrite.loops, strict=False):
        layers = [known.op_named[name] for name in loop.ops if name in known.op_named]
        read = [known.tensor_named[each.tensor] for layer in layers for each in layer.inputs]
        hidden = [tensor for tensor in read if tensor.name not in instance.tensor_named]
        between = dict.fromkeys(tensor.name for tensor in hidden if tensor.kind != "constant")
        weights = {t.name: (t, known.pool_named[t.home]) for t in read if t.kind == "constant" and t.home}
        loops.append(FoldedLoop(op, loop.ops, loop.rows, list(between), list(weights.values())))
    return loops


def with_weights(instance: Instance, plan: Plan, loops: Sequence[FoldedLoop]) -> tuple[Instance, Plan]:
    """The instance and plan in which each loop reads its layers' weights, which lie above the others."""
    if not (plan.commands and any(loop.weights for loop in loops)):
        return instance, plan
    tensors, pools = dict(instance.tensor_named), dict(instance.pool_named)
    buffers, sizes = list(plan.buffers), dict(plan.pools)
    for tensor, pool in (weight for loop in loops for weight in loop.weights):
        if tensor.name not in tensors:
            tensors[tensor.name] = tensor
            pools.setdefault(pool.name, pool)
            offset = sizes.get(pool.name, 0)
            buffers.append(Buffer(tensor.name, tensor.name, pool.name, offset, tensor.size))
            sizes[pool.name] = offset + tensor.size
    added = {}
    for loop in loops:
        already = {each.tensor for each in instance.op_named[loop.op].inputs}
        added[loop.op] = [tensor.name for tensor, _ in loop.weights if tensor.name not in already]
    ops = [replace(op, inputs=[*op.inputs, *added.get(op.name, ())]) for op in instance.ops or ()]
    commands = tuple(
        replace(each, inputs=(*each.inputs, *added.get(each.op, ()))) if isinstance(each, OpCommand) else each
        for each in plan.commands
    )
    return (
        replace(instance, pools=list(pools.values()), tensors=list(tensors.values()), ops=ops),
        replace(plan, pools=sizes, buffers=tuple(buffers), commands=commands),
    )
