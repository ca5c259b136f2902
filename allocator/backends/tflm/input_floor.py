"""Says when a model's input sets its arena, and what would help."""

from allocator.backends.tflm.loops.folding import turned
from allocator.backends.tflm.loops.stages import why_no_loops
from allocator.backends.tflm.loops.streaming import can_stream
from allocator.backends.tflm.program import ModelProgram
from allocator.frontends.tflite.importer import ARENA
from allocator.problem.plan import Plan

_LEAST_SHARE = 0.25
"""An input with less of the head than this is not what sets it."""
_NEARLY_FULL = 0.9


def advice(program: ModelProgram, plan: Plan) -> list[str]:
    """A note if the largest input is a good part of the head, and is live while that is nearly full."""
    graph, head = program.graph, plan.pools.get(ARENA.name, 0)
    inputs = (each for each in graph.subgraph.inputs if each.index in graph.in_arena)
    largest = max(inputs, key=lambda each: each.size, default=None)
    if not largest or largest.size < _LEAST_SHARE * head:
        return []
    if _most_beside(plan, graph.names[largest.index]) < _NEARLY_FULL * head:
        return []
    model, remedies = program.original, []
    readers = {op.kind for op in model.main.operators if largest in op.inputs}
    if largest.type == "FLOAT32" and readers == {"QUANTIZE"}:
        remedies.append("Exported with an int8 input, it needs a quarter of that, and no QUANTIZE.")
    is_free = not (program.stream or why_no_loops(model))
    if is_free and (can_stream(model) or can_stream(turned(model, program.options))):
        flag = "--stream-input in place of --keep-inputs" if program.kept_inputs else "--stream-input"
        remedies.append(f"With {flag} the application gives it a few rows at a time.")
    if not remedies:
        remedies.append("Only a smaller input would free those bytes.")
    return [f"The input sets the arena, and takes {largest.size:,} bytes of it. {' '.join(remedies)}"]


def _most_beside(plan: Plan, name: str) -> int:
    """The most bytes of the head that are in use at once while a buffer is live."""
    buffers = sorted((each for each in plan.buffers if each.pool == ARENA.name), key=lambda each: each.offset)
    end = next((each.live[1] for each in buffers if each.name == name and each.live), 0)
    spans = [(each.live, each.offset, each.size) for each in buffers if each.live and each.live[0] < end]
    most = 0
    for step in {live[0] for live, _, _ in spans}:
        used = top = 0
        for live, offset, size in spans:
            if live[0] <= step < live[1]:
                used += max(0, offset + size - max(offset, top))
                top = max(top, offset + size)
        most = max(most, used)
    return most
