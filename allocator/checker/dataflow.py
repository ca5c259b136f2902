"""What a graph demands, worked out afresh from its ops and not taken from the instance's caches."""

from collections.abc import Sequence
from itertools import accumulate

from allocator.problem.instance import Instance
from allocator.problem.workload import Op


class Dataflow:
    def __init__(self, instance: Instance) -> None:
        ops, tensors = instance.ops or (), instance.tensors
        read = {operand.tensor for op in ops for operand in op.inputs}
        writer = {operand.tensor: op.name for op in ops for operand in op.outputs}
        self.state = {tensor.name for tensor in tensors if tensor.kind == "state"}
        self.at_start = [t.name for t in tensors if t.name not in writer or t.kind == "state"]
        self.at_end = [
            tensor.name
            for tensor in tensors
            if tensor.keep
            or tensor.kind in ("output", "constant", "state")
            or (tensor.name not in read and tensor.kind != "intermediate")
        ]
        self.written_at_home = self.state | {
            t.name for t in tensors if t.kind == "intermediate" or (t.kind is None and t.name in read)
        }
        self.cuts = {op.name: [[0, *accumulate(o.slices or ())] for o in op.inputs] for op in ops}
        """For each input of each op, where its slices start and end."""
        self.parts = {name: max([2, *map(len, cuts)]) - 1 for name, cuts in self.cuts.items()}
        self.before: dict[str, dict[str, str]] = {}
        """For each op, the ops that must end first, and why."""
        for op in ops:
            before = self.before[op.name] = dict.fromkeys(op.after, "its 'after' says so")
            for name in (operand.tensor for operand in op.inputs):
                if name in writer and name not in self.state:
                    before[writer[name]] = f"it reads {name!r}"
        self._keep_file_order(ops, on_engines=not instance.reorder)

    def _keep_file_order(self, ops: Sequence[Op], *, on_engines: bool) -> None:
        latest: dict[str, str] = {}
        for op in ops:
            named = dict.fromkeys(operand.tensor for operand in (*op.inputs, *op.outputs))
            reasons = [f"both name the state {name!r}" for name in named if name in self.state]
            if on_engines:
                reasons.append(f"the ops of engine {op.engine!r} keep their file order")
            for reason in reasons:
                if reason in latest:
                    self.before[op.name][latest[reason]] = reason
                latest[reason] = op.name
