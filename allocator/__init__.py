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
    from allocator.api import check, load, load_plan, rewritten, save, solve, unroll
    from allocator.api.pytorch import from_torch, training_step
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
    from allocator.problem.pipeline import LoopBuffer, LoopCommand, LoopWait, Pipeline
    from allocator.problem.plan import (
        Buffer,
        Command,
        CopyCommand,
        Explanation,
        InnerPlan,
        NpuModel,
        OpCommand,
        Plan,
        Rewrite,
        Status,
        TflmArena,
        TflmLoop,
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
    "InnerPlan",
    "InputError",
    "Instance",
    "InvalidPlanError",
    "LoopBuffer",
    "LoopCommand",
    "LoopWait",
    "MissingExtraError",
    "NpuModel",
    "Op",
    "OpCommand",
    "Operand",
    "Overlap",
    "PartNode",
    "Path",
    "Pipeline",
    "Plan",
    "Pool",
    "Rewrite",
    "Row",
    "Status",
    "Target",
    "Tensor",
    "TflmArena",
    "TflmLoop",
    "Traffic",
    "View",
    "Weights",
    "Window",
    "__version__",
    "check",
    "compare",
    "from_networkx",
    "from_torch",
    "lifetime_graph",
    "load",
    "load_plan",
    "load_target",
    "pareto",
    "rewritten",
    "save",
    "solve",
    "training_step",
    "unroll",
]

_MODULES = {
    "analysis.compare": "Row compare",
    "analysis.pareto": "pareto",
    "api": "check load load_plan rewritten save solve unroll",
    "api.pytorch": "from_torch training_step",
    "base.errors": "AllocatorError AllocatorWarning InputError InvalidPlanError MissingExtraError",
    "formats.networkx": "from_networkx",
    "formats.targets": "Engine Target load_target",
    "graph.lifetimes": "lifetime_graph",
    "graph.nodes": "BufferNode PartNode",
    "problem.hardware": "Path Pool",
    "problem.instance": "Instance",
    "problem.objective": "Weights",
    "problem.pipeline": "LoopBuffer LoopCommand LoopWait Pipeline",
    "problem.plan": (
        "Buffer Command CopyCommand Explanation InnerPlan NpuModel OpCommand Plan Rewrite Status "
        "TflmArena TflmLoop Traffic"
    ),
    "problem.workload": "Gap Op Operand Overlap Tensor View Window",
}
"""The public names that each module defines."""

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports on first use, so that the command is ready for Ctrl-C before anything slow is loaded."""
        for module, names in _MODULES.items():
            if name in names.split():
                return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
