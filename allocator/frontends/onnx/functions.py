"""Inlines a model's local functions.

ONNX's own inliner ignores default attributes, and skips a function of another operator set.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import count

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, helper

from allocator.base.errors import InputError
from allocator.frontends.onnx.nodes import bodies, graphs_in, set_opsets


def inline_functions(model: ModelProto) -> None:
    functions = {
        (function.domain, function.name, function.overload): function for function in model.functions
    }
    taken = {name for graph in graphs_in(model.graph) for name in _names(graph)}
    numbers = count(1)

    def fresh(name: str) -> str:
        return next(new for number in numbers if (new := f"{name}__{number}") not in taken)

    def expanded(node: NodeProto, graph: GraphProto) -> Iterator[NodeProto]:
        if function := functions.get((node.domain, node.op_type, node.overload)):
            body = _instantiated(function, node, fresh)
            graph.value_info.extend(body.value_info)
            for inner in body.node:
                yield from expanded(inner, graph)
        else:
            for body in bodies(node):
                inline(body)
            yield node

    def inline(graph: GraphProto) -> None:
        flat = GraphProto(node=[inner for node in graph.node for inner in expanded(node, graph)])
        graph.ClearField("node")
        graph.node.extend(flat.node)

    try:
        inline(model.graph)
    except RecursionError:
        raise InputError("one of its functions calls itself; export the model again") from None


def _names(graph: GraphProto) -> Iterator[str]:
    yield from (value.name for value in graph.input)
    yield from (tensor.name for tensor in graph.initializer)
    yield from (sparse.values.name for sparse in graph.sparse_initializer)
    yield from (name for node in graph.node for name in node.output)


def _instantiated(function: FunctionProto, call: NodeProto, fresh: Callable[[str], str]) -> GraphProto:
    """A copy of the function's nodes, with the call's tensors and attributes."""
    actual = {
        "": "",
        **dict.fromkeys(function.input, ""),
        **dict(zip(function.input, call.input, strict=False)),
    }
    copies = []
    for formal, name in zip(function.output, call.output, strict=False):
        if name and formal in actual:
            copies.append(helper.make_node("Identity", [actual[formal]], [name]))
        elif name:
            actual[formal] = name
    renamed = cache(lambda name: actual[name] if name in actual else fresh(name))
    declared = [value for value in function.value_info if value.name not in actual]
    body = GraphProto(node=function.node, value_info=declared)
    given = {attribute.name: attribute for attribute in [*function.attribute_proto, *call.attribute]}
    for graph in list(graphs_in(body)):  # A graph that is passed as an attribute keeps the caller's names.
        for value in [*graph.input, *graph.output, *graph.value_info]:
            value.name = renamed(value.name)
        for tensor in [*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]:
            tensor.name = renamed(tensor.name)
        for node in graph.node:
            node.name = node.name and fresh(node.name)
            node.input[:] = [renamed(name) for name in node.input]
            node.output[:] = [renamed(name) for name in node.output]
            set_opsets(node, function.opset_import)
            _resolve_attributes(node, given)
    body.node.extend(copies)
    return body


def _resolve_attributes(node: NodeProto, given: Mapping[str, AttributeProto]) -> None:
    for index, attribute in reversed(list(enumerate(node.attribute))):
        name, reference = attribute.name, attribute.ref_attr_name
        if reference and reference in given:
            attribute.CopyFrom(given[reference])
            attribute.name = name
        elif reference:
            del node.attribute[index]
