"""Reads a `.tflite` file through the generated bindings, which check nothing themselves."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from math import prod
from typing import Any, SupportsIndex, TypeAlias

from allocator.base.errors import InputError, MissingExtraError
from allocator.frontends.tflite.model import COMPRESSION_NAME, Model, ModelTensor, Operator, Subgraph

try:
    import tflite
    from flatbuffers import flexbuffers
    from flatbuffers.number_types import Int32Flags

    from allocator.frontends.tflite.compression import compressed_tensors
    from allocator.frontends.tflite.flatbuffer import File
except ImportError:
    raise MissingExtraError("a .tflite model", "tflite") from None

Table: TypeAlias = Any
"""An object of the bindings, which have no type annotations."""

IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3
MOST_ITEMS = 100_000
"""The limit on tensors and operators together, and on each other kind of table."""
MOST_DIMENSIONS = 32

_WINDOW = ("Padding", "StrideH", "StrideW")
_DILATED = (*_WINDOW, "FusedActivationFunction", "DilationHFactor", "DilationWFactor")
_POOL = ("Pool2DOptions", (*_WINDOW, "FusedActivationFunction", "FilterHeight", "FilterWidth"))
_SAMPLING = ("AlignCorners", "HalfPixelCenters")
_CALLERS = {
    "CALL_ONCE": ("CallOnceOptions", ("InitSubgraphIndex",)),
    "IF": ("IfOptions", ("ThenSubgraphIndex", "ElseSubgraphIndex")),
    "WHILE": ("WhileOptions", ("CondSubgraphIndex", "BodySubgraphIndex")),
}
OPTIONS = {
    **_CALLERS,
    "AVERAGE_POOL_2D": _POOL,
    "BATCH_MATMUL": ("BatchMatMulOptions", ("AdjX", "AdjY")),
    "CONCATENATION": ("ConcatenationOptions", ("Axis", "FusedActivationFunction")),
    "CONV_2D": ("Conv2DOptions", (*_DILATED, "QuantizedBiasType")),
    "DEPTHWISE_CONV_2D": ("DepthwiseConv2DOptions", (*_DILATED, "DepthMultiplier")),
    "GATHER": ("GatherOptions", ("Axis", "BatchDims")),
    "L2_POOL_2D": _POOL,
    "MAX_POOL_2D": _POOL,
    "PACK": ("PackOptions", ("Axis",)),
    "RESIZE_BILINEAR": ("ResizeBilinearOptions", _SAMPLING),
    "RESIZE_NEAREST_NEIGHBOR": ("ResizeNearestNeighborOptions", _SAMPLING),
    "STRIDED_SLICE": ("StridedSliceOptions", ("BeginMask", "EllipsisMask", "NewAxisMask", "ShrinkAxisMask")),
    "TRANSPOSE_CONV": ("TransposeConvOptions", _WINDOW),
    "UNPACK": ("UnpackOptions", ("Axis",)),
    "VAR_HANDLE": ("VarHandleOptions", ()),
}
"""For each op, the type of its options and those of them that are read: all, if a loop may change any."""
_CUSTOM_OPTIONS = {
    "TFLite_Detection_PostProcess": ("max_detections", "num_classes"),
    "SignalDelay": ("delay_length",),
}

# Positions in a vtable, of fields that the bindings lack or misread.
_BUFFER_DATA = 4
_BUILTIN_CODE = 10
_EXTERNAL_BUFFER = 24


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


BUILTINS = _names(tflite.BuiltinOperator)
_TYPES = _names(tflite.TensorType)


def read_model(data: bytes) -> Model:
    if data[4:8] != IDENTIFIER:
        cause = "it lacks the identifier TFL3" if data else "it is empty"
        raise InputError(f"it is not a TFLite model: {cause}; export one with the LiteRT converter")
    with _reading(None):
        return _Reader(data).model()


def _corrupt(cause: str, place: str | None = None) -> InputError:
    return InputError(f"{cause}: the file is truncated or corrupt; copy or export it again", place)


@contextmanager
def _reading(place: str | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error.within(place) from None
    except (struct.error, ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
        raise _corrupt("it cannot be read", place) from None


class _Bounded(bytes):
    """Bytes that refuse a slice past their end, which the bindings would cut short in silence."""

    def __getitem__(self, key: SupportsIndex | slice) -> Any:
        if isinstance(key, slice) and key.stop >= len(self):
            raise IndexError(key)
        return super().__getitem__(key)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.root = tflite.Model.GetRootAs(_Bounded(data), 0)
        self.file_size = len(data)
        # Tables may share their parts, so a small file could otherwise unfold without limit.
        self.bytes_left = 4 * len(data) + 2**16
        self.items_left = MOST_ITEMS
        self.outside_data = self.hidden_calls = False

    def model(self) -> Model:
        root = self.root
        if root.Version() != SCHEMA_VERSION:
            raise InputError(f"its schema version is {root.Version()}, not {SCHEMA_VERSION}; export it again")
        self.buffers = [self.buffer(table) for table in self.tables(root.Buffers, root.BuffersLength())]
        self.codes = [self.code(t) for t in self.tables(root.OperatorCodes, root.OperatorCodesLength())]
        entries = list(self.tables(root.Metadata, root.MetadataLength()))
        if any(entry.Buffer() >= len(self.buffers) for entry in entries):
            raise _corrupt("an entry names a buffer that does not exist", "metadata")
        metadata = {self.text(entry.Name()): self.buffers[entry.Buffer()][1] for entry in entries}
        compression = File(bytearray(metadata.get(COMPRESSION_NAME, b"")))
        subgraphs = []
        for index, table in enumerate(self.tables(root.Subgraphs, root.SubgraphsLength())):
            with _reading(f"subgraph {index}"):
                compressed = compressed_tensors(compression, index)
                self.spend(4 * len(compressed))
                subgraphs.append(self.subgraph(table, f"{index}." if index else "", set(compressed)))
        if not subgraphs:
            raise _corrupt("it has no subgraph")
        self.text(root.Description())
        for signature in self.tables(root.SignatureDefs, root.SignatureDefsLength()):
            self.signature(signature)
        return Model(
            subgraphs=tuple(subgraphs),
            metadata=metadata,
            outside_data=self.outside_data,
            hidden_calls=self.hidden_calls,
        )

    def spend(self, size: int) -> None:
        self.bytes_left -= size
        if self.bytes_left < 0:
            raise _corrupt("its parts add up to far more than its size")

    def tables(self, table_at: Callable[[int], Table], count: int) -> Iterator[Table]:
        self.spend(4 * count)
        if count > MOST_ITEMS:
            raise _corrupt(f"it has a list of {count:,} tables, and the limit is {MOST_ITEMS:,}")
        return map(table_at, range(count))

    def text(self, raw: bytes | None) -> str:
        self.spend(len(raw or b""))
        return (raw or b"").decode(errors="replace")

    def numbers(self, as_array: Callable[[], Any], count: int) -> tuple[int, ...]:
        self.spend(4 * count)
        return tuple(as_array().tolist()) if count else ()

    def signature(self, table: Table) -> None:
        """Reads a signature, only to find damage."""
        self.text(table.SignatureKey())
        for side, count in ((table.Inputs, table.InputsLength()), (table.Outputs, table.OutputsLength())):
            for entry in self.tables(side, count):
                self.text(entry.Name())

    def buffer(self, table: Table) -> tuple[int, bytes | memoryview, int]:
        """A buffer's size and, if it lies in the flatbuffer, its data and their position."""
        if table.Offset() > 1:
            if table.Offset() + table.Size() > self.file_size:
                raise _corrupt("a buffer lies beyond the end")
            self.outside_data = True
            return table.Size(), b"", 0
        size, data = table.DataLength(), table.DataAsNumpy()
        if not size:
            return 0, b"", 0
        return size, memoryview(data), table._tab.Vector(table._tab.Offset(_BUFFER_DATA))

    def code(self, table: Table) -> tuple[str, str]:
        table.Version()  # Read only to find damage: it is often the last word of the file.
        # The runtime takes the larger of the two fields; `BuiltinCode` prefers the deprecated one.
        current = table._tab.GetSlot(_BUILTIN_CODE, 0, Int32Flags)
        number = max(table.DeprecatedBuiltinCode(), current)
        kind = BUILTINS.get(number, f"BUILTIN_{number}")
        self.hidden_calls |= kind in _CALLERS and current != number
        return kind, self.text(table.CustomCode()) if kind == "CUSTOM" else ""

    def subgraph(self, table: Table, prefix: str, compressed: set[int]) -> Subgraph:
        name = self.text(table.Name())
        stored_tensors = self.tables(table.Tensors, table.TensorsLength())
        stored_operators = self.tables(table.Operators, table.OperatorsLength())
        self.items_left -= table.TensorsLength() + table.OperatorsLength()
        if self.items_left < 0:
            raise InputError(f"the model has more than {MOST_ITEMS:,} tensors and operators, the limit")
        tensors, operators = [], []
        for index, stored in enumerate(stored_tensors):
            with _reading(f"tensor {index}"):
                tensors.append(self.tensor(stored, index, compressed=index in compressed))
        for index, stored in enumerate(stored_operators):
            with _reading(f"operator {index}"):
                operators.append(self.operator(stored, tensors, prefix, index))
        inputs = self.numbers(table.InputsAsNumpy, table.InputsLength())
        outputs = self.numbers(table.OutputsAsNumpy, table.OutputsLength())
        return Subgraph(
            tensors=tuple(tensors),
            inputs=tuple(_tensor_at(tensors, index) for index in inputs),
            outputs=tuple(_tensor_at(tensors, index) for index in outputs),
            operators=tuple(operators),
            name=name,
        )

    def tensor(self, table: Table, index: int, *, compressed: bool) -> ModelTensor:
        if table.ShapeLength() > MOST_DIMENSIONS:
            raise _corrupt(f"it has {table.ShapeLength():,} dimensions")
        if table.Buffer() >= len(self.buffers):
            raise _corrupt(f"its buffer {table.Buffer()} does not exist")
        scales, scale, zero_point = 0, 0.0, 0
        if quantisation := table.Quantization():
            each_scale, each_zero_point = quantisation.ScaleAsNumpy(), quantisation.ZeroPointAsNumpy()
            if scales := quantisation.ZeroPointLength() and quantisation.ScaleLength():
                scale, zero_point = float(each_scale[0]), int(each_zero_point[0])
        if table._tab.GetSlot(_EXTERNAL_BUFFER, 0, Int32Flags):
            raise InputError("its data is in another file; export the model with its weights inside")
        type_name = _TYPES.get(table.Type(), f"TYPE_{table.Type()}")
        stored, data, position = self.buffers[table.Buffer()]
        return ModelTensor(
            index=index,
            name=self.text(table.Name()),
            type=type_name,
            shape=self.numbers(table.ShapeAsNumpy, table.ShapeLength()),
            variable=table.IsVariable(),
            stored=stored,
            data=data,
            position=position,
            compressed=compressed,
            scales=scales,
            scale=scale,
            zero_point=zero_point,
            origin=index,
        )

    def operator(self, table: Table, tensors: list[ModelTensor], prefix: str, position: int) -> Operator:
        if table.OpcodeIndex() >= len(self.codes):
            raise _corrupt(f"its operator code {table.OpcodeIndex()} does not exist")
        kind, custom_code = self.codes[table.OpcodeIndex()]
        self.spend(len(custom_code))
        self.outside_data |= table.LargeCustomOptionsOffset() > 1
        options = self.custom_options(table, custom_code) if custom_code else _builtin_options(table, kind)
        calls = tuple(options.values()) if kind in _CALLERS else ()
        if kind in _CALLERS and not (calls and all(0 <= c < self.root.SubgraphsLength() for c in calls)):
            raise _corrupt(f"this {kind} calls a subgraph that does not exist")
        inputs = self.numbers(table.InputsAsNumpy, table.InputsLength())
        outputs = self.numbers(table.OutputsAsNumpy, table.OutputsLength())
        intermediates = self.numbers(table.IntermediatesAsNumpy, table.IntermediatesLength())
        if kind == "RESHAPE" and inputs and outputs:
            source, output = (_tensor_at(tensors, side[0]) for side in (inputs, outputs))
            options = {"Stretches": 1} if -1 in output.shape else {}
            tensors[output.index] = _reshaped(output, source.elements)
        return Operator(
            kind=kind,
            custom_code=custom_code,
            name=f"{custom_code or kind}#{prefix}{position}",
            origin=position,
            inputs=tuple(None if index == -1 else _tensor_at(tensors, index) for index in inputs),
            outputs=tuple(_tensor_at(tensors, index) for index in outputs),
            intermediates=tuple(_tensor_at(tensors, index) for index in intermediates),
            options=options,
            has_custom_options=not table.CustomOptionsIsNone(),
            calls=calls,
        )

    def custom_options(self, table: Table, custom_code: str) -> dict[str, int]:
        stored = table.CustomOptionsAsNumpy()
        if custom_code not in _CUSTOM_OPTIONS or not table.CustomOptionsLength():
            return {}
        self.spend(len(stored))
        entries = flexbuffers.GetRoot(stored.tobytes()).AsMap
        values = {key: entries[key] for key in _CUSTOM_OPTIONS[custom_code]}
        return {key: value.AsInt for key, value in values.items() if value.IsNumeric}


def _builtin_options(table: Table, kind: str) -> dict[str, int]:
    if kind not in OPTIONS:
        return {}
    name, keys = OPTIONS[kind]
    stored = table.BuiltinOptions()
    if stored is None or table.BuiltinOptionsType() != getattr(tflite.BuiltinOptions, name):
        return {}
    options = getattr(tflite, name)()
    options.Init(stored.Bytes, stored.Pos)
    if kind == "VAR_HANDLE":  # Handles with equal names have the same variable.
        names = sha256(repr((options.Container(), options.SharedName())).encode())
        return {"Variable": int.from_bytes(names.digest()[:8])}
    return {key: int(getattr(options, key)()) for key in keys}


def _reshaped(output: ModelTensor, elements: int) -> ModelTensor:
    """A RESHAPE's output as its kernel has it: a length of -1 is worked out, and `[0]` is a scalar."""
    if output.shape == (0,) and elements == 1:
        return replace(output, shape=())
    if output.shape.count(-1) == 1 and (others := -prod(output.shape)) > 0 and elements % others == 0:
        return replace(output, shape=tuple(elements // others if n == -1 else n for n in output.shape))
    return output


def _tensor_at(tensors: list[ModelTensor], index: int) -> ModelTensor:
    if not 0 <= index < len(tensors):
        raise _corrupt(f"it names tensor {index}, of {len(tensors)}")
    return tensors[index]
