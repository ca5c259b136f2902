"""The ops that give exactly the same bytes when they run on a few rows at a time."""

from dataclasses import replace
from math import prod

from allocator.backends.tflm.loops.excerpts import bilinear_resizing, padded_average, transposed_convolution
from allocator.backends.tflm.loops.folding import depends_on_shape, skips_or_multiplies_alike
from allocator.backends.tflm.loops.reductions import reduction
from allocator.backends.tflm.loops.stage import DTYPES, Stage, least_of, zero_of
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.model import COMPRESSION_NAME, STREAM_OP, Model, ModelTensor, Operator
from allocator.frontends.tflite.rows import (
    CONVOLUTIONS,
    POOLS,
    TO_CHANNELS_LAST,
    paddings,
    rows_of,
    windows_of,
)
from allocator.frontends.tflite.windows import margins, slides

_FLOAT_ONLY = ("DIV", "LOG", "RSQRT", "SQRT")
"""The ops that could fail on integers, since a loop also computes rows from arbitrary bytes."""


def why_no_loops(model: Model) -> str | None:
    if hazards.compiled_for_ethos_u(model) or model.outside_data or hazards.why_no_plan_is_safe(model):
        return "the model can take no plan"
    if COMPRESSION_NAME in model.metadata:
        return "its compression metadata refers to tensors by position"
    return hazards.why_order_is_fixed(model)


def stage_of(op: Operator) -> Stage | None:
    """An op as a stage of a loop, or `None` if it must run whole."""
    source = op.input(0)
    if not (source and len(op.outputs) == 1) or op.intermediates or depends_on_shape(op):
        return None
    if any(tensor.variable or not tensor.size for tensor in op.operands):
        return None
    if op.kind in _FLOAT_ONLY and source.type != "FLOAT32":
        return None
    if op.label == STREAM_OP:
        return Stage(op, ())
    if folding := reduction(op):
        return folding
    if not rows_of(op.outputs[0]):
        return None
    if op.kind == "TRANSPOSE_CONV":
        return transposed_convolution(op)
    if op.kind == "TRANSPOSE":
        order = op.input(1)
        fits = order and order.values == TO_CHANNELS_LAST and rows_of(source) and not source.constant
        return Stage(op, (source,), axis=2) if fits and source.shape[2] == op.outputs[0].shape[1] else None
    return _by_windows(op, source)


def _by_windows(op: Operator, source: ModelTensor) -> Stage | None:
    """The stage of an op whose rows follow from its windows. `source` is its first input."""
    windows = windows_of(op)
    if not windows or any(tensor.constant for tensor in windows):
        return None
    stage = Stage(op, tuple(windows))
    if op.kind in (*CONVOLUTIONS, *POOLS):
        return _sliding(replace(stage, rows=windows[source].rows, stride=int(windows[source].stride)))
    if op.kind == "RESIZE_BILINEAR":
        return bilinear_resizing(stage)
    if op.kind == "RESIZE_NEAREST_NEIGHBOR":
        return _repeating(stage)
    if op.kind == "SLICE":
        return replace(stage, phase=windows[source].rows - 1)
    if sides := paddings(op):
        return _padding(stage, sides[1])
    others = (tensor for tensor in op.given_inputs if tensor not in windows)
    broadcast = all(prod(tensor.shape[:-2]) == 1 for tensor in others)
    lacks_a_window = op.kind == "CONCATENATION" and len(windows) < len(set(op.inputs))
    return stage if broadcast and not lacks_a_window else None


def _sliding(stage: Stage) -> Stage | None:
    op, source = stage.op, stage.sources[0]
    (above, below), sides = margins(op)
    outputs = tuple(axis.outputs for axis in slides(op) or ())
    if source.type not in DTYPES or outputs != stage.output.shape[1:3]:
        return None
    if not any((above, below, *sides)):
        return stage
    if op.kind == "MAX_POOL_2D":
        fill = least_of(source)
    elif op.kind in POOLS:
        return padded_average(stage)
    elif skips_or_multiplies_alike(op):
        fill = zero_of(source)
    else:
        return None
    return replace(stage, above=above, below=below, sides=sides, fill=fill)


def _padding(stage: Stage, rows: tuple[int, int]) -> Stage | None:
    op, value = stage.op, stage.op.input(2)
    if (
        op.given_inputs[1].type != "INT32"
        or stage.output.type not in DTYPES
        or (value and not value.constant)
    ):
        return None
    fill = bytes(value.data[: value.element_bytes]) if value else zero_of(stage.output)
    return replace(stage, above=rows[0], below=rows[1], fill=fill if any(rows) else b"")


def _repeating(stage: Stage) -> Stage | None:
    """The stage of a nearest-neighbour resize by a power of two, the only scale that is exact."""
    op, size = stage.op, stage.op.input(1)
    repeat, rest = divmod(stage.output.shape[1], stage.sources[0].shape[1])
    if op.options.get("AlignCorners") or rest or repeat & (repeat - 1):
        return None
    return replace(stage, repeat=repeat) if size and size.values == stage.output.shape[1:3] else None
