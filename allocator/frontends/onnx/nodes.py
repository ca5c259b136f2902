"""The parts of an ONNX node: its operator set, attributes, subgraphs and inputs."""

from collections.abc import Iterable, Iterator

from onnx import GraphProto, ModelProto, NodeProto, OperatorSetIdProto

_OPSET = "allocator.opset"


def set_opsets(node: NodeProto, opsets: Iterable[OperatorSetIdProto]) -> None:
    """Records the version that a function's node was written for, which may not be the model's."""
    for opset in opsets:
        if opset.domain == node.domain:
            node.metadata_props.add(key=_OPSET, value=str(opset.version))


def opsets_of(node: NodeProto, model: ModelProto) -> dict[str, int]:
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    for entry in node.metadata_props:
        if entry.key == _OPSET:
            opsets[node.domain] = int(entry.value)
    return opsets


def integer(node: NodeProto, name: str) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), 0)


def integers(node: NodeProto, name: str) -> list[int]:
    return next((list(attribute.ints) for attribute in node.attribute if attribute.name == name), [])


def text(node: NodeProto, name: str) -> str:
    return next((each.s.decode(errors="replace") for each in node.attribute if each.name == name), "")


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph, and its subgraphs at any depth."""
    yield graph
    for node in graph.node:
        for body in bodies(node):
            yield from graphs_in(body)


def is_standard(node: NodeProto) -> bool:
    return not node.domain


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
