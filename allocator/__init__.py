"""A static memory allocator and scheduler for ML compilers.

The names listed here are the whole public interface. Everything in the submodules is private,
apart from `allocator.executorch`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from allocator.version import VERSION

if TYPE_CHECKING:
    from allocator.api import check, load, load_plan, save, solve
    from allocator.comparison import compare
    from allocator.errors import (
        AllocatorError,
        AllocatorWarning,
        InputError,
        InvalidPlanError,
        MissingExtraError,
    )
    from allocator.formats.digraph import from_networkx
    from allocator.front import pareto
    from allocator.graph.lifetimes import BufferNode, PartNode, lifetime_graph
    from allocator.hardware import Path, Pool
    from allocator.instance import Instance, Weights
    from allocator.plan import Buffer, CopyCommand, Explanation, OpCommand, Plan
    from allocator.targets import Engine, Target, load_target
    from allocator.workload import Gap, Op, Operand, Overlap, Tensor

__version__ = VERSION
__all__ = [
    "AllocatorError",
    "AllocatorWarning",
    "Buffer",
    "BufferNode",
    "CopyCommand",
    "Engine",
    "Explanation",
    "Gap",
    "InputError",
    "Instance",
    "InvalidPlanError",
    "MissingExtraError",
    "Op",
    "OpCommand",
    "Operand",
    "Overlap",
    "PartNode",
    "Path",
    "Plan",
    "Pool",
    "Target",
    "Tensor",
    "Weights",
    "__version__",
    "check",
    "compare",
    "from_networkx",
    "lifetime_graph",
    "load",
    "load_plan",
    "load_target",
    "pareto",
    "save",
    "solve",
]

_MODULES = (
    "errors workload hardware instance plan targets graph.lifetimes formats.digraph api comparison front"
)
"""A public name is taken from the first of these that has it."""

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports on first use, so that the command is ready for Ctrl-C before anything slow is loaded."""
        for module in _MODULES.split() if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
