"""The output shapes of If, Loop and Scan, from those of their subgraphs.

ONNX's own inference leaves open what a Loop carries, and any axis on which an If's branches differ.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Protocol

from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper

from allocator.frontends.onnx.inference import NotInferredError
from allocator.frontends.onnx.nodes import integer
from allocator.frontends.onnx.values import Shape, dims_of, either, maximal, with_dims

_ROUNDS = 4
"""The iterations after which a carried tensor that still grows is taken to have no bound."""
_ENDLESS = 2**31 - 1
"""The trips from which a Loop counts as endless, which is how exporters write a `while`."""


class Scope(Protocol):
    """The values of one graph, as `shapes.Shapes` knows them."""

    outputs: list[Shape]

    def shape(self, name: str) -> Shape: ...
    def scalar(self, name: str) -> int | None: ...
    def is_overridable(self, name: str) -> bool: ...
    def enter(
        self, body: GraphProto, inputs: Sequence[Shape], values: Sequence[TensorProto] = ()
    ) -> "Scope": ...


def if_outputs(node: NodeProto, scope: Scope) -> list[Shape]:
    condition = None if scope.is_overridable(node.input[0]) else scope.scalar(node.input[0])
    names = {"then_branch": condition != 0, "else_branch": not condition}
    branches = [scope.enter(_body(node, name), []).outputs for name, possible in names.items() if possible]
    return [reduce(either, shapes) for shapes in zip(*branches, strict=True)]


def loop_outputs(node: NodeProto, scope: Scope) -> list[Shape]:
    body, initial = _body(node, "body"), node.input[2:]
    limit, start, *_ = [*node.input, "", ""]
    counters = [Shape.of(helper.make_tensor_type_proto(t, [])) for t in (TensorProto.INT64, TensorProto.BOOL)]
    # Each iteration starts with its condition true.
    running = [helper.make_tensor(body.input[1].name, TensorProto.BOOL, [], [True])]
    carried, inner = _fixed_point(
        lambda state: scope.enter(body, [*counters, *state], running), [scope.shape(x) for x in initial], 1
    )
    most = scope.scalar(limit)
    most = None if most is None or most >= _ENDLESS else max(0, most)
    never_stops = (not start or scope.scalar(start)) and inner.scalar(body.output[0].name)
    trips = most if never_stops else None
    return [*carried, *(_stacked(shape, 0, trips, most) for shape in inner.outputs[1 + len(carried) :])]


def scan_outputs(node: NodeProto, scope: Scope) -> list[Shape]:
    body, inputs = _body(node, "body"), [scope.shape(name) for name in node.input]
    states = len(inputs) - integer(node, "num_scan_inputs")
    scanned = list(zip(inputs[states:], _axes(node, "scan_input_axes", len(inputs) - states), strict=True))
    rows = [_row(shape, axis) for shape, axis in scanned]
    carried, inner = _fixed_point(lambda state: scope.enter(body, [*state, *rows]), inputs[:states], 0)
    first, along = scanned[0]
    trips, *lengths = [dims[along] if (dims := dims_of(t)) else None for t in (first.certain, *first.bounds)]
    most = None if None in lengths else max(length or 0 for length in lengths)
    stacks = zip(
        inner.outputs[states:], _axes(node, "scan_output_axes", len(body.output) - states), strict=True
    )
    return [*carried, *(_stacked(shape, axis, trips, most) for shape, axis in stacks)]


def _fixed_point(
    iterate: Callable[[list[Shape]], Scope], state: list[Shape], first_output: int
) -> tuple[list[Shape], Scope]:
    """Shapes that cover the carried values in every iteration, and the body's shapes given those."""
    for round_ in range(4 * _ROUNDS):
        inner = iterate(state)
        results = inner.outputs[first_output : first_output + len(state)]
        wider = [either(old, new) for old, new in zip(state, results, strict=True)]
        if wider == state:
            return state, inner
        state = [
            Shape.of(new.certain) if round_ >= _ROUNDS and new != old else new
            for old, new in zip(state, wider, strict=True)
        ]
    raise NotInferredError("the shapes that its subgraph carries keep changing")


def _body(node: NodeProto, name: str) -> GraphProto:
    return {attribute.name: attribute.g for attribute in node.attribute}[name]


def _axes(node: NodeProto, name: str, count: int) -> Sequence[int]:
    return next((attribute.ints for attribute in node.attribute if attribute.name == name), [0] * count)


def _row(shape: Shape, axis: int) -> Shape:
    def row(found: TypeProto) -> TypeProto:
        if dims := dims_of(found):
            del dims[axis]
        return with_dims(found, dims)

    return Shape(row(shape.certain), maximal(map(row, shape.bounds)))


def _stacked(shape: Shape, axis: int, trips: int | None, most: int | None) -> Shape:
    def stack(found: TypeProto, length: int | None) -> TypeProto:
        if (dims := dims_of(found)) is not None:
            dims.insert(axis % (len(dims) + 1), length)
        return with_dims(found, dims)

    return Shape(stack(shape.certain, trips), [stack(bound, most) for bound in shape.bounds])
