"""What TFLite Micro 90b983c refuses to run, in any arena, as far as a model's file shows it."""

from collections.abc import Collection

from allocator.frontends.tflite.model import ELEMENT_BYTES, Model, Operator
from allocator.frontends.tflite.op_memory import by_name, is_known

_TYPES = by_name(
    {
        "CEIL COS EXP FLOOR FLOOR_DIV FLOOR_MOD L2_POOL_2D LOG NEG ROUND SIN SQRT SQUARE": "FLOAT32",
        """ADD_N ARG_MAX ARG_MIN BATCH_TO_SPACE_ND CUMSUM DEPTH_TO_SPACE ELU GATHER GATHER_ND HARD_SWISH
        L2_NORMALIZATION LOG_SOFTMAX MIRROR_PAD REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR SPACE_TO_BATCH_ND
        SPACE_TO_DEPTH SVDF""": "FLOAT32 INT8",
        """ABS AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D EXPAND_DIMS FULLY_CONNECTED LEAKY_RELU
        LOGISTIC MAX_POOL_2D MEAN PRELU RELU RELU6 RESIZE_NEAREST_NEIGHBOR RSQRT SELECT_V2 SOFTMAX SUM TANH
        TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM""": "FLOAT32 INT8 INT16",
        """ADD DYNAMIC_UPDATE_SLICE MUL PAD PADV2 SPLIT SPLIT_V SQUARED_DIFFERENCE SUB
        UNPACK""": "FLOAT32 INT8 INT16 INT32",
        "GREATER MAXIMUM MINIMUM PACK": "FLOAT32 INT8 INT16 INT32 INT64",
        "GREATER_EQUAL LESS LESS_EQUAL ZEROS_LIKE": "FLOAT32 INT8 INT32 INT64",
        "EQUAL NOT_EQUAL": "FLOAT32 INT8 INT32 INT64 BOOL",
        "SLICE STRIDED_SLICE": "FLOAT32 INT8 INT16 INT32 BOOL",
        "CAST": "FLOAT32 INT8 INT16 INT32 UINT32 BOOL",
        "CONCATENATION": "FLOAT32 INT8 INT16 INT32 INT64 BOOL",
        "DEQUANTIZE": "INT8 INT16 UINT8",
        "DIV": "FLOAT32 INT8 INT32",
        "QUANTIZE": "FLOAT32 INT8 INT16 INT32 UINT8",
        "REVERSE_V2": "FLOAT32 INT8 INT16 INT32 INT64 UINT8 BOOL",
    }
)
"""The types of data that a kernel takes. Other kernels take any, or have only one use."""
_DATA_INPUT = {"SELECT_V2": 1, "SPLIT": 1, "TRANSPOSE_CONV": 2}
"""The position of that data, where it is not the first input."""
_WEIGHTED = (
    *("BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "SVDF", "TRANSPOSE_CONV"),
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
)
_CONSTANT_INPUTS = by_name(
    {
        "FILL SPLIT": (0,),
        "BROADCAST_TO EXPAND_DIMS PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE": (1,),
        "SPLIT_V": (2,),
        "STRIDED_SLICE": (1, 2, 3),
    }
)
_MOST_AXES = {"BROADCAST_TO": 5, "PAD": 5, "PADV2": 5, "STRIDED_SLICE": 4, "TRANSPOSE": 5}
_MOST_CONCATENATED = 10
_LSTM_INPUTS = {*range(9), *range(12, 16), 18, 19}
"""The inputs of an LSTM with all four gates, and no peephole, projection or normalisation."""


def missing_kernels(model: Model, own_kernels: Collection[str]) -> dict[str, list[str]]:
    """The names of the ops that have no kernel, by what they need. The user supplies `own_kernels`."""
    missing: dict[str, list[str]] = {}
    for op in model.operators:
        if op.label not in own_kernels and op.name not in own_kernels and (need := _unmet_need(op)):
            missing.setdefault(need, []).append(op.name)
    return missing


def why_it_cannot_start(model: Model) -> str | None:
    """What the interpreter itself refuses, whatever its kernels."""
    for op in model.operators:
        if any(tensor.size for tensor in op.intermediates):
            return f"op {op.name!r} has intermediate tensors that are not empty"
        if op.has_custom_options and op.kind != "CUSTOM":
            return f"op {op.name!r} is a builtin with custom options"
    for tensor in (tensor for subgraph in model.subgraphs for tensor in subgraph.tensors):
        if tensor.type not in ELEMENT_BYTES:
            return f"tensor {tensor.name[:80]!r} has the type {tensor.type}"
    return None


def _unmet_need(op: Operator) -> str | None:
    if not is_known(op):
        return f"the custom op {op.label!r}" if op.kind == "CUSTOM" else op.kind
    variant = _unsupported_types(op) or _unsupported_operands(op)
    return variant and f"{op.kind} {variant}"


def _unsupported_types(op: Operator) -> str | None:
    data, weights = op.input(_DATA_INPUT.get(op.kind, 0)), op.input(1)
    if not data or op.kind not in _TYPES:
        return None
    if data.type not in _TYPES[op.kind].split():
        return f"on {data.type}"
    if op.kind in _WEIGHTED and weights and (data.type == "FLOAT32") != (weights.type == "FLOAT32"):
        return f"on {data.type} with {weights.type} weights"
    return None


def _unsupported_operands(op: Operator) -> str | None:
    source = op.input(0)
    if not (source and op.outputs):
        return None
    for position in _CONSTANT_INPUTS.get(op.kind, ()):
        if (tensor := op.input(position)) and not tensor.constant:
            return f"whose input {position} is not a constant"
    if op.kind in _MOST_AXES and len(op.outputs[0].shape) > _MOST_AXES[op.kind]:
        return f"of more than {_MOST_AXES[op.kind]} axes"
    if op.kind == "RESHAPE" and source.elements != op.outputs[0].elements:
        return "to another number of elements"
    if op.kind == "CONCATENATION":
        return _unsupported_concatenation(op)
    if op.kind == "UNIDIRECTIONAL_SEQUENCE_LSTM":
        given = {position for position, tensor in enumerate(op.inputs) if tensor}
        if given != _LSTM_INPUTS:
            return "with coupled gates, peepholes, a projection or normalisation"
    return None


def _unsupported_concatenation(op: Operator) -> str | None:
    output = op.outputs[0]
    if len(op.inputs) > _MOST_CONCATENATED:
        return f"of more than {_MOST_CONCATENATED} inputs"
    if op.options.get("FusedActivationFunction"):
        return "with an activation"
    rescales = any((t.scale, t.zero_point) != (output.scale, output.zero_point) for t in op.given_inputs)
    return "that rescales its inputs" if output.type == "INT8" and rescales else None
