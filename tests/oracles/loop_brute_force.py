"""Every pipeline of a loop that loads a tile, runs two ops on it and stores the result, timed by trips."""

from fractions import Fraction
from itertools import combinations_with_replacement, permutations, product
from random import Random
from typing import NamedTuple

from allocator import Instance, Op, Operand, Path, Pool, Tensor, Weights


class Chain(NamedTuple):
    """Command `c` writes buffer `c` and reads buffer `c - 1`. Each buffer has a pool to itself."""

    engines: list[str]
    cycles: list[int]
    places: list[int]
    """How many of each buffer's places its pool has room for."""
    is_recurrent: bool
    """Whether the first op also reads what the second made in the trip before."""
    trips: int


def random_chain(seed):
    random = Random(seed)
    engines = [random.choice(each) for each in ("d", "uv", "uv", "de")]
    is_recurrent = random.random() < 0.3
    cycles, places = [random.randint(1, 9) for _ in engines], [random.randint(1, 2) for _ in range(3)]
    return Chain(engines, cycles, places, is_recurrent, random.choice([2, 5, 40]))


def instance_of(chain):
    (load, first, second, store), cycles = chain.engines, chain.cycles
    earlier = [Operand("z", pools=["c"], distance=1, initial="z0")] if chain.is_recurrent else []
    start = [Op("start", [], [Operand("z0", pools=["c"])], engine="s", runs="before")] if earlier else []
    return Instance(
        pools=[
            Pool("far", weight=0),
            *(Pool(n, capacity=4 * room) for n, room in zip("abc", chain.places, strict=True)),
        ],
        paths=[
            Path("far", "a", engine=load, latency=cycles[0]),
            Path("c", "far", engine=store, latency=cycles[3]),
        ],
        tensors=[
            Tensor("x", 4, home="far", per_trip=True),
            Tensor("y", 4),
            Tensor("z", 4, home="far", kind="output"),
            *([Tensor("z0", 4)] if earlier else []),
        ],
        ops=[
            *start,
            Op(
                "f",
                [Operand("x", pools=["a"]), *earlier],
                [Operand("y", pools=["b"])],
                engine=first,
                cycles=cycles[1],
            ),
            Op(
                "g", [Operand("y", pools=["b"])], [Operand("z", pools=["c"])], engine=second, cycles=cycles[2]
            ),
        ],
        trips=chain.trips,
        objective=Weights(cycles=1),
    )


def _cycles(chain, order, stages, counts, trips):
    """When the loop ends, or `None` if a command would find the wrong trip in a place."""
    free, holder, written, used = {}, {(2, counts[2] - 1): -1}, {}, {}
    for turn, command in product(range(trips + max(stages)), order):
        if not 0 <= (trip := turn - stages[command]) < trips:
            continue
        reads = [(command - 1, trip)] if command else []
        if command == 1 and chain.is_recurrent:
            reads.append((2, trip - 1))
        places = [(buffer, its % counts[buffer]) for buffer, its in reads]
        if [holder.get(place) for place in places] != [its for _, its in reads]:
            return None
        target = (command, trip % counts[command]) if command < 3 else None
        ready = [
            free.get(chain.engines[command], 0),
            used.get(target, 0),
            *(written.get(p, 0) for p in places),
        ]
        end = free[chain.engines[command]] = max(ready) + chain.cycles[command]
        for place in places:
            used[place] = max(used.get(place, 0), end)
        if target:
            holder[target], written[target], used[target] = trip, end, end
    return max(free.values())


def best_of(chain):
    """The fewest cycles and the least interval of any pipeline of up to three stages."""
    fewest = least = None
    for order, stages, counts in product(
        permutations(range(4)),
        [(0, *rest) for rest in combinations_with_replacement(range(3), 3)],
        product(*(range(1, room + 1) for room in chain.places)),
    ):
        if (short := _cycles(chain, order, stages, counts, 12)) is not None:
            interval = Fraction(_cycles(chain, order, stages, counts, 24) - short, 12)
            cycles = _cycles(chain, order, stages, counts, chain.trips)
            fewest, least = min(fewest or cycles, cycles), min(least or interval, interval)
    return fewest, least
