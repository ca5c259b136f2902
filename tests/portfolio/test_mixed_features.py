"""Every feature beside every other: no crash, no refused plan, and no proof that another run's plan beats."""

from dataclasses import replace

import pytest

import allocator
from allocator import Instance, Op, Operand, Overlap, Path, Pool, Tensor, View, Window
from allocator.program.lowered import Program
from tests.builders.mixed_graphs import mixed_graph


def solve(instance, **options):
    return allocator.solve(instance, **{"time_limit": 0.1, "reproducible": True} | options)


def without_options(instance):
    """Its plans are also plans of the instance, and no faster there."""

    def plain(op):
        return replace(
            op,
            recompute=False,
            inputs=[replace(operand, window=None) for operand in op.inputs],
            overlaps=[overlap for overlap in op.overlaps if overlap.required],
            views=[view for view in op.views if view.required],
        )

    return replace(instance, ops=list(map(plain, instance.ops)))


def overwritten_inputs(instance, plan):
    """The inputs in a free pool of which a command writes some byte."""
    program, free = Program.of(instance, plan), {p.name for p in instance.pools if p.weight == 0}
    writes = [
        a for command in plan.commands for a in program.accesses(command) if a.way == "write" and not a.shared
    ]
    homes = [plan.buffer_named[name] for name, kind in instance.kinds.items() if kind == "input"]
    return [
        home.name
        for home in homes
        for write in writes
        if home.pool == write.buffer.pool and home.pool in free and write.buffer is not home
        if any(low < home.offset + home.size and home.offset < high for low, high in write.addresses)
    ]


@pytest.mark.parametrize("first", range(0, 180, 20))
def test_no_proof_is_beaten_by_another_runs_plan(first):
    found = 0
    for seed in range(first, first + 20):
        instance = mixed_graph(seed, recompute=0.7 if seed >= 160 else 0)
        claims = [solve(instance), solve(instance, solver="cpsat"), solve(instance, solver="greedy-evict")]
        witnesses = [plan for plan in (*claims, solve(without_options(instance))) if plan.found]
        for claim in claims if witnesses else ():
            assert claim.status != "infeasible", seed
            assert claim.bound <= min(plan.objective for plan in witnesses), seed
        if witnesses:
            found += 1
            tight = [
                replace(p, capacity=witnesses[0].pools[p.name]) if p.weight is None else p
                for p in instance.pools
            ]
            assert solve(replace(instance, pools=tight), objective="fit").status != "infeasible", seed
        if not any(overlap.required for op in instance.ops for overlap in op.overlaps):
            assert not any(plan.found and overwritten_inputs(instance, plan) for plan in claims), seed
    assert found >= 8


TWO_WAY = [Path("a", "b"), Path("b", "a")]


def test_an_input_gets_its_bytes_back_if_a_later_output_does_not_fit():
    near = [Operand(name, pools=["a"]) for name in ("x", "x", "y", "z")]
    instance = Instance(
        pools=[Pool("a", capacity=63, alignment=2, base=6), Pool("b")],
        paths=TWO_WAY,
        tensors=[Tensor("x", 48, home="b"), Tensor("y", 48), Tensor("z", 12), Tensor("s", 16, kind="state")],
        ops=[Op("f", [*near[:2], "s"], [*near[2:], "s"], overlaps=[Overlap("y", "x")])],
    )
    assert solve(instance, time_limit=2).found


def test_pins_of_views_may_coincide():
    tensors = [Tensor(name, 8, offset=8) for name in "xy"] + [Tensor(name, 2, rows=2) for name in "pq"]
    ops = [Op("view", ["x"], ["y"], views=[View("y", "x")]), Op("w", [Operand("p", window=Window())], ["q"])]
    assert solve(Instance(tensors=tensors, ops=ops), time_limit=0).found


def test_a_pinned_ring_may_fit_where_its_tensor_would_not():
    tensors = [Tensor("x", 8, rows=8), Tensor("h", 800, rows=8, offset=0), Tensor("y", 8, rows=8)]
    ops = [Op(name, [Operand(read, window=Window())], [made]) for name, read, made in ("fxh", "ghy")]
    assert solve(Instance(pools=[Pool("a", capacity=200)], tensors=tensors, ops=ops)).status != "infeasible"


def test_a_required_view_is_made_in_the_pool_that_has_room():
    instance = Instance(
        pools=[Pool("a", capacity=16), Pool("b", weight=0)],
        paths=TWO_WAY,
        tensors=[Tensor("x", 32), Tensor("y", 32, rows=4), Tensor("z", 4, rows=4)],
        ops=[
            Op("view", ["x"], ["y"], views=[View("y", "x", required=True)]),
            Op("w", [Operand("y", window=Window(3, pad=1))], ["z"]),
        ],
    )
    assert solve(instance).peak == 0


def test_a_cascade_may_take_more_cycles_than_an_op_may():
    tensors = [Tensor(name, size, rows=64) for name, size in (("x", 64), ("h", 512), ("y", 64))]
    reads = [[Operand(name, window=Window(3, pad=1))] for name in "xh"]
    ops = [Op("f", reads[0], ["h"], cycles=2**56, stripe_cycles=2**56), Op("g", reads[1], ["y"])]
    assert solve(Instance(tensors=tensors, ops=ops), objective="peak").peak < 512


def test_an_input_of_which_no_row_is_needed_may_come_in_tiles_over_two_hops():
    far_window = Operand("x", pools=["a"], window=Window(1, stride=0.1, pad=2))
    instance = Instance(
        pools=[Pool("a"), Pool("b"), Pool("c", weight=0)],
        paths=[Path("c", "b"), Path("b", "a")],
        tensors=[Tensor("x", 64, rows=4, home="c"), Tensor("y", 6, rows=6)],
        ops=[Op("f", [far_window], ["y"])],
    )
    assert solve(instance, objective="peak").peak < 64


def test_the_bound_allows_for_a_view_that_is_copied_while_its_op_still_runs():
    instance = Instance(
        pools=[Pool("a", read_bandwidth=1), Pool("b", weight=0)],
        paths=[Path("a", "b")],
        tensors=[Tensor("x", 32, home="a"), Tensor("y", 4, home="b")],
        ops=[Op("slice", ["x"], [Operand("y", pools=["a"])], views=[View("y", "x")])],
    )
    plan = solve(instance, time_limit=2)
    hasty = [replace(each, waits=(), start=None, end=None) for each in plan.commands]
    hasty = replace(plan, commands=hasty, cycles=28, objective=32 + 28, status="feasible")
    allocator.check(instance, hasty)
    assert plan.bound <= hasty.objective < plan.objective
