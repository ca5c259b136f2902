"""The true front of peak against cycles in plan space v1, for tiny graphs.

For each structure, it gives every box its lowest offset and every command its earliest start. While
two things clash, it tries each way to part them. That can only raise both figures, so a branch
ends as soon as a known plan is at least as good.
"""

from fractions import Fraction
from itertools import chain, combinations, count, product
from math import lcm, prod
from typing import NamedTuple

from tests.oracles.graph_space import Structure, itineraries


class Point(NamedTuple):
    peak: Fraction
    cycles: int
    plan: dict
    """A JSON plan that has these figures."""


class TooLargeError(Exception):
    """The search would take more branches than it was given."""


def true_front(instance, most_branches):
    """The plans that no other beats in both figures, by peak. None at all means that it is infeasible."""
    reads = [operand.tensor for op in instance.ops for operand in op.inputs]
    if len(instance.paths) > 1 and any(reads.count(name) > 2 for name in reads):
        raise TooLargeError  # Even listing that tensor's itineraries would take too long.
    choices = [itineraries(instance, tensor) for tensor in instance.tensors]
    if 3 * prod(map(len, choices)) > most_branches:
        raise TooLargeError
    front, branches = [], iter(range(most_branches))
    for trees in product(*choices):
        _Search(Structure(instance, trees), front, branches).run()
    return sorted(front, key=lambda point: point.peak)


class _Search:
    """A branch is a list of `edges` between commands, and one of `steps` between offsets."""

    def __init__(self, structure, front, branches):
        self.branches = branches
        self.structure, self.front, self.instance = structure, front, structure.instance
        self.pools = {pool.name: pool for pool in self.instance.pools}
        self.boxes = sorted((box for box in structure.boxes if box.size), key=lambda box: -box.size)
        self.units = {box: lcm(box.tensor.alignment, self.pools[box.pool].alignment) for box in self.boxes}
        self.pins = {b: b.tensor.offset for b in self.boxes if b.home and b.tensor.offset is not None}
        leads = sum(overlap.lead or 0 for op in self.instance.ops for overlap in op.overlaps)
        self.highest = sum(self.pins.values()) + leads + sum(b.size + 2 * self.units[b] for b in self.boxes)
        self.neighbours = [
            (a, b) for i, b in enumerate(self.boxes) for a in self.boxes[:i] if a.pool == b.pool
        ]
        sharing = [task for op in self.instance.ops if op.overlaps for task in structure.parts[op.name]]
        self.operands = [
            (a, b) for a, b in self.neighbours if set(sharing).intersection(a.touches, b.touches)
        ]
        overlapping = {overlap.output for op in self.instance.ops for overlap in op.overlaps}
        self.sharers = {box for box in self.boxes if box.tensor.name in overlapping}
        tasks, ops = structure.tasks, list(structure.parts.values())
        copies = [[task] for task in range(sum(map(len, ops)), len(tasks))]
        parts = [[task] for op in ops for task in op]
        rivals = [*combinations(ops, 2), *combinations(copies, 2), *((a, b) for a in copies for b in parts)]
        self.rivals = [(a, b) for a, b in rivals if tasks[a[0]].engine == tasks[b[0]].engine]

    def run(self):
        same_home = [(a, b) for a, b in self.neighbours if a.home and b.home and a.tensor is b.tensor]
        tied = same_home + list(self.accumulators())
        if all(a.pool == b.pool for a, b in tied):
            self.branch(self.structure.edges, [step for a, b in tied for step in ((a, b, 0), (b, a, 0))])

    def accumulators(self):
        for op in self.instance.ops:
            task = self.structure.tasks[self.structure.parts[op.name][0]]
            for overlap in (each for each in op.overlaps if each.required):
                yield (
                    task.reads[[o.tensor for o in op.inputs].index(overlap.input)],
                    task.writes[[o.tensor for o in op.outputs].index(overlap.output)],
                )

    def branch(self, edges, steps):
        if next(self.branches, None) is None:
            raise TooLargeError
        offsets, timing = self.lowest_offsets(steps), self.earliest_ends(edges)
        if offsets is None or timing is None:
            return
        ends, earlier = timing
        sizes = self.sure_loads(earlier)
        for box, offset in offsets.items():
            sizes[box.pool] = max(sizes[box.pool], offset + box.size)
        if any(
            pool.capacity is not None and sizes[name] > pool.capacity for name, pool in self.pools.items()
        ):
            return
        weights = {n: p.kind == "scratch" if p.weight is None else p.weight for n, p in self.pools.items()}
        peak, cycles = Fraction(sum(weights[n] * sizes[n] for n in sizes)), max(ends.values(), default=0)
        if any(point.peak <= peak and point.cycles <= cycles for point in self.front):
            return
        ways = self.first_clash(offsets, earlier)
        for more_edges, more_steps in ways or ():
            self.branch(edges + more_edges, steps + more_steps)
        if ways is None:
            plan = self.document(offsets, ends, edges, sizes, peak, cycles)
            self.front[:] = [point for point in self.front if point.peak < peak or point.cycles < cycles]
            self.front.append(Point(peak, cycles, plan))

    def lowest_offsets(self, steps):
        """Each step `(a, b, n)` puts `b` at least `n` above `a`."""

        def aligned(box, offset):
            return offset + -(self.pools[box.pool].base + offset) % self.units[box]

        offsets = {box: aligned(box, self.pins.get(box, 0)) for box in self.boxes}
        changed = True
        while changed:
            changed = False
            for below, above, distance in steps:
                if offsets[above] < offsets[below] + distance:
                    offsets[above], changed = aligned(above, offsets[below] + distance), True
                    if offsets[above] > self.highest:
                        return None
        return offsets if all(offsets[box] == pin for box, pin in self.pins.items()) else None

    def earliest_ends(self, edges):
        """Each command's end, in a valid order, and the commands that are sure to have ended before it."""
        waiting = {task: set() for task in range(len(self.structure.tasks))}
        for first, second in edges:
            waiting[second].add(first)
        ends, earlier = {}, {}
        while waiting:
            ready = [task for task, waits in waiting.items() if waits <= ends.keys()]
            if not ready:
                return None
            for task in ready:
                waits = waiting.pop(task)
                ends[task] = max((ends[w] for w in waits), default=0) + self.structure.tasks[task].cycles
                earlier[task] = waits.union(*(earlier[w] for w in waits))
        return ends, earlier

    def sure_loads(self, earlier):
        """The most bytes of each pool that are already sure to be in use as some command starts."""
        most = dict.fromkeys(self.pools, 0)
        for task, before in earlier.items():
            loads = dict.fromkeys(self.pools, 0)
            for box in self.boxes:
                begun = (
                    box.first is None
                    or box.first in before
                    or (box.first == task and box not in self.sharers)
                )
                if begun and (box.to_end or any(t == task or task in earlier[t] for t in box.touches)):
                    loads[box.pool] += box.size
            most = {pool: max(most[pool], loads[pool]) for pool in most}
        return most

    def first_clash(self, offsets, earlier):
        """The ways out of one clash, or `None` if this is a plan."""

        def holds(edges, steps):
            return all(first in earlier[second] for first, second in edges) and all(
                offsets[below] + distance <= offsets[above] for below, above, distance in steps
            )

        def partings(pairs):
            for a, b in pairs:
                if offsets[a] < offsets[b] + b.size and offsets[b] < offsets[a] + a.size:
                    stacked = [([], [(a, b, a.size)]), ([], [(b, a, b.size)])]
                    yield [*self.in_turn(a, b), *self.in_turn(b, a), *stacked]

        # Operands that may overlap come first, since `sure_loads` cannot tell whether they fit.
        turns = ([([(a[-1], b[0])], []), ([(b[-1], a[0])], [])] for a, b in self.rivals)
        for ways in chain(partings(self.operands), turns, partings(self.neighbours)):
            if not any(holds(*way) for way in ways):
                return [way for way in ways if not any(b in earlier[a] for a, b in way[0])]
        return None

    def in_turn(self, old, new):
        """The ways in which `new` can take over bytes of `old`."""
        if old.to_end or new.first is None:
            return
        others_first = [(task, new.first) for task in old.touches if task != new.first]
        if new.first not in old.touches:
            yield others_first, []
        for op in self.instance.ops:
            if (
                new.first in self.structure.parts[op.name]
                and old in self.structure.tasks[new.first].reads.values()
            ):
                for overlap in op.overlaps:
                    if (overlap.output, overlap.input) == (new.tensor.name, old.tensor.name):
                        flush = [(new, old, 0), (old, new, 0)]
                        yield others_first, flush if overlap.lead is None else [(new, old, overlap.lead)]

    def document(self, offsets, ends, edges, sizes, peak, cycles):
        numbers = count()
        names = {
            b: b.tensor.name if b.home else f"{b.tensor.name}.{next(numbers)}" for b in self.structure.boxes
        }
        buffers = {
            name: {
                "name": name,
                "tensor": box.tensor.name,
                "pool": box.pool,
                "offset": offsets.get(box, box.home and box.tensor.offset) or 0,
                "size": box.size,
            }
            for box, name in names.items()
        }
        order = sorted(ends, key=lambda task: ends[task] - self.structure.tasks[task].cycles)
        waits = {task: sorted({order.index(a) for a, b in edges if b == task}) for task in order}
        return {
            "version": 1,
            "status": "feasible",
            "weights": {"peak": 1, "cycles": 0},
            "objective": float(peak),
            "bound": 0,
            "peak": float(peak),
            "cycles": cycles,
            "pools": sizes,
            "buffers": list(buffers.values()),
            "commands": [{**self.command(task, names), "waits": waits[task]} for task in order],
        }

    def command(self, index, names):
        task = self.structure.tasks[index]
        reads, writes = ([names[boxes[i]] for i in sorted(boxes)] for boxes in (task.reads, task.writes))
        for op, parts in self.structure.parts.items():
            if index in parts:
                return {"op": op, "part": parts.index(index), "inputs": reads, "outputs": writes}
        piece = {"slice": list(task.slice)} if task.slice else {}
        return {"copy": task.reads[0].tensor.name, "from": reads[0], "to": writes[0], **piece}
