"""Where a tensor's home may lie."""

from allocator.problem.hardware import Chip
from allocator.problem.workload import Tensor


def home_pools(chip: Chip, tensor: Tensor) -> tuple[str, ...]:
    """The pools that the tensor's own fields allow, in its order of preference."""
    named = [tensor.home] if tensor.home else dict.fromkeys(tensor.pools or chip.pool_named)
    return tuple(
        pool for pool in named if tensor.kind == "constant" or chip.pool_named[pool].kind == "scratch"
    )
