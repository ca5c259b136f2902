"""Describes each operator's arithmetic, for the estimate of its cycles on a target."""

from collections.abc import Sequence
from math import prod

from allocator.frontends.estimate import Layer
from allocator.frontends.tflite.model import REDUCTIONS, STREAM_OP, ModelTensor, Operator
from allocator.frontends.tflite.rows import POOLS
from allocator.frontends.tflite.windows import window_size

_RECURRENT = ("SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM")
_MOVES = (
    "ASSIGN_VARIABLE BATCH_TO_SPACE_ND CONCATENATION DEPTH_TO_SPACE EXPAND_DIMS GATHER MIRROR_PAD PACK PAD "
    "PADV2 READ_VARIABLE RESHAPE SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE "
    "TRANSPOSE UNPACK VAR_HANDLE"
)


def layer_of(op: Operator, names: Sequence[str] = ()) -> Layer:
    """An op's arithmetic as a layer. `names` are the tensors' names in the instance."""
    source = op.input(0)
    output = op.outputs[0] if op.outputs else None
    if not (source and output and output.elements):
        return Layer(kind="elementwise", positions=0)
    channels = prod(output.shape[-1:])
    positions = output.elements // channels
    weights = op.input(1)
    if weights and (shape := _products(op, source, weights, channels)):
        return Layer(
            kind="depthwise" if op.kind == "DEPTHWISE_CONV_2D" else "dense",
            positions=positions,
            channels=channels,
            window=shape[0],
            depth=shape[1],
            weights=names[weights.index] if names else None,
        )
    if op.kind in POOLS:
        window = max(1, prod(window_size(op) or ()))
        return Layer(kind="depthwise", positions=positions, channels=channels, window=window)
    if op.kind in (*REDUCTIONS, "ARG_MAX", "ARG_MIN"):
        window = source.elements // output.elements
        return Layer(kind="depthwise", positions=positions, channels=channels, window=window)
    if op.kind in _RECURRENT:
        # Each step uses every weight once.
        depth = sum(t.elements for t in op.given_inputs if t.constant and len(t.shape) == 2) // channels
        return Layer(kind="dense", positions=positions, channels=channels, depth=depth)
    steps = 0 if op.label in (*_MOVES.split(), STREAM_OP) else 1
    return Layer(kind="elementwise", positions=positions, channels=channels, window=steps)


def _products(
    op: Operator, source: ModelTensor, weights: ModelTensor, channels: int
) -> tuple[int, int] | None:
    """The window and the depth of the sum behind each output element."""
    if op.kind in ("CONV_2D", "TRANSPOSE_CONV"):
        return prod(weights.shape[1:-1]), prod(weights.shape[-1:])
    if op.kind == "DEPTHWISE_CONV_2D":
        return weights.elements // channels, 1
    if op.kind == "FULLY_CONNECTED":
        return 1, weights.elements // channels
    if op.kind == "BATCH_MATMUL":
        return 1, prod(source.shape[-2:-1] if op.options.get("AdjX") else source.shape[-1:])
    return None
