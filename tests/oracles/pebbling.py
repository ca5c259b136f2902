"""The best that any sequence of runs can do in one pool, with no limit on how often an op runs again.

It searches all states of the pebble game: which ops have run, and which tensors are in memory. It counts
loads and not offsets, so no plan is better, and a plan may be worse.
"""

from heapq import heappop, heappush

from tests.oracles.graph_space import is_kept, kind_of, precedence


def fewest_cycles(instance, capacity):
    """`None` if no sequence fits. An exact overlap saves bytes if its input is dropped as the op ends."""
    sizes, pairs = {tensor.name: tensor.size for tensor in instance.tensors}, list(precedence(instance))
    kept = {tensor.name for tensor in instance.tensors if is_kept(instance, tensor)}
    start = frozenset(tensor.name for tensor in instance.tensors if kind_of(instance, tensor) == "input")
    if sum(map(sizes.get, start)) > capacity:
        return None
    waiting, seen = [(0, (), tuple(sorted(start)))], set()
    while waiting:
        cycles, *state = heappop(waiting)
        if tuple(state) in seen:
            continue
        seen.add(tuple(state))
        done, held = map(set, state)
        if len(done) == len(instance.ops) and kept <= held:
            return cycles
        moves = [(0, done, held - {name}) for name in held]
        for op in instance.ops:
            inputs, outputs = ({operand.tensor for operand in side} for side in (op.inputs, op.outputs))
            is_due = all(first in done for first, then in pairs if then == op.name)
            if not (inputs <= held and (op.recompute if op.name in done else is_due)):
                continue
            load = sum(map(sizes.get, held | outputs))
            ways = [(0, set())] + [(min(sizes[o.input], sizes[o.output]), {o.input}) for o in op.overlaps]
            moves += [
                (op.cycles, done | {op.name}, (held | outputs) - lost)
                for saved, lost in ways
                if load - saved <= capacity
            ]
        for cost, *after in moves:
            heappush(waiting, (cycles + cost, *(tuple(sorted(each)) for each in after)))
    return None


def front(instance):
    """The fewest cycles for each load that some sequence fits. All sizes must be multiples of 8."""
    found = {}
    for capacity in range(sum(tensor.size for tensor in instance.tensors), 0, -8):
        if (cycles := fewest_cycles(instance, capacity)) is None:
            break
        found[capacity] = cycles
    return found
