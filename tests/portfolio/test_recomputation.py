"""Solving graphs whose ops may run again: proofs against brute force, and what users see of the plans."""

from dataclasses import replace

import pytest

import allocator
from allocator import InputError, Instance, InvalidPlanError, Op, Operand, Overlap, Path, Pool, Tensor, View
from allocator.problem.plan import Buffer, CopyCommand, OpCommand, Plan
from allocator.program.occupancy import Occupancy
from allocator.program.repeats import repeats
from allocator.report import summary
from instances.training import NETWORKS, load_in_file_order, training_step
from tests.builders.repeatable_graphs import repeatable_graph, with_capacity, without_recompute
from tests.oracles.byte_machine import Machine, expected_results
from tests.oracles.pebbling import front


def solve(instance, **options):
    return allocator.solve(instance, **{"time_limit": 3, "reproducible": True} | options)


def masked(*, cycles=1, pools=None, **fields):
    """A large mask is made from a small seed, and read before and after the ops that need the most."""
    sizes = {"seed": 16, "mask": 4096, "a": 16, "b": 4096, "c": 4096, "d": 16, "y": 16}
    flow = [
        ("first", "mask", "a"),
        ("up", "a", "b"),
        ("mix", "b", "c"),
        ("down", "c", "d"),
        ("last", "d mask", "y"),
    ]

    def operands(names):
        return [Operand(name, pools=["sram"]) for name in names.split()]

    ops = [Op("spread", operands("seed"), operands("mask"), cycles=cycles, recompute=True)]
    ops += [Op(name, operands(read), operands(made), cycles=100) for name, read, made in flow]
    tensors = [Tensor(*each) for each in sizes.items()]
    return Instance(pools=pools or [Pool("sram")], tensors=tensors, ops=ops, **fields)


@pytest.mark.parametrize("solver", ["auto", "cpsat"])
def test_proofs_agree_with_brute_force(solver):
    proved = repeated = 0
    seeds = range(12) if solver == "auto" else range(12, 20)
    for seed in seeds:
        instance = repeatable_graph(seed)
        fewest = front(instance)
        least = min(fewest)
        best = min(load + instance.objective.cycles * cycles for load, cycles in fewest.items())
        for case, objective, truth in (
            (instance, "weighted", best),
            (instance, "peak", least),
            (with_capacity(instance, least), "cycles", fewest[least]),
        ):
            plan = solve(case, objective=objective, solver=solver)
            assert plan.bound <= truth == plan.objective, (seed, objective)
            assert Machine(case, plan).results(seed) == expected_results(case), (seed, objective)
            proved += plan.status == "optimal"
            repeated += bool(repeats(case, plan))
        too_small = solve(with_capacity(instance, least - 8), solver=solver)
        assert not too_small.found, seed
        proved += too_small.status == "infeasible"
    assert proved >= 0.9 * 4 * len(seeds)
    assert repeated >= len(seeds) / 2


def test_a_cheap_op_runs_again_and_the_summary_says_so():
    plan = solve(masked())
    assert (plan.status, plan.space, plan.peak, plan.cycles) == ("optimal", "v3", 8208, 502)
    assert [(plan.commands[at].op, cycles) for at, cycles in repeats(masked(), plan).items()] == [
        ("spread", 1)
    ]
    assert "Recomputed  1 op, in 1 more run and 1 cycle: spread" in summary.render(masked(), plan)
    assert solve(masked(), time_limit=0, warm_start=plan).objective == plan.objective


def test_a_dear_op_runs_once():
    plan = solve(masked(cycles=5000))
    assert (plan.status, plan.peak, repeats(masked(), plan)) == ("optimal", 12288, {})


@pytest.mark.parametrize(("cycles", "is_repeated"), [(1, True), (5000, False)])
def test_a_repeat_is_weighed_against_a_spill(cycles, is_repeated):
    pools = [Pool("sram", capacity=8300), Pool("dram", weight=0)]
    paths = [Path("sram", "dram", bandwidth=4), Path("dram", "sram", bandwidth=4)]
    instance = masked(cycles=cycles, pools=pools, paths=paths)
    plan = solve(instance, objective="cycles", time_limit=0.5)
    is_spilled = any(isinstance(each, CopyCommand) and each.tensor == "mask" for each in plan.commands)
    assert (bool(repeats(instance, plan)), is_spilled) == (is_repeated, not is_repeated)


def test_too_small_a_capacity_is_explained():
    plan = solve(with_capacity(masked(), 8000))
    assert (plan.status, plan.explanation.op, plan.explanation.smallest_capacity) == (
        "infeasible",
        "mix",
        8208,
    )


def test_nothing_is_proved_if_each_reader_could_have_a_run_in_its_own_pool():
    readers = [Op(pool, [Operand("x", pools=[pool])]) for pool in "ab"]
    ops = [Op("make", [], ["x"], recompute=True), *readers]
    instance = Instance(pools=[Pool("a"), Pool("b")], tensors=[Tensor("x", 8)], ops=ops)
    assert solve(without_recompute(instance)).status == "infeasible"
    assert solve(instance).status != "infeasible"


def test_the_front_has_a_point_for_each_choice():
    points = allocator.pareto(masked(cycles=50), time_limit=60)
    assert [(plan.peak, plan.cycles) for plan in points] == [(8208, 600), (12288, 550)]


def test_an_accumulator_that_is_needed_later_is_made_again():
    tensors = [Tensor("x", 8), Tensor("y", 8), Tensor("z", 8)]
    ops = [
        Op("make", [], ["x"], cycles=1, recompute=True),
        Op("add", ["x"], ["y"], overlaps=[Overlap("y", "x", required=True)]),
        Op("both", ["x", "y"], ["z"]),
    ]
    instance = Instance(tensors=tensors, ops=ops)
    assert solve(without_recompute(instance)).status == "infeasible"
    assert solve(instance).cycles == 2


@pytest.mark.parametrize("network", NETWORKS)
def test_a_training_step_fits_in_half_its_load_in_fewer_cycles_than_with_checkpoints(network):
    instance = training_step(250, network=network)
    instance = with_capacity(instance, load_in_file_order(instance) // 2)
    ours, theirs = (solve(instance, solver=solver, time_limit=0.4) for solver in ("auto", "checkpoints"))
    assert sum(op.cycles for op in instance.ops) < ours.cycles < theirs.cycles


def test_only_instances_with_recompute_are_compared_with_checkpoints():
    rows = allocator.compare({"with": masked(), "without": without_recompute(masked())}, time_limit=0.05)
    assert [row.instance for row in rows if row.solver == "checkpoints"] == ["with"]


def written_twice_at_home():
    """A plan of `masked` in which both runs write the same buffer, whose bytes `b` uses in between."""
    offsets = {"mask": 0, "b": 0, "c": 4096, "seed": 8192, "a": 4096, "d": 8208, "y": 4096}
    instance = masked()
    buffers = [Buffer(t.name, t.name, "sram", offsets[t.name], t.size) for t in instance.tensors]
    commands = [
        OpCommand(op=op.name, inputs=tuple(o.tensor for o in op.inputs), outputs=(op.outputs[0].tensor,))
        for op in [*instance.ops[:5], instance.ops[0], instance.ops[5]]
    ]
    return instance, Plan(status="feasible", buffers=buffers, commands=tuple(commands))


def test_a_repeat_may_write_its_first_buffer_again():
    instance, plan = written_twice_at_home()
    allocator.check(instance, plan)
    assert Occupancy(instance, plan.buffers, plan.commands).fullest("sram").load == 8208


def test_the_checker_refuses_a_repeat_that_is_forbidden_or_missing_or_has_lost_its_input():
    instance, plan = written_twice_at_home()
    with pytest.raises(InvalidPlanError, match="has no 'recompute'"):
        allocator.check(without_recompute(instance), plan)
    with pytest.raises(InvalidPlanError, match="'mask' is needed"):
        allocator.check(instance, replace(plan, commands=plan.commands[:5] + plan.commands[6:]))
    over_the_seed = [replace(each, offset=8192) if each.name == "d" else each for each in plan.buffers]
    with pytest.raises(InvalidPlanError, match="'seed' is needed"):
        allocator.check(instance, replace(plan, buffers=over_the_seed))


@pytest.mark.parametrize(
    ("op", "fields", "cause"),
    [
        ({"inputs": [Operand("x", slices=[4, 4])]}, {}, "cannot have 'slices'"),
        ({"overlaps": [Overlap("y", "x", required=True)]}, {}, "cannot have a required overlap"),
        ({"views": [View("y", "x", required=True)]}, {}, "cannot have a required view"),
        ({"inputs": ["s"]}, {}, "names the state 's'"),
        ({}, {"trips": 2, "tensors": [Tensor("x", 8), Tensor("y", 8)]}, "a loop cannot have 'recompute'"),
    ],
)
def test_what_cannot_run_again_is_refused(op, fields, cause):
    tensors = [Tensor("x", 8), Tensor("y", 8), Tensor("s", 8, kind="state")]
    with pytest.raises(InputError, match=cause):
        ops = [Op("f", **{"inputs": ["x"], "outputs": ["y"], "recompute": True} | op)]
        Instance(**{"tensors": tensors, "ops": ops} | fields)
