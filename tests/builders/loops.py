"""Seeded random loops, with recurrences, accumulators, ops outside the body and tight pools."""

from functools import cache
from random import Random

from allocator import Instance, Op, Operand, Overlap, Path, Pool, Tensor, Weights, solve


def random_loop(seed, ops=None):
    random = Random(seed)
    near = ["a", "b"][: random.randint(1, 2)]
    unit = random.choice([4, 4, 16])
    count = ops or random.randint(1, 5)
    roomy = random.random() < 0.3 or count > 5
    pools = [Pool("far", weight=0, alignment=random.choice([1, 4]))]
    pools += [
        Pool(
            name, capacity=None if roomy else unit * random.randint(5, 16), alignment=random.choice([1, 2, 4])
        )
        for name in near
    ]
    ends = [(x.name, y.name) for x in pools for y in pools if x is not y]
    paths = [
        Path(*each, engine=random.choice(["in", "out", "move"]), bandwidth=random.choice([1, 2, 4]))
        for each in ends
        if "far" in each or random.random() < 0.6
    ]
    builder = _Builder(random, near, unit)
    builder.fill(count)
    return Instance(
        pools=pools,
        paths=paths,
        tensors=list(builder.tensors.values()),
        ops=builder.ops,
        trips=random.choice([1, 2, 3, 5, 9, 40, 1000]),
        events=random.choice([None, 1, 2, 3, 8]),
        reorder=random.random() < 0.85,
        objective=random.choice(
            [Weights(cycles=1), Weights(cycles=1), Weights(peak=1, cycles=1), Weights(peak=1)]
        ),
    )


class _Builder:
    def __init__(self, random, near, unit):
        self.random, self.near, self.unit, self.tensors, self.ops = random, near, unit, {}, []

    def tensor(self, size=None, **fields):
        name = f"t{len(self.tensors)}"
        size = self.unit * self.random.choice([0, 1, 1, 1, 1, 2, 2, 2, 3]) if size is None else size
        self.tensors[name] = Tensor(name, size, **fields)
        return name

    def operand(self, name, pool=None, **fields):
        pools = [pool or self.random.choice(self.near)] if pool or self.random.random() < 0.85 else None
        return Operand(name, pools=pools, **fields)

    def op(self, inputs, outputs, **fields):
        cycles, engine = self.random.choice([0, 1, 3, 5, 8, 13]), self.random.choice(["cube", "vector"])
        self.ops.append(Op(f"op{len(self.ops)}", inputs, outputs, cycles=cycles, engine=engine, **fields))

    def given(self, size=None):
        """A tensor that exists before the loop."""
        if self.random.random() < 0.5:
            kind = self.random.choice(["input", "constant"])
            return self.tensor(size, home="far", kind=kind, keep=self.random.random() < 0.5)
        name = self.tensor(size)
        inputs = [self.operand(self.given())] if self.random.random() < 0.3 else []
        self.op(inputs, [self.operand(name)], runs="before")
        return name

    def fill(self, count):
        random = self.random
        pinned = random.random() < 0.1
        rows = [
            self.tensor(home="far", per_trip=True, offset=100_000 * at if pinned else None)
            for at in range(random.randint(1, 2))
        ]
        fixed = [self.given() for _ in range(random.randint(0, 2))]
        made = [
            self.tensor(home="far", kind="output") if random.random() < 0.25 else self.tensor()
            for _ in range(count)
        ]
        for at, name in enumerate(made):
            known = [*rows, *fixed, *made[max(0, at - 4) : at], *made[max(0, at - 2) : at]]
            self._add_to_body(
                name,
                [self.operand(each) for each in random.choices(known, k=random.randint(0, 2))],
                made + rows,
            )
        for _ in range(random.randint(0, 2)):
            read = random.choices([*made, *rows, *fixed], k=random.randint(1, 2))
            fixed.append(self.tensor(home=random.choice(["far", None])))
            self.op([self.operand(each) for each in read], [self.operand(fixed[-1])], runs="after")

    def _add_to_body(self, name, inputs, varying):
        random, size, output, overlaps = self.random, self.tensors[name].size, self.operand(name), []
        if random.random() < 0.15 and size and not self.tensors[name].kind:
            pool = random.choice(self.near)
            inputs.insert(0, self.operand(name, pool, distance=1, initial=self.given(size)))
            output, overlaps = self.operand(name, pool), [Overlap(name, name, required=random.random() < 0.7)]
        elif random.random() < 0.3:
            earlier = random.choice(varying)
            initial = self.given(self.tensors[earlier].size)
            inputs.append(self.operand(earlier, distance=random.choice([1, 1, 1, 2, 3]), initial=initial))
        if inputs and not overlaps and random.random() < 0.4:
            overlaps = [Overlap(name, random.choice(inputs).tensor)]
        earlier_ops = [op.name for op in self.ops]
        after = [random.choice(earlier_ops)] if earlier_ops and random.random() < 0.1 else []
        self.op(inputs, [output], overlaps=overlaps, after=after)


@cache
def solved_loop(seed):
    loop = random_loop(seed)
    return loop, solve(loop, time_limit=0.1, reproducible=True)


def counts_for(loop, plan, wanted):
    """Those of these counts of trips for which a plan's rows have room."""
    most = plan.pipeline.most_trips(loop.tensor_named, loop.pool_named, loop.trips)
    return [count for count in wanted if most is None or count <= most]
