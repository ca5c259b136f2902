"""Seeded graph instances, small by default, that between them use every field."""

import random
from dataclasses import dataclass, replace
from fractions import Fraction

from allocator.problem.hardware import Path, Pool
from allocator.problem.instance import Instance
from allocator.problem.objective import Weights
from allocator.problem.workload import Op, Operand, Overlap, Tensor


@dataclass(frozen=True)
class Family:
    """Ranges of counts, and the chance of each feature."""

    ops: tuple[int, int]
    scratch_pools: tuple[int, int] = (1, 1)
    flash: float = 0
    path: float = 0
    slices: float = 0
    overlap: float = 0.3
    sram_only: float = 0.25
    """That a tensor cannot leave SRAM, where there are paths."""
    short_reach: float = 0.65
    """That an operand names its pools, where there are paths."""
    engines: tuple[str, ...] = ("compute",)
    required: float = 0
    """That an op's first output must lie on one of its inputs."""
    buffers: float = 0
    """That a sliced input says how many buffers it may have."""


FAMILIES = {
    "order": Family(ops=(2, 6), overlap=0.5),
    "pools": Family(ops=(1, 4), scratch_pools=(2, 3), flash=0.4),
    "copies": Family(ops=(1, 3), scratch_pools=(2, 2), flash=0.2, path=0.8),
    "spills": Family(ops=(2, 4), scratch_pools=(2, 2), path=1, slices=0.1, sram_only=0.65, short_reach=1),
    "hops": Family(
        ops=(1, 2), scratch_pools=(2, 3), flash=1, path=0.6, slices=0.7, sram_only=0.7, short_reach=1
    ),
    "routes": Family(ops=(1, 2), scratch_pools=(3, 3), path=0.5),
    "slices": Family(ops=(1, 3), flash=1, path=1, slices=0.8),
    "buffers": Family(
        ops=(1, 2), scratch_pools=(1, 2), flash=1, path=0.7, slices=1, short_reach=0.4, buffers=1
    ),
    "engines": Family(ops=(2, 5), slices=0.2, engines=("cube", "vector", "scalar")),
    "accumulators": Family(
        ops=(1, 3), scratch_pools=(1, 2), flash=0.2, path=0.9, sram_only=0.3, required=0.8
    ),
    "mixed": Family(
        ops=(1, 3), scratch_pools=(1, 3), flash=0.5, path=0.6, slices=0.4, engines=("cube", "dma")
    ),
}


def random_graph(seed, family="mixed", ops=None):
    """Some have no plan. With many `ops` there are no pins, and more of them have one."""
    return _Builder(random.Random(f"{family} {seed}"), FAMILIES[family], ops).instance()


def with_shared_pools(instance):
    return replace(instance, pools=[replace(pool, shared=True) for pool in instance.pools])


def enlarged(instance, seed, bits):
    """The same graph with odd sizes, alignments and cycle counts of about `bits` bits."""
    rng, unit = random.Random(seed), 2 ** (bits - 3)

    def grown(value):
        return value and value * unit + rng.randrange(unit)

    def operand(each):
        if not each.slices:
            return each
        slices = [size * unit for size in each.slices]
        slices[slices.index(max(slices))] += tensors[each.tensor].size - sum(slices)
        return replace(each, slices=slices)

    tensors = {
        t.name: replace(t, size=grown(t.size), alignment=rng.choice((1, 1, 1, 16, unit, grown(1))))
        for t in instance.tensors
    }
    for overlap in (o for _ in instance.ops for op in instance.ops for o in op.overlaps if o.required):
        tensors[overlap.output] = replace(tensors[overlap.output], size=tensors[overlap.input].size)
    ops = [
        replace(
            op,
            inputs=list(map(operand, op.inputs)),
            cycles=grown(op.cycles),
            part_cycles=op.part_cycles and list(map(grown, op.part_cycles)),
            overlaps=[replace(overlap, lead=grown(overlap.lead)) for overlap in op.overlaps],
        )
        for op in instance.ops
    ]
    pools = [replace(p, capacity=p.capacity and grown(p.capacity + 2), alignment=1) for p in instance.pools]
    return replace(instance, pools=pools, tensors=list(tensors.values()), ops=ops)


class _Builder:
    def __init__(self, rng, family, ops):
        self.rng, self.family = rng, family
        self.count = ops or rng.randint(*family.ops)
        self.tiny = self.count <= 6
        self.scratch = ["sram", "dram", "tcm"][: rng.randint(*family.scratch_pools)]
        self.flash = ["flash"] if self.chance(family.flash) else []
        self.aligned = self.chance(0.35)
        self.tensors, self.origins, self.ops, self.readable = {}, {}, [], []
        self.paths = [
            self.path(source, destination)
            for source in self.scratch + self.flash
            for destination in self.scratch
            if source != destination and self.chance(family.path)
        ]

    def chance(self, probability):
        return self.rng.random() < probability

    def maybe(self, probability, *values, otherwise=None):
        return self.rng.choice(values) if self.chance(probability) else otherwise

    def instance(self):
        self.readable.append(self.tensor("x", "input"))
        if self.chance(0.12):
            self.readable.append(self.tensor("s", "state"))
        if self.chance(0.05):
            self.tensor("unused", None)
        for index in range(self.count):
            self.ops.append(self.op(f"op{index}"))
        reorder = self.chance(0.85)
        if reorder and all(tensor.kind != "state" for tensor in self.tensors.values()):
            self.rng.shuffle(self.ops)
        clock_hz = self.maybe(0.15, 100, 150)
        return Instance(
            clock_hz=clock_hz,
            pools=[self.pool(name, clock_hz) for name in self.scratch + self.flash],
            paths=self.paths,
            tensors=list(self.tensors.values()),
            ops=self.ops,
            reorder=reorder,
            objective=Weights(
                peak=self.maybe(0.4, 0, 3, 10, Fraction(1, 2), otherwise=1),
                cycles=self.maybe(0.4, 0, 2, Fraction(1, 4), otherwise=1),
            ),
        )

    def pool(self, name, clock_hz):
        slow = 0.8 if name in ("dram", "flash") else 0.2
        sizes = sorted(tensor.size for tensor in self.tensors.values())
        room = self.rng.randint(sum(sizes[-2:]) - sizes[-1] // 2, sum(sizes[-5:]) + 2) + (
            0 if self.tiny else sum(sizes) // 3
        )
        return Pool(
            name,
            kind="constant" if name == "flash" else "scratch",
            capacity=self.maybe(0.45 if name in ("sram", "tcm") else 0.1, room),
            base=self.maybe(0.3 * self.aligned, 1, 2, 7, otherwise=0),
            alignment=self.maybe(0.5 * self.aligned, 2, 4, otherwise=1),
            weight=self.maybe(0.75, 0) if name == "dram" else self.maybe(0.2, 0, 2, Fraction(1, 2)),
            read_bandwidth=self.maybe(slow, 1, 2, Fraction(1, 2), Fraction(3, 4)),
            write_bandwidth=self.maybe(slow, 1, 2, Fraction(1, 2)),
            read_latency=self.maybe(slow / 3, 1, 3, otherwise=0),
            write_latency=self.maybe(slow / 4, 1, 2, otherwise=0),
            burst=self.maybe(0.2, 2, 4, otherwise=1),
            clock_hz=clock_hz and self.maybe(0.5, 50, 200),
        )

    def path(self, source, destination):
        return Path(
            source,
            destination,
            engine=self.maybe(0.25, "dma2", self.family.engines[0], otherwise="dma"),
            bandwidth=self.maybe(0.3, 1, 2, Fraction(3, 2)),
            latency=self.maybe(0.3, 1, 2, otherwise=0),
        )

    def some(self, pools):
        return self.rng.sample(pools, self.rng.randint(1, len(pools)))

    def tensor(self, name, kind):
        possible = self.scratch + self.flash * (kind == "constant")
        pools = self.maybe(0.3, self.some(possible)) if len(possible) > 1 else None
        if self.paths and kind != "constant" and self.chance(self.family.sram_only):
            pools = ["sram"]
        home = self.maybe(0.5 if self.paths else 0.15, *(pools or possible))
        if kind == "constant" and self.flash and self.chance(0.8):
            pools, home = None, "flash"
        self.origins[name] = home or self.rng.choice(pools or possible)
        pinnable = self.tiny and (home or len(pools or possible) == 1)
        self.tensors[name] = Tensor(
            name,
            self.maybe(0.04, 0, otherwise=self.rng.randint(1, 8)),
            alignment=self.maybe(0.3 * self.aligned, 2, 3, 4, otherwise=1),
            pools=pools,
            home=home,
            offset=self.maybe(0.05, 0, 0, 2, 4) if pinnable else None,
            kind=kind,
            keep=self.chance(0.08),
        )
        return name

    def reach(self, name, written):
        """Pools for an operand: nearly always one that the tensor can get to, and often by a copy."""
        tensor, reached = self.tensors[name], [self.origins[name]]
        for pool in reached if tensor.kind != "state" and (tensor.kind == "output" or not written) else ():
            onward = [path.destination for path in self.paths if path.source == pool]
            reached += [to for to in onward if to not in reached and to in (tensor.pools or [to])]
        if self.tiny and self.chance(0.04):
            return self.some(self.scratch + self.flash)
        return ["sram"] if "sram" in reached and self.chance(0.8) else self.some(reached)

    def operand(self, name, parts=1, written=False):
        size = self.tensors[name].size
        cuts = [0, *sorted(self.rng.randint(0, size) for _ in range(parts - 1)), size]
        if size >= parts and self.chance(0.9):
            cuts = [0, *sorted(self.rng.sample(range(1, size), parts - 1)), size]
        return Operand(
            name,
            pools=self.maybe(self.family.short_reach if self.paths else 0.1, self.reach(name, written)),
            passes=self.maybe(0.35, 0, 2, 4, Fraction(3, 2), otherwise=1),
            run=self.maybe(0.15, 1, 3),
            slices=[cuts[part + 1] - cuts[part] for part in range(parts)] if parts > 1 else None,
            buffers=self.maybe(self.family.buffers, 1, 2, 3, 3)
            if parts > 1 and self.family.buffers
            else None,
        )

    def inputs(self, name, parts):
        recent = self.readable[-6:]
        names = [self.rng.choice(recent) for _ in range(self.maybe(0.4, 0, 2, 2, 2, 2, otherwise=1))]
        if self.chance(0.8):
            names = list(dict.fromkeys(names))
        if self.chance(0.7 if self.flash else 0.15):
            kind = "constant" if self.flash or self.chance(0.4) else None
            names.append(self.tensor(f"w_{name}", kind))
            if self.chance(0.2):
                self.readable.append(names[-1])
        return [self.operand(n, parts if n == names[-1] or self.chance(0.2) else 1) for n in names]

    def outputs(self, name):
        names = [
            self.tensor(f"y{index}_{name}", self.maybe(0.2, "output", "intermediate"))
            for index in range(self.maybe(0.2, 0, 2, 2, 2, otherwise=1))
        ]
        self.readable += names
        return [
            self.operand(n, written=True) for n in names + ["s"] * ("s" in self.tensors and self.chance(0.4))
        ]

    def op(self, name):
        inputs = self.inputs(name, self.maybe(self.family.slices, 2, 2, 3, 3, 4, otherwise=1))
        outputs = self.outputs(name)
        op = Op(
            name,
            inputs,
            outputs,
            cycles=self.maybe(0.75, 1, 2, 3, 5, 8, 12, otherwise=0),
            engine=self.rng.choice(self.family.engines),
            after=[self.rng.choice(self.ops).name] if self.ops and self.chance(0.1) else (),
        )
        if op.parts > 1:
            uneven = [self.rng.randint(0, 5) for _ in range(op.parts)]
            return replace(op, cycles=0, part_cycles=uneven) if self.chance(0.3) else op
        overlaps = [
            Overlap(output.tensor, input_.tensor, self.maybe(0.5, 0, 1, 2, 3))
            for output in outputs
            for input_ in inputs
            if self.chance(self.family.overlap)
        ]
        pairs = [(y.tensor, x.tensor) for y in outputs[:1] for x in inputs if "s" not in (x.tensor, y.tensor)]
        if self.family.required and pairs and self.chance(self.family.required):
            y, x = self.rng.choice(pairs)
            if self.tensors[x].size:
                self.tensors[y] = replace(self.tensors[y], size=self.tensors[x].size)
                overlaps = [o for o in overlaps if (o.output, o.input) != (y, x)] + [
                    Overlap(y, x, required=True)
                ]
        return replace(op, overlaps=overlaps)
