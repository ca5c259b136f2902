"""Works out the size of every value in an ONNX graph, and which values are constant.

Inference runs one node at a time. When it falls short, the small constants met so far are
computed and it runs again, which resolves the shape arithmetic that exporters leave in a model.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper, numpy_helper
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError, infer_shapes

from allocator.errors import InputError, suggestion
from allocator.formats.onnx.reader import SMALL, bodies, in_order, is_standard, reads

_PACKED_BITS = {
    "INT2": 2,
    "UINT2": 2,
    "INT4": 4,
    "UINT4": 4,
    "FLOAT4E2M1": 4,
    "FLOAT6E2M3": 6,
    "FLOAT6E3M2": 6,
}
_RANDOM_OPS = frozenset(
    {
        "Bernoulli",
        "Dropout",
        "Multinomial",
        "RandomNormal",
        "RandomNormalLike",
        "RandomUniform",
        "RandomUniformLike",
    }
)
_SHAPE_OPS = ("Shape", "Size")


class Value(NamedTuple):
    """A tensor whose type and shape are known."""

    element_type: int
    shape: tuple[int, ...]

    @property
    def bits(self) -> int:
        packed = _PACKED_BITS.get(TensorProto.DataType.Name(self.element_type))
        return packed or 8 * helper.tensor_dtype_to_np_dtype(self.element_type).itemsize

    @property
    def size(self) -> int:
        return -(-prod(self.shape) * self.bits // 8)


class Shapes:
    """Each value of the main graph is in `known`, or has the reason why not in `unknown`."""

    def __init__(self, model: ModelProto, dims: Mapping[str, int]) -> None:
        graph = model.graph
        self.nodes = in_order(graph.node)
        self.known: dict[str, Value] = {}
        self.unknown: dict[str, str] = {}
        self.constants: set[str] = set()
        self._model = model
        self._types: dict[str, TypeProto] = {}
        self._values: dict[str, TensorProto] = {}
        self._put_off: list[NodeProto] = []
        self._declared = {
            value.name: value.type for value in [*graph.value_info, *graph.output, *graph.input]
        }
        self._bind(dims)
        for tensor in graph.initializer:
            self._add_constant(tensor.name, tensor.data_type, tensor.dims)
            if tensor.data_location != TensorProto.EXTERNAL:
                self._values[tensor.name] = tensor
        for sparse in graph.sparse_initializer:
            self._add_constant(sparse.values.name, sparse.values.data_type, sparse.dims)
        for value in graph.input:
            if value.name not in self.constants:
                self._add(value.name, value.type, "the model does not give its shape")
        for node in self.nodes:
            self._add_outputs(node)

    def _bind(self, dims: Mapping[str, int]) -> None:
        symbols = set()
        for name, declared in self._declared.items():
            for axis, dim in enumerate(declared.tensor_type.shape.dim):
                if not dim.HasField("dim_value") or dim.dim_value < 0:
                    # Exporters write "?" for any free dimension, not for one that is shared.
                    symbol = dim.dim_param if dim.dim_param not in ("", "?") else f"{name}:{axis}"
                    symbols.add(symbol)
                    if symbol in dims:
                        dim.dim_value = dims[symbol]
                    else:
                        dim.dim_param = symbol
        for symbol in sorted(dims.keys() - symbols):
            hint = suggestion(symbol, sorted(map(str, symbols)))
            raise InputError(f"the model has no symbolic dimension {symbol!r}{hint}")

    def _add_constant(self, name: str, element_type: int, shape: Sequence[int]) -> None:
        self._add(name, helper.make_tensor_type_proto(element_type, list(shape)), "its shape is damaged")
        self.constants.add(name)

    def _add(self, name: str, found: TypeProto, cause: str) -> None:
        if not isinstance(name, str):  # Protobuf hands over bytes where they are not UTF-8.
            raise InputError(f"the name {name!r} is not text; the file is damaged, so export it again")
        if name in self._types:
            raise InputError("it is defined twice; export the model again", f"tensor {name!r}")
        self._types[name] = found
        if value := _static(found):
            self.known[name] = value
        else:
            self.unknown[name] = _why_unknown(found, self._declared.get(name), cause)

    def _add_outputs(self, node: NodeProto) -> None:
        inputs, outputs = reads(node), [name for name in node.output if name]
        for name in inputs:
            if name not in self._types:
                cause = f"it reads {name!r}, which no node writes; export the model again"
                raise InputError(cause, f"node {node.name or node.op_type!r}")
        inferred, failure = self._infer(node, inputs)
        if self._put_off and not all(_static(inferred.get(name)) for name in outputs):
            self._evaluate()
            inferred, failure = self._infer(node, inputs)
        cause = failure or f"ONNX cannot infer what {node.op_type!r} makes here"
        for name in outputs:
            self._add(name, _merged(inferred.get(name), self._declared.get(name)), cause)
        if self._folds(node, inputs):
            self.constants.update(outputs)
            if all(name in self.known and prod(self.known[name].shape) <= SMALL for name in outputs):
                self._put_off.append(node)

    def _folds(self, node: NodeProto, inputs: Sequence[str]) -> bool:
        """An op outside the standard, or a subgraph, may have effects that we cannot see."""
        if not is_standard(node) or node.op_type in _RANDOM_OPS or any(bodies(node)):
            return False
        return all(name in (self.known if node.op_type in _SHAPE_OPS else self.constants) for name in inputs)

    def _infer(self, node: NodeProto, inputs: Sequence[str]) -> tuple[dict[str, TypeProto], str | None]:
        alone = ModelProto(ir_version=self._model.ir_version, opset_import=self._model.opset_import)
        alone.graph.node.append(node)
        if node.op_type == "If" and node.input and node.input[0] in self._values:
            _settle(alone.graph.node[0], self._values[node.input[0]])
        for name in inputs:
            alone.graph.input.add(name=name, type=self._types[name])
            if name in self._values:
                alone.graph.initializer.append(self._values[name])
        try:
            found = infer_shapes(alone, strict_mode=True).graph.value_info
        except (InferenceError, ValidationError, ValueError, RuntimeError, IndexError, MemoryError) as error:
            return {}, f"ONNX's shape inference says: {' '.join(str(error).split())[:300]}"
        return {value.name: value.type for value in found}, None

    def _evaluate(self) -> None:
        from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

        opsets = {opset.domain: opset.version for opset in self._model.opset_import}
        for node in self._put_off:
            of_shape = node.op_type in _SHAPE_OPS
            external = any(a.t.data_location == TensorProto.EXTERNAL for a in node.attribute)
            if external or not (of_shape or self._values.keys() >= set(reads(node))):
                continue
            try:
                feeds = {
                    name: np.broadcast_to(0, self.known[name].shape)
                    if of_shape
                    else numpy_helper.to_array(self._values[name])
                    for name in reads(node)
                }
                graph = helper.make_graph([node], "fold", _untyped(list(feeds)), _untyped(node.output))
                results = ReferenceEvaluator(graph, opsets=opsets).run(None, feeds)
                for name, result in zip(node.output, results, strict=True):
                    self._values[name] = numpy_helper.from_array(np.asarray(result), name)
            except Exception:  # Whatever an op's reference code raises, the value just stays unknown.
                continue
        self._put_off.clear()


def _settle(choice: NodeProto, condition: TensorProto) -> None:
    """Makes both branches of an `If` the one that is taken, since their shapes may differ."""
    branches = {attribute.name: attribute.g for attribute in choice.attribute}
    if branches.keys() == {"then_branch", "else_branch"}:
        then, otherwise = branches["then_branch"], branches["else_branch"]
        true = any(condition.raw_data) or any(condition.int32_data)
        taken, skipped = (then, otherwise) if true else (otherwise, then)
        skipped.CopyFrom(taken)


def _untyped(names: Sequence[str]) -> list[ValueInfoProto]:
    return [helper.make_empty_tensor_value_info(name) for name in names]


def _static(found: TypeProto | None) -> Value | None:
    if (
        found is None
        or not found.tensor_type.HasField("shape")
        or not _has_width(found.tensor_type.elem_type)
    ):
        return None
    dims = found.tensor_type.shape.dim
    if not all(dim.HasField("dim_value") and dim.dim_value >= 0 for dim in dims):
        return None
    return Value(found.tensor_type.elem_type, tuple(dim.dim_value for dim in dims))


def _has_width(element_type: int) -> bool:
    return element_type != TensorProto.STRING and element_type in helper.get_all_tensor_dtypes()


def _merged(inferred: TypeProto | None, declared: TypeProto | None) -> TypeProto:
    """What the file declares may be stale, so it only fills in what inference leaves open."""
    if inferred is None or declared is None or not inferred.HasField("tensor_type"):
        return inferred or declared or TypeProto()
    ours, theirs = inferred.tensor_type, declared.tensor_type
    ours.elem_type = ours.elem_type or theirs.elem_type
    if not ours.HasField("shape") and theirs.HasField("shape"):
        ours.shape.CopyFrom(theirs.shape)
    elif len(ours.shape.dim) == len(theirs.shape.dim):
        for dim, given in zip(ours.shape.dim, theirs.shape.dim, strict=True):
            if not dim.HasField("dim_value"):
                dim.CopyFrom(given)
    return inferred


def _why_unknown(found: TypeProto, declared: TypeProto | None, cause: str) -> str:
    kind = found.WhichOneof("value")
    if kind not in (None, "tensor_type") or found.tensor_type.elem_type == TensorProto.STRING:
        what = "string tensor" if kind == "tensor_type" else str(kind).removesuffix("_type").replace("_", " ")
        return f"a value of type {what} has no fixed size; export the model with plain numeric tensors only"
    named = {dim.dim_param for dim in declared.tensor_type.shape.dim} if declared else set()
    symbols = [d.dim_param for d in found.tensor_type.shape.dim if d.dim_param and d.dim_param in named]
    if symbols:
        flags = " ".join(f"--dim {symbol}=N" for symbol in dict.fromkeys(symbols))
        return f"its shape is symbolic; bind it with {flags} (in the library, dims=)"
    return f"{cause}; declare its type and largest shape in the model's value_info"
