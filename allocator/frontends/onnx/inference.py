"""Runs the shape inference of ONNX or onnxruntime, or the code of either, on a single node."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, defs, helper, numpy_helper
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError, infer_shapes

from allocator.frontends.onnx.nodes import bodies

_RUNTIME_DOMAINS = ("", "com.microsoft", "com.microsoft.nchwc")
_IR_VERSION = 10


class NotInferredError(Exception):
    """Says why a node's outputs have no inferred types."""


def infer(
    node: NodeProto,
    opsets: Mapping[str, int],
    types: Mapping[str, TypeProto],
    values: Mapping[str, TensorProto],
) -> list[TypeProto]:
    """The type of each output, given the types of the inputs and the values of some."""
    alone = _model_of(node, opsets, types, values)
    try:
        if _is_of_runtime(node, opsets):
            inferred = _infer_with_runtime(alone)
        else:
            alone.opset_import.extend(
                helper.make_opsetid(d, v) for d, v in opsets.items() if d != node.domain
            )
            inferred = {v.name: v.type for v in infer_shapes(alone, strict_mode=True).graph.value_info}
    except (
        InferenceError,
        ValidationError,
        ValueError,
        RuntimeError,
        IndexError,
        TypeError,
        MemoryError,
    ) as error:
        raise NotInferredError(f"shape inference says: {' '.join(str(error).split())[:300]}") from None
    return [inferred.get(name, TypeProto()) for name in node.output]


def _model_of(
    node: NodeProto,
    opsets: Mapping[str, int],
    types: Mapping[str, TypeProto],
    values: Mapping[str, TensorProto],
) -> ModelProto:
    alone = ModelProto(ir_version=_IR_VERSION)
    alone.graph.name = "node"
    alone.graph.node.append(node)
    alone.opset_import.add(domain=node.domain, version=opsets.get(node.domain, 1))
    for name, found in types.items():
        if name in values:
            alone.graph.initializer.append(values[name])
            alone.graph.initializer[-1].name = name
        else:
            alone.graph.input.add(name=name, type=found)
    return alone


def _is_of_runtime(node: NodeProto, opsets: Mapping[str, int]) -> bool:
    """Whether only onnxruntime knows an op, and may be asked: it would open the weights of a subgraph."""
    if node.domain not in _RUNTIME_DOMAINS or any(bodies(node)):
        return False
    return not defs.has(node.op_type, opsets.get(node.domain, 1), node.domain)


def _session(model: ModelProto) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # This is the child process, not the caller's.
    import onnxruntime  # Slow to import, and seldom needed.

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:  # Its exceptions have no other common base.
        raise RuntimeError(error) from None


def _infer_with_runtime(alone: ModelProto) -> dict[str, TypeProto]:
    # onnxruntime reports an open rank as a scalar's; the shape of the shape tells them apart.
    graph = alone.graph
    names = [name for name in graph.node[0].output if name]
    graph.node.extend(helper.make_node("Shape", [name], [f"shape of {name}"]) for name in names)
    graph.output.extend(_untyped([*names, *(f"shape of {name}" for name in names)]))
    if graph.node[0].domain:
        alone.opset_import.add(domain="", version=21)
    outputs = _session(alone).get_outputs()
    inferred = {}
    for output, shape in zip(outputs[: len(names)], outputs[len(names) :], strict=True):
        element_type = TensorProto.DataType.Value(output.type.removeprefix("tensor(")[:-1].upper())
        dims = [dim if isinstance(dim, int) else None for dim in output.shape]
        inferred[output.name] = helper.make_tensor_type_proto(
            element_type, dims if shape.shape == [len(dims)] else None
        )
    return inferred


def evaluate(node: NodeProto, opsets: Mapping[str, int], feeds: Mapping[str, Any]) -> dict[str, TensorProto]:
    """The node's outputs, or nothing if they cannot be computed. A feed is a tensor or an array."""
    from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

    if any(attribute.t.data_location == TensorProto.EXTERNAL for attribute in node.attribute):
        return {}
    names = [name for name in node.output if name]
    try:
        arrays = {n: numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for n, x in feeds.items()}
        graph = helper.make_graph([node], "fold", _untyped(list(feeds)), _untyped(names))
        results = ReferenceEvaluator(graph, opsets=dict(opsets)).run(None, arrays)
        return {n: numpy_helper.from_array(np.asarray(x), n) for n, x in zip(names, results, strict=True)}
    except Exception:  # Whatever an op's reference code raises, the value just stays unknown.
        return {}


def evaluate_with_runtime(
    node: NodeProto, opsets: Mapping[str, int], feeds: Mapping[str, TensorProto]
) -> dict[str, TensorProto]:
    """The node's outputs as onnxruntime computes them, or nothing if it cannot."""
    alone = _model_of(node, opsets, dict.fromkeys(feeds, TypeProto()), feeds)
    names = [name for name in node.output if name]
    alone.graph.output.extend(_untyped(names))
    try:
        results = _session(alone).run(names, {})
        return {name: numpy_helper.from_array(x, name) for name, x in zip(names, results, strict=True)}
    except Exception:  # Whatever its kernel raises, the value just stays unknown.
        return {}


def _untyped(names: Sequence[str]) -> list[ValueInfoProto]:
    return [helper.make_empty_tensor_value_info(name) for name in names]
