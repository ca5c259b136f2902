"""Small random live-range instances, and their true optima by trying everything."""

from fractions import Fraction
from functools import cache
from itertools import permutations, product
from math import ceil, inf, lcm
from random import Random

from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.objective import Weights
from allocator.problem.workload import Gap, Tensor


def random_ranges(seed, most_tensors=5):
    """Every field of the form turns up."""
    rng = Random(seed)
    pools = [_random_pool(rng, index) for index in range(rng.choice((1, 1, 2, 2, 3)))]
    names = [f"t{index}" for index in range(rng.randint(0, most_tensors))]
    epoch, tick = rng.choice(((0, 1), (0, 1), (-3, 1), (-(2**62), 2**60)))
    times = [epoch + tick * step for step in range(6)]
    return Instance(
        pools=pools,
        tensors=[_random_tensor(rng, name, names, pools, times) for name in names],
        clock_hz=100,
        objective=Weights(peak=rng.choice((0, 1, 1, Fraction(7, 3))), cycles=rng.choice((0, 1, 0.25))),
    )


def huge_ranges(seed, bits=48):
    """Odd sizes, alignments, pins and cycle counts of about `bits` bits, with live ranges or conflicts."""
    rng = Random(seed)

    def large():
        return rng.randint(2 ** (bits - 2), 2**bits)

    pools = [
        Pool("fast", capacity=2 * large(), weight=rng.choice((0, 0.5, 1)), alignment=rng.choice((1, 1, 4))),
        Pool("slow", read_bandwidth=rng.choice((None, 1, 3.75)), weight=rng.choice((0, 1, Fraction(1, 3)))),
    ][rng.choice((0, 0, 0, 1)) :]
    names, by_conflicts, tensors = [f"t{i}" for i in range(6)], rng.random() < 0.7, []
    for index, name in enumerate(names):
        start, home = rng.randrange(4), rng.choice(pools).name if rng.random() < 0.3 else None
        tensor = Tensor(
            name,
            large(),
            alignment=rng.choice((1,) * 8 + (16, 2 ** (bits - 2), large())),
            home=home,
            offset=0 if home and rng.random() < 0.2 else None,
            live=None if by_conflicts else (start, start + rng.randint(1, 3)),
            conflicts=[other for other in names[:index] if by_conflicts and rng.random() < 0.4],
        )
        tensors.append(tensor)
    return Instance(pools=pools, tensors=tensors)


def _random_pool(rng, index):
    return Pool(
        f"p{index}",
        kind="constant" if index and rng.random() < 0.2 else "scratch",
        capacity=rng.choice((None, None, rng.randint(0, 8), rng.randint(4, 12))),
        base=rng.choice((0, 0, 1, 6, 2**64 - 3)),
        alignment=rng.choice((1, 1, 1, 2, 3)),
        weight=rng.choice((None, None, 0, 2, 0.5)),
        read_bandwidth=rng.choice((None, 1, 0.4, 3)),
        write_bandwidth=rng.choice((None, 1, 2.5)),
        read_latency=rng.choice((0, 0, 3)),
        write_latency=rng.choice((0, 0, 1)),
        burst=rng.choice((1, 1, 4)),
        clock_hz=rng.choice((None, None, 40)),
    )


def _random_tensor(rng, name, names, pools, times):
    def maybe(chance, value):
        return value if rng.random() < chance else None

    size = rng.choice((0, 1, 2, 2, 3, 4, 4))
    kind = maybe(0.25, rng.choice(("constant", "state", "input", "output")))
    start = rng.randrange(4)
    end = min(start + rng.choice((0, 1, 2, 3, 4)), 5)
    live = maybe(0.8, (times[start], times[end]))
    conflicts = maybe(0.25 if live else 1, rng.sample(names, rng.randint(0, len(names))))
    cuts = sorted(rng.choices(times[start : end + 1], k=rng.choice((2, 4))))
    windows = [maybe(0.6, tuple(sorted(rng.choices(range(size + 1), k=2)))) for _ in cuts]
    gaps = [Gap((cuts[i], cuts[i + 1]), windows[i]) for i in range(0, len(cuts), 2)]
    named = maybe(0.25, rng.sample(pools, rng.randint(1, len(pools))))
    homes = [pool.name for pool in named or pools if kind == "constant" or pool.kind == "scratch"]
    home = maybe(0.2, rng.choice(homes)) if homes else None
    return Tensor(
        name,
        size,
        alignment=rng.choice((1, 1, 1, 2, 4)),
        pools=named and [pool.name for pool in named],
        home=home,
        offset=maybe(0.6, rng.choice((0, 0, 2, 3, 6))) if home else None,
        kind=kind,
        live=live,
        gaps=(live and maybe(0.4, gaps)) or (),
        conflicts=conflicts,
        reads=maybe(0.5, rng.randint(0, 4)),
        writes=maybe(0.3, rng.randint(0, 2)),
        run=maybe(0.3, rng.randint(1, 5)),
        hint=maybe(0.2, rng.randint(0, 6)),
    )


def all_figures(instance, smallest=None):
    """The peak and cycles of the tightest plan for each choice of pools that has one."""
    smallest = cache(smallest or smallest_by_bytes)
    options = [[pool for pool in instance.pools if _may_lie(t, pool)] for t in instance.tensors]
    found = []
    for choice in product(*options):
        placed = list(zip(instance.tensors, choice, strict=True))
        sizes = {p: smallest(p, tuple(t for t, at in placed if at is p and t.size)) for p in instance.pools}
        if all(size < inf and (p.capacity is None or size <= p.capacity) for p, size in sizes.items()):
            peak = sum((p.kind == "scratch" if p.weight is None else p.weight) * sizes[p] for p in sizes)
            found.append((peak, sum(_cycles(instance, tensor, pool) for tensor, pool in placed)))
    return found


def _may_lie(tensor, pool):
    writable = pool.kind == "scratch" or tensor.kind == "constant"
    return writable and tensor.home in (None, pool.name) and pool.name in (tensor.pools or [pool.name])


def _cycles(instance, tensor, pool):
    if not tensor.size:
        return 0
    run = min(tensor.run or tensor.size, tensor.size)
    moved = Fraction(tensor.size, run) * (run + -run % pool.burst)
    slowdown = instance.clock_hz / pool.clock_hz if pool.clock_hz else 1
    read = ceil((pool.read_latency + (moved / pool.read_bandwidth if pool.read_bandwidth else 0)) * slowdown)
    write = ceil(
        (pool.write_latency + (moved / pool.write_bandwidth if pool.write_bandwidth else 0)) * slowdown
    )
    writes = tensor.kind != "constant" if tensor.writes is None else tensor.writes
    return read * (1 if tensor.reads is None else tensor.reads) + write * writes


def _held(tensor, time):
    if not tensor.live or not tensor.live[0] <= time < tensor.live[1]:
        return range(0)
    windows = [gap.window or (0, 0) for gap in tensor.gaps if gap.live[0] <= time < gap.live[1]]
    return range(*windows[0]) if windows else range(tensor.size)


@cache
def clashing_distances(one, other):
    """The values of `other`'s offset less `one`'s at which they share a byte that they may not."""
    always = {one.kind, other.kind} & {"constant", "state"}
    if always or one.name in (other.conflicts or ()) or other.name in (one.conflicts or ()):
        return set(range(1 - other.size, one.size))
    times = [time for t in (one, other) for span in (t, *t.gaps) for time in span.live or ()]
    return {a - b for time in times for a in _held(one, time) for b in _held(other, time)}


def smallest_by_bytes(pool, tensors):
    """Tries every offset of every tensor."""
    tensors = sorted(tensors, key=lambda tensor: tensor.offset is None)
    best = inf

    def extend(placed, size):
        nonlocal best
        if len(placed) == len(tensors):
            best = size
            return
        tensor = tensors[len(placed)]
        for offset in range(100) if tensor.offset is None else [tensor.offset]:
            if max(size, offset + tensor.size) >= best:
                break
            misaligned = (pool.base + offset) % pool.alignment or (pool.base + offset) % tensor.alignment
            if not misaligned and all(offset - at not in clashing_distances(t, tensor) for t, at in placed):
                extend([*placed, (tensor, offset)], max(size, offset + tensor.size))

    extend([], 0)
    return best


def smallest_by_stacking(pool, tensors):
    """Tries every order from the bottom up, which is exact at any size if there are no gaps."""

    def meet(one, other):
        listed = one.name in other.conflicts or other.name in one.conflicts
        return listed or (one.live and one.live[0] < other.live[1] and other.live[0] < one.live[1])

    def stacked(order):
        tops = []
        for tensor in order:
            floor = max((top for other, top in tops if meet(tensor, other)), default=0)
            if tensor.offset is not None and floor > tensor.offset:
                return inf
            floor = max(floor, tensor.offset or 0)
            tops.append((tensor, floor + -floor % lcm(pool.alignment, tensor.alignment) + tensor.size))
        return max((top for _, top in tops), default=0)

    return min(map(stacked, permutations(tensors)))
