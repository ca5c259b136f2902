"""The table of an offline plan, arranged so that every version of the runtime reads it safely.

It has one entry for each tensor of each subgraph, in a row. But the runtime sometimes forgets which subgraph
it is in, and for tensor `i` of any of them *borrows* entry `i` of the whole table. Every version does so to
decide whether to allocate a variable. Versions from before 2023-03-29 do so for every offset.

So a borrowed entry must be that of a constant (`c`) or of a tensor that the runtime places (`r`), and never
that of a planned tensor (`P`). Old runtimes then place the subgraphs themselves, around the main one's plan.

    subgraph     0           1
    as planned   P P c P c   P P c        subgraph 1 borrows entries 0 and 1
    thinned      r r c P c   P P c
    renumbered   c c P P P   P P c
"""

from collections.abc import Iterator
from dataclasses import replace

from allocator.frontends.tflite.model import LEFT_TO_RUNTIME, Model, ModelTensor
from allocator.frontends.tflite.runtime_planner import Offsets

_SPACER = ModelTensor(index=0, type="INT8", shape=(1,), stored=1, data=b"\0")
"""A constant that nothing reads, for a main subgraph with too few of its own."""


def table_of(model: Model, offsets: Offsets) -> list[int]:
    return [
        offsets.get((index, tensor.index), LEFT_TO_RUNTIME)
        for index, subgraph in enumerate(model.subgraphs)
        for tensor in subgraph.tensors
    ]


def misread(model: Model, offsets: Offsets) -> str | None:
    """Names a tensor to which some runtime would give another tensor's offset, if there is one."""
    table = table_of(model, offsets)
    for subgraph, index in _borrowers(model):
        if table[index] != LEFT_TO_RUNTIME:
            return f"tensor {index} of subgraph {subgraph} could be given another tensor's offset"
    return None


def thinned(model: Model, offsets: Offsets) -> Offsets:
    """The plan without the tensors whose entries are borrowed, which the runtime then places."""
    owners = [(index, tensor.index) for index, each in enumerate(model.subgraphs) for tensor in each.tensors]
    lenders = {owners[index] for _, index in _borrowers(model)}
    return {tensor: offset for tensor, offset in offsets.items() if tensor not in lenders}


def renumbered(model: Model, offsets: Offsets) -> tuple[Model, Offsets]:
    """Returns the same model and plan, with no planned tensor at a borrowed entry."""
    borrowed = {index for _, index in _borrowers(model)}
    tensors = list(model.main.tensors)
    tensors += [_SPACER] * (max(borrowed) + 1 - len(tensors))
    # Compression metadata refers to its tensors by their indices.
    spare = [
        index
        for index, tensor in enumerate(tensors)
        if index not in borrowed and (0, index) not in offsets and not tensor.compressed
    ]
    for index in sorted(borrowed):
        if (0, index) in offsets:
            if not spare:
                spare.append(len(tensors))
                tensors.append(_SPACER)
            other = spare.pop()
            tensors[index], tensors[other] = tensors[other], tensors[index]
    moved = {tensor.index: index for index, tensor in enumerate(tensors) if tensor is not _SPACER}
    tensors = [replace(tensor, index=index) for index, tensor in enumerate(tensors)]

    def new(tensor: ModelTensor) -> ModelTensor:
        return tensors[moved[tensor.index]]

    main = replace(
        model.main,
        tensors=tuple(tensors),
        inputs=tuple(map(new, model.main.inputs)),
        outputs=tuple(map(new, model.main.outputs)),
        operators=tuple(op.with_tensors(new) for op in model.main.operators),
    )
    offsets = {(graph, index if graph else moved[index]): at for (graph, index), at in offsets.items()}
    return replace(model, subgraphs=(main, *model.subgraphs[1:])), offsets


def old_reading(offsets: Offsets) -> Offsets:
    """What runtimes from before 2023-03-29 follow of a plan that is not `misread`, and has no loops."""
    return {(subgraph, index): at for (subgraph, index), at in offsets.items() if not subgraph}


def _borrowers(model: Model) -> Iterator[tuple[int, int]]:
    """The subgraph and index of each tensor that borrows an entry, and is in use when it does.

    Loops are not. Their guard runs first, and fails once its own tensors are left to the runtime.
    """
    for index in range(1, model.first_loop):
        subgraph = model.subgraphs[index]
        variables = (tensor for tensor in subgraph.tensors if tensor.variable)
        for tensor in (*subgraph.arena_tensors, *variables):
            yield index, tensor.index
