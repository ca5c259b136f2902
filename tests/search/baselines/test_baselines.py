"""The baselines against the figures of their originals, and against the rules written out plainly."""

from dataclasses import replace
from math import inf
from random import Random

import numpy as np
import pytest

import allocator
from allocator import Gap, Instance, Pool, Tensor
from allocator.base.budget import Budget, Deadline, WorkClock
from allocator.graph.ranges import LiveRanges
from allocator.portfolio.options import BASELINES
from allocator.search import baselines
from instances import generators

# Cases from the USMP tests of Apache TVM v0.15.0: each buffer's size, and the later ones in conflict with it.
LINEAR = {
    "bi_a": (10, "bi_b"),
    "bi_b": (20, "bi_c"),
    "bi_c": (100, "bi_d"),
    "bi_d": (40, "bi_e"),
    "bi_e": (50, "bi_f"),
    "bi_f": (50, ""),
}
FANOUT = {
    "bi_a": (10, "bi_b bi_c"),
    "bi_b": (20, "bi_c bi_d bi_e"),
    "bi_c": (100, "bi_d bi_e"),
    "bi_d": (40, "bi_e bi_f"),
    "bi_e": (50, "bi_f"),
    "bi_f": (60, "bi_g"),
    "bi_g": (70, ""),
}
MOBILENET = {
    "PaddedInput_7": (314646, "sid_9 sid_8 Conv2dOutput_7"),
    "tensor_2": (200704, "sid_8"),
    "sid_9": (301056, ""),
    "sid_8": (802816, "Conv2dOutput_7"),
    "Conv2dOutput_7": (256, ""),
}
RESNET = {
    "PaddedInput_1": (758912, "sid_2 sid_7 sid_8 Conv2dOutput_1"),
    "PaddedInput_2": (720000, "sid_2 sid_6 sid_7 Conv2dOutput_2"),
    "PaddedInput_3": (720000, "sid_2 sid_6 Conv2dOutput_3"),
    "sid_2": (720000, "sid_6 sid_7 sid_8 PaddedInput Conv2dOutput_1 Conv2dOutput_2 Conv2dOutput"),
    "sid_6": (5760000, "Conv2dOutput_2 Conv2dOutput_3"),
    "sid_7": (720000, "Conv2dOutput_1"),
    "sid_8": (720000, "PaddedInput Conv2dOutput"),
    "PaddedInput": (720000, "Conv2dOutput"),
    "Conv2dOutput_1": (256, ""),
    "Conv2dOutput_2": (256, ""),
    "Conv2dOutput_3": (256, ""),
    "Conv2dOutput": (256, ""),
}
ONE_POOL = [Pool("workspace")]
TWO_POOLS = [Pool("fast", capacity=200704, weight=0), Pool("slow")]


def offsets_of(instance, solver):
    return [buffer.offset for buffer in allocator.solve(instance, solver=solver, reproducible=True).buffers]


@pytest.mark.parametrize(
    ("case", "pools", "alignment", "peaks"),
    [
        (LINEAR, ONE_POOL, 1, [140, 140, 140]),
        (RESNET, ONE_POOL, 16, [7920256, 7200256, 7200256]),
        (MOBILENET, TWO_POOLS, 16, [1418528, 1418528, 1117462]),
        (FANOUT, ONE_POOL, 1, [250, 320]),  # TVM's figures once every conflict is listed on both sides.
    ],
)
def test_tvms_allocators_give_tvms_figures(case, pools, alignment, peaks):
    tensors = [
        Tensor(name, size, alignment=alignment, conflicts=others.split())
        for name, (size, others) in case.items()
    ]
    instance = Instance(pools=pools, tensors=tensors)
    solvers = ("greedy-by-size", "greedy-by-conflicts", "hill-climb")[: len(peaks)]
    assert [allocator.solve(instance, solver=s, reproducible=True).peak for s in solvers] == peaks


def clash(one, other):
    listed = one.name in (other.conflicts or ()) or other.name in (one.conflicts or ())
    return one is not other and (listed or (one.live[0] < other.live[1] and other.live[0] < one.live[1]))


def plainly(tensors, solver):
    counts = {t.name: sum(clash(t, other) for other in tensors) for t in tensors}
    order = {
        "greedy-by-size": sorted(tensors, key=lambda t: (t.size, counts[t.name], t.name))[::-1],
        "greedy-by-conflicts": sorted(tensors, key=lambda t: (counts[t.name], t.size, t.name))[::-1],
        "first-fit": sorted(tensors, key=lambda t: t.size)[::-1],
        "best-fit": sorted(tensors, key=lambda t: t.live[0]),
    }[solver]
    offsets = {}
    for tensor in order:
        near = [(offsets[t.name], t.size) for t in tensors if t.name in offsets and clash(tensor, t)]
        top, gaps = 0, []
        for offset, size in sorted(near):
            gaps += [(offset - top, top)] * (offset - top >= tensor.size)
            top = max(top, offset + size)
        usable = {"first-fit": gaps, "best-fit": sorted(gaps)}.get(solver)
        offsets[tensor.name] = usable[0][1] if usable else top
    return [offsets[tensor.name] for tensor in tensors]


@pytest.mark.parametrize("solver", BASELINES[:4])
@pytest.mark.parametrize("seed", range(4))
def test_one_pass_baselines_follow_their_rules(solver, seed):
    rng = Random(seed)
    names, starts = [f"t{i}" for i in rng.sample(range(120), 120)], rng.choices(range(60), k=120)
    tensors = [
        Tensor(
            name,
            rng.randint(1, 12),
            live=(at, at + rng.randint(1, 15)),
            conflicts=rng.sample(names, seed % 2),
        )
        for name, at in zip(names, starts, strict=True)
    ]
    assert offsets_of(Instance(tensors=tensors), solver) == plainly(tensors, solver)


@pytest.mark.parametrize("solver", BASELINES)
def test_a_tensor_takes_the_first_of_its_own_candidates_that_has_room(solver):
    tensors = [
        Tensor("large", 8, live=(0, 2)),
        Tensor("spilled", 6, live=(1, 2)),
        Tensor("small", 2, live=(1, 2)),
        Tensor("contrary", 1, live=(5, 6), pools=["slow", "fast"]),
    ]
    plan = allocator.solve(
        Instance(pools=[Pool("fast", capacity=10), Pool("slow")], tensors=tensors), solver=solver
    )
    assert [buffer.pool for buffer in plan.buffers] == ["fast", "slow", "fast", "slow"]


@pytest.mark.parametrize("solver", BASELINES)
def test_another_tensor_can_use_a_gap(solver):
    tensors = [Tensor("host", 8, live=(0, 3), gaps=[Gap((1, 2), (0, 2))]), Tensor("guest", 6, live=(1, 2))]
    assert offsets_of(Instance(tensors=tensors), solver) == [0, 2]


def test_prefetching_applies_only_where_there_are_copies_and_then_goes_first():
    plain = ["first-fit", "best-fit", "greedy-by-size", "greedy-by-conflicts", "hill-climb"]
    assert baselines.suited_to(copies=False) == plain
    assert baselines.suited_to(copies=True) == ["greedy-prefetch", *plain, "greedy-evict"]


def test_a_baseline_that_cannot_fit_proves_nothing():
    instance = generators.layer_chain(100)
    tight = replace(instance, pools=[Pool("sram", capacity=allocator.solve(instance).peak)])
    assert allocator.solve(tight, solver="greedy-by-conflicts").status == "unknown"


def test_hill_climbing_improves_on_its_first_pass():
    instance = generators.conflict_lists(20, seed=2)
    peaks = [allocator.solve(instance, solver=s, reproducible=True).peak for s in ("hill-climb", "first-fit")]
    assert peaks[0] < peaks[1]


@pytest.mark.parametrize("solver", BASELINES)
def test_baselines_stop_at_the_deadline(solver):
    ranges = LiveRanges(Instance().chip, generators.live_ranges(3000).tensors)
    packing, deadline = ranges.packing(0, np.arange(len(ranges))), Deadline(1e-3, WorkClock())
    assert baselines.place(solver, packing, Budget(deadline)) is None
    assert deadline.now() < 5e-3


def test_offsets_for_one_pool_may_exceed_its_capacity():
    ranges = LiveRanges(Instance().chip, generators.live_ranges(20).tensors)
    packing = replace(ranges.packing(0, np.arange(20)), capacity=1)
    assert packing.size(baselines.place("first-fit", packing, Budget(Deadline(inf)))) > 1


def test_best_fit_places_buffers_that_have_very_many_gaps():
    """Comparing or inserting piece by piece would take minutes, in calls that Ctrl-C cannot end."""
    upper_half = [Gap((2 * step + 1, 2 * step + 2), (4, 8)) for step in range(100_000)]
    tensors = [Tensor(name, 8, live=(0, 200_001), gaps=upper_half) for name in "abc"]
    ranges = LiveRanges(Instance(tensors=tensors).chip, tensors)
    found = baselines.assign("best-fit", ranges, Budget(Deadline(inf)))
    assert found.offsets.tolist() == [0, 8, 16]


@pytest.mark.parametrize("name", ["best-fit", "greedy-by-size"])
def test_a_baseline_heeds_the_deadline_among_pins(name):
    tensors = [Tensor(f"t{index}", 8, live=(0, 1), offset=8 * index) for index in range(1000)]
    ranges = LiveRanges(Instance(tensors=tensors).chip, tensors)
    assert baselines.assign(name, ranges, Budget(Deadline(inf))) is not None
    assert baselines.assign(name, ranges, Budget(Deadline(0, WorkClock()))) is None
