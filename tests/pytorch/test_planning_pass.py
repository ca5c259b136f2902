"""Orders real exports, and runs them on ExecuTorch's runtime."""

import logging
import random

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
from executorch.exir.memory_planning import Verifier
from executorch.exir.passes import MemoryPlanningPass
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim, export
from torch.nn import functional

from allocator import InputError
from allocator.executorch import kernels, plan_memory, planning_pass
from instances.torch_models import Cnn, Gpt2
from tests.pytorch.programs import Function, arena_sizes, lowered, results


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def planned(exported, config=None, **options):
    """The program of our pass, once ExecuTorch's own verifier has passed it."""
    program = lowered(exported, planning_pass(**options), **config or {})
    done = program.exported_program()
    allocated = (options.get(f"alloc_graph_{end}", True) for end in ("input", "output"))
    Verifier(done.graph_module, *allocated, True, done.graph_signature).verify_storage_reuse()
    return program


def assert_same_bits(program, stock, *calls):
    torch.testing.assert_close(
        results(program, *calls), results(stock, *calls), rtol=0, atol=0, equal_nan=True
    )


def assert_like_eager(program, model, *calls):
    for outputs, inputs in zip(results(program, *calls), calls, strict=True):
        torch.testing.assert_close(outputs, torch.utils._pytree.tree_leaves(model(*inputs)))


def test_gpt2_takes_a_fifth_less_by_order_and_nearly_half_in_place():
    inputs = (torch.randint(256, (1, 64)),)
    exported = export(Gpt2().eval(), inputs)
    stock = lowered(exported, MemoryPlanningPass())
    for in_place, share in ((False, 0.8), (True, 0.55)):
        program = planned(exported, in_place=in_place)
        assert arena_sizes(program)[1] <= share * arena_sizes(stock)[1]
        assert_same_bits(program, stock, inputs, inputs)


@pytest.mark.parametrize("options", [{"alloc_graph_input": False}, {"alloc_graph_output": False}])
def test_the_callers_buffers_are_left_alone(options):
    x = torch.randn(1, 3, 8, 8)
    exported, before = export(Cnn(layers=1).eval(), (x,)), x.clone()
    program = planned(exported, in_place=True, **options)
    assert_same_bits(program, lowered(exported, MemoryPlanningPass(**options)), (x,))
    assert torch.equal(x, before)


def every_kernel(module, x, row):
    aten = torch.ops.aten
    for function in (
        torch.tanh,
        torch.exp,
        torch.sqrt,
        torch.rsqrt,
        torch.neg,
        functional.gelu,
        torch.sigmoid,
    ):
        x = function(x)
    x = aten.div.Scalar(aten.mul.Scalar(aten.sub.Scalar(aten.add.Scalar(x, 2), 1), 3), 7)
    x = row / (row - (x + row) * row)
    x = functional.layer_norm(module.norm(x * x), x.shape[-1:])
    x = functional.hardtanh(x.pow(3).clamp(-0.9, 2).relu())
    return torch.where(row > 1, x, row).softmax(1)


def test_each_listed_kernel_gives_the_same_bits_in_place():
    inputs = (torch.randn(3, 5, 259), torch.rand(259) + 0.5)
    exported = export(Function(every_kernel, norm=torch.nn.BatchNorm1d(5)).eval(), inputs)
    program = planned(exported, in_place=True)
    nodes = [node for node in program.exported_program().graph.nodes if kernels.works_in_place(node)]
    assert {node.target.__name__ for node in nodes} == kernels.IN_PLACE
    assert arena_sizes(program)[1] < 1.2 * inputs[0].nbytes
    assert_same_bits(program, lowered(exported, MemoryPlanningPass()), inputs)


def test_a_broadcast_or_narrower_operand_is_not_overwritten():
    def mixed(_, x, y):
        flat = x.exp()
        return flat.view(8, 1) + flat.view(1, 8), y.neg() * 0.5

    inputs = (torch.randn(8), torch.arange(64, dtype=torch.int16))
    assert_like_eager(planned(export(Function(mixed), inputs), in_place=True), Function(mixed), inputs)


def test_dynamic_shapes_run_at_any_size():
    model = Function(lambda _, x, y: ((x.exp().view(-1) * 2).view(x.shape) + y.tanh()).softmax(0))
    rows = Dim("rows", max=32)
    exported = export(model, (torch.randn(4, 8), torch.randn(1, 8)), dynamic_shapes=(({0: rows}, None),))
    calls = [(torch.randn(count, 8), torch.randn(1, 8)) for count in (32, 2, 7)]
    assert_like_eager(planned(exported, in_place=True), model, *calls)


@pytest.mark.parametrize("reinplace", [False, True])
def test_a_buffer_is_read_before_it_is_written_and_survives(reinplace):
    def cached(module, x, at):
        old = module.cache.repeat(4, 1).exp()
        module.cache.index_put_((at,), x.tanh())
        return (old * 2).sum(0) + module.cache.sum(0)

    calls = [(torch.randn(1, 16), torch.tensor([at])) for at in (0, 1, 0)]
    model = Function(cached, buffers={"cache": torch.zeros(2, 16)})
    config = {"run_reinplace_pass": reinplace}
    stock = lowered(export(model, calls[0]), MemoryPlanningPass(), **config)
    program = planned(export(model, calls[0]), config, in_place=True)
    assert arena_sizes(program)[1] < arena_sizes(stock)[1]
    # The runtime does not clear a buffer, so only the last call's result is defined.
    assert torch.equal(results(program, *calls)[-1][0], results(stock, *calls)[-1][0])


def test_a_buffer_is_reserved_once():
    model = Function(
        lambda own, x: own.cache.index_put_((x,), torch.ones(1))[:1], buffers={"cache": torch.zeros(1000)}
    )
    program = planned(export(model, (torch.tensor([0]),)), {"run_reinplace_pass": True})
    assert arena_sizes(program)[1] < 1.1 * model.cache.nbytes
    assert results(program, (torch.tensor([0]),))[0][-1] == 1


def test_random_ops_keep_their_order():
    model = Function(lambda _, x: (torch.rand(64, 64), x.repeat(256, 1).sum(0) + torch.rand(64, 64).sum(0)))
    nodes = planned(export(model, (torch.randn(1, 64),))).exported_program().graph.nodes
    assert [node.name for node in nodes if node.name.startswith("aten_rand")] == [
        "aten_rand_default",
        "aten_rand_default_1",
    ]


def widened(x):
    return x.repeat(16, 1).sin().view(16, *x.shape).mean(0)


def test_a_branch_shares_bytes_with_what_is_dead():
    def branching(_, x):
        return widened(torch.cond(x.sum() > 0, widened, lambda y: y.cos(), (widened(x),)))

    model, x = Function(branching), torch.rand(8, 8)
    exported = export(model, (x,))
    program = planned(exported)
    assert arena_sizes(program)[1] < 0.55 * arena_sizes(lowered(exported, MemoryPlanningPass(plan_memory)))[1]
    assert_like_eager(program, model, (x,), (-x,))


def two_conds(_, x):
    first = torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (x,))
    second = torch.cond(x.sum() > 1, widened, lambda y: y.tanh(), (x,))
    return first.view(-1) * widened(second).view(-1)


def nested_conds(_, x):
    def outer(y):
        return torch.cond(y.mean() > 0.5, lambda z: z.clone(), widened, (y.exp(),)), y * 3

    first, second = torch.cond(x.sum() > 0, outer, lambda y: (y.clone(), y.cos()), (x * 2,))
    return widened(x + 1) + first - second


def mapped(_, x):
    kept = x.exp()
    return widened(map_rows(lambda row, other: (row * 2).sin() + other.sum(0), widened(x), kept)) + kept


def scanned(_, x):
    total, rows = scan(lambda carry, row: ((carry + row).tanh(), (carry * row).exp()), x[0] * 2, widened(x))
    return widened(rows) + total


@pytest.mark.parametrize("function", [two_conds, nested_conds, mapped, scanned])
def test_the_results_of_control_flow_outlive_its_bodies(function):
    model, x = Function(function), torch.rand(8, 8)
    assert_like_eager(planned(export(model, (x,)), in_place=True), model, (x,), (-x,), (x / 100,))


@pytest.mark.parametrize("function", [two_conds, nested_conds])
def test_they_do_so_with_plan_memory_too(function):
    model, x = Function(function), torch.rand(8, 8)
    assert_like_eager(lowered(export(model, (x,)), MemoryPlanningPass(plan_memory)), model, (x,), (-x,))


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_give_the_stock_planners_bits(seed):
    functions = [
        lambda x, y: x + y,
        lambda x, y: x.tanh() * y[:1],
        lambda x, y: x.t() - x,
        lambda x, y: (x @ y).softmax(0),
        lambda x, y: x.view(-1).sigmoid().view(8, 8),
        lambda x, y: torch.cat([x, y]).split(8)[1],
        lambda x, y: widened(x),
    ]

    def tangled(_, *values):
        choose, values = random.Random(seed).choice, list(values)
        for _ in range(16):
            values.append(choose(functions)(choose(values), choose(values)))
        return values[-4:]

    inputs = (torch.randn(8, 8), torch.randn(8, 8), torch.randn(8, 8))
    exported = export(Function(tangled), inputs)
    program, stock = planned(exported, in_place=True, time_limit=1), lowered(exported, MemoryPlanningPass())
    assert arena_sizes(program)[1] <= arena_sizes(stock)[1]
    assert_same_bits(program, stock, inputs)


def test_delegates_keep_their_padding():
    layers = {"first": torch.nn.Linear(8, 8), "second": torch.nn.Linear(8, 8)}
    model, x = Function(lambda own, x: own.second(own.first(x).cumsum(0)) + x, **layers), torch.randn(8, 8)
    edge = to_edge_transform_and_lower(export(model, (x,)), partitioner=[XnnpackPartitioner()])
    program = edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=planning_pass(in_place=True)))
    assert arena_sizes(program) == [0, 3 * x.nbytes + 64]
    assert_like_eager(program, model, (x,))


def test_methods_share_a_buffer_in_an_arena_of_its_own():
    model = Function(lambda own, x: own.total.add_(widened(x)) + 1, buffers={"total": torch.zeros(8, 8)})
    edge = to_edge({name: export(model, (torch.ones(8, 8),)) for name in ("forward", "again")})
    planning = planning_pass(share_mutable_buffers=True)
    program = edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=planning))
    assert [plan.non_const_buffer_sizes[2] for plan in program.executorch_program.execution_plan] == [
        256,
        256,
    ]


def test_arenas_fill_in_turn_and_too_little_is_an_error():
    model, x = Function(two_conds), torch.rand(8, 8)
    program = planned(export(model, (x,)), arenas={1: 5000, 2: None}, time_limit=1)
    _, first, second = arena_sizes(program)
    assert 0 < first <= 5000 and second > 0
    assert_like_eager(program, model, (x,), (-x,))
    with pytest.raises(InputError, match="no memory plan"):
        planned(export(model, (x,)), arenas={1: 5000})


def test_it_logs_what_sets_the_peak(caplog):
    with caplog.at_level(logging.INFO, "allocator"):
        planned(export(Function(lambda _, x: widened(x)), (torch.rand(8, 8),)))
    assert "is set at op 'aten_sin_default', with all its 8,192 bytes" in caplog.text
