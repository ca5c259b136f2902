"""Seeded packings that are built around a known plan, which fills `capacity` bytes or nearly so."""

from dataclasses import replace
from itertools import pairwise
from random import Random

from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.workload import Tensor


def woven(count: int, seed: int = 0, *, live: int = 30, shrink: float = 0, aligned: bool = False) -> Instance:
    """A pool of 1 MiB that is always full: at each step, a few runs of adjacent buffers are cut anew.

    Each buffer then loses up to the share `shrink` of its size, except at one step. So 1 MiB is optimal.
    """
    rng, grain, capacity = Random(seed), 256 if aligned else 1, 1 << 20
    edges = [0, *sorted(rng.sample(range(grain, capacity, grain), live - 1)), capacity]
    column = [(low, high, 0) for low, high in pairwise(edges)]
    boxes: list[tuple[int, int, int, int]] = []
    time = 1
    while len(boxes) + live < count:
        for _ in range(live // 10):
            length = rng.randint(2, 3)
            at = rng.randrange(live - length + 1)
            run = column[at : at + length]
            if all(start < time for _, _, start in run):
                boxes += [(*box, time) for box in run]
                low, high = run[0][0], run[-1][1]
                edges = [low, *sorted(rng.sample(range(low + grain, high, grain), length - 1)), high]
                column[at : at + length] = [(low, high, time) for low, high in pairwise(edges)]
        time += 1
    boxes += [(*box, time) for box in column]
    rng.shuffle(boxes)
    tensors = []
    for index, (low, high, start, end) in enumerate(boxes):
        lost = 0 if start <= time // 2 < end else int((high - low) * shrink * rng.random())
        alignment = min(low & -low or 4096, 256 << rng.randrange(5)) if aligned else 1
        tensors.append(Tensor(f"b{index}", high - low - lost, live=(start, end), alignment=alignment))
    return Instance(name=f"woven_{count}", tensors=tensors)


def pinned(count: int, seed: int = 0, *, every: int = 10, fill: float = 0.85) -> Instance:
    """A pool of 256 KiB, cut into boxes by guillotine cuts, of which about the share `fill` is kept.

    One buffer in `every` is pinned where it was cut.
    """
    rng, grain, capacity = Random(seed), 64, 1 << 18
    boxes = [(0, capacity // grain, 0, 3 * count // 5)]
    while len(boxes) * fill < count:
        areas = [(high - low) * (end - start) - 1 for low, high, start, end in boxes]
        low, high, start, end = boxes.pop(rng.choices(range(len(boxes)), areas)[0])
        if end - start == 1 or (high - low > 1 and rng.random() < 0.55):
            cut = rng.randrange(low + 1, high)
            boxes += [(low, cut, start, end), (cut, high, start, end)]
        else:
            cut = rng.randrange(start + 1, end)
            boxes += [(low, high, start, cut), (low, high, cut, end)]
    tensors = []
    for index, (low, high, start, end) in enumerate(rng.sample(boxes, count)):
        tensor = Tensor(f"b{index}", (high - low) * grain, live=(start, end))
        tensors.append(tensor if index % every else replace(tensor, offset=low * grain))
    return Instance(name=f"pinned_{count}", pools=[Pool("sram", capacity=capacity)], tensors=tensors)
