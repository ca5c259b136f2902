"""How CMSIS-NN's kernels differ from the reference ones: their scratch, and the order in which they read.

It follows CMSIS-NN 4ab83cc under TFLite Micro 90b983c, built with `OPTIMIZE_KERNELS_FOR=speed`, the default,
and by any compiler but Arm's own, which changes two requests. Float32 ops, and all ops that are not named
here, run the reference kernels.
"""

from collections.abc import Callable
from math import prod

from allocator.base.rounding import rounded_up
from allocator.frontends.tflite.model import ModelTensor, Operator
from allocator.frontends.tflite.windows import Slide, slides, transposed_slides, window_size

PLAIN, DSP, MVE = VARIANTS = ("cmsis-nn", "cmsis-nn-dsp", "cmsis-nn-mve")

_MVE_CHANNELS = 124
"""The channels in each block for which MVE's depthwise convolution goes over the whole image."""
_REPLACED = """ADD AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED MAXIMUM MAX_POOL_2D
    MINIMUM MUL PAD PADV2 SOFTMAX SVDF TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM"""


def requests(op: Operator, kernels: str) -> list[int] | None:
    """An op's scratch requests, or `None` if they are those of the reference kernel."""
    rule, source = _SCRATCH.get(op.kind), op.input(2 if op.kind == "TRANSPOSE_CONV" else 0)
    if kernels not in VARIANTS or not (rule and source and op.outputs):
        return None
    return rule(op, source, kernels) if source.type in ("INT8", "INT16") else None


def lead_margin(op: Operator) -> int | None:
    """What to add to the reference kernel's lead, so that it holds for all three variants.

    `None` if some variant reads its input again after writing, or has not been studied.
    """
    source, output = op.given_inputs[0], op.outputs[0]
    if op.kind not in _REPLACED.split() or source.type == "FLOAT32":
        return 0
    if source.type != "INT8" or any(tensor.type == "INT4" for tensor in op.given_inputs):
        return None
    if op.kind in ("ADD", "AVERAGE_POOL_2D", "MUL"):  # They only read earlier than the reference does.
        return 0
    if op.kind == "MAX_POOL_2D":  # The output pixel holds the maximum so far.
        return output.shape[3]
    if op.kind in ("PAD", "PADV2"):  # Each row moves by one `memcpy`.
        return prod(output.shape[-2:])
    if op.kind == "DEPTHWISE_CONV_2D" and not _becomes_convolution(op):
        return 0 if source.shape[3] <= _MVE_CHANNELS else None
    if op.kind in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        # Only im2col goes pixel by pixel. A matrix product on the input itself goes channel by channel.
        return 0 if _is_ungrouped(op) and not (_is_pointwise(op) or takes_row_kernel(op)) else None
    return None


def takes_row_kernel(op: Operator) -> bool:
    """Whether a convolution runs as `arm_convolve_1_x_n_s8`."""
    source, taps = op.given_inputs[0], window_size(op)
    if not (taps and _is_ungrouped(op) and (op.kind == "CONV_2D" or _becomes_convolution(op))):
        return False
    suits = op.options["DilationWFactor"] == 1 and op.options["StrideW"] * source.shape[3] % 4 == 0
    return suits and source.shape[1] == taps[0] == 1 and not _is_pointwise(op)


def is_unsafe_on_one_row(op: Operator) -> bool:
    """Whether it runs as `arm_convolve_1_x_n_s8`, or MVE sizes its scratch from an unset stride."""
    taps = window_size(op) if op.kind == "DEPTHWISE_CONV_2D" and _becomes_convolution(op) else None
    return takes_row_kernel(op) or bool(taps and op.given_inputs[0].shape[1] == taps[0] == 1)


def misplaces_rows(op: Operator) -> bool:
    """Whether `arm_transpose_conv_s8` adds an op's rows in the wrong places, as it did until 2026-07-14."""
    axes = transposed_slides(op) if op.kind == "TRANSPOSE_CONV" else None
    if not (axes and (source := op.input(2)) and source.type == "INT8"):
        return False
    return not reverses_weights(op, source) and axes[0].padding % axes[0].stride > 0


def reverses_weights(op: Operator, source: ModelTensor) -> bool:
    """Whether a transposed convolution runs as a plain one, over its input with zeros between the pixels."""
    strides = (op.options.get(f"Stride{axis}", 1) for axis in "HW")
    return source.type == "INT8" and max(strides) <= 2 and prod(source.shape[3:]) > 16


def _becomes_convolution(op: Operator) -> bool:
    """Whether an op is a depthwise convolution of one channel, which MVE runs as a plain one."""
    return op.kind == "DEPTHWISE_CONV_2D" and op.given_inputs[0].shape[3] == 1 < op.outputs[0].shape[-1]


def _is_ungrouped(op: Operator) -> bool:
    return op.kind != "CONV_2D" or op.given_inputs[0].shape[3] == op.given_inputs[1].shape[3]


def _is_undilated(op: Operator) -> bool:
    return op.options["DilationHFactor"] == op.options["DilationWFactor"] == 1


def _is_pointwise(op: Operator) -> bool:
    return window_size(op) == (1, 1) and _is_undilated(op) and _is_ungrouped(op)


def _im2col(column: int, kernels: str) -> int:
    return 4 * rounded_up(column, 16 if kernels == MVE else 4)


def _convolution(op: Operator, source: ModelTensor, kernels: str) -> list[int]:
    axes, taps = slides(op), window_size(op)
    if not (axes and taps):
        return []
    column = prod(taps) * source.shape[3]
    if source.type == "INT16":
        return [8 * rounded_up(column, 8) if kernels == MVE else 4 * column]
    if _is_pointwise(op):
        return []
    if kernels == MVE and takes_row_kernel(op) and (padded := _padded_window(source, axes[1], taps[1])):
        return [padded * source.shape[3]]
    return [_im2col(column, kernels)]


def _padded_window(source: ModelTensor, columns: Slide, taps: int) -> int | None:
    """The pixels that MVE copies at either end of a row; `None` if the two ends meet."""
    overhang = (columns.outputs - 1) * columns.stride + taps - source.shape[2]
    odd = overhang % 2 if overhang >= 0 else -(overhang % 2)  # C's remainder keeps the sign.
    left, right = (
        pad and max(1, -(-pad // columns.stride)) for pad in (columns.padding, columns.padding + odd)
    )
    if left + right > columns.outputs:
        return None
    return taps + max(columns.padding, (right if odd else columns.padding) - 1)


def _depthwise(op: Operator, source: ModelTensor, kernels: str) -> list[int]:
    axes, taps = slides(op), window_size(op)
    if not (axes and taps and len(op.outputs[0].shape) == 4) or source.type == "INT16":
        return []
    weights, channels = op.given_inputs[1], op.outputs[0].shape[3]
    if kernels == MVE and weights.type == "INT8" and _becomes_convolution(op):
        # For a single row it may ask for less, by a stride that the runtime leaves uninitialised.
        return [(0 if _is_pointwise(op) else _im2col(prod(taps), kernels)) + weights.elements]
    if source.shape[::3] != (1, channels) or not _is_undilated(op):
        return []
    if kernels == MVE:
        return [4 * _MVE_CHANNELS * prod(taps)]
    direct = kernels == PLAIN or (taps == (3, 3) and max(axis.padding for axis in axes) <= 1)
    return [] if direct and weights.type == "INT8" else [2 * channels * prod(taps)]


def _fully_connected(op: Operator, source: ModelTensor, kernels: str) -> list[int]:
    weights, output = op.input(1), op.outputs[0]
    if not weights or (source.type, weights.type) != ("INT8", "INT8"):
        return []
    sums = 4 * prod(output.shape[-1:])
    if _runs_as_pointwise(op):
        return [2 * sums] if weights.scales <= 1 else []
    return [sums] if kernels == MVE and not kernel_sums(op) else []


def _runs_as_pointwise(op: Operator) -> bool:
    return len(op.outputs[0].shape) > 2 and prod(op.given_inputs[1].shape[-1:]) % 4 == 0


def kernel_sums(op: Operator) -> int:
    """The bytes that MVE keeps in the tail for the sums of an op's weights."""
    source, weights, bias = op.input(0), op.input(1), op.input(2)
    if not (source and weights and op.outputs) or (source.type, weights.type) != ("INT8", "INT8"):
        return 0
    if op.kind == "FULLY_CONNECTED" and not _runs_as_pointwise(op):
        are_constant = weights.constant and (not bias or bias.constant)
        return 4 * prod(op.outputs[0].shape[-1:]) if are_constant else 0
    return 4 * prod(weights.shape[:1]) if op.kind == "SVDF" else 0


def _transpose_conv(op: Operator, source: ModelTensor, kernels: str) -> list[int] | None:
    taps, strides = window_size(op), [op.options.get(f"Stride{axis}", 1) for axis in "HW"]
    if source.type != "INT8" or not taps or len(source.shape) != 4:
        return None
    if reverses_weights(op, source):
        return [_im2col(prod(taps) * source.shape[3], kernels), op.given_inputs[1].elements]
    width = (source.shape[2] - 1) * strides[1] + max(taps[1], strides[0])
    return [4 * width * prod(op.outputs[0].shape[-1:]) * max(taps[0], strides[0])]


def _lstm(op: Operator, source: ModelTensor, kernels: str) -> list[int] | None:
    cell_state = op.input(19)
    return [cell_state.size] * 3 if cell_state and cell_state.type == "INT16" else None


_SCRATCH: dict[str, Callable[[Operator, ModelTensor, str], list[int] | None]] = {
    "AVERAGE_POOL_2D": lambda op, source, kernels: [4 * prod(source.shape[3:])] if kernels == DSP else [],
    "BATCH_MATMUL": lambda op, source, kernels: (
        [4 * prod(op.outputs[0].shape[-1:])] if kernels == MVE and source.type == "INT8" else []
    ),
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _depthwise,
    "FULLY_CONNECTED": _fully_connected,
    "TRANSPOSE_CONV": _transpose_conv,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
}
