"""Works out the rewrite of a plan that was saved before plans recorded theirs."""

from collections.abc import Mapping
from contextlib import suppress

from allocator.backends.tflm.inner import order_of
from allocator.backends.tflm.loops.folding import folded
from allocator.backends.tflm.loops.outline import LOOP
from allocator.backends.tflm.rewriter import Rewriter
from allocator.backends.tflm.subgraphs import Callees
from allocator.base.errors import InputError, InvalidPlanError
from allocator.frontends.tflite.importer import ModelGraph, workspace
from allocator.problem.plan import OpCommand, Plan, Rewrite, TflmLoop

_HEIGHTS = (1, 2, 4, 8)
"""The rows that a pass could make in those releases."""


def implied_rewrite(rewriter: Rewriter, plan: Plan) -> Rewrite | None:
    """The rewrite that a plan's names and sizes imply, or `None` if it is for the model as it came."""
    instance, ran = rewriter.instance, set(order_of(plan))
    sizes = {buffer.name: buffer.size for buffer in plan.buffers}
    if rewriter.may_loop and ran != instance.op_named.keys():
        commands = (each for each in plan.commands or () if isinstance(each, OpCommand))
        loops = [_loop(rewriter, each, sizes) for each in commands if each.op.startswith(LOOP)]
        return Rewrite(loops=tuple(loops))
    calls = [workspace(op.name) for op in rewriter.model.main.operators if op.calls]
    rooms = {tensor.name: tensor.size for tensor in instance.tensors if tensor.name in calls}
    return None if all(sizes.get(name) == rooms.get(name) for name in calls) else Rewrite()


def _loop(rewriter: Rewriter, command: OpCommand, sizes: Mapping[str, int]) -> TflmLoop:
    """The loop whose workspace and outputs come nearest to filling the plan's buffers."""
    ops, fitting = _ops_of(rewriter, command), {}
    for rows in _HEIGHTS:
        with suppress(InputError):
            needed = rewriter.program([TflmLoop(ops, rows)], Callees(), {}).graph.instance().tensor_named
            spare = [sizes.get(name, 0) - needed[name].size for name in command.outputs if name in needed]
            if min(spare, default=-1) >= 0:
                fitting[TflmLoop(ops, rows)] = sum(spare)
    if not fitting:
        raise InvalidPlanError([f"{command.op} is not a loop that this release can build there; solve again"])
    return min(fitting, key=fitting.__getitem__)


def _ops_of(rewriter: Rewriter, command: OpCommand) -> tuple[str, ...]:
    """The ops between a loop's inputs and its outputs. Its name gives the first and the last."""
    graph = ModelGraph(folded(rewriter.model, rewriter.options), rewriter.options)
    wanted, names = set(command.outputs), list[str]()
    for op in reversed(graph.operators):
        if any(graph.names[tensor.index] in wanted for tensor in op.outputs):
            wanted |= {graph.names[tensor.index] for tensor in op.given_inputs} - set(command.inputs)
            names.insert(0, op.name)
    first, _, last = command.op.removeprefix(LOOP).partition("-")
    places = {first: -1, last: 1}
    return tuple(sorted(names, key=lambda name: places.get(name.rpartition("#")[2], 0)))
