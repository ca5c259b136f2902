"""Works out the size of every value in an ONNX graph, and which values are constant.

Inference runs one node at a time. When it falls short, the small constants met so far are
computed and it runs again, which resolves the shape arithmetic that exporters leave in a model.
A shape that can differ between runs has only an upper bound, and nothing is folded from that.

onnxruntime's kernels, ONNX's inference and the model's declarations can disagree on a shape. The graph
is then read once by each, since a difference carries to later tensors, and every value gets its largest size.
"""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from math import prod

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from allocator.base.errors import InputError
from allocator.frontends.onnx.bounds import output_shapes
from allocator.frontends.onnx.control import if_outputs, loop_outputs, scan_outputs
from allocator.frontends.onnx.declarations import Dimensions, declared_in, why_unknown
from allocator.frontends.onnx.inference import NotInferredError, evaluate, evaluate_with_runtime, infer
from allocator.frontends.onnx.nodes import bodies, is_standard, opsets_of, reads
from allocator.frontends.onnx.reader import SMALL, in_order
from allocator.frontends.onnx.runtime import written_dims
from allocator.frontends.onnx.values import (
    Shape,
    StaticType,
    dims_of,
    either,
    filled,
    maximal,
    static,
    with_dims,
)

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
_CONTROL_OPS = {"If": if_outputs, "Loop": loop_outputs, "Scan": scan_outputs}
_NOTHING = TypeProto()
_OPEN = Shape.of(_NOTHING)


class Reading(Enum):
    """Whose word counts where they disagree on a shape."""

    RUNTIME = auto()
    STANDARD = auto()
    DECLARED = auto()
    """The shape that the model or the user declares counts, if that is larger."""


def shapes_of(model: ModelProto, dims: Mapping[str, int]) -> "Shapes":
    dimensions = Dimensions(model.graph, dims)

    def read(reading: Reading) -> Shapes:
        shapes = Shapes(model, model.graph, dimensions, reading)
        shapes.add_inputs()
        shapes.add_nodes()
        return shapes

    shapes = read(Reading.RUNTIME)
    for reading in Reading:
        if reading in shapes.dissenting:
            shapes.widen(read(reading))
    dimensions.check_all_used()
    return shapes


class Shapes:
    """The values of one graph. Each is in `known`, or has the reason why not in `unknown`."""

    def __init__(
        self,
        model: ModelProto,
        graph: GraphProto,
        dimensions: Dimensions,
        reading: Reading,
        outer: "Shapes | None" = None,
    ) -> None:
        self.nodes = in_order(graph.node)
        self.outputs: list[Shape] = []
        self.known: dict[str, StaticType] = {}
        self.unknown: dict[str, str] = {}
        self.constants: set[str] = set(outer.constants) if outer else set()
        self.dissenting: set[Reading] = outer.dissenting if outer else set()
        """The other readings that give some value another shape."""
        self.disputed: list[str] = []
        """The values to which another reading gives another shape."""
        self._model, self._graph, self._dimensions, self._reading = model, graph, dimensions, reading
        self._shapes: ChainMap[str, Shape] = outer._shapes.new_child() if outer else ChainMap()
        self._values: dict[str, TensorProto] = dict(outer._values) if outer else {}
        self._overridable: set[str] = set(outer._overridable) if outer else set()
        """The values that hold only if the caller overrides no initializer."""
        self._put_off: list[NodeProto] = []
        self._declared = declared_in(graph)
        inputs = {value.name for value in graph.input}
        self._defaults = {tensor.name: tensor for tensor in graph.initializer if tensor.name in inputs}
        for tensor in graph.initializer:
            if tensor.name not in inputs:
                self._add_constant(tensor)
        for sparse in graph.sparse_initializer:
            dense = TensorProto(name=sparse.values.name, data_type=sparse.values.data_type, dims=sparse.dims)
            self._add_constant(dense, has_value=False)

    def add_inputs(self) -> None:
        """Adds the main graph's inputs. From IR 4, the caller may override one that has an initializer."""
        for value in self._graph.input:
            name, default = value.name, self._defaults.get(value.name)
            if name in self.constants:
                continue
            fixed = self._model.ir_version < 4
            if default and (fixed or dims_of(value.type) in (None, list(default.dims))):
                self._add_constant(default)
                if not fixed:
                    self._overridable.add(name)
                continue
            shape = Shape.of(self._dimensions.completed(name, value.type, value.type))
            if default:
                shape = either(shape, Shape.of(_type_of(default)))
            self._add(name, shape, "the model leaves its shape open")

    def add_nodes(self) -> None:
        for node in self.nodes:
            self._add_outputs(node)

    def widen(self, other: "Shapes") -> None:
        """Makes room for the shapes of another reading of the same graph, as far as that one got."""
        for name, value in other.known.items():
            ours, theirs = self._shapes[name], other._shapes[name]
            if name not in self.known:  # The runtime would stop before this value.
                self._shapes[name] = Shape(with_dims(theirs.certain, None), theirs.bounds)
            elif value.shape != self.known[name].shape:
                self._shapes[name] = either(ours, theirs)
                self.disputed.append(name)
            self.known[name] = self._shapes[name].largest or value
            self.unknown.pop(name, None)
        self._values = {name: v for name, v in self._values.items() if other._values.get(name, v) == v}
        for node in self.nodes:
            if not self._makes_constants(node):
                self.constants.difference_update(node.output)

    def enter(
        self, body: GraphProto, inputs: Sequence[Shape], values: Sequence[TensorProto] = ()
    ) -> "Shapes":
        """The shapes in a subgraph, given those of its inputs and the values of some."""
        self._evaluate()
        inner = Shapes(self._model, body, self._dimensions, self._reading, self)
        for tensor in values:
            inner._add_constant(tensor)
        for value, shape in zip(body.input, inputs, strict=True):
            if value.name not in inner._shapes.maps[0]:
                inner._add(value.name, shape, "")
        inner.add_nodes()
        inner.outputs = [inner.shape(value.name) for value in body.output]
        return inner

    def shape(self, name: str) -> Shape:
        return self._shapes[name]

    def scalar(self, name: str) -> int | None:
        """The value of an integer or a condition, if it is known with the initializers as they are."""
        self._evaluate()
        return int(numpy_helper.to_array(self._values[name]).item()) if name in self._values else None

    def is_overridable(self, name: str) -> bool:
        return name in self._overridable

    def integers(self, name: str) -> list[int] | None:
        """The elements of a small tensor, if they are the same in every run."""
        if name not in self._values or self.is_overridable(name):
            return None
        return list(map(int, numpy_helper.to_array(self._values[name]).flat))

    def _add_constant(self, tensor: TensorProto, *, has_value: bool = True) -> None:
        self._add(tensor.name, Shape.of(_type_of(tensor)), "its shape is damaged")
        self.constants.add(tensor.name)
        if has_value and tensor.data_location != TensorProto.EXTERNAL:
            self._values[tensor.name] = tensor

    def _add(self, name: str, shape: Shape, cause: str) -> None:
        if not isinstance(name, str):  # Protobuf hands over bytes where they are not UTF-8.
            raise InputError(f"the name {name!r} is not text; the file is damaged, so export it again")
        if name in self._shapes.maps[0]:
            raise InputError("it is defined twice; export the model again", f"tensor {name!r}")
        self.constants.discard(name)  # It may hide a value of an outer graph.
        self._overridable.discard(name)
        self._values.pop(name, None)
        self._shapes[name] = shape
        if value := shape.largest:
            self.known[name] = value
        else:
            found = next(bound for bound in shape.bounds if not static(bound))
            self.unknown[name] = why_unknown(name, found, self._declared.get(name, _NOTHING), cause)

    def _add_outputs(self, node: NodeProto) -> None:
        inputs = reads(node)
        for name in inputs:
            if name not in self._shapes:
                cause = f"it reads {name!r}, which no node writes; export the model again"
                raise InputError(cause, f"node {node.name or node.op_type!r}")
        cause = f"what {node.op_type!r} makes here depends on the data, or cannot be inferred"
        if defaults := [name for name in inputs if name in self._defaults and name not in self._values]:
            cause += f" (the caller may override {defaults[-1]!r}, which is listed as an input)"
        try:
            shapes = dict(zip(node.output, self._infer(node, inputs), strict=True))
        except NotInferredError as error:
            shapes, cause = dict.fromkeys(node.output, _OPEN), f"for {node.op_type!r}, {error}"
        outputs = [name for name in node.output if name]
        for name in outputs:
            declared = self._declared.get(name, _NOTHING)
            certain, bounds = shapes[name]
            bounds = maximal(self._dimensions.completed(name, bound, declared) for bound in bounds)
            certain = filled(certain, with_dims(bounds[0], None))
            self._add(name, self._with_declared(name, Shape(certain, bounds)), cause)
        if self._makes_constants(node):
            self.constants.update(outputs)
            if self._overridable.intersection(inputs) and node.op_type not in _SHAPE_OPS:
                self._overridable.update(outputs)
            if all(prod(self.known[name].shape) <= SMALL for name in outputs):
                self._put_off.append(node)

    def _with_declared(self, name: str, shape: Shape) -> Shape:
        """The shape in this reading, given that the model or the user may state a larger one."""
        value = shape.largest
        larger = value and self._dimensions.larger(name, value, self._declared.get(name, _NOTHING))
        if not (value and larger):
            return shape
        self.dissenting.add(Reading.DECLARED)
        if self._reading is not Reading.DECLARED:
            return shape
        return Shape.of(larger) if value.exact else either(shape, Shape.of(larger))

    def _makes_constants(self, node: NodeProto) -> bool:
        return self._folds(node, reads(node)) and all(self._is_exact(name) for name in node.output if name)

    def _is_exact(self, name: str) -> bool:
        return static(self._shapes[name].certain) is not None

    def _folds(self, node: NodeProto, inputs: Sequence[str]) -> bool:
        """Whether a node's outputs are constant. A foreign op or a subgraph may have effects that we miss."""
        if not is_standard(node) or node.op_type in _RANDOM_OPS or any(bodies(node)):
            return False
        if node.op_type in _SHAPE_OPS:
            return all(map(self._is_exact, inputs))
        return self.constants.issuperset(inputs)

    def _infer(self, node: NodeProto, inputs: Sequence[str]) -> list[Shape]:
        opsets = opsets_of(node, self._model)
        batched = node.op_type == "Scan" and opsets.get("", 0) < 9
        if is_standard(node) and node.op_type in _CONTROL_OPS and not batched:
            try:
                shapes = _CONTROL_OPS[node.op_type](node, self)
                return [shape for _, shape in zip(node.output, shapes, strict=True)]
            except (LookupError, ValueError, TypeError):
                raise NotInferredError("its subgraph does not match its inputs and outputs") from None
        types = {name: self._shapes[name].certain for name in inputs}
        if not is_standard(node):
            self._evaluate()  # Some of onnxruntime's ops guess a shape when they lack a value.
        certain = self._inferred(node, types)
        if self._put_off and not _all_static(node, certain):
            self._evaluate()
            certain = self._inferred(node, types)
        can_compute = not _all_static(node, certain) and self._folds(node, inputs)
        if can_compute and (made := self._computed(node, certain)):
            certain = [_type_of(made[name]) if name else _NOTHING for name in node.output]
        certain = [with_dims(found, dims_of(found)) for found in certain]
        if all(map(self._is_exact, inputs)):
            return [Shape.of(found) for found in certain]
        given = {name: self._shapes[name] for name in inputs}
        return output_shapes(node, given, certain, partial(self._inferred, node))

    def _inferred(self, node: NodeProto, types: Mapping[str, TypeProto]) -> list[TypeProto]:
        """The types of the node's outputs in this reading, given those of its inputs."""
        dims = None if self._reading is Reading.STANDARD else written_dims(node, types, self._values)
        try:
            inferred = infer(node, opsets_of(node, self._model), types, self._values)
        except NotInferredError:
            if dims is None or len(node.output) != 1:
                raise
            return [with_dims(types[node.input[0]], dims)]
        if dims is None or all(dims_of(found) == dims for found in inferred):
            return inferred
        self.dissenting.add(Reading.STANDARD)
        return [with_dims(found, dims) for found in inferred]

    def _evaluate(self) -> None:
        for node in self._put_off:
            types = [self._shapes.get(name, _OPEN).certain for name in node.output]
            self._values.update(self._computed(node, types))
        self._put_off.clear()

    def _computed(self, node: NodeProto, types: Sequence[TypeProto]) -> dict[str, TensorProto]:
        """The values of the node's outputs, which must have those types, or nothing if they are unknown."""
        opsets, inputs = opsets_of(node, self._model), reads(node)
        if node.op_type in _SHAPE_OPS:
            shapes = {name: value.shape for name in inputs if (value := self._shapes[name].largest)}
            with suppress(ValueError):  # NumPy has limits on rank and size.
                return evaluate(node, opsets, {n: np.broadcast_to(0, shape) for n, shape in shapes.items()})
        elif self._values.keys() >= set(inputs):
            expected = dict(zip(node.output, types, strict=True))
            for compute in (evaluate, evaluate_with_runtime):  # The reference code is a third opinion.
                made = compute(node, opsets, {name: self._values[name] for name in inputs})
                if all(_has_type(tensor, expected[name]) for name, tensor in made.items()):
                    return made
        return {}


def _type_of(tensor: TensorProto) -> TypeProto:
    return helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))


def _has_type(tensor: TensorProto, expected: TypeProto) -> bool:
    return dims_of(filled(expected, _type_of(tensor))) == list(tensor.dims)


def _all_static(node: NodeProto, types: Sequence[TypeProto]) -> bool:
    return all(static(found) for name, found in zip(node.output, types, strict=True) if name)
