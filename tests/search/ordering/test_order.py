"""The order search, against a plain dynamic programme over sets of finished ops."""

import random
from dataclasses import replace
from functools import cache

import pytest

from allocator import Instance, Op, Overlap, Path, Pool, Tensor
from allocator.base.budget import Budget, Deadline, WorkClock
from allocator.graph.building import graph_tables
from allocator.search.ordering.search import OrderSearch
from allocator.search.ordering.solve import improve_order
from tests.builders.random_graphs import random_graph
from tests.oracles.graph_brute_force import TooLargeError, true_front
from tests.oracles.graph_space import is_kept, kind_of, precedence


def wired(seed, count, reach=8):
    """Each op reads a few recent tensors. Some work in place, and some tensors are kept."""
    rng, tensors, ops = random.Random(seed), [Tensor("t0", 40)], []
    for index in range(1, count + 1):
        inputs = sorted({f"t{rng.randrange(max(index - reach, 0), index)}" for _ in range(rng.randint(1, 3))})
        kind = rng.choice([None, "intermediate", "intermediate"])
        tensors.append(Tensor(f"t{index}", rng.randint(1, 99), kind=kind, keep=rng.random() < 0.03))
        overlaps = [Overlap(f"t{index}", inputs[0], rng.choice([None, 0, 8]))] * (rng.random() < 0.3)
        if rng.random() < 0.15:
            tensors.append(Tensor(f"w{index}", rng.randint(1, 50), kind=rng.choice([None, "constant"])))
            inputs.append(f"w{index}")
        ops.append(Op(f"op{index}", inputs, [f"t{index}"], overlaps=overlaps))
    return Instance(pools=[Pool("sram", alignment=rng.choice([1, 4]))], tensors=tensors, ops=ops)


def branches(count):
    """Two ops to a branch, listed breadth first, which is the worst order."""
    wide = [Op(f"f{i}", ["x"], [f"wide{i}"]) for i in range(count)]
    narrow = [Op(f"g{i}", [f"wide{i}"], [f"narrow{i}"]) for i in range(count)]
    tensors = [Tensor(f"wide{i}", 1000) for i in range(count)] + [
        Tensor(f"narrow{i}", 1) for i in range(count)
    ]
    join = Op("join", [f"narrow{i}" for i in range(count)], ["y"])
    return Instance(tensors=[Tensor("x", 10), Tensor("y", 10), *tensors], ops=[*wide, *narrow, join])


class Loads:
    """For graphs with one pool, and at most one overlap to an op."""

    def __init__(self, instance):
        self.instance, self.pairs = instance, list(precedence(instance))
        self.kept = {tensor.name for tensor in instance.tensors if is_kept(instance, tensor)}
        self.given = {t.name for t in instance.tensors if kind_of(instance, t) in ("input", "constant")}

    def rounded(self, size):
        return size + -size % self.instance.pools[0].alignment

    def size(self, name):
        return self.rounded(self.instance.tensor_named[name].size)

    def during(self, op, done):
        others = [other for other in self.instance.ops if other.name not in done and other is not op]
        later = self.kept | {o.tensor for other in others for o in other.inputs}
        written = self.given | {o.tensor for name in done for o in self.instance.op_named[name].outputs}
        load = sum(map(self.size, written & later | {o.tensor for o in op.inputs + op.outputs}))
        for overlap in op.overlaps:
            if overlap.input not in later:
                output, input_ = self.size(overlap.output), self.size(overlap.input)
                load -= max(output + input_ - max(output, self.rounded(overlap.lead or 0) + input_), 0)
        return load

    def of(self, order):
        assert sorted(order) == sorted(self.instance.op_named)
        assert all(order.index(first) < order.index(then) for first, then in self.pairs)
        return max(self.during(self.instance.op_named[name], order[:i]) for i, name in enumerate(order))

    def least(self):
        @cache
        def after(done):
            blocked = done | {then for first, then in self.pairs if first not in done}
            ready = [op for op in self.instance.ops if op.name not in blocked]
            return min((max(self.during(op, done), after(done | {op.name})) for op in ready), default=0)

        return after(frozenset())


def ordered(instance, seconds=1.0, seed=0, start=None):
    tables = graph_tables(instance)
    tasks = {task.name: task for task in tables.tasks}
    budget = Budget(Deadline(seconds, WorkClock()), seed=seed)
    return improve_order(tables, budget, start=start and [tasks[name] for name in names(start)])


def names(ordering):
    return [task.name for task in ordering.tasks]


@pytest.mark.parametrize("reach", [2, 4, 8])
def test_small_graphs_get_their_best_order_and_a_proof(reach):
    for seed in range(40):
        loads = Loads(wired(seed, 2 + seed % 12, reach))
        ordering = ordered(loads.instance)
        assert ordering.load == loads.of(names(ordering)) == loads.least() == ordering.bound


def test_annealing_and_cuts_alone_enclose_the_optimum(monkeypatch):
    monkeypatch.setattr(OrderSearch, "_try_starts", lambda *_: None)
    monkeypatch.setattr(OrderSearch, "_exhaust", lambda *_: None)
    for seed in range(40):
        loads = Loads(wired(seed, 13))
        ordering = ordered(loads.instance)
        assert ordering.bound <= loads.least() == ordering.load == loads.of(names(ordering))


def test_the_size_bound_holds_for_every_plan():
    bounded = 0
    for seed in range(48):
        instance = random_graph(seed, "order")
        instance = replace(instance, pools=[replace(instance.pools[0], weight=1, capacity=None)])
        try:
            front = true_front(instance, 500)
        except TooLargeError:
            continue
        size_bound = ordered(instance).size_bound
        assert all(size_bound <= point.peak for point in front)
        bounded += any(size_bound == point.peak for point in front)
    assert bounded >= 18


def test_the_size_bound_leaves_out_padding_and_is_void_where_tensors_can_move():
    instance = Instance(
        pools=[Pool("sram", alignment=16)],
        tensors=[Tensor("x", 17), Tensor("y", 30)],
        ops=[Op("f", ["x"], ["y"])],
    )
    assert (ordered(instance).load, ordered(instance).size_bound) == (64, 32 + 17)
    spilling = replace(
        instance, pools=[*instance.pools, Pool("dram", weight=0)], paths=[Path("sram", "dram")]
    )
    assert (ordered(spilling).load, ordered(spilling).size_bound) == (64, 0)


@pytest.mark.parametrize("seconds", [0, 0.002, 0.05])
def test_it_is_never_worse_than_its_start(seconds):
    loads = Loads(wired(1, 120, reach=30))
    start = ordered(loads.instance, 0.1)
    ordering = ordered(loads.instance, seconds, seed=5, start=start)
    assert ordering.bound <= ordering.load == loads.of(names(ordering)) <= start.load


def test_it_stops_when_the_order_is_good_enough():
    instance = branches(20)
    in_file_order = Loads(instance).of(list(instance.op_named))
    deadline = Deadline(100, WorkClock())
    improve_order(graph_tables(instance), Budget(deadline), good_enough=in_file_order)
    assert deadline.now() < 0.01


def test_threads_give_a_valid_order():
    loads = Loads(wired(2, 100, reach=40))
    ordering = improve_order(graph_tables(loads.instance), Budget(Deadline(0.2), workers=3))
    assert ordering.bound <= ordering.load == loads.of(names(ordering))


def test_the_same_work_gives_the_same_order():
    instance = wired(4, 300, reach=40)
    assert names(ordered(instance, 0.1)) == names(ordered(instance, 0.1))


def test_thousands_of_branches_are_run_one_by_one():
    assert ordered(branches(2000), 0.3).load == 10 + 1000 + 1999


def test_a_graph_without_ops_holds_its_inputs():
    ordering = ordered(Instance(tensors=[Tensor("x", 5)], ops=[]))
    assert (names(ordering), ordering.load, ordering.bound) == ([], 5, 5)
