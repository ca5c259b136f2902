"""Parses an ONNX file into a model with no local functions and no weights."""

from collections.abc import Sequence
from math import prod

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from allocator.base.errors import InputError
from allocator.frontends.onnx.functions import inline_functions
from allocator.frontends.onnx.nodes import bodies, graphs_in, reads

SMALL = 1024
"""The most elements of a constant that is not a weight. No shape depends on a weight's values."""

_DATA_FIELDS = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data")


def parse(data: bytes) -> ModelProto:
    model = ModelProto()
    try:
        model.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise _damaged("it does not parse") from None
    if not model.ir_version or not model.HasField("graph") or not model.opset_import:
        raise _damaged("it lacks a version, a graph or an operator set")
    _shorten_standard_domain(model)
    if model.functions:
        inline_functions(model)
    for graph in graphs_in(model.graph):
        _drop_weights(graph)
    return model


def _shorten_standard_domain(model: ModelProto) -> None:
    """Gives the standard domain its empty name, the only one of its two that ONNX's own tools know."""
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    nodes += [n for node in nodes for body in bodies(node) for graph in graphs_in(body) for n in graph.node]
    opsets = [
        *model.opset_import,
        *(opset for function in model.functions for opset in function.opset_import),
    ]
    for items in (nodes, opsets, model.functions):
        for item in items:
            if item.domain == "ai.onnx":
                item.domain = ""


def _damaged(cause: str) -> InputError:
    return InputError(f"it is not an ONNX model, or is cut short or damaged ({cause}); export it again")


def _drop_weights(graph: GraphProto) -> None:
    """Leaves each weight as if its data were in another file, so that nothing copies it again."""
    literals = [a.t for node in graph.node for a in node.attribute if a.HasField("t")]
    for tensor in [*graph.initializer, *literals]:
        if prod(tensor.dims) > SMALL:
            for field in _DATA_FIELDS:
                tensor.ClearField(field)
            tensor.data_location = TensorProto.EXTERNAL


def in_order(nodes: Sequence[NodeProto]) -> Sequence[NodeProto]:
    """The nodes with writers before readers, as the standard wants but not every tool leaves them."""
    writers = {name: index for index, node in enumerate(nodes) for name in node.output}
    edges = [(writers[name], i) for i, node in enumerate(nodes) for name in reads(node) if name in writers]
    if all(writer < reader for writer, reader in edges):
        return nodes
    import networkx as nx

    flow: nx.DiGraph[int] = nx.DiGraph(edges)
    flow.add_nodes_from(range(len(nodes)))
    try:
        return [nodes[index] for index in nx.lexicographical_topological_sort(flow)]
    except nx.NetworkXUnfeasible:
        node = nodes[nx.find_cycle(flow)[0][0]]
        raise _damaged(f"node {node.name or node.op_type!r} depends on its own output") from None
