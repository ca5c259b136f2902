"""The layout that TFLite Micro's own planner gives a model, as a plan that a picture can show."""

from collections import Counter
from dataclasses import replace

from allocator.backends.tflm.inner import as_plan
from allocator.frontends.tflite.importer import ARENA, ModelGraph, workspace
from allocator.frontends.tflite.model import Model
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.runtime_planner import head_size, own_layout
from allocator.frontends.tflite.scratch import scratch_requests
from allocator.problem.instance import Instance
from allocator.problem.plan import InnerPlan, Plan
from allocator.problem.workload import Op, Tensor


def stock_layout(model: Model, options: RuntimeOptions) -> tuple[Instance, Plan]:
    """The model as it came, and the runtime's offsets with the kernels that need the largest head.

    The runtime places each request for scratch apart, so an op's workspace may be in several pieces.
    """
    requests = (scratch_requests(model, options.kernel_scratch, each) for each in options.reserved_kernels)
    by_index, taken = own_layout(model, max(requests, key=lambda each: head_size(model, each, {})))
    graph = ModelGraph(model, options)
    imported, offsets = graph.instance(), {graph.names[index]: at for index, at in by_index.items()}
    workspaces = {workspace(name) for name in imported.op_named}
    tensors, ops = [tensor for tensor in imported.tensors if tensor.name not in workspaces], []
    for op, ranges in zip(imported.ops or (), taken, strict=True):
        inputs, outputs = (
            [each.tensor for each in side if each.tensor not in workspaces]
            for side in (op.inputs, op.outputs)
        )
        for number, (low, high) in enumerate(ranges):
            name = workspace(f"{op.name}.{number}" if number else op.name)
            tensors.append(Tensor(name, high - low, kind="intermediate", home=ARENA.name))
            outputs.append(name)
            offsets[name] = low
        ops.append(Op(op.name, inputs, outputs))
    instance = replace(imported, tensors=tensors, ops=ops)
    return instance, _plan(instance, offsets)


def _plan(instance: Instance, offsets: dict[str, int]) -> Plan:
    """Runs the ops in order. Tensors outside the head lie one above another."""
    sizes, places = Counter[str](), {}
    for tensor in instance.tensors:
        pool = tensor.home or ARENA.name
        places[tensor.name] = offsets.get(tensor.name, 0) if pool == ARENA.name else sizes[pool]
        sizes[pool] = max(sizes[pool], places[tensor.name] + tensor.size)
    return replace(as_plan(instance, InnerPlan("", places, tuple(instance.op_named))), pools=dict(sizes))
