"""Every way that plan space v1, and more buffers, can move a graph's tensors, as commands and buffers.

This reads only an instance's own fields, and works out kinds, precedence and cycles for itself.
"""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise, permutations, product
from math import ceil
from typing import NamedTuple

from allocator.problem.workload import Tensor


class Visit(NamedTuple):
    """One stay of a whole tensor in a pool, what it serves, and the stays that are copied from it.

    A need is `AT_END`, or an op, the position of one of its inputs, and the pool of each
    buffer that it is streamed through.
    """

    pool: str
    needs: tuple = ()
    copies: tuple = ()


AT_END = ("", -1, ())


def kind_of(instance, tensor):
    written = any(o.tensor == tensor.name for op in instance.ops for o in op.outputs)
    return tensor.kind or (
        "input" if not written else "intermediate" if _reads(instance, tensor) else "output"
    )


def is_kept(instance, tensor):
    kind = kind_of(instance, tensor)
    unnamed = kind == "input" and not _reads(instance, tensor)
    return tensor.keep or unnamed or kind in ("output", "constant", "state")


def precedence(instance):
    """Pairs of ops of which the first must end before the second starts."""
    states = {tensor.name for tensor in instance.tensors if tensor.kind == "state"}
    for (i, first), (j, second) in permutations(enumerate(instance.ops), 2):
        flows = {o.tensor for o in first.outputs} & {o.tensor for o in second.inputs}
        both_name = states.intersection(
            *({o.tensor for o in op.inputs + op.outputs} for op in (first, second))
        )
        in_file_order = both_name or (not instance.reorder and first.engine == second.engine)
        if flows - states or first.name in second.after or (in_file_order and i < j):
            yield first.name, second.name


def _reads(instance, tensor):
    return [(op, i, o) for op in instance.ops for i, o in enumerate(op.inputs) if o.tensor == tensor.name]


def itineraries(instance, tensor):
    """Each tree of visits that serves all the tensor's uses."""
    kind = kind_of(instance, tensor)
    allowed = [pool.name for pool in instance.pools if pool.name in (tensor.pools or [pool.name])]
    writable = [pool.name for pool in instance.pools if pool.name in allowed and pool.kind == "scratch"]
    homes = [p for p in (allowed if kind == "constant" else writable) if tensor.home in (None, p)]
    hops = [(p.source, p.destination) for p in instance.paths if kind != "state"]
    hops = [(source, to) for source, to in hops if source in allowed and to in writable]
    writes = [o for op in instance.ops for o in op.outputs if o.tensor == tensor.name]
    needs = [
        ((op.name, position), operand.pools or allowed, _streams(operand, allowed))
        for op, position, operand in _reads(instance, tensor)
    ]
    found = set()
    for origin in writable if kind == "output" else homes:
        if any(origin not in (operand.pools or allowed) for operand in writes):
            continue
        comes_home = is_kept(instance, tensor) and kind != "constant"
        at_end = [(AT_END[:2], homes if kind == "output" else [origin], [])] * comes_home
        for turn in permutations(needs + at_end) if hops else [needs + at_end]:
            trees = {Visit(origin)}
            for need in turn:
                trees = {grown for tree in trees for grown in _serving(tree, need, hops)}
            found |= trees
    return sorted(found, key=lambda tree: (len(repr(tree)), tree))


def _streams(operand, allowed):
    """The pools of the buffers of each stream that an input could have."""
    reach, parts = operand.pools or allowed, len(operand.slices or ())
    counts = range(1, min(operand.buffers or 2, parts) + 1) if parts > 1 else ()
    streams = [pools for count in counts for pools in product(reach, repeat=count)]
    return [pools for pools in streams if operand.buffers or len(set(pools)) == 1]


def _routes(start, hops):
    routes = [(start,)]
    for route in routes:
        routes += [(*route, to) for source, to in hops if source == route[-1] and to not in route]
    return routes


def _serving(visit, need, hops):
    """Each way to serve one more need from a tree: from any visit, by an eviction and a reload."""
    use, reach, streams = need
    for walk in {out + back[1:] for out in _routes(visit.pool, hops) for back in _routes(out[-1], hops)}:
        if walk[-1] in reach:
            yield _extended(visit, walk[1:], (*use, ()))
            for pools in streams if len(walk) > 1 else ():
                if walk[-1] in pools and all((walk[-2], pool) in hops for pool in pools):
                    yield _extended(visit, walk[1:-1], (*use, pools))
    for index, copy in enumerate(visit.copies):
        for grown in _serving(copy, need, hops):
            yield visit._replace(
                copies=tuple(sorted([*visit.copies[:index], grown, *visit.copies[index + 1 :]]))
            )


def _extended(visit, pools, need):
    if not pools:
        return visit._replace(needs=tuple(sorted([*visit.needs, need])))
    return visit._replace(copies=tuple(sorted([*visit.copies, _extended(Visit(pools[0]), pools[1:], need)])))


@dataclass(eq=False)
class Box:
    """A buffer's stay. `first` is the command that begins it, or `None` if it is there at the start."""

    tensor: Tensor
    pool: str
    size: int
    first: int | None
    touches: list = field(default_factory=list)
    to_end: bool = False
    home: bool = False


@dataclass
class Task:
    """A part of an op, or a copy. `reads` has a box for each input, by position."""

    engine: str
    cycles: int = 0
    reads: dict = field(default_factory=dict)
    writes: dict = field(default_factory=dict)
    slice: tuple | None = None


class Structure:
    """The commands and boxes of one itinerary for each tensor, with the orderings that data forces."""

    def __init__(self, instance, trees):
        self.instance, self.tasks, self.boxes, self.edges, self.parts = instance, [], [], [], {}
        for op in instance.ops:
            count = max([len(o.slices or [0]) for o in op.inputs], default=1)
            self.parts[op.name] = range(len(self.tasks), len(self.tasks) + count)
            self.tasks += [Task(op.engine) for _ in range(count)]
            self.edges += pairwise(self.parts[op.name])
        self.edges += [(self.parts[a][-1], self.parts[b][0]) for a, b in precedence(instance)]
        for tensor, tree in zip(instance.tensors, trees, strict=True):
            self._add_tensor(tensor, tree)
        for op in instance.ops:
            for part, task in enumerate(self.parts[op.name]):
                self.tasks[task].cycles = self._part_cycles(op, part, self.tasks[task])

    def _add_tensor(self, tensor, tree):
        kind, filled = kind_of(self.instance, tensor), None
        box = Box(tensor, tree.pool, tensor.size, None, to_end=kind == "constant", home=kind != "output")
        for op in self.instance.ops:
            for position, operand in enumerate(op.outputs):
                for task in self.parts[op.name] if operand.tensor == tensor.name else ():
                    self.tasks[task].writes[position] = box
                    box.touches.append(task)
        if kind in ("intermediate", "output"):
            box.first, filled = box.touches[0], box.touches[-1]
        self._add_visit(box, tree, filled)

    def _add_visit(self, box, visit, filled):
        self.boxes.append(box)
        for need in visit.needs:
            name, position, pools = need
            if need == AT_END:
                box.to_end = box.home = True
            elif pools:
                self._add_stream(box, filled, name, position, pools)
            else:
                for task in self.parts[name]:
                    self._read(task, position, box, filled)
        for copy in visit.copies:
            target = Box(box.tensor, copy.pool, box.size, len(self.tasks))
            self._add_visit(target, copy, self._add_copy(box, filled, target, None))

    def _read(self, task, position, box, filled):
        self.tasks[task].reads[position] = box
        box.touches.append(task)
        if filled is not None:
            self.edges.append((filled, task))

    def _add_copy(self, source, filled, target, piece):
        [path] = [p for p in self.instance.paths if (p.source, p.destination) == (source.pool, target.pool)]
        size = piece[1] - piece[0] if piece else source.size
        wire = ceil(path.latency + (Fraction(size) / path.bandwidth if path.bandwidth else 0))
        cycles = max(wire, self._access(source.pool, "read", size), self._access(target.pool, "write", size))
        task = len(self.tasks)
        self.tasks.append(Task(path.engine, cycles, writes={0: target}, slice=piece))
        self._read(task, 0, source, filled)
        target.touches.append(task)
        return task

    def _add_stream(self, source, filled, name, position, pools):
        buffers = len(pools)
        [slices] = [op.inputs[position].slices for op in self.instance.ops if op.name == name]
        for half, pool in enumerate(pools):
            box = Box(source.tensor, pool, max(slices[half::buffers]), len(self.tasks))
            self.boxes.append(box)
            for part in range(half, len(slices), buffers):
                copy = self._add_copy(source, filled, box, (sum(slices[:part]), sum(slices[: part + 1])))
                self._read(self.parts[name][part], position, box, copy)
                if part >= buffers:
                    self.edges.append((self.parts[name][part - buffers], copy))

    def _access(self, name, way, size, run=None, passes=1):
        [pool] = [pool for pool in self.instance.pools if pool.name == name]
        if not size or not passes:
            return 0
        run, bandwidth = min(run or size, size), getattr(pool, f"{way}_bandwidth")
        moved = passes * Fraction(size, run) * ceil(Fraction(run, pool.burst)) * pool.burst
        time = getattr(pool, f"{way}_latency") + (moved / bandwidth if bandwidth else 0)
        return ceil(time * Fraction(self.instance.clock_hz) / pool.clock_hz if pool.clock_hz else time)

    def _part_cycles(self, op, part, task):
        count, traffic = len(self.parts[op.name]), Counter()
        for way, operands, boxes in (("read", op.inputs, task.reads), ("write", op.outputs, task.writes)):
            for position, operand in enumerate(operands):
                box = boxes[position]
                size = operand.slices[part] if operand.slices else box.size
                passes = Fraction(operand.passes) / (1 if operand.slices else count)
                traffic[box.pool] += self._access(box.pool, way, size, operand.run, passes)
        return max([op.part_cycles[part] if op.part_cycles else ceil(op.cycles / count), *traffic.values()])
