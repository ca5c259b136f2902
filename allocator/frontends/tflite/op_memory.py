"""What each of TFLite Micro's kernels keeps in the arena's tail.

The sizes are those of TFLite Micro 90b983c. Those for 32 bits have enums of four bytes, so they also cover
compilers that make enums shorter.
"""

from collections.abc import Callable, Iterable, Mapping
from math import prod
from typing import TypeAlias, TypeVar

from allocator.base.rounding import rounded_up
from allocator.frontends.tflite import cmsis_nn
from allocator.frontends.tflite.model import REDUCTIONS, ModelTensor, Operator, aligned
from allocator.frontends.tflite.options import Build

_Value = TypeVar("_Value")
_Rule: TypeAlias = Callable[[Operator, ModelTensor, ModelTensor, Build], Iterable[int]]
"""The sizes that a kernel allocates for an op, its first input and its first output."""

_INT = 4
_UNKNOWN_OP = 1024
"""The bytes allowed for an unknown op: about what the largest known kernel, LSTM, takes."""
_SOFTMAX_TABLE = 2 * 513
_QUANTISED = ("INT8", "INT16")


def by_name(groups: Mapping[str, _Value]) -> dict[str, _Value]:
    """A table of ops, from one whose keys each list several."""
    return {name: value for names, value in groups.items() for name in names.split()}


_OPTIONS = by_name(
    {
        "ARG_MAX ARG_MIN BATCH_MATMUL CALL_ONCE CUMSUM DEPTH_TO_SPACE DIV L2_NORMALIZATION LEAKY_RELU": 4,
        "MIRROR_PAD MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SHAPE SOFTMAX SPACE_TO_DEPTH SPLIT": 4,
        "SPLIT_V " + " ".join(REDUCTIONS): 4,
        "ADD CAST CONCATENATION GATHER IF PACK SUB UNPACK WHILE": 8,
        "SVDF": 12,
        "FULLY_CONNECTED UNIDIRECTIONAL_SEQUENCE_LSTM": 16,
        "TRANSPOSE_CONV VAR_HANDLE": 20,
        "STRIDED_SLICE": 24,
        "CONV_2D DEPTHWISE_CONV_2D": 28,
        "RESHAPE SQUEEZE": 36,
        "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": 40,
    }
)
"""The bytes of each op's parsed options, with any padding. They lie side by side."""

_STATE = by_name(
    {
        """ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE BATCH_TO_SPACE_ND BROADCAST_ARGS BROADCAST_TO CAST CEIL COS
        CUMSUM DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD GATHER
        GATHER_ND L2_POOL_2D LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOG_SOFTMAX MAXIMUM MINIMUM NEG PACK
        READ_VARIABLE RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND SHAPE SIN SLICE
        SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE SQUEEZE TFLM_DECODE TRANSPOSE UNPACK ZEROS_LIKE
        SignalFftAutoScale SignalFilterBankSquareRoot STREAM_INPUT""": (0, 0),
        """CALL_ONCE CIRCULAR_BUFFER EMBEDDING_LOOKUP IF L2_NORMALIZATION LOGISTIC RELU6 SELECT_V2
        SPACE_TO_BATCH_ND TANH VAR_HANDLE WHILE SignalEnergy SignalFilterBankLog SignalPCAN SignalWindow
        ethos-u""": (16, 16),
        "BATCH_MATMUL": (16, 32),
        """ABS AVERAGE_POOL_2D DEQUANTIZE DIV EQUAL GREATER GREATER_EQUAL HARD_SWISH LEAKY_RELU LESS
        LESS_EQUAL MAX_POOL_2D MIRROR_PAD NOT_EQUAL PRELU QUANTIZE RELU RSQRT SignalDelay
        SignalOverlapAdd""": (32, 32),
        "CONCATENATION SignalFramer": (32, 48),
        "MUL SVDF SignalIrfft SignalRfft " + " ".join(REDUCTIONS): (48, 48),
        "FULLY_CONNECTED SignalFilterBank SignalFilterBankSpectralSubtraction SignalStacker": (48, 64),
        "ADD PAD PADV2 SUB": (64, 64),
        "CONV_2D DEPTHWISE_CONV_2D SOFTMAX": (64, 80),
        "TRANSPOSE_CONV": (80, 80),
        "STRIDED_SLICE": (96, 96),
        "SQUARED_DIFFERENCE TFLite_Detection_PostProcess": (112, 112),
        "ELU": (256, 256),
        "UNIDIRECTIONAL_SEQUENCE_LSTM": (688, 688),
    }
)
"""The bytes of each kernel's own structure, aligned, with pointers of 4 bytes and of 8."""

_CMSIS_NN_STATE = _STATE | {
    "AVERAGE_POOL_2D": (48, 48),
    "BATCH_MATMUL": (48, 64),
    "FULLY_CONNECTED": (80, 96),
    "MAX_POOL_2D": (48, 48),
    "SOFTMAX": (64, 96),
    "TRANSPOSE_CONV": (80, 96),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (912, 1008),
}

_MORE_FOR_COMPRESSION = {
    "ASSIGN_VARIABLE": (16, 16),
    "CONCATENATION": (32, 32),
    "FULLY_CONNECTED": (16, 16),
    "TRANSPOSE_CONV": (0, 16),
}
"""What a kernel's structure grows by, to hold the indices of the scratch into which it expands operands."""
_MORE_IN_PACKAGE = {"FULLY_CONNECTED": 20}
"""What the `tflite-micro` package keeps beyond that."""


def is_known(op: Operator) -> bool:
    """Whether TFLite Micro has a kernel for ops of its type."""
    return op.label in _STATE


def kernel_bytes(op: Operator, build: Build) -> int:
    """The bytes that an op's kernel keeps. All but options are aligned singly, so order does not matter."""
    label = op.label
    state = (_CMSIS_NN_STATE if build.kernels in cmsis_nn.VARIANTS else _STATE).get(label)
    if state is None:
        return _UNKNOWN_OP
    size = _OPTIONS.get(label, 0) + state[build.pointer > 4]
    if build.compression:
        size += _MORE_FOR_COMPRESSION.get(label, (0, 0))[build.pointer > 4]
    if build.recording:
        size += _MORE_IN_PACKAGE.get(label, 0)
    if build.kernels == cmsis_nn.MVE:
        size += aligned(cmsis_nn.kernel_sums(op))
    rule, source = _ARRAYS.get(label), op.input(0)
    if rule and source and op.outputs:
        size += sum(map(aligned, rule(op, source, op.outputs[0], build)))
    return size


def _shape(tensor: ModelTensor) -> int:
    return _INT * (1 + len(tensor.shape))


def _convolution(op: Operator, source: ModelTensor, output: ModelTensor, build: Build) -> list[int]:
    """A multiplier and a shift for each channel, which most kernels allocate even for floats."""
    if build.kernels in cmsis_nn.VARIANTS and op.kind != "TRANSPOSE_CONV" and source.type == "FLOAT32":
        return []
    return [_INT * prod(output.shape[-1:])] * 2


def _fully_connected(op: Operator, source: ModelTensor, output: ModelTensor, build: Build) -> list[int]:
    weights = op.input(1)
    return [_INT * weights.scales] * 2 if weights and weights.scales > 1 else []


def _batch_matmul(op: Operator, source: ModelTensor, output: ModelTensor, build: Build) -> list[int]:
    """A batched product's arrays, with transposed copies of its operands, even of activations."""
    sizes = [_shape(output), 0 if source.type == "FLOAT32" else 28]
    for operand, transposed in ((source, op.options.get("AdjX")), (op.input(1), not op.options.get("AdjY"))):
        if operand and transposed:
            sizes += [3 * build.pointer, _shape(operand), operand.size]
    return sizes


def _lstm(op: Operator, source: ModelTensor, output: ModelTensor, build: Build) -> list[int]:
    """A bias for each of an LSTM's eight matrices, into which CMSIS-NN folds the zero points."""
    if build.kernels not in cmsis_nn.VARIANTS or source.type not in _QUANTISED:
        return []
    return [_INT * source.element_bytes * prod(output.shape[-1:])] * 8


def _reshape(op: Operator, source: ModelTensor, output: ModelTensor, build: Build) -> list[int]:
    """A copy of a RESHAPE's shape, if it must fill in a length of -1."""
    return [_shape(output)] * op.options.get("Stretches", 0)


def _decode(op: Operator, source: ModelTensor, output: ModelTensor, build: Build) -> list[int]:
    """For each output, the largest of the decoders, and the zero points that it may keep."""
    return [build.pointer * len(op.outputs), *(80 + each.scales for each in op.outputs)]


def _fft(op: Operator, source: ModelTensor, output: ModelTensor, build: Build) -> list[int]:
    """KISS FFT's factors, twiddles and work area."""
    length = prod(output.shape[-1:]) - (2 if op.label == "SignalRfft" else 0)
    return [264 + 3 * build.pointer + 5 * length * output.element_bytes // 2]


def _ring(samples: int, build: Build) -> int:
    """The bytes of a ring buffer of the signal library, which holds each 16-bit sample twice."""
    return aligned(8 + 4 * build.pointer + 4 * samples)


def _ring_per_row(source: ModelTensor, samples: int, build: Build) -> list[int]:
    rows = prod(source.shape[:-1])
    return [rows * build.pointer, rows * build.pointer, rows * _ring(samples, build)]


def _delay(op: Operator, source: ModelTensor, output: ModelTensor, build: Build) -> list[int]:
    return _ring_per_row(source, prod(source.shape[-1:]) + op.options.get("delay_length", 0), build)


def _framer(op: Operator, source: ModelTensor, output: ModelTensor, build: Build) -> list[int]:
    frames, length = prod(output.shape[-2:-1]), prod(output.shape[-1:])
    step = max(1, prod(source.shape[-1:]) // max(1, frames))
    return _ring_per_row(source, rounded_up(length, step), build)


def _overlap_add(op: Operator, source: ModelTensor, output: ModelTensor, build: Build) -> list[int]:
    rows = prod(source.shape[:-2])
    return [rows * build.pointer, rows * aligned(prod(source.shape[-1:]) * source.element_bytes)]


_ARRAYS: dict[str, _Rule] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"), _convolution),
    **dict.fromkeys(
        ("DEPTH_TO_SPACE", "EMBEDDING_LOOKUP", "GATHER", "GATHER_ND", "L2_POOL_2D", "SPACE_TO_DEPTH"),
        lambda op, source, output, build: [_shape(output)],
    ),
    **dict.fromkeys(
        ("ADD_N", "CUMSUM", "LOG_SOFTMAX"),
        lambda op, source, output, build: [40] if source.type in _QUANTISED else [],
    ),
    "BATCH_MATMUL": _batch_matmul,
    "FULLY_CONNECTED": _fully_connected,
    "RESHAPE": _reshape,
    "SOFTMAX": lambda op, source, output, build: [_SOFTMAX_TABLE] * 2 if source.type == "INT16" else [],
    "TFLM_DECODE": _decode,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "SignalDelay": _delay,
    "SignalFilterBank": lambda op, source, output, build: [8 * (output.elements + 1)],
    "SignalFilterBankSpectralSubtraction": lambda op, source, output, build: [_INT * output.elements],
    "SignalFramer": _framer,
    "SignalIrfft": _fft,
    "SignalOverlapAdd": _overlap_add,
    "SignalRfft": _fft,
    "SignalStacker": lambda op, source, output, build: [_ring(output.elements, build)],
}
"""What a kernel allocates beside its own structure."""
