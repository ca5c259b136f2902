"""The annealer's running figures, against those worked out afresh from its sequence."""

from dataclasses import replace

import pytest

from allocator import Overlap, Weights
from allocator.base.budget import Budget, Deadline, WorkClock
from allocator.graph.building import graph_tables
from allocator.problem.objective import Objective
from allocator.search.recomputation.annealing import SequenceSearch
from allocator.search.recomputation.flattening import Flattened
from instances.training import load_in_file_order, random_layers, training_step
from tests.builders.repeatable_graphs import repeatable_graph
from tests.oracles.graph_space import is_kept, precedence


def true_load(instance, ops):
    """Goes backward, with the tensors that are needed before they are next made."""
    size = {tensor.name: tensor.size for tensor in instance.tensors}
    needed = {tensor.name for tensor in instance.tensors if is_kept(instance, tensor)}
    loads = [sum(map(size.get, needed))]
    for op in reversed(ops):
        inputs, outputs = ({operand.tensor for operand in side} for side in (op.inputs, op.outputs))
        saved = sum(min(size[o.input], size[o.output]) for o in op.overlaps if o.input not in needed)
        loads.append(sum(map(size.get, needed | inputs | outputs)) - saved)
        needed = needed - outputs | inputs
    assert needed == {name for name, kind in instance.kinds.items() if kind == "input"}
    return max(*loads, sum(map(size.get, needed)))


def partly_in_place(instance):
    def changed(index, op):
        overlaps = [Overlap(op.outputs[0].tensor, op.inputs[0].tensor)] if op.inputs and index % 3 else []
        return replace(op, overlaps=overlaps, recompute=index % 7 > 0)

    return replace(instance, ops=[changed(*each) for each in enumerate(instance.ops)])


GRAPHS = [
    *(repeatable_graph(seed, most_ops=14) for seed in range(12)),
    training_step(150, network="unet"),
    partly_in_place(training_step(150, network="resnet")),
    replace(partly_in_place(random_layers(120)), reorder=False),
]


@pytest.mark.parametrize("instance", GRAPHS)
@pytest.mark.parametrize("priced", [False, True])
def test_the_sequence_is_valid_and_has_the_load_that_it_claims(instance, priced):
    tables = graph_tables(instance)
    search = SequenceSearch(
        Flattened(tables, 0), Objective(Weights(peak=int(priced), cycles=1)), tables.tasks
    )
    capacity = None if priced else load_in_file_order(instance) // 2
    found = search.anneal(Budget(Deadline(0.03, WorkClock())), capacity)
    names = [task.name for task in search.runs]
    assert found.load == true_load(instance, [instance.op_named[name] for name in names])
    assert found.load <= load_in_file_order(instance)
    assert all(names.index(first) < names.index(then) for first, then in precedence(instance))
    assert all(names.count(op.name) == 1 or (op.recompute and op.name in names) for op in instance.ops)
