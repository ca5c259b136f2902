"""Plans real exports and runs them on ExecuTorch's runtime. Needs the `executorch` extra."""

from functools import partial

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.memory_planning import Verifier, collect_specs_from_nodes
from executorch.exir.passes import MemoryPlanningPass
from executorch.runtime import Runtime

from allocator import InputError
from allocator.executorch import plan_memory


def encoder():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
    return torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).eval(), (torch.randn(1, 32, 64),)


def perceptron():
    torch.manual_seed(0)
    layers = [torch.nn.Linear(32, 96), torch.nn.ReLU(), torch.nn.Linear(96, 48), torch.nn.Tanh()]
    return torch.nn.Sequential(*layers, torch.nn.Linear(48, 8)).eval(), (torch.randn(16, 32),)


def exported(model, inputs, planner=plan_memory):
    planning = MemoryPlanningPass(memory_planning_algo=planner)
    edge = to_edge(torch.export.export(model, inputs))
    return edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=planning))


def arena_sizes(program):
    return program.executorch_program.execution_plan[0].non_const_buffer_sizes


def specs_of(program):
    export = program.exported_program()
    return list(collect_specs_from_nodes(export.graph.nodes, export.graph_signature, do_assertion=False))


def runs(program, *calls):
    method = Runtime.get().load_program(program.buffer).load_method("forward")
    return [method.execute(inputs)[0].clone() for inputs in calls]


def assert_right(program, model, inputs):
    export = program.exported_program()
    Verifier(export.graph_module, True, True, True, export.graph_signature).verify_storage_reuse()
    torch.testing.assert_close(runs(program, inputs)[0], model(*inputs), rtol=1e-4, atol=1e-4)


def test_the_encoder_takes_its_largest_load_and_gives_the_same_bits():
    model, inputs = encoder()
    ours, stock = exported(model, inputs), exported(model, inputs, planner=None)
    specs = specs_of(ours)
    starts = {spec.lifetime[0] for spec in specs}
    load = max(sum(s.allocated_memory for s in specs if s.lifetime[0] <= t <= s.lifetime[1]) for t in starts)
    assert arena_sizes(ours) == [0, load]
    assert (load, arena_sizes(stock)[1]) == (114_688, 122_880)
    assert torch.equal(runs(ours, inputs)[0], runs(stock, inputs)[0])
    assert_right(ours, model, inputs)


def test_the_runtime_notices_a_wrong_plan():
    def all_at_zero(alignment, specs, *rest):
        sizes = plan_memory(alignment, specs, *rest)
        for spec in specs:
            spec.mem_offset = 0
        return sizes

    model, inputs = perceptron()
    assert not torch.allclose(
        runs(exported(model, inputs, all_at_zero), inputs)[0], model(*inputs), atol=1e-3
    )


def test_pins_are_kept():
    pinned = []

    def pinning(alignment, specs, *rest):
        pinned.extend(specs[1:3])
        specs[1].mem_id = 3
        specs[2].mem_id, specs[2].mem_offset = 1, 4096
        return plan_memory(alignment, specs, *rest)

    model, inputs = perceptron()
    program = exported(model, inputs, pinning)
    assert [(spec.mem_id, spec.mem_offset) for spec in pinned] == [(3, 0), (1, 4096)]
    assert arena_sizes(program)[2:] == [0, pinned[0].allocated_memory]
    assert_right(program, model, inputs)


def test_what_does_not_fit_the_first_arena_goes_to_the_second():
    model, inputs = perceptron()
    program = exported(model, inputs, partial(plan_memory, arenas={1: 8192, 2: None}, time_limit=2))
    _, first, second = arena_sizes(program)
    assert 0 < first <= 8192
    assert second > 0
    assert_right(program, model, inputs)


def test_too_little_memory_is_an_error():
    with pytest.raises(InputError, match="no memory plan"):
        exported(*perceptron(), partial(plan_memory, arenas={1: 1024}))


def test_branches_keep_their_own_bytes():
    class Branches(torch.nn.Module):
        def forward(self, x):
            kept = x.exp()
            return kept + torch.cond(x.sum() > 0, lambda y: y.sin() * y.cos(), lambda y: (y * y).tanh(), (x,))

    model, x = Branches(), torch.rand(8, 8)
    program = exported(model, (x,))
    for result, given in zip(runs(program, (x,), (-x,)), (x, -x), strict=True):
        torch.testing.assert_close(result, model(given))


def test_state_survives_between_calls():
    class Total(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(64))

        def forward(self, x):
            self.total.add_((x * 2).abs())
            return (self.total + 1).neg()

    x = torch.ones(64)
    first, second = runs(exported(Total(), (x,)), (x,), (x,))
    assert torch.equal(first - second, 2 * x)


class Tail(torch.nn.Module):
    def forward(self, x):
        return (x.exp()[4:] + 1).sin() * x[:4]


def with_alias(target, offset=0, **options):
    """`Tail`, in which the first op of that name writes within its first argument."""

    class Aliasing(MemoryPlanningPass):
        def run(self, graph_module, graph_signature=None):
            node = next(each for each in graph_module.graph.nodes if target in str(each.target))
            node.meta.update(_share_alloc_with_arg_idx=0, _shared_alloc_offset=offset)
            aliases.append((node.meta["spec"], node.args[0].meta["spec"]))
            return super().run(graph_module, graph_signature)

    inputs, aliases = (torch.linspace(-1, 1, 64).reshape(8, 8),), []
    config = ExecutorchBackendConfig(memory_planning_pass=Aliasing(plan_memory, **options))
    return to_edge(torch.export.export(Tail(), inputs)).to_executorch(config), inputs, aliases[0]


def test_an_op_in_place_lies_on_its_argument():
    program, inputs, (alias, base) = with_alias("aten.sin")
    assert (alias.mem_id, alias.mem_offset) == (base.mem_id, base.mem_offset)
    assert_right(program, Tail(), inputs)


def test_a_slice_lies_at_its_offset_in_its_argument():
    program, inputs, (alias, base) = with_alias("aten.slice_copy", offset=128)
    assert (alias.mem_id, alias.mem_offset) == (base.mem_id, base.mem_offset + 128)
    assert_right(program, Tail(), inputs)


def test_an_alias_of_the_callers_input_is_refused():
    with pytest.raises(InputError, match="alias of a tensor that is not planned"):
        with_alias("aten.exp", alloc_graph_input=False)
