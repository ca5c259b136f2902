"""Checks that loops are safe with any kernels: their operands are aligned, and no scratch can land on them.

The runtime puts an op's scratch, whatever its size, on any bytes that no live tensor has. A tensor that is
written and then read under one name is live in between. But a loop's data passes between tensors that only
share bytes, and from one pass to the next. So all of its tensors must count as live at every one of its ops.
"""

from allocator.frontends.tflite.model import ARENA_ALIGNMENT, STREAM_OP, Model
from allocator.frontends.tflite.runtime_planner import Offsets, occupied

_MOVERS = (
    "BATCH_TO_SPACE_ND",
    "CONCATENATION",
    "DYNAMIC_UPDATE_SLICE",
    "GATHER",
    "GATHER_ND",
    "PAD",
    "PADV2",
    "RESHAPE",
    STREAM_OP,
)
"""The ops whose kernels take operands at any offset."""


def unprotected(model: Model, offsets: Offsets) -> str | None:
    """The first fault that puts a loop's bytes at risk, if there is one."""
    loops = model.loop_subgraphs
    if not loops:
        return None
    for index, position, spans in occupied(model, offsets):
        where = f"op {position} of subgraph {index}"
        if any(end % ARENA_ALIGNMENT for _, end in spans):
            return f"the scratch of {where} could be misaligned"
        op = model.subgraphs[index].operators[position]
        starts = (offsets.get((index, tensor.index), 0) for tensor in op.operands)
        if op.label not in _MOVERS and any(start % ARENA_ALIGNMENT for start in starts):
            return f"an operand of {where} is misaligned"
        for tensor in model.subgraphs[index].arena_tensors if index in loops else ():
            start = offsets.get((index, tensor.index))
            if start is None or not any(low <= start and start + tensor.size <= end for low, end in spans):
                return f"the scratch of {where} could overwrite its tensor {tensor.index}"
    return None
