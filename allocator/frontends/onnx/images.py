"""Finds the images in an ONNX graph, for a compiler that stores them with their channels last.

ONNX writes an image's shape as batch, channels and then space. An image here is what a convolution or a pool
reads or writes, and whatever is joined to one by ops that leave its axes in place. Constants are not images.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod

from onnx import NodeProto

from allocator.frontends.onnx.layers import CONVOLUTIONS, ELEMENTWISE, POOLS, SOFTMAXES, VIEWS, is_global_pool
from allocator.frontends.onnx.nodes import integers, is_standard
from allocator.frontends.onnx.shapes import Shapes

PER_PIXEL = frozenset(
    {"BatchNormalization", "DequantizeLinear", "Dropout", "LRN", "QuantizeLinear", "Identity"}
)
"""The ops that make each pixel from the same pixel of their first input, at least in inference."""
_KEEP_AXES = PER_PIXEL | {*SOFTMAXES, "InstanceNormalization", "Pad", "Resize", "Slice", "Split", "Upsample"}
_JOIN_ALIKE = ELEMENTWISE | {"Concat", "Where"}


class Storage:
    """The order in which each value's axes lie in memory. Without `nodes`, that is ONNX's own."""

    def __init__(self, shapes: Shapes, nodes: Sequence[NodeProto] = ()) -> None:
        self._shapes = shapes
        self.images: dict[str, int] = {}
        """For each image, how many of its last axes are space. Those after the batch are its channels."""
        touching = defaultdict[str, list[NodeProto]](list)
        for node in filter(is_standard, nodes):
            for name in (*node.input, *node.output):
                touching[name].append(node)
            if node.op_type in (*CONVOLUTIONS, *POOLS) or is_global_pool(node):
                for name in filter(self._may_be_image, (*node.input[:1], *node.output[:1])):
                    self.images[name] = len(shapes.known[name].shape) - 2
        pending = list(self.images)
        for name in pending:
            for node in touching[name]:
                for other, space in self._joined(node, name):
                    if other not in self.images:
                        self.images[other] = space
                        pending.append(other)

    def axes(self, name: str) -> list[int]:
        """The value's axes, from the outermost in memory."""
        rank = len(self._shapes.known[name].shape)
        if name not in self.images:
            return list(range(rank))
        first = rank - self.images[name]
        return [0, *range(first, rank), *range(1, first)]

    def stored(self, name: str, by_axis: Sequence[int] | None = None) -> list[int]:
        """The value's shape, or other numbers for its axes, in the order of memory."""
        numbers = self._shapes.known[name].shape if by_axis is None else by_axis
        return [numbers[axis] for axis in self.axes(name)]

    def row_axis(self, name: str) -> int | None:
        """The outermost axis that is longer than 1, unless that is the innermost or a channel."""
        shape, axes = self._shapes.known[name].shape, self.axes(name)
        outer = axes[: 1 + self.images[name]] if name in self.images else axes[:-1]
        return next((axis for axis in outer if shape[axis] > 1), None)

    def keeps_bytes(self, node: NodeProto) -> bool:
        """Whether a reshape or a transposition leaves every element where it is."""
        source, output = node.input[0], node.output[0]
        if node.op_type == "Transpose":
            order, shape = self._permutation(node), self._shapes.known[source].shape
            before = [axis for axis in self.axes(source) if shape[axis] > 1]
            return bool(order) and before == [order[at] for at in self.axes(output) if shape[order[at]] > 1]
        return self.are_alike(source, output)

    def are_alike(self, first: str, second: str) -> bool:
        """Whether two values of as many elements have them in the same order in memory."""
        is_exact = all(self._shapes.known[name].exact for name in (first, second) if name in self.images)
        return is_exact and self._swap(first) == self._swap(second)

    def _swap(self, name: str) -> tuple[int, int] | None:
        """The counts of channels and of pixels that change places in memory, if any elements do."""
        if name not in self.images:
            return None
        value, space = self._shapes.known[name], self.images[name]
        channels, pixels = prod(value.shape[1:-space]), prod(value.shape[-space:])
        return (channels, pixels) if min(channels, pixels) > 1 else None

    def _permutation(self, node: NodeProto) -> list[int]:
        """A Transpose's order of axes. It is empty if the node is damaged."""
        ranks = {len(self._shapes.known[name].shape) for name in (node.input[0], node.output[0])}
        order = integers(node, "perm") or list(reversed(range(max(ranks))))
        return order if all(sorted(order) == list(range(rank)) for rank in ranks) else []

    def _may_be_image(self, name: str) -> bool:
        value = self._shapes.known.get(name)
        return value is not None and len(value.shape) > 2 and name not in self._shapes.constants

    def _joined(self, node: NodeProto, image: str) -> Iterator[tuple[str, int]]:
        """The node's operands that are images since this one is, each with its count of axes of space."""
        known, space = self._shapes.known, self.images[image]
        sources = node.input if node.op_type in _JOIN_ALIKE else node.input[:1]
        operands = list(filter(self._may_be_image, (*sources, *node.output)))
        if image not in operands:
            return
        shape = known[image].shape
        for name in operands:
            other = known[name].shape
            if node.op_type in _KEEP_AXES | _JOIN_ALIKE:
                alike = len(other) == len(shape)
            elif node.op_type in VIEWS:  # It may regroup the channels, as a shuffle does.
                alike = len(other) > 1 + space and (other[0], *other[-space:]) == (shape[0], *shape[-space:])
                if not alike and other[:2] == shape[:2] and len(shape) == 2 + space:
                    yield name, len(other) - 2
            else:
                alike = node.op_type == "Transpose" and len(operands) == 2 and self._shuffles(node, space)
            if alike:
                yield name, space

    def _shuffles(self, node: NodeProto, space: int) -> bool:
        """Whether a Transpose moves only the channels of an image with so many axes of space."""
        order = self._permutation(node)
        return bool(order) and all(order[axis] == axis % len(order) for axis in range(-space, 1))
