"""What a model relies on, beyond what its tensors and their shapes say."""

from itertools import zip_longest
from math import prod

from allocator.frontends.tflite.model import Model, ModelTensor, Operator
from allocator.frontends.tflite.scratch import KNOWN_CUSTOM_OPS
from allocator.frontends.tflite.windows import slides

BEFORE_VELA = "for a compiler of your own, give the model from before Vela, with --target"

_EFFECTFUL = ("BUILTIN_", "CUSTOM", "DELEGATE", "MULTINOMIAL", "RANDOM_", "STABLEHLO_")
_ORDER_KEEPERS = {
    "CIRCULAR_BUFFER": "CIRCULAR_BUFFER can end an invocation early",
    "TFLM_DECODE": "each TFLM_DECODE must stay beside its consumer",
}


def compiled_for_ethos_u(model: Model) -> bool:
    return any(op.custom_code == "ethos-u" for op in model.operators)


def has_effects(op: Operator) -> bool:
    """Whether an op may depend on other such ops in ways that no tensor shows."""
    resources = any(tensor.type == "RESOURCE" for tensor in op.operands)
    return resources or bool(op.calls) or not op.outputs or op.kind.startswith(_EFFECTFUL)


def is_stateful(op: Operator) -> bool:
    """Whether an op has effects or names a variable, and so must keep its place among other such ops."""
    return has_effects(op) or any(tensor.variable for tensor in op.operands)


def why_order_is_fixed(model: Model) -> str | None:
    if "model_control_dependencies" in model.metadata:
        return "the metadata 'model_control_dependencies' refers to operators by position"
    return next((_ORDER_KEEPERS[op.label] for op in model.operators if op.label in _ORDER_KEEPERS), None)


def reached_subgraphs(model: Model) -> list[int]:
    """The main subgraph and all that it calls, however indirectly."""
    reached = [0]
    for index in reached:
        called = dict.fromkeys(callee for op in model.subgraphs[index].operators for callee in op.calls)
        reached += [callee for callee in called if callee not in reached]
    return reached


def why_no_plan_is_safe(model: Model) -> str | None:
    """Why an op may touch other bytes, or at other times, than the file says, and the remedy."""
    if model.hidden_calls:
        return "the runtime's planner overlooks control flow from so old a converter; export the model again"
    for op in model.operators:
        if op.custom_code == "CIRCULAR_BUFFER" and not all(tensor.variable for tensor in op.outputs):
            return f"op {op.name!r} keeps state in an output that is not a variable; mark it as one"
        if _loses_batches(op):
            return (
                f"op {op.name!r} has room for only one of its batches, so the runtime computes it wrongly; "
                "export the model with a fixed batch size"
            )
        if _size_is_in_doubt(op):
            return (
                f"the file does not give the true shapes of the outputs of op {op.name!r}; store them in it"
            )
    return None


def why_unreliable(model: Model) -> str | None:
    """Why no runtime at all should follow a plan of the imported graph, and the remedy."""
    if compiled_for_ethos_u(model):
        return f"Vela has built its addresses into the model; {BEFORE_VELA}"
    return why_no_plan_is_safe(model)


def _loses_batches(op: Operator) -> bool:
    """Whether it is part of a dilated convolution whose batch was left open, and so is stored as 1."""
    source, block = op.input(0), op.input(1)
    if op.kind != "SPACE_TO_BATCH_ND" or not (source and block and block.values and op.outputs):
        return False
    return prod(op.outputs[0].shape[:1]) < prod(source.shape[:1]) * prod(block.values)


def _size_is_in_doubt(op: Operator) -> bool:
    if op.kind == "CUSTOM":
        makes_scalars = op.label in KNOWN_CUSTOM_OPS - {"TFLite_Detection_PostProcess"}
        return not makes_scalars and any(not tensor.shape for tensor in op.outputs)
    source = op.input(0)
    elements = _elements_at_run_time(op, source) if source and op.outputs else None
    return elements is not None and elements != op.outputs[0].elements


def _elements_at_run_time(op: Operator, source: ModelTensor) -> int | None:
    """The elements of an output whose kernel works out its shape afresh, whatever the file says."""
    other = op.input(1)
    if op.kind in ("DEPTH_TO_SPACE", "SPACE_TO_DEPTH"):
        return source.elements
    if op.kind == "L2_POOL_2D" and (axes := slides(op)):
        return prod(source.shape[::3]) * prod(axis.outputs for axis in axes)
    if other is None:
        return None
    if op.kind == "EMBEDDING_LOOKUP":
        return source.elements * prod(other.shape[1:])
    if op.kind == "GATHER_ND":
        return prod(other.shape[:-1]) * prod(source.shape[prod(other.shape[-1:]) :])
    if op.kind == "GATHER":
        axis = op.options.get("Axis", 0) % max(1, len(source.shape))
        picked = other.shape[op.options.get("BatchDims", 0) :]
        return prod(source.shape[:axis]) * prod(picked) * prod(source.shape[axis + 1 :])
    if op.kind == "BATCH_MATMUL" and min(len(source.shape), len(other.shape)) >= 2:
        batches = map(max, zip_longest(source.shape[-3::-1], other.shape[-3::-1], fillvalue=1))
        rows = source.shape[-1 if op.options.get("AdjX") else -2]
        return prod(batches) * rows * other.shape[-2 if op.options.get("AdjY") else -1]
    return None
