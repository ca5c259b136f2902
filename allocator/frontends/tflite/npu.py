"""What the estimate for an Ethos-U must know without Vela: which ops the NPU takes, and what they need."""

from collections.abc import Mapping

from allocator.frontends.tflite.model import Operator, aligned
from allocator.problem.target import Target

_KINDS = (
    "ABS ADD ARG_MAX AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D ELU EXP "
    "EXPAND_DIMS FULLY_CONNECTED GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM "
    "MIRROR_PAD MUL NEG PACK PAD PADV2 PRELU QUANTIZE REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_0_TO_1 "
    "RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RSQRT SLICE SOFTMAX SPLIT "
    "SPLIT_V SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM TANH TILE TRANSPOSE TRANSPOSE_CONV "
    "UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK"
)
"""The ops that `vela --supported-ops-report` lists for the U55 and U65. Vela also limits their shapes."""
_TYPES = ("INT8", "UINT8", "INT16", "INT32")
_WIDE_BYTES = 4


def is_ethos_u(target: Target) -> bool:
    return target.name.startswith("ethos-u")


def may_run(op: Operator) -> bool:
    """Whether the NPU takes such an op. The rest, and all that touch floats, stay on the processor."""
    activations = [tensor for tensor in op.operands if not tensor.constant]
    return op.kind in _KINDS.split() and all(tensor.type in _TYPES for tensor in activations)


def can_stripe(op: Operator) -> bool:
    return may_run(op) and op.kind not in ("SOFTMAX", "TRANSPOSE_CONV")


def workspace_size(op: Operator, given: Mapping[str, int]) -> int:
    """What an op needs on the NPU beside its operands, unless `given` says so. Only SOFTMAX needs any.

    It holds two 32-bit copies of its input and a sum for each vector, partly in its operands' own bytes.
    """
    if (own := given.get(op.name, given.get(op.label))) is not None:
        return aligned(own)
    if op.kind != "SOFTMAX" or not (op.outputs and op.outputs[0].elements):
        return 0
    output = op.outputs[0]
    vectors = output.elements // max(output.shape[-1:], default=1)
    return aligned(_WIDE_BYTES * (2 * output.elements + vectors) - 2 * output.size)
