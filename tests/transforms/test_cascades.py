"""Cascades and tiles, run with real arithmetic and set against whole tensors."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import pytest

import allocator
from allocator import Instance, Op, Operand, Path, Pool, Tensor, Window
from allocator.base.budget import Budget, Deadline, WorkClock
from allocator.portfolio.transforming import improve_the_best
from allocator.problem.plan import OpCommand
from tests.builders.random_networks import CHIPS, Network, chain
from tests.oracles.array_machine import ArrayMachine, whole_results


def quickly(instance, **options):
    return allocator.solve(instance, time_limit=0.4, reproducible=True, **options)


def stripes(plan):
    return [command for command in plan.commands if isinstance(command, OpCommand) and command.rows]


def without_windows(instance):
    ops = [replace(op, inputs=[replace(each, window=None) for each in op.inputs]) for op in instance.ops]
    return replace(instance, ops=ops)


@pytest.mark.parametrize("chip", CHIPS)
def test_stripe_by_stripe_it_computes_what_numpy_does(chip):
    with_rings = 0
    for seed in range(16):
        network = Network(seed, chip)
        plan = quickly(network.instance)
        assert plan.space == "v2"
        with_rings += any(buffer.ring for buffer in plan.buffers)
        for timing in range(2):
            assert ArrayMachine(network, plan).results(timing) == whole_results(network), seed
    assert with_rings >= 4


def test_the_arithmetic_notices_a_ring_that_is_too_short():
    wrong = 0
    for network in (Network(seed, views=False) for seed in range(8)):
        plan = quickly(network.instance, objective="peak")
        buffers = [replace(b, ring=b.ring - 1) if (b.ring or 0) > 1 else b for b in plan.buffers]
        wrong += ArrayMachine(network, replace(plan, buffers=buffers)).results(0) != whole_results(network)
    assert wrong >= 3


def test_a_chain_needs_only_its_windows_and_its_output_follows_its_input():
    plan = quickly(chain(), objective="peak")
    assert {buffer.name: buffer.ring for buffer in plan.buffers if buffer.ring} == {"a": 3, "b": 3}
    assert plan.peak == 2 * 3 * 64 + 32 * 4


def test_an_op_that_prepares_weights_does_not_cut_a_cascade():
    first, second, third = chain().ops
    tensors = [*chain().tensors, Tensor("packed", 4, kind="constant"), Tensor("w", 8)]
    ops = [first, Op("unpack", ["packed"], ["w"]), replace(second, inputs=[*second.inputs, "w"]), third]
    plan = quickly(replace(chain(), tensors=tensors, ops=ops), objective="peak")
    assert plan.peak == 2 * 3 * 64 + 32 * 4 + 4 + 8


def test_a_cascade_keeps_tensors_out_of_a_slow_pool_that_its_ops_could_reach():
    dram = Pool("dram", weight=0, read_bandwidth=0.1, write_bandwidth=0.1)
    instance = replace(chain(), pools=[Pool("sram", capacity=1500), dram], paths=[Path("dram", "sram")])
    assert quickly(instance, objective="cycles").cycles < 11_000


def test_with_plenty_of_memory_nothing_is_striped():
    plan = quickly(chain(capacity=10**6), objective="cycles")
    assert (plan.status, plan.cycles, stripes(plan)) == ("optimal", 9600, [])


def test_more_memory_buys_taller_stripes():
    small, large = (quickly(chain(capacity), objective="cycles") for capacity in (600, 2400))
    assert 9600 < large.cycles < small.cycles
    assert len(stripes(large)) * 3 < len(stripes(small))


def test_a_tensor_larger_than_its_ops_pool_passes_through_in_tiles_behind_the_compute():
    x, y = Operand("x", pools=["ub"], window=Window()), Operand("y", pools=["ub"])
    instance = Instance(
        pools=[Pool("ub", capacity=1024), Pool("gm", weight=0)],
        paths=[Path("gm", "ub", engine="load", bandwidth=2), Path("ub", "gm", engine="store", bandwidth=2)],
        tensors=[Tensor(name, 16384, rows=64, home="gm") for name in "xy"],
        ops=[Op("f", [x], [y], cycles=16384)],
    )
    assert quickly(without_windows(instance)).status == "infeasible"
    assert quickly(instance, objective="cycles").cycles == 128 + 16384 + 128


@pytest.mark.parametrize("chip", CHIPS)
def test_offering_windows_makes_no_plan_worse(chip):
    for seed in range(4):
        instance = Network(seed, chip, layers=4, views=False).instance
        whole, striped = (
            allocator.solve(each, time_limit=1, reproducible=True)
            for each in (without_windows(instance), instance)
        )
        assert striped.objective <= whole.objective, seed


def least_load(network):
    """Over every order in which the ops could make their rows, the least of the most bytes held at once."""
    instance, ops = network.instance, network.instance.ops
    tensors = [tensor for tensor in instance.tensors if tensor.rows]
    heights = tuple(network.shapes[op.outputs[0].tensor][0] for op in ops)

    def needs(op, rows):
        for operand, row in ((each, row) for each in op.inputs for row in rows):
            window, height = operand.window, network.shapes[operand.tensor][0]
            first = int(row * window.stride) - window.pad if window else 0
            wanted = range(max(first, 0), min(first + window.rows, height) if window else height)
            yield from ((operand.tensor, at) for at in wanted if instance.kinds[operand.tensor] != "constant")

    @cache
    def best(made):
        counts = {"x": tensors[0].rows} | {op.outputs[0].tensor: n for op, n in zip(ops, made, strict=True)}
        exist = {(name, row) for name, count in counts.items() for row in range(count)}
        needed = {
            each for op, *span in zip(ops, made, heights, strict=True) for each in needs(op, range(*span))
        }
        held = (each for each in exist if each in needed or each[0] in instance.kept)
        load = sum(instance.tensor_named[name].row_size for name, _ in held)
        options = []
        for index, op in enumerate(ops):
            if made[index] < heights[index] and exist.issuperset(needs(op, [made[index]])):
                row = 0 if op.overlaps else instance.tensor_named[op.outputs[0].tensor].row_size
                options.append(max(load + row, best((*made[:index], made[index] + 1, *made[index + 1 :]))))
        return min(options, default=load)

    weights = sum(tensor.size for tensor in instance.tensors if tensor.kind == "constant")
    return weights + max(best((0,) * len(ops)), tensors[0].size)


def test_no_order_of_rows_goes_below_the_bound_and_no_plan_below_the_best_order():
    proved = 0
    for seed in range(40):
        network = Network(seed, layers=3, views=False, rows=(3, 6))
        plan, least = quickly(network.instance, objective="peak"), least_load(network)
        assert plan.bound <= least <= plan.peak, seed
        proved += plan.status == "optimal"
    assert proved >= 2


def test_it_is_infeasible_only_if_one_stripe_cannot_fit():
    assert quickly(chain(capacity=4 * 64 - 1)).status == "infeasible"
    assert quickly(chain(capacity=4 * 64)).status == "unknown"


def test_a_choice_with_a_lower_bound_gets_a_second_try_before_ties_are_broken():
    budget = Budget(Deadline(10, WorkClock()))

    def choice(first, bound):
        def solve(own):
            budget.deadline.spend(own.deadline.remaining)
            variant.rank = (bound,)

        variant = SimpleNamespace(rank=(first,), bound=bound, solve=solve, finishing=0)
        variant.settled = variant.cannot_win = False
        return variant

    unlucky, lucky = choice(360, 300), choice(332, 330)
    improve_the_best([choice(1500, 1500), unlucky, lucky], budget)
    assert (unlucky.rank, lucky.rank) == ((300,), (332,))
