"""The bytes that an op only moves."""

from collections.abc import Sequence

from allocator.frontends.layout import piece_offsets, slice_offset
from allocator.frontends.tflite.model import RESHAPES, ModelTensor, Operator
from allocator.problem.workload import View


def views_of(op: Operator, names: Sequence[str]) -> list[View]:
    return [View(names[output.index], names[source.index], offset) for source, output, offset in _moves(op)]


def _moves(op: Operator) -> list[tuple[ModelTensor, ModelTensor, int]]:
    source = op.input(1 if op.kind == "SPLIT" else 0)
    if not (source and op.outputs) or any(output.type != source.type for output in op.outputs):
        return []
    output = op.outputs[0]
    if op.kind in RESHAPES and source.size == output.size:
        return [(source, output, 0)]
    # Such an op may requantise or clamp.
    computes = source.type == "UINT8" or op.options.get("FusedActivationFunction")
    if op.kind in ("CONCATENATION", "PACK") and not computes:
        sizes = [each.size for each in op.given_inputs]
        if sum(sizes) != output.size:
            return []
        offsets = piece_offsets(output.shape, op.options.get("Axis", 0), sizes)
        return [(each, output, offset) for each, offset in zip(op.given_inputs, offsets, strict=False)]
    if op.kind in ("SPLIT", "SPLIT_V", "UNPACK"):
        axes: Sequence[int] = [op.options.get("Axis", 0)]
        if op.kind != "UNPACK":
            axes = _values(op, 0 if op.kind == "SPLIT" else 2)
        sizes = [each.size for each in op.outputs]
        offsets = piece_offsets(source.shape, axes[0], sizes) if axes and sum(sizes) == source.size else []
        return [(source, each, -offset) for each, offset in zip(op.outputs, offsets, strict=False)]
    begin = slice_begin(op, source)
    start = slice_offset(source.shape, begin, output.shape) if begin else None
    return [] if start is None else [(source, output, -start * source.element_bytes)]


def slice_begin(op: Operator, source: ModelTensor) -> Sequence[int]:
    """Where a slice with unit strides starts. Empty for any other op."""
    begin = _values(op, 1)
    if op.kind == "SLICE":
        return begin
    unusual = any(op.options.get(f"{kind}Mask", 1) for kind in ("Ellipsis", "NewAxis", "ShrinkAxis"))
    if op.kind != "STRIDED_SLICE" or unusual or set(_values(op, 3)) != {1}:
        return ()
    starts = [
        start + length if start < 0 else start for start, length in zip(begin, source.shape, strict=False)
    ]
    return [0 if op.options["BeginMask"] >> axis & 1 else start for axis, start in enumerate(starts)]


def _values(op: Operator, position: int) -> Sequence[int]:
    tensor = op.input(position)
    return tensor.values or () if tensor else ()
