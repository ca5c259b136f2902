"""Hardware models: built in, a user's own file of the same kind, or Arm's `vela.ini`."""

from allocator.targets.target import Engine, Target, apply

__all__ = ["Engine", "Target", "apply"]
