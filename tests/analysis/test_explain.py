"""Explanations name the right culprit, and claim only what brute force confirms."""

from dataclasses import replace

import pytest

import allocator
from allocator import Gap, Instance, Op, Operand, Overlap, Path, Plan, Pool, Tensor
from allocator.analysis.explain.needs import unmet_needs
from allocator.analysis.explain.no_plan import why_no_plan
from allocator.analysis.explain.peak import what_sets_peak
from allocator.analysis.explain.pins import impossible_pin
from allocator.analysis.explain.routes import stranded_tensor
from allocator.graph.building import graph_tables
from allocator.portfolio.options import SolveOptions
from tests.builders.drawn_plans import laid_out
from tests.builders.random_graphs import FAMILIES, random_graph
from tests.oracles.graph_brute_force import TooLargeError, true_front
from tests.oracles.ranges_oracle import all_figures, random_ranges

STEADY = SolveOptions(reproducible=True)


def explained(instance):
    plan = allocator.solve(instance, reproducible=True)
    assert plan.status == "infeasible"
    assert plan.reason == plan.explanation.text
    assert plan.explanation.proved
    return plan.explanation


def with_capacities(instance, capacities):
    pools = [replace(pool, capacity=capacities.get(pool.name, pool.capacity)) for pool in instance.pools]
    return replace(instance, pools=pools)


def has_plan(instance):
    return bool(all_figures(instance) if instance.ops is None else true_front(instance, 1500))


def test_the_peak_is_set_where_the_load_is_largest():
    tensors = [Tensor("a", 8, live=(0, 2)), Tensor("b", 4, live=(1, 5)), Tensor("c", 16, live=(3, 6))]
    cause = allocator.solve(Instance(tensors=tensors)).explanation
    assert (cause.pool, cause.time, cause.tensors, cause.proved) == ("scratch", 3, ("c", "b"), True)
    assert "at time 3, with all its 20 bytes taken by 'c' (16) and 'b' (4)" in cause.text


def test_the_peak_of_a_graph_names_the_op_and_counts_shared_bytes_once():
    tensors = [Tensor("x", 8), Tensor("y", 64), Tensor("z", 64)]
    relu = Op("relu", ["y"], ["z"], overlaps=[Overlap("z", "y", lead=16)])
    cause = allocator.solve(Instance(tensors=tensors, ops=[Op("grow", ["x"], ["y"]), relu])).explanation
    assert (cause.op, set(cause.tensors)) == ("relu", {"y", "z"})
    assert "all its 80 bytes" in cause.text


@pytest.mark.parametrize(
    ("extra", "offset", "words"),
    [
        ({}, 32, "fragmentation and not by load: at least 22 bytes"),
        ({"alignment": 16}, 16, "6 bytes of padding"),
        ({"offset": 32}, 32, "the pin of 'b' at offset 32"),
    ],
)
def test_it_says_when_load_does_not_set_the_peak(extra, offset, words):
    instance = Instance(tensors=[Tensor("a", 10, live=(0, 2)), Tensor("b", 4, live=(1, 3), **extra)])
    cause = what_sets_peak(*laid_out(instance, [0, offset]))
    assert words in cause.text
    assert not cause.proved


def test_conflicts_set_the_peak_as_a_stack():
    sizes = {"a": (8, ["b"]), "b": (4, ["c"]), "c": (2, []), "apart": (13, [])}
    tensors = [Tensor(name, size, conflicts=others) for name, (size, others) in sizes.items()]
    instance = Instance(tensors=[*tensors, Tensor("table", 1, kind="constant")])
    cause = what_sets_peak(*laid_out(instance, [0, 8, 12, 0, 14]))
    assert (cause.tensors, cause.time) == (("a", "b", "c", "table"), None)


def test_pools_of_weight_0_are_explained_from_the_fullest_on():
    pools = [Pool("dram", weight=0), Pool("l2", capacity=64, weight=0), Pool("l1", capacity=8, weight=0)]
    tensors = [Tensor(f"in_{pool.name}", 8, live=(0, 1), home=pool.name) for pool in pools]
    cause = allocator.solve(Instance(pools=pools, tensors=tensors)).explanation
    assert (cause.pool, cause.tensors, cause.proved) == ("l1", ("in_l1",), True)
    assert cause.text.startswith("The peak is 0")
    assert cause.text.index("'in_l1'") < cause.text.index("'in_l2'") < cause.text.index("'in_dram'")


def test_too_much_at_one_time():
    tensors = [
        Tensor("table", 2, kind="constant"),
        Tensor("a", 8, live=(0, 9), gaps=[Gap((2, 6), (0, 3))]),
        Tensor("b", 9, live=(3, 5)),
    ]
    cause = explained(Instance(pools=[Pool("sram", capacity=11)], tensors=tensors))
    assert (cause.pool, cause.time, cause.tensors) == ("sram", 3, ("b", "a", "table"))
    assert (cause.bytes_short, cause.smallest_capacity) == (3, 14)
    assert "none smaller can" in cause.text


def test_an_op_that_is_too_large_even_when_its_weights_are_streamed():
    instance = Instance(
        pools=[Pool("sram", capacity=100), Pool("flash", kind="constant", capacity=500)],
        paths=[Path("flash", "sram")],
        tensors=[Tensor("x", 40), Tensor("w", 90, kind="constant", home="flash"), Tensor("y", 40)],
        ops=[Op("conv", ["x", Operand("w", pools=["sram"], slices=[30, 30, 30])], ["y"])],
    )
    cause = explained(instance)
    assert (cause.pool, cause.op, cause.smallest_capacity) == ("sram", "conv", 110)
    assert "'w' (30)" in cause.text


def test_only_as_many_pools_grow_as_must():
    pools = [Pool(name, capacity=4) for name in "abc"]
    either = [Tensor(f"t{i}", 4, live=(0, 1)) for i in range(4)]
    sizes = explained(Instance(pools=pools, tensors=either)).overflowing_plan.pools
    assert sorted(sizes.values()) == [4, 4, 8]

    bound = [Tensor("x", 5, home="a", live=(0, 1)), Tensor("y", 7, home="c", live=(0, 1))]
    cause = explained(Instance(pools=pools, tensors=bound))
    assert (cause.pool, cause.smallest_capacity) == ("c", 7)
    assert "5 bytes for 'a' (1 more) and 7 bytes for 'c' (3 more)" in cause.text


def chip(tensors, ops, paths=()):
    pools = [Pool("sram"), Pool("dram"), Pool("flash", kind="constant")]
    return Instance(pools=pools, paths=paths, tensors=tensors, ops=ops)


def pinned(name, offset, **others):
    return Tensor(name, 8, home="sram", offset=offset, **others)


NEAR = Operand("x", pools=["sram"])
OBSTACLES = {
    "no path leads from 'dram', where it starts, to 'sram'.": chip(
        [Tensor("x", 4, home="dram")], [Op("f", [NEAR])], [Path("sram", "dram")]
    ),
    "may lie only in 'dram'": chip([Tensor("x", 4, pools=["dram"])], [Op("f", [NEAR])]),
    "a state is never copied": chip(
        [Tensor("x", 4, kind="state", home="dram")], [Op("f", [NEAR])], [Path("dram", "sram")]
    ),
    "must be written in 'dram'": chip([Tensor("x", 4, home="dram")], [Op("f", [], [NEAR]), Op("g", ["x"])]),
    "Output 'x' must end in 'dram'": chip([Tensor("x", 4, home="dram")], [Op("f", [], [NEAR])]),
    "only in read-only 'flash'": chip([Tensor("x", 4, pools=["flash"], live=(0, 1))], None),
    "must be aligned to 4 bytes": chip([pinned("x", 6, alignment=4, live=(0, 1))], None),
    "both are live at time 2": chip([pinned("x", 0, live=(0, 3)), pinned("y", 7, live=(2, 4))], None),
    "listed as conflicts": chip([pinned("x", 0, conflicts=["y"]), pinned("y", 7, conflicts=[])], None),
    "'y' is always live": chip([pinned("x", 0, conflicts=[]), pinned("y", 7, kind="state")], None),
    "both hold data at the start": chip([pinned("x", 0), pinned("y", 4)], [Op("f", ["x"]), Op("g", ["y"])]),
    "op 'f' needs both": chip([pinned("x", 0), pinned("y", 4)], [Op("f", ["x"], ["y"])]),
    "No plan can keep the pins of 'x' and 'y'.": chip(
        [pinned("x", 0), pinned("innocent", 64), pinned("y", 4), Tensor("z", 1), Tensor("out", 1)],
        [Op("f", ["innocent"], ["y"]), Op("g", ["y"], ["z"]), Op("h", ["x", "z"], ["out"])],
    ),
}


@pytest.mark.parametrize("words", OBSTACLES)
def test_what_no_memory_would_cure(words):
    cause = why_no_plan(OBSTACLES[words], Plan(status="unknown"), STEADY)
    assert words in cause.text
    assert cause.proved
    assert "x" in cause.tensors
    assert (cause.smallest_capacity, cause.overflowing_plan) == (None, None)
    assert not has_plan(OBSTACLES[words])


def test_a_pin_past_the_capacity():
    cause = explained(Instance(pools=[Pool("sram", capacity=16)], tensors=[pinned("x", 12, live=(0, 1))]))
    assert "The pin of 'x' at offset 12 ends 4 bytes past" in cause.text
    assert (cause.bytes_short, cause.smallest_capacity) == (4, 20)


def test_a_baseline_that_fails_proves_nothing():
    spans = {"a": (3, (0, 2)), "b": (2, (1, 3)), "c": (2, (2, 4)), "d": (3, (3, 5))}
    tensors = [Tensor(name, size, live=live) for name, (size, live) in spans.items()]
    instance = Instance(pools=[Pool("sram", capacity=5)], tensors=tensors)
    plan = allocator.solve(instance, solver="greedy-by-size", reproducible=True)
    assert (plan.status, plan.explanation.proved, plan.explanation.bytes_short) == ("unknown", False, None)
    assert "greedy-by-size baseline found no plan, but there is one" in plan.reason


def test_with_no_time_a_large_instance_is_explained_without_a_search():
    tensors = [Tensor(f"t{i}", 8, live=(i, i + 3)) for i in range(10_000)]
    instance = Instance(pools=[Pool("sram", capacity=20)], tensors=tensors)
    cause = why_no_plan(instance, Plan(status="unknown"), SolveOptions(time_limit=0))
    assert (cause.proved, cause.time, cause.bytes_short, cause.smallest_capacity) == (True, 2, 4, None)


def small_instances(count):
    for seed in range(count):
        yield random_ranges(seed)
        yield random_graph(seed, list(FAMILIES)[seed % len(FAMILIES)])


def test_what_is_proved_without_a_search_is_true():
    """At the very sizes of a plan that exists, nothing may be found lacking."""
    tried = 0
    for instance in small_instances(100):
        plan = allocator.solve(instance, reproducible=True, objective="peak", time_limit=0.02)
        if plan.found:
            tight = with_capacities(instance, plan.pools)
            tables = None if tight.ops is None else graph_tables(tight)
            proofs = [prove(tight, tables) for prove in (stranded_tensor, impossible_pin, unmet_needs)]
            assert proofs == [None, None, []]
            tried += 1
    assert tried > 80


def test_explanations_agree_with_brute_force():
    exact = hopeless = 0
    for instance in small_instances(30):
        first = instance.pools[0]
        instance = with_capacities(instance, {first.name: min(first.capacity or 5, 5)})
        try:
            if has_plan(instance):
                continue
            cause = why_no_plan(instance, Plan(status="unknown"), STEADY)
            if "More memory would not help" in cause.text:
                assert not has_plan(with_capacities(instance, dict.fromkeys(instance.pool_named)))
                hopeless += 1
                continue
            plan, capacity = cause.overflowing_plan, instance.pool_named[cause.pool].capacity
            over = [p for p in instance.pools if p.capacity is not None and plan.pools[p.name] > p.capacity]
            allocator.check(with_capacities(instance, {p.name: plan.pools[p.name] for p in over}), plan)
            assert plan.peak == pytest.approx(float(instance.chip.peak(plan.pools)))
            assert plan.pools[cause.pool] == cause.smallest_capacity == capacity + cause.bytes_short
            if "none smaller can" in cause.text:
                assert not has_plan(with_capacities(instance, {cause.pool: cause.smallest_capacity - 1}))
                exact += 1
        except TooLargeError:
            continue
    assert exact > 10
    assert hopeless > 2
