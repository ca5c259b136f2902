"""Seeded packings with every field, a naive validator, and the optimum by brute force."""

import random
from dataclasses import replace
from itertools import combinations

import numpy as np

from allocator.packing.problem import UNPINNED, InPlacePair, Packing
from allocator.problem.workload import Gap


def packing_of(rows, *, alignments=None, pins=None, conflicts=(), **others):
    """From rows of start, end and size."""
    starts, ends, sizes = np.array(rows, dtype=np.int64).reshape(-1, 3).T
    return Packing(
        sizes=sizes,
        starts=starts,
        ends=ends,
        alignments=np.array(alignments or [1] * len(sizes), dtype=np.int64),
        pins=np.array(pins or [UNPINNED] * len(sizes), dtype=np.int64),
        conflicts=np.array(conflicts, dtype=np.int64).reshape(-1, 2),
        **others,
    )


def random_packing(seed, count, *, horizon=6, largest=5, pinned=0.1):
    """Each seed turns on its own mix of fields."""
    rng = random.Random(seed)
    aligned, with_pins, with_gaps, with_conflicts, with_sharings = (rng.random() < 0.45 for _ in range(5))
    rows, gaps = [], {}
    for buffer in range(count):
        start, size = rng.randrange(horizon), rng.randint(1, largest)
        length = rng.randint(0 if with_conflicts else 1, rng.choice([2, 4, horizon]))
        rows.append((start - 2, start - 2 + length, size))
        if with_gaps and length and rng.random() < 0.4:
            times = sorted(rng.sample(range(start - 2, start - 1 + length), 4 if length > 3 else 2))
            windows = [rng.choice([None, tuple(sorted(rng.sample(range(size + 1), 2)))]) for _ in range(2)]
            gaps[buffer] = [
                Gap(tuple(times[at : at + 2]), windows[at // 2]) for at in range(0, len(times), 2)
            ]
    grain, base = (rng.choice([1, 2, 3]), rng.randrange(6)) if aligned else (1, 0)
    alignments = [grain * rng.choice([1, 1, 1, 2] if aligned else [1]) for _ in rows]
    pins = [
        rng.randrange(4) * each + -base % each + (rng.random() < 0.05)
        if with_pins and rng.random() < pinned
        else UNPINNED
        for each in alignments
    ]
    conflicts = [rng.sample(range(count), 2) for _ in range(count * with_conflicts)]
    sharings = [
        InPlacePair(*rng.sample(range(count), 2), rng.choice([None, rng.randrange(largest)]))
        for _ in range(count * with_sharings)
    ]
    return packing_of(
        rows, alignments=alignments, pins=pins, conflicts=conflicts, base=base, gaps=gaps, sharings=sharings
    )


def network(seed, ops, *, skips=0.25, in_place=0.3, sizes=(8, 16, 24, 32, 48, 64), alignment=1):
    """A chain with residual connections, whose every output may overlap the inputs that end there."""
    rng = random.Random(seed)
    rows, options, size = [[-1, 1, rng.choice(sizes)]], [], None
    for op in range(ops):
        inputs, size = [op], rows[op][2]
        if op > 2 and rng.random() < skips:
            inputs.append(op - rng.randint(2, 3))
        if len(inputs) > 1 or rng.random() < in_place:
            options += [(op, InPlacePair(op + 1, each, None)) for each in inputs]
        else:
            size = rng.choice([size, rng.choice(sizes)])
            lead = max(size - rows[op][2], 0) + rng.randint(1, max(size // 4, 1))
            options.append((op, InPlacePair(op + 1, op, lead)))
        rows.append([op, op + 1, size])
        for each in inputs:
            rows[each][1] = op + 1
    sharings = [sharing for op, sharing in options if rows[sharing.input][1] == op + 1]
    return packing_of(rows, alignments=[alignment] * len(rows), sharings=sharings)


def as_conflicts(ranges):
    meet = (ranges.starts[:, None] < ranges.ends) & (ranges.starts < ranges.ends[:, None])
    return replace(ranges, ends=ranges.starts, conflicts=np.argwhere(np.triu(meet, 1)))


def held(packing, buffer, time):
    """The bytes of a buffer that are in use at one time."""
    if not packing.starts[buffer] <= time < packing.ends[buffer]:
        return 0, 0
    for gap in packing.gaps.get(buffer, ()):
        if gap.live[0] <= time < gap.live[1]:
            return gap.window or (0, 0)
    return 0, int(packing.sizes[buffer])


def pair_rules(packing):
    """For each pair that can clash, a function that says whether their two offsets do."""
    listed = {frozenset(pair) for pair in packing.conflicts.tolist()}
    starts, ends, sizes = packing.starts.tolist(), packing.ends.tolist(), packing.sizes.tolist()

    def rule(one, other, times):
        windows = {(held(packing, one, time), held(packing, other, time)) for time in times}
        leave = [each for each in packing.sharings if {each.output, each.input} == {one, other}]
        if {one, other} in listed:
            windows, leave = {((0, sizes[one]), (0, sizes[other]))}, []

        def clash(first, second):
            at = {one: first, other: second}
            if any(at[y] == at[x] if lead is None else at[y] + lead <= at[x] for y, x, lead in leave):
                return False
            return any(max(first + a, second + c) < min(first + b, second + d) for (a, b), (c, d) in windows)

        return clash

    rules = {}
    for one, other in combinations(range(len(packing)), 2):
        times = range(max(starts[one], starts[other]), min(ends[one], ends[other]))
        if times or {one, other} in listed:
            rules[one, other] = rule(one, other, times if packing.gaps else times[:1])
    return rules


def may_lie_at(packing, buffer, offset):
    aligned = (packing.base + offset) % packing.alignments[buffer] == 0
    return offset >= 0 and aligned and packing.pins[buffer] in (UNPINNED, offset)


def faults(packing, offsets):
    offsets = list(map(int, offsets))
    misplaced = [buffer for buffer in range(len(packing)) if not may_lie_at(packing, buffer, offsets[buffer])]
    return misplaced + [
        (a, b) for (a, b), clash in pair_rules(packing).items() if clash(offsets[a], offsets[b])
    ]


def naive_first_fit(packing, order):
    rules = pair_rules(packing)
    offsets = {buffer: int(pin) for buffer, pin in enumerate(packing.pins) if pin != UNPINNED}
    for buffer in (each for each in order if packing.pins[each] == UNPINNED):
        earlier = [(rules[other, buffer], at) for other, at in offsets.items() if (other, buffer) in rules]
        later = [(rules[buffer, other], at) for other, at in offsets.items() if (buffer, other) in rules]
        offset = 0
        while (
            not may_lie_at(packing, buffer, offset)
            or any(clash(at, offset) for clash, at in earlier)
            or any(clash(offset, at) for clash, at in later)
        ):
            offset += 1
        offsets[buffer] = offset
    return [offsets[buffer] for buffer in range(len(packing))]


def optimum(packing):
    """The least size, by trying every offset; `None` if the pins cannot hold."""
    rules, pins, sizes = pair_rules(packing), packing.pins.tolist(), packing.sizes.tolist()
    if any(pin != UNPINNED and not may_lie_at(packing, buffer, pin) for buffer, pin in enumerate(pins)):
        return None
    if any(min(pins[a], pins[b]) >= 0 and clash(pins[a], pins[b]) for (a, b), clash in rules.items()):
        return None

    def fits(choices):
        if not choices:
            return True
        buffer = min(choices, key=lambda each: len(choices[each]))
        for offset in choices[buffer]:
            rest = {other: places for other, places in choices.items() if other != buffer}
            for other, places in rest.items():
                if (buffer, other) in rules:
                    rest[other] = [at for at in places if not rules[buffer, other](offset, at)]
                elif (other, buffer) in rules:
                    rest[other] = [at for at in places if not rules[other, buffer](at, offset)]
            if fits(rest):
                return True
        return False

    size = 0
    while not fits(
        {
            b: [at for at in range(size - sizes[b] + 1) if may_lie_at(packing, b, at)]
            for b in range(len(sizes))
        }
    ):
        size += 1
    return size
