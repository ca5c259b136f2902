"""Seeded families of instances, of any size. The same arguments always give the same instance."""

from collections import defaultdict
from dataclasses import replace
from fractions import Fraction
from itertools import product
from random import Random

import networkx as nx

from allocator.formats.targets import load_target
from allocator.problem.hardware import Path, Pool
from allocator.problem.instance import Instance
from allocator.problem.objective import Weights
from allocator.problem.workload import Op, Operand, Overlap, Tensor

KIB = 1024
_CYCLES_ONLY = Weights(cycles=1)


def live_ranges(count: int, seed: int = 0) -> Instance:
    """One pool. Most buffers die within a few steps, and a few outlive hundreds of others."""
    rng = Random(seed)
    tensors = [Tensor(f"b{i}", _size(rng), live=_life(rng, i)) for i in range(count)]
    return Instance(name=f"live_ranges_{count}", tensors=tensors)


def layer_chain(count: int, seed: int = 0) -> Instance:
    """One pool, as an inference compiler sees it: each layer's output and its workspace."""
    rng = Random(seed)
    tensors = [
        Tensor(f"b{i}", _size(rng), live=(i // 2, i // 2 + 1))
        if i % 2
        else Tensor(f"b{i}", 4 * _size(rng), live=(i // 2, i // 2 + rng.choice((2, 2, 2, 4))))
        for i in range(count)
    ]
    return Instance(name=f"layer_chain_{count}", tensors=tensors)


def tiered_ranges(count: int, seed: int = 0) -> Instance:
    """Live ranges that compete for a small TCM and a larger SRAM, with slow DRAM behind them."""
    rng = Random(seed)
    pools = [
        Pool("tcm", capacity=64 * KIB, alignment=16, read_bandwidth=16, write_bandwidth=16),
        Pool("sram", capacity=256 * KIB, alignment=16, read_bandwidth=4, write_bandwidth=4),
        Pool("dram", weight=0, read_bandwidth=1, write_bandwidth=1, read_latency=100, burst=64),
    ]
    tensors = [Tensor(f"b{i}", _size(rng), live=_life(rng, i), reads=rng.randint(1, 8)) for i in range(count)]
    return Instance(name=f"tiered_ranges_{count}", pools=pools, tensors=tensors)


def conflict_lists(count: int, seed: int = 0) -> Instance:
    """Conflicts as a compiler with branches lists them: live together, unless in opposite arms."""
    rng = Random(seed)
    alive: list[tuple[str, int, int]] = []
    tensors = []
    for index in range(count):
        (start, end), arm = _life(rng, index), rng.choice((-1, 0, 0, 1))
        alive = [other for other in alive if other[1] > start]
        conflicts = [name for name, _, other_arm in alive if arm * other_arm >= 0]
        tensors.append(Tensor(f"b{index}", _size(rng), conflicts=conflicts))
        alive.append((f"b{index}", end, arm))
    return Instance(name=f"conflict_lists_{count}", tensors=tensors)


def random_conflicts(count: int, seed: int = 0, *, neighbours: int = 20) -> Instance:
    """Conflicts drawn at random, which no live ranges could give."""
    rng = Random(seed)
    tensors = [
        Tensor(f"b{i}", _size(rng), conflicts=[f"b{j}" for j in rng.sample(range(count), neighbours // 2)])
        for i in range(count)
    ]
    return Instance(name=f"random_conflicts_{count}", tensors=tensors)


def overlapping_layers(count: int, seed: int = 0, *, chains: int = 1) -> Instance:
    """Interleaved chains of layers with skips, in a fixed order. Each may overlap its first input."""
    rng = Random(seed)
    sizes = [256 * rng.randint(4, 64) for _ in range(chains)]
    ops, made = [], [[chain] for chain in range(chains)]
    for index in range(chains, count):
        own = rng.choice(made)
        skips = [f"t{own[-rng.randint(2, 4)]}"] if len(own) > 3 and rng.random() < 0.3 else []
        in_place, source = bool(skips) or rng.random() < 0.3, own[-1]
        sizes.append(sizes[source] if in_place else 256 * rng.randint(4, 64))
        lead = None if in_place else max(sizes[index] - sizes[source], 0) + 64 * rng.randint(1, 16)
        overlap = Overlap(f"t{index}", f"t{source}", lead)
        ops.append(Op(f"op{index}", [f"t{source}", *skips], [f"t{index}"], overlaps=[overlap]))
        own.append(index)
    tensors = [Tensor(f"t{index}", size) for index, size in enumerate(sizes)]
    return Instance(name=f"overlapping_layers_{count}", tensors=tensors, ops=ops, reorder=False)


def randomly_wired(ops: int, seed: int = 0, *, stage: int = 32) -> Instance:
    """Stages of Watts-Strogatz graphs (Xie et al., 2019), each joined into one tensor by its last op."""
    rng = Random(seed)
    tensors = [Tensor("input", 8 * 12544)]
    all_ops: list[Op] = []
    while len(all_ops) < ops:
        first, entry = len(all_ops), tensors[-1].name
        nodes = min(stage, ops - first - 1)
        wiring = nx.watts_strogatz_graph(nodes, 4, 0.75, rng) if nodes > 4 else nx.path_graph(nodes)
        reads = [[other for other in sorted(wiring[node]) if other < node] for node in range(nodes)]
        reads.append([node for node in range(nodes) if all(other < node for other in wiring[node])])
        for index, earlier in enumerate(reads, first):
            tensors.append(Tensor(f"t{index}", rng.choice((2, 3, 4, 5, 6, 8)) * 12544))
            all_ops.append(Op(f"op{index}", [f"t{first + e}" for e in earlier] or [entry], [f"t{index}"]))
    return Instance(name=f"randomly_wired_{ops}", tensors=tensors, ops=all_ops)


def parallel_branches(branches: int = 5000, seed: int = 0) -> Instance:
    """Branches that each expand the input and reduce it, listed in the worst order: breadth first."""
    rng, each = Random(seed), range(branches)
    tensors = [Tensor("input", 4 * KIB), Tensor("output", 4 * KIB)]
    tensors += [Tensor(f"wide{i}", rng.randint(8, 64) * KIB) for i in each]
    tensors += [Tensor(f"narrow{i}", rng.randint(1, 16) * 16) for i in each]
    ops = [Op(f"expand{i}", ["input"], [f"wide{i}"]) for i in each]
    ops += [Op(f"reduce{i}", [f"wide{i}"], [f"narrow{i}"]) for i in each]
    ops.append(Op("join", [f"narrow{i}" for i in each], ["output"]))
    return Instance(name=f"parallel_branches_{branches}", tensors=tensors, ops=ops)


def weight_streaming(layers: int, seed: int = 0, *, spare: int = 6 * KIB, shared: bool = False) -> Instance:
    """Inverted residual blocks on a 128-MAC NPU, with their weights in flash.

    The SRAM holds the largest load of activations and `spare` bytes more.
    """
    rng, side, narrow = Random(seed), 12, 16
    tensors = [Tensor("t0", side * side * narrow)]
    ops: list[Op] = []
    load: defaultdict[int, int] = defaultdict(int)

    def layer(channels: int, weights_each: int, *skips: Tensor) -> None:
        """Appends an op that reads the latest activation; with no weights, an addition."""
        index, output = len(ops), Tensor(f"t{len(ops) + 1}", side * side * channels)
        inputs: list[str | Operand] = [tensors[-1].name, *(skip.name for skip in skips)]
        load[index] += tensors[-1].size + output.size
        for skip in skips:
            for held in range(index - 2, index + 1):
                load[held] += skip.size
        if weights_each:
            slices = [16 * (weights_each + 10)] * (channels // 16)  # A bias and a scale take 10 bytes.
            tensors.append(Tensor(f"w{index}", sum(slices), kind="constant", home="flash"))
            inputs.append(Operand(f"w{index}", passes=8, slices=slices if len(slices) > 1 else None))
        tensors.append(output)
        ops.append(Op(f"op{index}", inputs, [output.name], cycles=output.size * max(weights_each, 16) // 128))

    while len(ops) < layers:
        entry, wide, following = tensors[-1], narrow * rng.choice((2, 3, 4)), rng.choice((16, 32, 48))
        block = [(wide, narrow), (wide, rng.choice((9, 25))), (following, wide)]
        for channels, weights_each in block[: layers - len(ops)]:
            layer(channels, weights_each)
        if following == narrow and len(ops) < layers:
            layer(narrow, 0, entry)
        narrow = following
    sram = Pool(
        "sram",
        capacity=max(load.values(), default=tensors[0].size) + spare,
        alignment=16,
        read_bandwidth=8,
        write_bandwidth=8,
        read_latency=32,
        write_latency=32,
        burst=32,
    )
    flash = Pool("flash", kind="constant", alignment=16, read_bandwidth=1, read_latency=64, burst=128)
    return Instance(
        name=f"weight_streaming_{layers}",
        pools=[replace(pool, shared=shared) for pool in (sram, flash)],
        paths=[Path("flash", "sram")],
        tensors=tensors,
        ops=ops,
        objective=_CYCLES_ONLY,
    )


def tiled_matmul_add(tiles: int, *, direct: bool = False) -> Instance:
    """`e = a @ b + d`, tile by tile, on a Cube and a Vector core like those of an Ascend A2.

    A product reaches the Vector core through global memory, unless there is a `direct` path.
    """
    pools = [
        Pool("gm", weight=0, alignment=32),
        Pool("l1", capacity=512 * KIB, alignment=32),
        Pool("l0c", capacity=128 * KIB, alignment=64),
        Pool("ub", capacity=192 * KIB, alignment=32),
    ]
    routes = [
        ("gm", "l1", "cube_mte2", "78.4"),
        ("l0c", "gm", "fix", "40.6"),
        ("gm", "ub", "vector_mte2", "58.6"),
        ("ub", "gm", "mte3", "109.4"),
        *([("l0c", "ub", "fix", "74.3")] if direct else []),
    ]
    tensors, ops = [Tensor("b", 32 * KIB, home="gm")], []
    for tile in range(tiles):
        a, c, d, e = (f"{letter}{tile}" for letter in "acde")
        tensors += [Tensor(a, 32 * KIB, home="gm"), Tensor(c, 64 * KIB)]
        tensors += [Tensor(d, 64 * KIB, home="gm"), Tensor(e, 64 * KIB, home="gm")]
        ops.append(Op(f"matmul{tile}", _at("l1", a, "b"), _at("l0c", c), cycles=512, engine="cube"))
        inputs, outputs = _at("ub", c, d), _at("ub", e)
        ops.append(Op(f"add{tile}", inputs, outputs, cycles=256, engine="vector", overlaps=[Overlap(e, c)]))
    return Instance(
        name=f"tiled_matmul_add_{tiles}{'_direct' if direct else ''}",
        clock_hz=1_850_000_000,
        pools=pools,
        paths=[Path(a, b, engine=engine, bandwidth=Fraction(rate)) for a, b, engine, rate in routes],
        tensors=tensors,
        ops=ops,
        objective=_CYCLES_ONLY,
    )


def split_k_matmul(tiles: int) -> Instance:
    """A product of two matrices of `tiles` by `tiles`, whose SRAM holds a little over three rows of tiles."""
    tensors = [
        Tensor(f"{matrix}{i}_{j}", KIB, kind="constant", home="dram")
        for matrix in "ab"
        for i, j in product(range(tiles), repeat=2)
    ]
    ops = []
    for i, j, k in product(range(tiles), repeat=3):
        before, after = f"c{i}_{j}_{k - 1}", f"c{i}_{j}_{k}"
        tensors.append(Tensor(after, KIB, home="dram" if k == tiles - 1 else None))
        inputs = _at("sram", f"a{i}_{k}", f"b{k}_{j}") + (_at("acc", before) if k else [])
        overlaps = [Overlap(after, before, required=True)] if k else []
        ops.append(Op(f"mac{i}_{j}_{k}", inputs, _at("acc", after), cycles=64, overlaps=overlaps))
    return Instance(
        name=f"split_k_matmul_{tiles}",
        pools=[
            Pool("dram", weight=0),
            Pool("sram", capacity=(3 * tiles + 2) * KIB),
            Pool("acc", capacity=4 * KIB),
        ],
        paths=[
            Path("dram", "sram", bandwidth=4, engine="load"),
            Path("acc", "dram", bandwidth=4, engine="store"),
        ],
        tensors=tensors,
        ops=ops,
        objective=_CYCLES_ONLY,
    )


def flash_attention(tiles: int) -> Instance:
    """One block of queries against `tiles` blocks of keys, on the Cube and Vector cores of `ascend-a5`."""
    sizes = {
        "k": 32 * KIB,
        "v": 32 * KIB,
        "s": 32 * KIB,
        "p": 16 * KIB,
        "m": 512,
        "pv": 32 * KIB,
        "o": 32 * KIB,
    }
    tensors, ops = [Tensor("q", 16 * KIB, home="gm")], []
    for tile in range(tiles):
        k, v, s, p, m, pv, o = (f"{kind}{tile}" for kind in sizes)
        homes = {k, v, o} if tile == tiles - 1 else {k, v}
        tensors += [
            Tensor(f"{n}{tile}", size, home="gm" if f"{n}{tile}" in homes else None)
            for n, size in sizes.items()
        ]
        maximum, total = ([f"m{tile - 1}"], [f"o{tile - 1}"]) if tile else ([], [])
        in_place = [Overlap(o, earlier) for earlier in total]
        ops += [
            Op(f"qk{tile}", _at("l0a", "q") + _at("l0b", k), _at("l0c", s), cycles=256, engine="cube"),
            Op(f"softmax{tile}", _at("ub", s, *maximum), _at("ub", p, m), cycles=600, engine="vector"),
            Op(f"weigh{tile}", _at("l0a", p) + _at("l0b", v), _at("l0c", pv), cycles=256, engine="cube"),
            Op(
                f"add{tile}",
                _at("ub", pv, m, *total),
                _at("ub", o),
                cycles=256,
                engine="vector",
                overlaps=in_place,
            ),
        ]
    chip = load_target("ascend-a5")
    return Instance(
        name=f"flash_attention_{tiles}",
        pools=chip.pools,
        paths=chip.paths,
        tensors=tensors,
        ops=ops,
        objective=_CYCLES_ONLY,
    )


def _at(pool: str, *tensors: str) -> list[Operand]:
    return [Operand(tensor, pools=[pool]) for tensor in tensors]


def _size(rng: Random) -> int:
    """A multiple of 64 up to 64 KiB, about uniform in its logarithm."""
    return 64 * rng.randint(1, 2 << rng.randrange(10))


def _life(rng: Random, index: int) -> tuple[int, int]:
    start = index // 2
    return start, start + rng.randint(1, rng.choice((4, 4, 4, 4, 16, 16, 64, 256)))
