"""What can be reused from an earlier plan of a graph."""

from dataclasses import replace
from fractions import Fraction

from allocator import checker
from allocator.base.errors import InvalidPlanError
from allocator.graph.model import LifetimeGraph
from allocator.problem.instance import Instance
from allocator.problem.plan import OpCommand, Plan
from allocator.schedule.lowering import to_plan
from allocator.schedule.model import CopyStep, OpStep, Placement, Schedule, Slot, Step
from allocator.transfers.encoding import Choices
from allocator.transfers.greedy import GreedyScheduler


def placement_of(instance: Instance, plan: Plan) -> Placement | None:
    """The plan's own decisions, if they are valid for this instance."""
    index = {buffer.name: position for position, buffer in enumerate(plan.buffers)}
    try:
        checker.check(instance, plan)
        streams = {c.destination for c in plan.commands or () if not isinstance(c, OpCommand) and c.slice}
        slots = [
            Slot(b.tensor, b.pool, b.size, "home" if b.name == b.tensor else _role(b.name, b.name in streams))
            for b in plan.buffers
        ]
        steps: list[Step] = [
            OpStep(c.op, c.part or 0, tuple(index[b] for b in c.inputs), tuple(index[b] for b in c.outputs))
            if isinstance(c, OpCommand)
            else CopyStep(index[c.source], index[c.destination], c.slice)
            for c in plan.commands or ()
        ]
        placement = Placement(Schedule(slots, steps), [buffer.offset for buffer in plan.buffers])
        # A valid plan may share bytes more finely than our waits allow for.
        checker.check(instance, to_plan(instance, placement, plan.weights, Fraction(0)))
    except InvalidPlanError:
        return None
    return placement


def _role(name: str, holds_slices: bool) -> str:
    return (
        next((half for half in ("half0", "half1") if f".{half}" in name), "stream")
        if holds_slices
        else "copy"
    )


def order_of(graph: LifetimeGraph, plan: Plan) -> list[str]:
    """The plan's order, as far as this instance has the same ops and allows it."""
    ran = [command.op for command in plan.commands or () if isinstance(command, OpCommand)]
    return graph.nearest_order(ran)


def choices_of(graph: LifetimeGraph, plan: Plan) -> Choices:
    """Greedy choices, but where the plan shows how an input that is still there was copied."""
    instance, candidates = graph.instance, graph.candidates
    greedy = GreedyScheduler(graph, order_of(graph, plan), {}).plain()
    buffers = {buffer.name: buffer for buffer in plan.buffers}
    read: dict[tuple[str, int], set[str]] = {}
    for command in plan.commands or ():
        if isinstance(command, OpCommand) and command.op in instance.op_named:
            for position, name in enumerate(command.inputs[: len(instance.op_named[command.op].inputs)]):
                read.setdefault((command.op, position), set()).add(name)
    reads = dict(greedy.reads)
    for (name, position), names in read.items():
        op, buffer = instance.op_named[name], buffers.get(min(names))
        use = graph.operands[op.name][position]
        tensor = instance.tensor_named[use.operand.tensor]
        hops = [path for path in candidates[tensor.name].copies if path.source == greedy.origins[tensor.name]]
        if buffer and buffer.pool in use.pools and any(path.destination == buffer.pool for path in hops):
            streamed = buffer.size < tensor.size and use.last_hops
            reads[name, position] = buffer.pool, min(len(names), 2) if streamed else 0
    return replace(greedy, reads=reads)
