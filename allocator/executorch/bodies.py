"""The memory of the bodies of control flow, which are planned before the graph that runs them.

A body's tensors become one block in each arena, which the outer graph needs only while the body runs. But
`cond` does not copy its results: afterwards they refer to whatever its branch returned. So a branch
leaves the tensors that it returns to the outer graph, where both branches write the same place.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch.fx import GraphModule, Node

from allocator.executorch.specs import Group, Spec


@dataclass
class Body:
    """What a planned body asks of the graph that runs it."""

    blocks: dict[int, Group] = field(default_factory=dict)
    """By arena, the specs that it has laid out, and their offsets in the block."""
    unplaced: list[Group] = field(default_factory=list)
    """The groups that a branch returns, and those whose offsets are pinned."""
    results: list[list[Spec]] = field(default_factory=list)
    """For each result of a branch, the specs to which it may refer. Its own is the first."""
    operands: list[list[Spec]] = field(default_factory=list)
    """The specs of each of a branch's placeholders."""
    padding: int = 0

    def take(self, groups: Iterable[Group]) -> None:
        """Moves placed groups into the blocks, and takes their offsets away, which would count as pins."""
        for group in groups:
            for spec in group:
                assert spec.mem_id is not None and spec.mem_offset is not None
                self.blocks.setdefault(spec.mem_id, {})[spec] = spec.mem_offset
                spec.mem_offset = None


def is_cond(node: Node) -> bool:
    return node.target is torch.ops.higher_order.cond


def bodies_of(node: Node) -> list[GraphModule]:
    """The graphs that a node runs."""
    attributes = [each.target for each in node.all_input_nodes if each.op == "get_attr"]
    found = [getattr(node.graph.owning_module, name, None) for name in attributes]
    return [each for each in found if isinstance(each, GraphModule)]
