"""Work and memory grow no faster than the job. Work is counted in lines run, never in time."""

import random
import sys
import tracemalloc
from itertools import permutations

import networkx as nx
import pytest

import allocator
from allocator import Gap, Instance, Op, Operand, Overlap, Path, Pool, Tensor, View, Window
from allocator.api import saving
from allocator.checker.ordering import HappensBefore
from allocator.graph.routes import quickest_routes


def graph(ops, **fields):
    sizes = {o.tensor: 64 for op in ops for _, o in op.operands}
    sizes |= {o.tensor: sum(o.slices) for op in ops for o in op.inputs if o.slices}
    return Instance(tensors=[Tensor(name, size) for name, size in sizes.items()], ops=ops, **fields)


def chain_of_engines(count):
    return graph([Op(f"f{i}", [f"t{i}"], [f"t{i + 1}"], cycles=5, engine=f"e{i}") for i in range(count)])


def engines_that_fork_and_join_twice(count):
    ops = []
    for x, y in ("xy", "yz"):
        ops += [Op(f"f{x}{i}", [x], [f"{x}{i}"], cycles=5, engine=f"e{i}") for i in range(count)]
        ops.append(Op(f"join{x}", [f"{x}{i}" for i in range(count)], [y]))
    return graph(ops)


def slices_then_readers(count):
    readers = [Op(f"g{i}", ["w"], [f"t{i}"], engine="other") for i in range(count)]
    return graph([Op("f", [Operand("w", slices=[16] * count)], ["y"]), *readers])


def slices_after_many(count):
    earlier = [Op(f"g{i}") for i in range(count)]
    return graph([*earlier, Op("f", [Operand("w", slices=[16] * count)], after=[g.name for g in earlier])])


def overlaps_on_one_op(count):
    pairs = [Overlap(f"y{i}", f"x{i}") for i in range(5 * count)]
    return graph([Op("f", [pair.input for pair in pairs], [pair.output for pair in pairs], overlaps=pairs)])


def inputs_under_one_output(count):
    pairs = [Overlap("y", f"x{i}", lead=i % 8) for i in range(count)]
    return graph([Op("f", [pair.input for pair in pairs], ["y"], overlaps=pairs)])


def concatenation(count):
    inputs = [Tensor(f"x{i}", 8) for i in range(count)]
    views = [View("y", each.name, 8 * i) for i, each in enumerate(inputs)]
    join = Op("join", [each.name for each in inputs], ["y"], views=views)
    return Instance(tensors=[*inputs, Tensor("y", 8 * count)], ops=[join])


def chain_of_views(count):
    views = [[View(f"t{i + 1}", f"t{i}")] if i % 2 else [] for i in range(count)]
    return graph([Op(f"f{i}", [f"t{i}"], [f"t{i + 1}"], cycles=5, views=views[i]) for i in range(count)])


def chain_of_windows(count, rows=8):
    tensors = [Tensor(f"t{i}", rows * (1 + i % 3), rows=rows) for i in range(count + 1)]
    ops = [Op(f"f{i}", [Operand(f"t{i}", window=Window(3, pad=1))], [f"t{i + 1}"]) for i in range(count)]
    return Instance(tensors=tensors, ops=ops)


def pins_beside_an_overlap(count, last_offset=None):
    offsets = [*range(0, 8 * count, 8), last_offset]
    pinned = [Tensor(f"k{i}", 8, offset=offset) for i, offset in enumerate(offsets)]
    ops = [Op("f", ["x"], ["y"], overlaps=[Overlap("y", "x")])]
    return Instance(tensors=[*pinned, Tensor("x", 8), Tensor("y", 8)], ops=ops)


def gaps(count):
    holed = Tensor("a", 64, live=(0, 4 * count), gaps=[Gap((4 * i + 1, 4 * i + 3)) for i in range(count)])
    return Instance(
        tensors=[holed, *(Tensor(f"t{i}", 32, live=gap.live) for i, gap in enumerate(holed.gaps))]
    )


def linked_pools(paths):
    pools = [Pool(f"p{i}", weight=i % 2, read_bandwidth=1 + i) for i in range(round((paths / 2) ** 0.5))]
    links = [Path(a.name, b.name, engine=a.name + b.name) for a, b in permutations(pools, 2)]
    tensors = [Tensor("x", 64, home="p1"), Tensor("y", 64)]
    return Instance(
        pools=pools, paths=links, tensors=tensors, ops=[Op("f", [Operand("x", pools=["p3"])], ["y"])]
    )


def solve_and_write(instance):
    plan = allocator.solve(instance, time_limit=0, workers=1, reproducible=True)
    for ending in (".json", ".h", ".html", ".svg", *([".trace.json"] if instance.ops else [])):
        saving.render(f"plan{ending}", saving.Result(instance, plan))


def lines_run(instance):
    lines, usual = 0, sys.gettrace()

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    sys.settrace(count)
    try:
        solve_and_write(instance)
    finally:
        sys.settrace(usual)
    return lines


def most_memory(instance, time_limit=0):
    tracemalloc.start()
    try:
        allocator.solve(instance, time_limit=time_limit, workers=1, reproducible=True)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("measure", "make", "count"),
    [
        (lines_run, chain_of_engines, 100),
        (lines_run, engines_that_fork_and_join_twice, 100),
        (lines_run, slices_then_readers, 100),
        (lines_run, slices_after_many, 200),
        (lines_run, overlaps_on_one_op, 15),
        (lines_run, inputs_under_one_output, 150),
        (lines_run, concatenation, 150),
        (lines_run, chain_of_views, 100),
        (lines_run, chain_of_windows, 100),
        (lines_run, gaps, 100),
        (lines_run, linked_pools, 200),
        (most_memory, chain_of_engines, 200),
        (most_memory, engines_that_fork_and_join_twice, 100),
    ],
)
def test_four_times_the_job_costs_at_most_five_times_as_much(measure, make, count):
    small, large = make(count), make(4 * count)
    for instance in (small, large):  # Imports are not counted, and some depend on the size.
        solve_and_write(instance)
    assert measure(large) < 5 * measure(small)


@pytest.mark.parametrize(("make", "count"), [(overlaps_on_one_op, 210), (pins_beside_an_overlap, 2100)])
def test_millions_of_pairs_that_are_live_together_are_not_listed(make, count):
    assert most_memory(make(count)) < 50 * 2**20


def test_ten_million_rows_are_not_listed():
    instance = chain_of_windows(2, rows=10**7)
    allocator.solve(chain_of_windows(2), time_limit=1, reproducible=True)  # Imports are not counted.
    assert most_memory(instance, time_limit=0.2) < 50 * 2**20


@pytest.mark.parametrize(("offset", "found"), [(4, False), (8 * 2100 - 1, False), (8 * 2100, True)])
def test_among_too_many_pins_to_list_a_clash_is_still_found(offset, found):
    assert allocator.solve(pins_beside_an_overlap(2100, offset), time_limit=0).found == found


@pytest.mark.parametrize("engines", [1, 3, 8, 9, 70, 600])
def test_the_checker_orders_just_the_commands_that_a_path_of_waits_joins(engines):
    rng, names = random.Random(engines), [f"e{i}" for i in range(engines)]
    order, follows, latest = HappensBefore(names), nx.DiGraph(), {}
    for index in range(200):
        engine, waits = rng.choice(names), rng.sample(range(index), min(index, rng.randint(0, 3)))
        order.append(engine, waits, 1)
        follows.add_edges_from((index, other) for other in (*waits, latest.get(engine, index)))
        latest[engine] = index
        ordered = {other for other in range(index) if order.follows(index, other)}
        assert ordered == nx.descendants(follows, index)


@pytest.mark.parametrize("most", [5, 10**6, 2**70])
def test_quickest_routes_are_shortest_paths(most):
    rng = random.Random(most)
    costs = {ends: rng.randint(0, most) for ends in permutations("abcdefghij", 2) if rng.random() < 0.2}
    links = nx.DiGraph([(*ends, {"weight": cycles}) for ends, cycles in costs.items()])
    least = dict(nx.all_pairs_dijkstra_path_length(links))
    legs = quickest_routes(costs)
    assert legs.keys() == {(a, b) for a in least for b in least[a] if a != b}
    for (a, b), leg in legs.items():
        assert leg.cycles == least[a][b] == costs[a, leg.next_hop] + least[leg.next_hop][b]
