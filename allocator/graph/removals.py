"""What a caller has removed from a lifetime graph."""

from dataclasses import dataclass

from allocator.graph.nodes import RING, BufferNode, Node
from allocator.problem.plan import Buffer


@dataclass(frozen=True)
class Removals:
    """The buffers and the sharing edges that a caller has removed from a lifetime graph.

    For live ranges, a buffer here is a tensor and a pool that it may no longer lie in.
    """

    buffers: frozenset[Node] = frozenset()
    sharings: frozenset[tuple[Node, Node]] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.buffers or self.sharings)

    @property
    def tensors_and_pools(self) -> set[tuple[str, str]]:
        return {
            (node.tensor, node.pool) for node in self.buffers if isinstance(node, BufferNode) and node.pool
        }

    def forbid(self, buffer: Buffer, whole: int) -> bool:
        """Whether a plan's buffer is a ring or a whole copy, of that many bytes, that was removed."""
        node = BufferNode(buffer.tensor, buffer.pool, stream=RING if buffer.ring else None)
        return node in self.buffers and bool(buffer.ring or buffer.size == whole)
