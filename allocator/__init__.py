"""A static memory allocator and scheduler for ML compilers.

The names listed here are the whole public interface. Everything in the submodules is private,
apart from `allocator.executorch`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from allocator.base.version import VERSION

if TYPE_CHECKING:
    from allocator.analysis.compare import Row, compare
    from allocator.analysis.pareto import pareto
    from allocator.api import check, load, load_plan, save, solve
    from allocator.base.errors import (
        AllocatorError,
        AllocatorWarning,
        InputError,
        InvalidPlanError,
        MissingExtraError,
    )
    from allocator.formats.networkx import from_networkx
    from allocator.formats.targets import Engine, Target, load_target
    from allocator.graph.lifetimes import lifetime_graph
    from allocator.graph.nodes import BufferNode, PartNode
    from allocator.problem.hardware import Path, Pool
    from allocator.problem.instance import Instance
    from allocator.problem.objective import Weights
    from allocator.problem.plan import (
        Buffer,
        Command,
        CopyCommand,
        Explanation,
        OpCommand,
        Plan,
        Status,
        TflmArena,
        Traffic,
    )
    from allocator.problem.workload import Gap, Op, Operand, Overlap, Tensor, View, Window

__version__ = VERSION
__all__ = [
    "AllocatorError",
    "AllocatorWarning",
    "Buffer",
    "BufferNode",
    "Command",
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
    "Row",
    "Status",
    "Target",
    "Tensor",
    "TflmArena",
    "Traffic",
    "View",
    "Weights",
    "Window",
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
    "base.errors problem.workload problem.hardware problem.objective problem.instance problem.plan formats.targets"
    " graph.nodes graph.lifetimes formats.networkx api analysis.compare analysis.pareto"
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
