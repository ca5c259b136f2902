"""The sharing relation, which states overlaps, leads, accumulators and views in one form.

in place, or an accumulator     with a lead                     a view
input   [==========]            input        [==========]       input        [====]
output  [======]                output  [=========]             output  [==============]
        distance 0                      |--->| distance or more         |--->| distance
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from allocator.problem.workload import Op, Tensor


class Sharing(NamedTuple):
    """Permission, or the need, for the buffers of an op's input and output to have bytes in common."""

    input: int
    """The position of the input among the op's operands. The outputs follow the inputs."""
    output: int
    distance: int
    """How far the input starts above the output."""
    exact: bool
    """Whether no other distance will do. Otherwise any greater one does too."""
    required: bool
    overwrites: bool
    """Whether the output replaces the input's data. Otherwise it is a view, and both can be read on."""
    saved: int
    """The bytes that the two have in common at that distance."""
    pools: frozenset[int] = frozenset()
    """The pools in which the lifetime graph allows the sharing. Only its tables set this."""

    def allows(self, distance: int) -> bool:
        return distance == self.distance if self.exact else distance >= self.distance

    @property
    def in_output(self) -> tuple[int, int]:
        """The common bytes, counted from the start of the output."""
        low = max(self.distance, 0)
        return low, low + self.saved

    @property
    def in_input(self) -> tuple[int, int]:
        """The common bytes, counted from the start of the input."""
        low = max(-self.distance, 0)
        return low, low + self.saved


def sharings_of(op: Op, tensors: Mapping[str, Tensor]) -> tuple[Sharing, ...]:
    """The sharings of an op's views or, if it has none, of its overlaps. Each saves at least a byte."""
    if not (op.views or op.overlaps):
        return ()
    return tuple(dict.fromkeys(each for each in _stated(op, tensors) if each.saved > 0))


def _stated(op: Op, tensors: Mapping[str, Tensor]) -> Iterator[Sharing]:
    reads: dict[str, list[int]] = {}
    for position, operand in enumerate(op.inputs):
        reads.setdefault(operand.tensor, []).append(position)
    writes: dict[str, int] = {}
    for position, operand in enumerate(op.outputs, len(op.inputs)):
        writes.setdefault(operand.tensor, position)

    def common(source: str, target: str, distance: int) -> int:
        return min(tensors[target].size, distance + tensors[source].size) - max(distance, 0)

    for view in op.views:
        saved = common(view.input, view.output, view.offset)
        yield Sharing(
            reads[view.input][0], writes[view.output], view.offset, True, view.required, False, saved
        )
    if op.views:
        return
    for overlap in op.overlaps:
        if "state" in (tensors[overlap.input].kind, tensors[overlap.output].kind):
            continue
        lead, exact = overlap.lead or 0, overlap.lead is None
        saved = common(overlap.input, overlap.output, lead)
        # An input that is named twice may be read from two buffers. A requirement is about the first.
        positions = reads[overlap.input]
        for position in positions[:1] if overlap.required else positions:
            yield Sharing(position, writes[overlap.output], lead, exact, overlap.required, True, saved)
