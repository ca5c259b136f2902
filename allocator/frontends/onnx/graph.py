"""Turns an ONNX model into a graph instance with its constants folded, and a layer for each op."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from onnx import GraphProto, NodeProto

from allocator.base.errors import InputError
from allocator.base.text import listed
from allocator.formats.notes import with_notes
from allocator.frontends.estimate import PLAIN_POOLS, Layer
from allocator.frontends.layout import with_views, with_windows
from allocator.frontends.onnx.images import Storage
from allocator.frontends.onnx.layers import SCATTERS, layer_of, overwritable
from allocator.frontends.onnx.layout import rows_of, views_of, windows_of
from allocator.frontends.onnx.nodes import bodies, is_standard, reads
from allocator.frontends.onnx.reader import parse
from allocator.frontends.onnx.shapes import Shapes, shapes_of
from allocator.problem.instance import Instance
from allocator.problem.workload import Kind, Op, Overlap, Tensor

_CHANNELS_LAST = (
    "Images are taken to be stored with their channels last, the model's inputs and outputs among them. "
    "`allocator convert` shows which tensors those are, by their meta.axes."
)


def read_graph(
    data: bytes,
    dims: Mapping[str, int],
    *,
    in_place: bool,
    channels_last: bool = False,
    views: bool = False,
    cascade: bool = False,
) -> tuple[Instance, dict[str, Layer]]:
    model = parse(data)
    graph, shapes = model.graph, shapes_of(model, dims)
    nodes = _named([node for node in shapes.nodes if not shapes.constants.intersection(node.output)])
    storage = Storage(shapes, list(nodes.values()) if channels_last else ())
    tensors = [
        replace(tensor, meta={"axes": storage.axes(tensor.name)}) if tensor.name in storage.images else tensor
        for tensor in _tensors(graph, list(nodes.values()), shapes)
    ]
    ops, caches = [], _caches(tensors, list(nodes.values()))
    for name, node in nodes.items():
        overlaps = _overlaps(node, shapes, storage, caches) if in_place else []
        outputs = [output for output in node.output if output in shapes.known]
        ops.append(Op(name, reads(node), outputs, overlaps=overlaps, meta={"type": str(node.op_type)}))
    notes = _notes(nodes, shapes, shares=any(op.overlaps for op in ops))
    instance = Instance(
        name=str(graph.name) or None,
        pools=PLAIN_POOLS,
        tensors=tensors,
        ops=ops,
        meta={"notes": notes} if notes else None,
    )
    if storage.images:
        instance = with_notes(instance, _CHANNELS_LAST)
    if views:
        moved = {name: views_of(node, shapes, storage) for name, node in nodes.items()}
        instance = with_views(instance, moved)
    if cascade:
        rows = {name: count for name in shapes.known if (count := rows_of(name, shapes, storage))}
        windows = {name: windows_of(node, shapes, storage) for name, node in nodes.items()}
        instance = with_windows(instance, rows, windows)
    layers = {name: layer_of(node, shapes.known, channels_last=channels_last) for name, node in nodes.items()}
    return instance, {name: layer for name, layer in layers.items() if layer}


def _caches(tensors: Sequence[Tensor], nodes: Sequence[NodeProto]) -> set[str]:
    """The inputs of the model that only a scatter reads, to make one of the model's outputs."""
    readers = Counter(name for node in nodes for name in reads(node))
    given = {tensor.name for tensor in tensors if tensor.kind == "input" and tensor.size and not tensor.keep}
    returned = {tensor.name for tensor in tensors if tensor.kind == "output"}
    scatters = (node for node in nodes if node.op_type in SCATTERS and returned.intersection(node.output))
    return {name for node in scatters for name in node.input[:1] if name in given and readers[name] == 1}


def _overlaps(node: NodeProto, shapes: Shapes, storage: Storage, caches: Set[str]) -> list[Overlap]:
    """A cache must be updated where it lies, since the next run of the model starts from it."""
    return [
        Overlap(node.output[0], name, required=name in caches)
        for name in overwritable(node, shapes.known)
        if name not in shapes.constants and storage.are_alike(name, node.output[0])
    ]


def _named(nodes: Sequence[NodeProto]) -> dict[str, NodeProto]:
    """The nodes by unique names, since ONNX lets a node's own be empty or repeated."""
    given = Counter(node.name for node in nodes)
    named = {}
    for index, node in enumerate(nodes):
        name = node.name
        if not name or given[name] > 1:
            name = f"{name or node.op_type}_{index}"
            while name in given or name in named:
                name += "_"
        named[name] = node
    return named


def _tensors(graph: GraphProto, nodes: Sequence[NodeProto], shapes: Shapes) -> list[Tensor]:
    inputs = dict.fromkeys(value.name for value in graph.input if value.name not in shapes.constants)
    outputs = dict.fromkeys(value.name for value in graph.output)
    read = {name for node in nodes for name in reads(node)}
    needed = {*inputs, *outputs, *read}
    touched = [name for node in nodes for name in (*reads(node), *node.output)]
    tensors = []
    for name in dict.fromkeys([*inputs, *touched, *outputs]):
        if name not in shapes.known:
            if name in needed:
                cause = shapes.unknown.get(name, "no node writes it; export the model again")
                raise InputError(f"its size is unknown: {cause}", f"tensor {name!r}")
            continue
        kind: Kind = "output" if name in outputs else "intermediate"
        if name in inputs:
            kind = "input"
        size = shapes.known[name].size
        if name in shapes.constants:
            tensors.append(Tensor(name, size, kind="constant", home="constants"))
        else:
            keep = kind == "input" and (name in outputs or name not in read)
            tensors.append(Tensor(name, size, kind=kind, keep=keep))
    return tensors


def _notes(nodes: Mapping[str, NodeProto], shapes: Shapes, *, shares: bool) -> list[str]:
    nested = [name for name, node in nodes.items() if any(bodies(node))]
    unsized = [name for node in nodes.values() for name in node.output if name in shapes.unknown]
    foreign = list(dict.fromkeys(f"{n.domain}.{n.op_type}" for n in nodes.values() if not is_standard(n)))
    lists = {
        "The tensors inside these ops' subgraphs are left to the runtime": nested,
        "The model, ONNX and onnxruntime differ on these shapes, so each gets its largest": shapes.disputed,
        "These outputs are never read and have no known size, so they get no buffer": unsized,
        "These ops are outside ONNX's core set, and are taken to write only their outputs": foreign,
    }
    notes = [f"{text}: {listed(map(repr, dict.fromkeys(names)))}." for text, names in lists.items() if names]
    if shares:
        notes.append(
            "Elementwise ops, softmaxes and scatters may write over an input, so their kernels must work in "
            "place."
        )
    return notes
