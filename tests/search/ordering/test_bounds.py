"""The lower bounds on sizes, on cases worked out on paper. Brute force holds them from above."""

import random
from fractions import Fraction

from allocator import Instance, Op, Operand, Overlap, Path, Pool, Tensor
from allocator.base.budget import Deadline, WorkClock
from allocator.graph.building import graph_tables
from allocator.search.ordering.bounds import peak_bound
from tests.oracles.graph_brute_force import true_front


def floor_of(seconds=10, **fields):
    return peak_bound(graph_tables(Instance(**fields)), Deadline(seconds, WorkClock()))


def chain(sizes, **op_fields):
    return {
        "tensors": [Tensor(f"t{i}", size) for i, size in enumerate(sizes)],
        "ops": [Op(f"op{i}", [f"t{i}"], [f"t{i + 1}"], **op_fields) for i in range(len(sizes) - 1)],
    }


def near(*names):
    return [Operand(name, pools=["sram"]) for name in names]


def test_it_is_exact_on_chains():
    rng = random.Random(0)
    for _ in range(40):
        fields = chain([rng.randint(1, 30) for _ in range(rng.randint(2, 6))])
        fields["pools"] = [Pool("sram", base=rng.randrange(4), alignment=rng.choice([1, 1, 8]))]
        floor, [best] = floor_of(**fields), true_front(Instance(**fields), 100_000)
        # Which of two neighbours lies on top alternates along a chain, so one padding may be lost.
        assert floor.peak <= best.peak < floor.peak + fields["pools"][0].alignment


def test_a_skip_connection_counts_while_it_waits():
    fields = chain([10, 20, 30, 5])
    fields["ops"][-1] = Op("op2", ["t2", "t0"], ["t3"])
    assert floor_of(**fields).peak == 60


def test_a_parallel_branch_counts_at_its_thinnest():
    tensors = {"x": 50, "a": 100, "b": 100, "wide": 60, "thin": 7, "late": 40, "y": 1}
    flows = {"a": ["x"], "b": ["a"], "wide": ["x"], "thin": ["wide"], "late": ["thin"], "y": ["b", "late"]}
    floor = floor_of(
        tensors=[Tensor(name, size) for name, size in tensors.items()],
        ops=[Op(f"make_{name}", inputs, [name]) for name, inputs in flows.items()],
    )
    assert floor.peak == 207


def test_an_overlap_saves_all_but_its_lead_unless_the_input_is_kept():
    ops = [Op("f", ["x"], ["y"], overlaps=[Overlap("y", "x", 3)])]
    assert floor_of(tensors=[Tensor("x", 20), Tensor("y", 10)], ops=ops).peak == 23
    assert floor_of(tensors=[Tensor("x", 20, keep=True), Tensor("y", 10)], ops=ops).peak == 30


def test_only_the_largest_slice_of_a_streamed_input_counts():
    floor = floor_of(
        pools=[Pool("sram"), Pool("flash", kind="constant")],
        paths=[Path("flash", "sram")],
        tensors=[Tensor("w", 60, kind="constant", home="flash"), Tensor("y", 5)],
        ops=[Op("f", [Operand("w", pools=["sram"], slices=[10, 30, 20])], ["y"])],
    )
    assert (floor.peak, floor.sizes) == (35, [35, 60])


def test_an_idle_tensor_counts_only_if_it_cannot_leave_and_come_back():
    fields = {
        "pools": [Pool("sram"), Pool("dram", weight=0)],
        "tensors": [Tensor("x", 10), Tensor("a", 20), Tensor("b", 30), Tensor("y", 1)],
        "ops": [
            Op("f", near("x"), near("a")),
            Op("g", near("a"), near("b")),
            Op("h", near("b", "x"), near("y")),
        ],
    }
    out, back = Path("sram", "dram"), Path("dram", "sram")
    assert floor_of(**fields, paths=[out]).peak == 60
    assert floor_of(**fields, paths=[out, back]).peak == 50


def test_a_choice_of_pools_counts_at_the_lightest_weight():
    floor = floor_of(**chain([10, 20]), pools=[Pool("a", weight=3), Pool("b", weight=Fraction(1, 3))])
    assert (floor.peak, floor.sizes) == (10, [0, 0])


def test_a_pin_raises_its_pool():
    floor = floor_of(tensors=[Tensor("x", 4, offset=100), Tensor("y", 4)], ops=[Op("f", ["x"], ["y"])])
    assert floor.peak == 104


def test_with_no_time_the_start_and_the_end_still_count():
    assert floor_of(0, **chain([10, 99, 20])).peak == 20
    assert floor_of(0, **chain([30, 99, 20])).peak == 30


def test_huge_sizes_and_weights_do_not_overflow():
    pools = [Pool("a", weight=10**9), Pool("b", weight=10**6 + Fraction(1, 7))]
    floor = floor_of(**chain([2**48, 2**48]), pools=pools)
    assert floor.peak == 2**49 * pools[1].weight
