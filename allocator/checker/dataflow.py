"""What a graph demands, worked out afresh from its ops and not taken from the instance's caches."""

from itertools import accumulate

from allocator.problem.instance import Instance


class Demands:
    """Which tensors must be where at the start and the end, and which ops must precede which."""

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
        self.written_at_home -= {operand.tensor for op in ops if op.recompute for operand in op.outputs}
        sliced = [op for op in ops for operand in op.inputs if operand.slices]
        self.cuts = {op.name: [[0, *accumulate(o.slices or ())] for o in op.inputs] for op in sliced}
        """For each input of each sliced op, where its slices start and end."""
        self.parts = dict.fromkeys([op.name for op in ops], 1)
        self.parts |= {name: max(map(len, cuts)) - 1 for name, cuts in self.cuts.items()}
        self.writer = {name: op for name, op in writer.items() if name not in self.state}
        self.before = {op.name: dict.fromkeys(op.after, "its 'after' says so") for op in ops}
        """For each op, the ops that must end first whatever it reads, and why."""
        self.follows: dict[str, str] = {}
        """The op before each on its engine, if the order is kept."""
        latest: dict[tuple[str, str], str] = {}
        for op in ops:
            named = [o.tensor for o in op.inputs + op.outputs if o.tensor in self.state] if self.state else []
            for name in dict.fromkeys(named):
                if ("state", name) in latest:
                    self.before[op.name][latest["state", name]] = f"both name the state {name!r}"
                latest["state", name] = op.name
            if not instance.reorder and ("engine", op.engine) in latest:
                self.follows[op.name] = latest["engine", op.engine]
            latest["engine", op.engine] = op.name
