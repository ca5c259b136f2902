"""Loads a model, and refuses one that could not run as a static graph."""

from allocator.base.errors import InputError
from allocator.frontends.tflite.model import (
    ELEMENT_BYTES,
    GUARD_NAME,
    STREAM_OP,
    Model,
    ModelTensor,
    Subgraph,
)

LARGEST_ARENA = 2**31 - 1
"""The largest arena, since the runtime holds sizes and offsets in 32 signed bits."""
_DEEPEST_CALL = 32
_MOST_STEPS = 1_000_000


def load_model(data: bytes) -> Model:
    from allocator.frontends.tflite.reader import read_model  # Needs the extra.

    model = read_model(data)
    if any(op.label == STREAM_OP for op in model.operators):
        raise InputError("tensor-allocator has already made it stream its input; give the original model")
    if any(subgraph.name == GUARD_NAME for subgraph in model.subgraphs):
        raise InputError(
            "--cascade has already rewritten it into loops, which are right only with the plan that it was "
            "written with; use it as it is, or plan the original model"
        )
    for index, subgraph in enumerate(model.subgraphs):
        for tensor in subgraph.tensors:
            if fault := _size_fault(tensor):
                raise InputError(fault, f"subgraph {index}, tensor {tensor.index} ({tensor.name[:80]!r})")
    if error := data_flow_fault(model.main):
        raise error
    _check_calls(model)
    return model


def _size_fault(tensor: ModelTensor) -> str | None:
    if min(tensor.shape, default=0) < 0:
        return f"its shape {list(tensor.shape)} is not fixed; export the model with static shapes"
    if tensor.type not in ELEMENT_BYTES and not tensor.constant:
        return f"its type {tensor.type} has no fixed size; export the model with numeric tensors only"
    if tensor.size > LARGEST_ARENA:
        return f"its shape {list(tensor.shape)} takes 2 GiB or more, which TFLite Micro cannot address"
    return None


def data_flow_fault(subgraph: Subgraph) -> InputError | None:
    """The error if a tensor other than a variable is written twice, or after something else names it."""
    named = {tensor.index for tensor in subgraph.inputs}
    for op in subgraph.operators:
        named.update(tensor.index for tensor in op.given_inputs)
        for tensor in op.outputs:
            if tensor.constant or (tensor.index in named and not tensor.variable):
                what = "a constant" if tensor.constant else "already in use, and not a variable"
                cause = f"it writes tensor {tensor.index}, which is {what}; export the model again"
                return InputError(cause, f"op {op.name!r}")
            named.add(tensor.index)
    return None


def _check_calls(model: Model) -> None:
    """Refuses calls that are recursive or unfold too far, since planning walks each of them in line."""
    steps, pending = 0, [(index, 0) for index in range(len(model.subgraphs))]
    while pending:
        index, depth = pending.pop()
        subgraph = model.subgraphs[index]
        steps += 1 + len(subgraph.tensors) + len(subgraph.inputs) + len(subgraph.outputs)
        steps += sum(1 + len(op.inputs) + len(op.outputs) for op in subgraph.operators)
        if depth > _DEEPEST_CALL or steps > _MOST_STEPS:
            cause = "its calls are recursive, or unfold too far to plan; export it with simpler control flow"
            raise InputError(cause, f"subgraph {index}")
        pending += [(callee, depth + 1) for op in subgraph.operators for callee in op.calls]
