"""Parses an ONNX file into a model with no local functions and no weights, and walks its graphs."""

from collections.abc import Iterator, Sequence
from math import prod

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto
from onnx.checker import ValidationError
from onnx.inliner import inline_local_functions

from allocator.errors import InputError

SMALL = 1024
"""A constant with more elements than this is a weight: no shape depends on its values."""

_DATA_FIELDS = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data")


def parse(data: bytes) -> ModelProto:
    model = ModelProto()
    try:
        model.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise _damaged("it does not parse") from None
    if not model.ir_version or not model.HasField("graph") or not model.opset_import:
        raise _damaged("it lacks a version, a graph or an operator set")
    _drop_weights(model.graph)
    if not model.functions:
        return model
    try:
        return inline_local_functions(model)
    except (ValidationError, RuntimeError, ValueError) as error:
        raise _damaged(f"its functions cannot be inlined: {error}") from None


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
    for node in graph.node:
        for body in bodies(node):
            _drop_weights(body)


def in_order(nodes: Sequence[NodeProto]) -> Sequence[NodeProto]:
    """The standard wants writers before readers, but not every tool that edits models keeps to that."""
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


def is_standard(node: NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def bodies(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def reads(node: NodeProto) -> list[str]:
    """The node's inputs, then what its subgraphs take from the scopes around them, each once."""
    names = list(node.input)
    for body in bodies(node):
        own = {value.name for value in body.input} | {tensor.name for tensor in body.initializer}
        own |= {sparse.values.name for sparse in body.sparse_initializer}
        for inner in body.node:
            names += [name for name in reads(inner) if name not in own]
            own.update(inner.output)
        names += [value.name for value in body.output if value.name not in own]
    return [name for name in dict.fromkeys(names) if name]
