"""Tiny graphs with views in one pool, and their best plans by trying every order and offset."""

import random
from fractions import Fraction
from itertools import product
from math import ceil

from allocator import Instance, Op, Pool, Tensor, View, Weights
from tests.oracles.graph_space import is_kept


def random_views(seed):
    rng, ops = random.Random(seed), []
    sizes = {"x": rng.randint(2, 4)}
    for index in range(rng.randint(2, 4)):
        x, y, z = rng.choice(list(sizes)[-3:]), f"y{index}", f"z{index}"
        other, kind = rng.choice(list(sizes)), rng.choice(["compute", "reshape", "slice", "split", "join"])
        cut = rng.randrange(sizes[x])
        if kind == "join" and sizes[x] + sizes[other] <= 6:
            made, pairs = {y: sizes[x] + sizes[other]}, [(y, x, 0), (y, other, sizes[x])]
        elif kind == "split" and cut:
            made, pairs = {y: cut, z: sizes[x] - cut}, [(y, x, 0), (z, x, -cut)]
        elif kind == "compute":
            made, pairs = {y: rng.randint(1, 3)}, []
        else:
            cut *= kind == "slice"
            made, pairs = {y: rng.randint(1, sizes[x] - cut) if cut else sizes[x]}, [(y, x, -cut)]
        views = [View(*pair, required=rng.random() < 0.15) for pair in pairs]
        inputs = dict.fromkeys([view.input for view in views] or [x, other])
        ops.append(Op(f"op{index}", list(inputs), list(made), cycles=rng.choice([1, 3, 8]), views=views))
        sizes |= made
    tensors = [
        Tensor(name, size, alignment=rng.choice([1, 1, 1, 2]), keep=rng.random() < 0.15)
        for name, size in sizes.items()
    ]
    pool = Pool("sram", capacity=rng.choice([6, 9, 9]))
    return Instance(
        pools=[pool], tensors=tensors, ops=ops, objective=Weights(peak=rng.choice([1, 4]), cycles=1)
    )


def least_objective(instance):
    """`None` if there is no plan."""
    tensors, capacity, weights = instance.tensor_named, instance.pools[0].capacity, instance.objective
    kept = {name for name, tensor in tensors.items() if is_kept(instance, tensor)}

    def places(name):
        return range(0, capacity - tensors[name].size + 1, tensors[name].alignment)

    def addresses(name, offsets):
        return set(range(offsets[name], offsets[name] + tensors[name].size))

    def written(op, offsets):
        """The addresses that each output does not share, or `None` if a required view is not shared."""
        found = {each.tensor: addresses(each.tensor, offsets) for each in op.outputs}
        for view in op.views:
            if offsets[view.input] == offsets[view.output] + view.offset:
                found[view.output] -= addresses(view.input, offsets)
            elif view.required:
                return None
        return list(found.values())

    def objectives(waiting, offsets, cycles):
        if not waiting:
            peak = max(offset + tensors[name].size for name, offset in offsets.items())
            yield weights.peak * peak + weights.cycles * cycles
        needed = (kept | {each.tensor for op in waiting for each in op.inputs}) & offsets.keys()
        taken = {address for name in needed for address in addresses(name, offsets)}
        for op in (op for op in waiting if all(each.tensor in offsets for each in op.inputs)):
            outputs = [each.tensor for each in op.outputs]
            for chosen in product(*map(places, outputs)):
                placed = offsets | dict(zip(outputs, chosen, strict=True))
                writes = written(op, placed)
                if writes is not None and (count := sum(map(len, writes))) == len(
                    set().union(*writes) - taken
                ):
                    own = ceil(op.cycles * Fraction(count, sum(tensors[name].size for name in outputs)))
                    yield from objectives([each for each in waiting if each is not op], placed, cycles + own)

    return min((each for at in places("x") for each in objectives(instance.ops, {"x": at}, 0)), default=None)
