"""Upper bounds on the shapes of a node's outputs, when those of its inputs can differ between runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from math import prod
from typing import TypeAlias

from onnx import NodeProto, TypeProto

from allocator.frontends.onnx.inference import NotInferredError
from allocator.frontends.onnx.values import Shape, dims_of, filled, with_dims

Types: TypeAlias = Mapping[str, TypeProto]
Infer: TypeAlias = Callable[[Types], list[TypeProto]]
Axis: TypeAlias = tuple[str, int]

_MOST_COMBINATIONS = 64


def output_shapes(
    node: NodeProto, inputs: Mapping[str, Shape], certain: Sequence[TypeProto], infer: Infer
) -> list[Shape]:
    """Bounds the outputs, whose types from the inputs' certain ones are `certain`. `infer` gives others."""
    choices = [shape.bounds for shape in inputs.values()]
    if node.op_type in ("Slice", "Split"):  # These peak in between, as x[-3:5] does, but within the input.
        return [Shape(found, [filled(found, bound) for bound in choices[0]]) for found in certain]
    unbounded = [Shape.of(found) for found in certain]
    if not _is_monotonic(node) or prod(map(len, choices)) > _MOST_COMBINATIONS:
        return unbounded
    try:
        runs = [_longest(inputs, dict(zip(inputs, each, strict=True)), infer) for each in product(*choices)]
    except NotInferredError:  # Bounds need not agree with each other as real shapes do.
        return unbounded
    return [_bounded(found, [run[index] for run in runs]) for index, found in enumerate(certain)]


def _bounded(certain: TypeProto, bounds: Sequence[TypeProto]) -> Shape:
    """An output's shape, which is certain only if the bounds agree, since some ops guess one."""
    if any(dims_of(filled(certain, bound)) != dims_of(bound) for bound in bounds):
        certain = with_dims(certain, None)
    return Shape(certain, [filled(certain, bound) for bound in bounds])


def _longest(inputs: Mapping[str, Shape], largest: Types, infer: Infer) -> list[TypeProto]:
    """Each output with every axis at its longest. Some are so for a short input, such as a small kernel."""
    usual, inverse = infer(largest), []
    for axis in _open_axes(inputs, largest):
        outputs = usual
        with suppress(NotInferredError):  # No run has that shape.
            outputs = infer(_shortened(largest, [axis]))
        if list(map(_lengthened, usual, outputs)) != usual:
            inverse.append(axis)
    return list(map(_lengthened, usual, infer(_shortened(largest, inverse)))) if inverse else usual


def _open_axes(inputs: Mapping[str, Shape], largest: Types) -> Iterator[Axis]:
    for name, shape in inputs.items():
        certain = dims_of(shape.certain)
        for axis, length in enumerate(dims_of(largest[name]) or ()):
            if (length or 0) > 1 and (certain is None or certain[axis] is None):
                yield name, axis


def _shortened(types: Types, axes: Sequence[Axis]) -> Types:
    shortened = dict(types)
    for name, axis in axes:
        dims = dims_of(shortened[name]) or []
        dims[axis] = 1
        shortened[name] = with_dims(shortened[name], dims)
    return shortened


def _lengthened(bound: TypeProto, other: TypeProto) -> TypeProto:
    """The bound, with each axis at least as long as it is in the other type."""
    ours, theirs = dims_of(bound), dims_of(other)
    if ours is None or theirs is None:
        return bound
    if len(ours) != len(theirs):
        raise NotInferredError("its rank depends on the length of an input")
    longer = [None if a is None else max(a, b or 0) for a, b in zip(ours, theirs, strict=True)]
    return bound if longer == ours else with_dims(bound, longer)


def _is_monotonic(node: NodeProto) -> bool:
    """Whether each output's axes only grow, or only shrink, as an axis of an input grows."""
    attributes = {attribute.name: attribute for attribute in node.attribute}
    if node.op_type == "Squeeze":
        return "axes" in attributes or any(node.input[1:])
    policy = attributes.get("keep_aspect_ratio_policy")
    return policy is None or policy.s == b"stretch"
