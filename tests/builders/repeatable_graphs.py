"""Small seeded graphs in one pool, whose long skips make it worth running ops again."""

from dataclasses import replace
from random import Random

from allocator import Instance, Op, Overlap, Tensor, Weights


def repeatable_graph(seed, most_ops=6):
    rng = Random(seed)
    tensors, ops = [Tensor("t0", 8)], []
    count = rng.randint(4, most_ops)
    for index in range(count):
        made = [tensor.name for tensor in tensors]
        inputs = [rng.choice(made[-2:]) if rng.random() < 0.2 else made[-1]]
        if index >= count // 2 and rng.random() < 0.8:
            inputs.append(rng.choice(made[: len(made) // 2 + 1]))
        outputs = [f"t{len(tensors) + at}" for at in range(rng.choice([1, 1, 1, 1, 1, 2]))]
        tensors += [Tensor(name, rng.choice([8, 8, 16, 32, 48]), keep=rng.random() < 0.1) for name in outputs]
        ops.append(
            Op(
                f"op{index}",
                inputs,
                outputs,
                cycles=rng.choice([0, 1, 3, 10]),
                after=[rng.choice(ops).name] if ops and rng.random() < 0.2 else [],
                overlaps=[Overlap(outputs[0], inputs[0])] if rng.random() < 0.2 else [],
                recompute=rng.random() < 0.8,
            )
        )
    weights = Weights(peak=1, cycles=rng.choice([0.25, 1]))
    return Instance(tensors=tensors, ops=ops, reorder=rng.random() < 0.8, objective=weights)


def with_capacity(instance, capacity):
    first, *others = instance.pools
    return replace(instance, pools=[replace(first, capacity=capacity), *others])


def without_recompute(instance):
    return replace(instance, ops=[replace(op, recompute=False) for op in instance.ops])
