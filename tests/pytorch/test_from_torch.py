"""Imports real graphs, and holds them against what PyTorch's real tensors do."""

import io

import pytest
import torch
from torch import nn
from torch.export import Dim, export
from torch.fx.experimental.proxy_tensor import make_fx

import allocator
from allocator import InputError, from_torch
from instances.torch_models import Cnn, Gpt2
from tests.pytorch.programs import Function


def sizes(instance):
    return {tensor.name: tensor.size for tensor in instance.tensors}


def inputs_of(instance, op):
    return [operand.tensor for operand in instance.op_named[op].inputs]


def reloaded(program):
    """After saving, no fake tensor shares its storage with another."""
    torch.export.save(program, file := io.BytesIO())
    return torch.export.load(io.BytesIO(file.getvalue()))


def run_in_the_arena(program, instance, plan, inputs):
    """Runs the nodes in the plan's order, with every result moved to the plan's bytes."""
    arena = torch.zeros(plan.pools["scratch"], dtype=torch.uint8)
    values = dict(zip(program.graph.nodes, program._graph_module_flat_inputs(inputs, {}), strict=False))
    nodes = {node.name: node for node in program.graph.nodes}

    def moved(tensor, name):
        if name not in plan.buffer_named or plan.buffer_named[name].pool != "scratch":
            return tensor
        buffer = plan.buffer_named[name]
        assert tensor.untyped_storage().nbytes() <= buffer.size
        place = arena[buffer.offset : buffer.offset + buffer.size].view(tensor.dtype)
        return place.as_strided(tensor.shape, tensor.stride()).copy_(tensor)

    def value(node):
        if node not in values:
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), value)
            values[node] = node.target(*args, **kwargs)
        return values[node]

    values = {node: moved(each, node.name) for node, each in values.items()}
    for command in plan.commands:
        result = value(node := nodes[command.op])
        if isinstance(result, torch.Tensor):
            values[node] = moved(result, node.name)
        else:
            values[node] = [moved(each, f"{node.name}.{position}") for position, each in enumerate(result)]
    return value(program.graph.output_node().args[0][-1])


@pytest.mark.parametrize("form", [lambda program: program, reloaded], ids=["exported", "reloaded"])
@pytest.mark.parametrize("name", ["gpt2", "cnn"])
@torch.no_grad()
def test_a_model_runs_in_its_planned_bytes_with_eagers_results(name, form):
    model, x = {
        "gpt2": (Gpt2(layers=1), torch.randint(256, (2, 16))),
        "cnn": (Cnn(layers=2), torch.randn(2, 3, 8, 8)),
    }[name]
    program = form(export(model, (x,)))
    instance = from_torch(program)
    plan = allocator.solve(instance, time_limit=1, reproducible=True)
    assert plan.peak < sum(t.size for t in instance.tensors if t.kind != "constant") / 2
    torch.manual_seed(0)
    expected = model(x)
    torch.manual_seed(0)
    torch.testing.assert_close(run_in_the_arena(program, instance, plan, (x,)), expected)


def test_views_are_found_by_their_storage():
    def viewing(x):
        y = x.exp()
        return torch.ops.aten._unsafe_view(y, [32])[:4].sin(), y.t().reshape(-1)

    instance = from_torch(make_fx(viewing, tracing_mode="fake")(torch.randn(4, 8)))
    assert sizes(instance) == {"x_1": 128, "exp": 128, "sin": 16, "clone": 128}
    assert instance.tensor_named["exp"].meta == {"views": ["_unsafe_view", "slice_1", "t"]}
    assert inputs_of(instance, "sin") == ["exp"]
    assert [instance.kinds[name] for name in ("exp", "sin", "clone")] == ["intermediate", "output", "output"]


def test_a_write_through_a_view_follows_the_readers_of_the_old_value():
    def writing(x):
        y = x.exp()
        total = y.sum()
        y[0].add_(1)
        return y * total

    instance = from_torch(make_fx(writing)(torch.randn(4, 8)), recompute=True)
    write = instance.op_named["add_"]
    assert (write.after, write.recompute) == (("sum_1",), False)
    assert write.overlaps == (allocator.Overlap("exp.add_", "exp", required=True),)
    assert inputs_of(instance, "mul") == ["exp.add_", "sum_1"]


@pytest.mark.parametrize("decomposed", [False, True])
def test_batch_norm_has_state_and_dropout_is_random_only_in_training(decomposed):
    for training in (True, False):
        model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), nn.Tanh(), nn.Dropout()).train(training)
        program = export(model, (torch.randn(8, 4),))
        instance = from_torch(program.run_decompositions() if decomposed else program, recompute=True)
        state = [name for name, kind in instance.kinds.items() if kind == "state"]
        drawing = [op for op in instance.ops if op.meta and op.meta.get("random")]
        assert (len(state), len(drawing)) == ((3, 2) if training else (0, 0))
        assert not any(op.recompute for op in drawing) and instance.op_named["tanh"].recompute
        assert allocator.solve(instance, time_limit=1).found


def test_random_ops_keep_their_order():
    instance = from_torch(Function(lambda _, x: torch.rand(4) + torch.randn(4) + x), (torch.ones(4),))
    assert instance.op_named["randn"].after == ("rand",)


def test_dynamic_shapes_take_their_upper_bounds():
    model, x = (
        Function(lambda _, x: torch.ones(x.exp().shape[0] + 1) @ torch.cat([x, x[:1]])),
        torch.ones(4, 8),
    )
    instance = from_torch(export(model, (x,), dynamic_shapes=(({0: Dim("rows", max=100)},),)))
    assert (sizes(instance)["inputs_0"], sizes(instance)["cat"], sizes(instance)["ones"]) == (3200, 3232, 404)
    with pytest.raises(InputError, match=r"node 'inputs_0': its shape \[s\d+, 8\] has no upper bound"):
        from_torch(export(model, (x,), dynamic_shapes=(({0: Dim("rows")},),)))


def test_a_size_from_the_data_needs_a_bound_and_orders_its_users():
    def counted(module, x):
        count = x.item()
        torch._check(count >= 0)
        if module.most:
            torch._check(count <= module.most)
        return torch.zeros(count)

    instance = from_torch(Function(counted, most=50), (torch.tensor(3),))
    assert (sizes(instance)["zeros"], instance.op_named["zeros"].after) == (200, ("item",))
    with pytest.raises(InputError, match=r"node 'zeros'.*torch\._check"):
        from_torch(Function(counted, most=None), (torch.tensor(3),))


def test_a_graph_without_shapes_needs_examples():
    graph = torch.fx.symbolic_trace(nn.Sequential(nn.Linear(4, 8), nn.ReLU()))
    with pytest.raises(InputError, match=r"node 'input_1'.*example_inputs"):
        from_torch(graph)
    assert [t.size for t in from_torch(graph, (torch.ones(100, 4)[:2],)).tensors if t.kind == "input"] == [32]
    with pytest.raises(InputError, match="must be an ExportedProgram"):
        from_torch(nn.ReLU())


def test_control_flow_is_one_op_with_a_note():
    model = Function(lambda _, x: torch.cond(x.sum() > 0, torch.sin, torch.rand_like, (x,)))
    instance = from_torch(model, (torch.ones(4),))
    assert instance.op_named["cond"].meta["random"] and "'cond'" in instance.meta["notes"][0]


def test_cycles_follow_the_arithmetic_with_or_without_a_target():
    model = nn.Sequential(nn.Conv2d(16, 64, 3), nn.Conv2d(64, 64, 3, groups=64))
    program = export(model, (torch.ones(1, 16, 32, 32),))
    for target in (None, "ethos-u55-128"):
        instance = from_torch(program, target=target, recompute=True)
        dense, depthwise = (op.cycles or sum(op.part_cycles) for op in instance.ops)
        assert dense > 1.5 * depthwise > 0
        assert allocator.solve(instance, time_limit=1).found


def test_a_buffer_is_overwritten_only_after_another_has_taken_its_value():
    def shifting(own, x):
        own.older.copy_(own.old)
        own.old.copy_(x)
        return x + 1

    model = Function(shifting, buffers={"old": torch.ones(4), "older": torch.ones(4)})
    plan = allocator.solve(from_torch(export(model, (torch.ones(4),)).run_decompositions()))
    order = [command.op for command in plan.commands]
    assert order.index("b_older.write_back") < order.index("b_old.write_back")


@pytest.mark.parametrize("region", [torch.no_grad, lambda: torch.autocast("cpu")])
def test_the_tensors_under_no_grad_and_autocast_are_planned(region):
    def wrapped(_, x):
        with region():
            total = x.repeat(100).sum()
        return total + 1

    assert max(sizes(from_torch(Function(wrapped), (torch.ones(4),))).values()) == 1600


def test_examples_that_share_bytes_are_still_two_inputs():
    model, x = Function(lambda _, x, y: x + y), torch.ones(8)
    for examples in ((x[:4], x[4:]), (x[:4],) * 2):
        instance = from_torch(model, examples)
        assert [tensor.size for tensor in instance.tensors if tensor.kind == "input"] == [16, 16]
    with pytest.raises(InputError, match="cut from a larger tensor"):
        from_torch(export(model, (x[:4], x[4:])))
