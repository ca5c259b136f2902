"""One well-formed op of each kind whose kernel depends on its type, for any type."""

SHAPE = [1, 4, 4, 4]
_ROWS = [[0, 0], [1, 1], [0, 0], [0, 0]]
_OUTPUT_QUANTISATION = {
    ("L2_NORMALIZATION", "INT8"): {"scale": 2**-7},
    ("LOGISTIC", "INT8"): {"scale": 2**-8, "zero": -128},
    ("LOG_SOFTMAX", "INT8"): {"scale": 2**-4, "zero": 127},
    ("SOFTMAX", "INT8"): {"scale": 2**-8, "zero": -128},
    **{(kind, "INT16"): {"scale": 2**-15} for kind in ("LOGISTIC", "SOFTMAX", "TANH")},
}


def _op(*rest, to=SHAPE, result=None, first=(), options=None, **values):
    """`first` and `rest` are the operands around the input: integers, or `None` for more data."""

    def add(net, kind, type):
        def operand(each):
            return (
                net.constant(net.random.integers(1, 2, SHAPE), type) if each is None else net.constant(each)
            )

        inputs = [*map(operand, first), operand(None), *map(operand, rest)]
        y = net.tensor(to, result or type, **_OUTPUT_QUANTISATION.get((kind, type), {}))
        return net.op(kind, inputs, [y], options, **values)

    return add


def _weighted(shape, options, **values):
    def add(net, kind, type):
        quantised = type in ("INT8", "INT16")
        weights = net.constant(net.random.integers(1, 2, shape), "INT8" if quantised else type)
        inputs = [net.input(SHAPE, type), weights]
        if kind == "TRANSPOSE_CONV":
            inputs = [net.constant(SHAPE), *reversed(inputs)]
        if type != "INT16" or kind != "FULLY_CONNECTED":
            bias = {"INT8": "INT32", "INT16": "INT64"}.get(type, type)
            scale = {"INT8": 2**-12, "INT16": 2**-20}.get(type)
            inputs.append(net.constant([0] * 4, bias, scale=scale))
        y = net.tensor([16, 4] if kind == "FULLY_CONNECTED" else SHAPE, type)
        return net.op(kind, inputs, [y], options, **values)

    return add


def _prelu(net, kind, type):
    slopes = net.constant([1] * 4, "INT8" if type == "INT16" else type)
    return net.op(kind, [net.input(SHAPE, type), slopes], [net.tensor(SHAPE, type)])


def _select(net, kind, type):
    inputs = [net.input(SHAPE, each) for each in ("BOOL", type, type)]
    return net.op(kind, inputs, [net.tensor(SHAPE, type)])


_STRIDES = {"strideH": 1, "strideW": 1}
_GROUPS = {
    """ABS CAST CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGISTIC LOG_SOFTMAX NEG RELU RELU6 ROUND RSQRT SIN SQRT
    SQUARE TANH ZEROS_LIKE""": _op(),
    "ADD_N FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SQUARED_DIFFERENCE": _op(None),
    "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL": _op(None, result="BOOL"),
    "ADD": _op(None, options="Add"),
    "DIV": _op(None, options="Div"),
    "MUL": _op(None, options="Mul"),
    "SUB": _op(None, options="Sub"),
    "ARG_MAX ARG_MIN": _op([3], to=SHAPE[:3], result="INT32"),
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": _op(
        options="Pool2D", filterHeight=1, filterWidth=1, **_STRIDES
    ),
    "BATCH_MATMUL": _op(None, options="BatchMatMul"),
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": _op([1, 1], [[0, 0], [0, 0]]),
    "CONCATENATION": _op(None, to=[2, 4, 4, 4], options="Concatenation"),
    "CONV_2D": _weighted([4, 1, 1, 4], "Conv2D", **_STRIDES),
    "CUMSUM": _op(1, options="Cumsum"),
    "DEPTHWISE_CONV_2D": _weighted([1, 1, 1, 4], "DepthwiseConv2D", depthMultiplier=1, **_STRIDES),
    "DEPTH_TO_SPACE": _op(options="DepthToSpace", blockSize=1),
    "DEQUANTIZE": _op(result="FLOAT32"),
    "DYNAMIC_UPDATE_SLICE": _op(None, [0] * 4),
    "EXPAND_DIMS": _op([0], to=[1, *SHAPE]),
    "FULLY_CONNECTED": _weighted([4, 4], "FullyConnected"),
    "GATHER": _op([0], options="Gather"),
    "GATHER_ND": _op([[0]]),
    "L2_NORMALIZATION": _op(options="L2Norm"),
    "LEAKY_RELU": _op(options="LeakyRelu", alpha=0.5),
    "MEAN REDUCE_MAX REDUCE_MIN SUM": _op([1, 2], to=[1, 4], options="Reducer"),
    "MIRROR_PAD": _op(_ROWS, to=[1, 6, 4, 4], options="MirrorPad"),
    "PACK": _op(None, to=[2, *SHAPE], options="Pack", valuesCount=2),
    "PAD PADV2": _op(_ROWS, to=[1, 6, 4, 4]),
    "PRELU": _prelu,
    "QUANTIZE": _op(result="INT8"),
    "RESIZE_BILINEAR": _op([4, 4], options="ResizeBilinear"),
    "RESIZE_NEAREST_NEIGHBOR": _op([4, 4], options="ResizeNearestNeighbor"),
    "REVERSE_V2": _op([1]),
    "SELECT_V2": _select,
    "SLICE": _op([0] * 4, SHAPE),
    "SOFTMAX": _op(options="Softmax", beta=1.0),
    "SPACE_TO_DEPTH": _op(options="SpaceToDepth", blockSize=1),
    "SPLIT": _op(first=[0], options="Split", numSplits=1),
    "SPLIT_V": _op([1], 0, options="SplitV", numSplits=1),
    "STRIDED_SLICE": _op([0] * 4, SHAPE, [1] * 4, options="StridedSlice"),
    "TRANSPOSE": _op([0, 1, 2, 3]),
    "TRANSPOSE_CONV": _weighted([4, 1, 1, 4], "TransposeConv", **_STRIDES),
    "UNPACK": _op(to=SHAPE[1:], options="Unpack", num=1),
}
TYPED_OPS = {kind: add for kinds, add in _GROUPS.items() for kind in kinds.split()}
"""Each takes a net, the kind and a type, and returns the op's output."""
