"""A plan that contradicts a proof is an error, whichever comes first."""

import numpy as np
import pytest

import allocator
from allocator import Buffer, CopyCommand, Instance, Op, OpCommand, Operand, Path, Plan, Pool, Tensor, Weights
from allocator.base.budget import Deadline
from allocator.base.errors import FalseProofError
from allocator.graph.ranges import LiveRanges
from allocator.packing.problem import Packed
from allocator.problem.objective import Objective
from allocator.schedule.incumbent import Incumbent

ONE_TENSOR = Instance(pools=[Pool("p", read_bandwidth=2)], tensors=[Tensor("a", 8, live=(0, 1))])
"""Its only plan has a peak of 8, and takes 4 cycles."""


def incumbent_and_plan():
    ranges = LiveRanges(ONE_TENSOR.chip, ONE_TENSOR.tensors)
    incumbent = Incumbent(ONE_TENSOR.chip, Objective.of(ONE_TENSOR.objective, "peak"), Deadline(1))
    return incumbent, ranges.assignment(np.array([0]), np.array([0]))


@pytest.mark.parametrize("plan_first", [False, True])
@pytest.mark.parametrize("claim", [{"peak": 9}, {"cycles": 5}, {"objective": 9}, {"peak": 8, "tie": 5}, None])
def test_a_false_proof_is_an_error(claim, plan_first):
    incumbent, plan = incumbent_and_plan()
    first, second = [
        lambda: incumbent.offer(plan, "test"),
        lambda: incumbent.prove("test", **claim) if claim else incumbent.prove_infeasible("test"),
    ][:: 1 if plan_first else -1]
    first()
    with pytest.raises(FalseProofError):
        second()


def test_bounds_that_are_met_end_the_search():
    incumbent, plan = incumbent_and_plan()
    incumbent.offer(plan, "test")
    incumbent.prove("test", peak=8, cycles=4, objective=8, tie=4)
    assert incumbent.done


def test_a_pools_bound_may_not_exceed_its_size():
    with pytest.raises(FalseProofError):
        Packed(np.array([0]), size=8, bound=9)


def test_a_warm_start_from_outside_the_plan_space_may_beat_a_true_bound():
    """Three buffers let two slices arrive during the long first part."""
    instance = Instance(
        pools=[Pool("sram", capacity=3), Pool("flash", kind="constant")],
        paths=[Path("flash", "sram", latency=10)],
        tensors=[Tensor("w", 4, kind="constant", home="flash")],
        ops=[Op("f", [Operand("w", pools=["sram"], slices=[1] * 4)], part_cycles=[20, 1, 10, 1])],
        objective=Weights(cycles=1),
    )

    def copy(part, *waits):
        return CopyCommand(
            tensor="w", source="w", destination=f"b{part % 3}", slice=(part, part + 1), waits=waits
        )

    def run(part, *waits):
        return OpCommand(op="f", part=part, inputs=(f"b{part % 3}",), waits=waits)

    buffers = (Buffer("w", "w", "flash", 0, 4), *(Buffer(f"b{i}", "w", "sram", i, 1) for i in range(3)))
    commands = (copy(0), copy(1), run(0, 0), copy(2), run(1, 1), copy(3, 2), run(2, 3), run(3, 5))
    three = Plan(status="feasible", buffers=buffers, commands=commands)
    assert allocator.solve(instance).cycles == 51
    assert allocator.solve(instance, warm_start=three).cycles == 42
