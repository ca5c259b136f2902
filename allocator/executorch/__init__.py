"""Memory planning for ExecuTorch: `planning_pass` orders the ops, and `plan_memory` only places tensors."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from allocator.base.errors import MissingExtraError
from allocator.executorch.offsets import plan_memory
from allocator.problem import fields
from allocator.problem.fields import checked

__all__ = ["plan_memory", "planning_pass"]


def planning_pass(
    *,
    in_place: bool = False,
    arenas: Mapping[int, int | None] | None = None,
    time_limit: float = 10,
    **options: Any,
) -> Any:
    """Returns a `MemoryPlanningPass` that chooses the order of the ops as well as the offsets.

    Use it as `ExecutorchBackendConfig(memory_planning_pass=planning_pass())`. It logs what sets each
    graph's peak to the logger `allocator`, at level INFO, and raises `InputError` if it finds no plan.

    Args:
        in_place: Whether elementwise ops, softmax and norms may write over an input that is dead afterwards.
            That is safe with ExecuTorch's portable and optimized kernels, and may not be with others.
        arenas: Maps ids to capacities (`None` for no limit), the preferred one first. The default is
            arena 1 alone. A spec keeps a `mem_id` or `mem_offset` that an earlier pass gave it.
        time_limit: Seconds for each graph, counted as work, so that a graph always gets the same plan.
        options: Those of `MemoryPlanningPass`, such as `alloc_graph_input` and `alignment`.
    """
    if find_spec("executorch") is None or find_spec("torch") is None:
        raise MissingExtraError("planning an ExecuTorch program", "executorch")
    from allocator.executorch.ordering import OrderingPass

    return OrderingPass(checked("in_place", fields.flag, in_place), arenas, time_limit, **options)
