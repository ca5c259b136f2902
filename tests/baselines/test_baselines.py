"""The baselines against the figures of their originals, and against the rules written out plainly."""

from dataclasses import replace
from math import inf
from pathlib import Path
from random import Random

import numpy as np
import pytest

import allocator
from allocator import Gap, Instance, Pool, Tensor, baselines
from allocator.base.budget import Budget, Deadline, WorkClock
from allocator.graph.lifetimes import lifetime_graph
from allocator.graph.ranges import LiveRanges
from allocator.portfolio.options import BASELINES
from instances import generators

TVM_CASES = Path(__file__).parents[3] / "shared/cases/exact"


def offsets_of(instance, solver):
    return [buffer.offset for buffer in allocator.solve(instance, solver=solver, reproducible=True).buffers]


@pytest.mark.skipif(not TVM_CASES.is_dir(), reason="TVM's test cases are not beside the project")
@pytest.mark.parametrize(
    ("case", "peaks"),
    [
        ("linear", [140, 140, 140]),
        ("resnet", [7920256, 7200256, 7200256]),
        ("mobilenet", [1418528, 1418528, 1117462]),
        ("fanout", [250, 320]),
        ("deep_speech", [149504]),
    ],
)
def test_tvms_allocators_give_tvms_figures(case, peaks):
    instance = allocator.load(TVM_CASES / f"usmp_{case}.json")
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
    ranges = LiveRanges(lifetime_graph(generators.live_ranges(3000)))
    packing, deadline = ranges.packing(0, np.arange(len(ranges))), Deadline(1e-3, WorkClock())
    assert baselines.place(solver, packing, Budget(deadline)) is None
    assert deadline.now() < 5e-3


def test_offsets_for_one_pool_may_exceed_its_capacity():
    ranges = LiveRanges(lifetime_graph(generators.live_ranges(20)))
    packing = replace(ranges.packing(0, np.arange(20)), capacity=1)
    assert packing.size(baselines.place("first-fit", packing, Budget(Deadline(inf)))) > 1
