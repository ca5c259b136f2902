"""The nodes of the lifetime graph."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from allocator.base.pickling import public
from allocator.problem.workload import MOST_BUFFERS, Kind

if TYPE_CHECKING:
    import networkx as nx


@public
class BufferNode(NamedTuple):
    """A place in memory that a tensor may have.

    For live ranges only `tensor` is set. In a graph, `pool` says where a whole copy may lie. A buffer
    for slices also has the `op` and input `operand` that it serves, and its `stream`: `stream` for a
    single buffer, `half0` and `half1` for the halves of a double buffer, and `buffer0of3` and so on for
    more. A ring's `stream` is `ring`.
    """

    tensor: str
    pool: str | None = None
    op: str | None = None
    operand: int | None = None
    stream: str | None = None


@public
class PartNode(NamedTuple):
    """One part of an op. An op without slices has only part 0."""

    op: str
    part: int = 0


Node: TypeAlias = BufferNode | PartNode
LifetimeGraph: TypeAlias = "nx.DiGraph[Node]"

RING = "ring"
STREAMS = {1: ("stream",), 2: ("half0", "half1")} | {
    count: tuple(f"buffer{turn}of{count}" for turn in range(count)) for count in range(3, MOST_BUFFERS + 1)
}
"""The names of the buffers of a stream, by how many it has. They take the slices in turn."""
TURNS = {name: (turn, count) for count, names in STREAMS.items() for turn, name in enumerate(names)}
"""For each name of a stream's buffer, its first slice, and how many buffers its stream has."""


def stream_sizes(slices: Sequence[int], buffers: int) -> list[int]:
    """The size of each of a stream's buffers, which is that of the largest slice that it holds."""
    return [max(slices[turn::buffers]) for turn in range(buffers)]


class TensorSpec(NamedTuple):
    """What the graph knows of a tensor, whichever of its buffers are left."""

    size: int
    alignment: int
    pin: int | None
    rows: int | None
    kind: Kind
    kept: bool
    """Whether it must be in its home at the end."""
    preference: tuple[str, ...]
    """The pools in which its home may lie, first choice first."""
    per_trip: bool = False
    """Whether each trip of a loop has its own."""
