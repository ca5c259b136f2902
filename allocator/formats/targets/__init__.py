"""Hardware models: built in, a user's own file of the same kind, or Arm's `vela.ini`."""

from allocator.formats.targets.catalog import as_target, built_in, load_target
from allocator.problem.target import Engine, Target, apply

__all__ = ["Engine", "Target", "apply", "as_target", "built_in", "load_target"]
