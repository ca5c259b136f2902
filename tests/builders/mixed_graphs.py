"""Small seeded graphs in which any feature may meet any other."""

from dataclasses import replace
from itertools import count
from random import Random

from allocator import InputError, Instance, Op, Operand, Overlap, Path, Pool, Tensor, View, Weights, Window

CHIPS = [
    (["near"], []),
    (["near", "rom"], []),
    (["near", "rom"], [("rom", "near")]),
    (["near", "far"], [("near", "far"), ("far", "near")]),
    (["near", "far", "rom"], [("near", "far"), ("far", "near"), ("rom", "far")]),
    (["near", "other"], [("near", "other"), ("other", "near")]),
    (["near", "other", "far"], [("far", "near"), ("near", "other"), ("other", "far")]),
]


def mixed_graph(seed, most_ops=5, *, recompute=0.0):
    """Features that contradict each other are drawn again. `recompute` is the chance that an op has it."""
    attempts = count()
    while True:
        rng = Random(f"{seed} {next(attempts)}")
        try:
            instance = _Mixer(rng, reach=6 if recompute else 3).instance(most_ops)
        except InputError:
            continue
        return replace(
            instance, ops=[_recomputed(op) if rng.random() < recompute else op for op in instance.ops]
        )


def _recomputed(op):
    try:
        return replace(op, recompute=True)
    except InputError:
        return op


class _Mixer:
    def __init__(self, rng, reach):
        self.rng, self.reach, self.tensors = rng, reach, {}
        self.pools, self.links = rng.choice(CHIPS)
        self.writable = [name for name in self.pools if name != "rom"]

    def sometimes(self, chance, **fields):
        return fields if self.rng.random() < chance else {}

    def pool(self, name):
        rng = self.rng
        fields = {"far": {"weight": 0}, "rom": {"kind": "constant"}}.get(name)
        fields = fields or self.sometimes(0.4, capacity=rng.choice([40, 64, 96, 160]))
        fields |= self.sometimes(0.6, read_bandwidth=rng.choice([1, 4]), write_bandwidth=rng.choice([2, 8]))
        fields |= self.sometimes(0.2, shared=True) | self.sometimes(0.3, alignment=4, base=rng.choice([0, 2]))
        return Pool(name, **fields)

    def tensor(self, size=None, **fields):
        rng, name = self.rng, f"t{len(self.tensors)}"
        fields |= self.sometimes(0.08, home="near", offset=rng.choice([0, 8, 24]))
        fields |= self.sometimes(0.1, keep=True) | self.sometimes(0.1, alignment=8)
        self.tensors[name] = Tensor(name, size or rng.choice([8, 16, 32, 48]), rows=4, **fields)
        return name

    def operand(self, name, **fields):
        return Operand(name, **fields, **self.sometimes(0.4, pools=[self.rng.choice(self.writable[:2])]))

    def op(self, index, made):
        rng = self.rng
        reads = rng.choices(made[-self.reach :], k=rng.choice([1, 1, 2]))
        first, sizes = reads[0], [self.tensors[name].size for name in reads]
        kind = rng.choice(
            ["plain", "window", "window", "overlap", "accumulate", "slice", "concat", "weights"]
        )
        size = {"accumulate": sizes[0], "concat": sum(sizes), "slice": max(sizes[0] // 8 * 4, 4)}.get(kind)
        output, inputs, fields = self.tensor(size), list(map(self.operand, reads)), {}
        required = self.sometimes(0.25, required=True)
        if kind == "window":
            inputs[0] = self.operand(first, window=Window(rng.choice([1, 3]), pad=rng.choice([0, 1])))
        if kind in ("overlap", "accumulate") or (kind == "window" and rng.random() < 0.2):
            lead = None if kind == "accumulate" else rng.choice([None, 0, 4])
            fields["overlaps"] = [Overlap(output, first, lead, required=kind == "accumulate")]
        if kind == "slice":
            fields["views"] = [View(output, first, rng.choice([0, size - sizes[0]]), **required)]
        if kind == "concat":
            fields["views"] = [
                View(output, name, sum(sizes[:at]), **required) for at, name in enumerate(reads)
            ]
        if kind == "weights" or (kind == "window" and not fields and rng.random() < 0.5):
            weights = self.tensor(24, kind="constant")
            inputs.append(
                self.operand(
                    weights,
                    passes=3,
                    **self.sometimes(0.6, slices=[4, 12, 8], buffers=rng.choice([None, None, 1, 3])),
                )
            )
        outputs = [self.operand(output)]
        if kind != "window" and rng.random() < 0.2:
            outputs.append(self.operand(self.tensor()))
        made.append(output)
        engine = self.sometimes(0.3, engine="vector")
        return Op(f"op{index}", inputs, outputs, cycles=rng.choice([0, 10, 60]), **engine, **fields)

    def instance(self, most_ops):
        rng, made = self.rng, [self.tensor()]
        ops = [self.op(index, made) for index in range(rng.randint(2, most_ops))]
        return Instance(
            pools=[self.pool(name) for name in self.pools],
            paths=[Path(*ends, engine=rng.choice(["dma", "dma2"])) for ends in self.links],
            tensors=list(self.tensors.values()),
            ops=ops,
            reorder=rng.random() < 0.8,
            objective=Weights(peak=rng.choice([0, 1, 1]), cycles=rng.choice([1, 1, 0.25])),
            events=rng.choice([None, None, None, 1, 2]),
        )
