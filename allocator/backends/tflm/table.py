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

Loops need all their offsets, so on those old runtimes their guard fails. But a *mirrored* table gives each
borrowed entry the borrower's own offset, which the runtime ignores in the entry of a constant.

    as planned   0 64 c      32 0 c
    mirrored     c:32 0 64   32 0 c
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count

from allocator.frontends.tflite.model import LEFT_TO_RUNTIME, Model, ModelTensor, Subgraph
from allocator.frontends.tflite.runtime_planner import Offsets

_SPACER = ModelTensor(index=0, type="INT8", shape=(1,), stored=1, data=b"\0")
"""A constant that nothing reads, for a subgraph with too few of its own."""


def table_of(model: Model, offsets: Offsets, *, is_mirrored: bool = False) -> list[int]:
    table = [
        offsets.get((index, tensor.index), LEFT_TO_RUNTIME)
        for index, subgraph in enumerate(model.subgraphs)
        for tensor in subgraph.tensors
    ]
    if is_mirrored:
        for (subgraph, index), offset in offsets.items():
            if subgraph in model.loop_subgraphs and model.main.tensors[index].constant:
                table[index] = offset
    return table


def misread(model: Model, offsets: Offsets, *, is_mirrored: bool = False) -> str | None:
    """Names a tensor to which some runtime would give another tensor's offset, if there is one."""
    table, loops = table_of(model, offsets, is_mirrored=is_mirrored), model.loop_subgraphs
    expected = dict.fromkeys(_borrowers(model), LEFT_TO_RUNTIME)
    if is_mirrored:
        expected |= {tensor: offsets.get(tensor, LEFT_TO_RUNTIME) for tensor in _needing_room(model, loops)}
    for (subgraph, index), offset in expected.items():
        if table[index] != offset:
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
    return _with_indices(model, offsets, {0: moved}, len(tensors))


def mirrored(model: Model, offsets: Offsets) -> tuple[Model, Offsets]:
    """Returns the same model and plan, in which the loops and the main subgraph agree on each entry."""
    loops = model.loop_subgraphs
    entries = {index: LEFT_TO_RUNTIME for _, index in _needing_room(model, range(1, loops.start))}
    moves: dict[int, dict[int, int]] = {}
    # A subgraph is as long as its highest index, so the smallest choose first.
    for subgraph in (*sorted(loops, key=lambda each: len(model.subgraphs[each].tensors)), 0):
        moved = moves[subgraph] = {}
        unused: dict[int, list[int]] = {}
        for index in sorted(entries, reverse=True):
            unused.setdefault(entries[index], []).append(index)
        fresh = (index for index in count() if index not in entries)
        tensors = model.subgraphs[subgraph].tensors
        for tensor in (each for each in tensors if not each.constant):
            offset = offsets.get((subgraph, tensor.index), LEFT_TO_RUNTIME)
            moved[tensor.index] = unused[offset].pop() if unused.get(offset) else next(fresh)
            entries[moved[tensor.index]] = offset
        taken = set(moved.values())
        free = (index for index in count() if index not in taken)
        moved |= {tensor.index: next(free) for tensor in tensors if tensor.constant}
    return _with_indices(model, offsets, moves, max(entries) + 1)


def _with_indices(
    model: Model, offsets: Offsets, moves: Mapping[int, Mapping[int, int]], least: int
) -> tuple[Model, Offsets]:
    """Gives some subgraphs' tensors new indices. The main one is filled up to the `least` tensors."""
    subgraphs = list(model.subgraphs)
    for index, moved in moves.items():
        subgraphs[index] = _moved(subgraphs[index], moved, 0 if index else least)
    offsets = {(s, moves[s][index] if s in moves else index): at for (s, index), at in offsets.items()}
    return replace(model, subgraphs=tuple(subgraphs)), offsets


def _moved(subgraph: Subgraph, moved: Mapping[int, int], least: int) -> Subgraph:
    placed = {moved[tensor.index]: tensor for tensor in subgraph.tensors}
    length = max(least, max(placed, default=-1) + 1)
    tensors = tuple(replace(placed.get(index, _SPACER), index=index) for index in range(length))

    def new(tensor: ModelTensor) -> ModelTensor:
        return tensors[moved[tensor.index]]

    return replace(
        subgraph,
        tensors=tensors,
        inputs=tuple(map(new, subgraph.inputs)),
        outputs=tuple(map(new, subgraph.outputs)),
        operators=tuple(op.with_tensors(new) for op in subgraph.operators),
    )


def old_reading(model: Model, offsets: Offsets) -> Offsets:
    """What runtimes from before 2023-03-29 follow of a plan that is not `misread`, if they run it at all."""
    return {(s, index): at for (s, index), at in offsets.items() if not s or s in model.loop_subgraphs}


def _borrowers(model: Model) -> Iterator[tuple[int, int]]:
    """The subgraph and index of each tensor that borrows an entry, and is in use when it does.

    Of the loops' subgraphs only the first guard is. It fails once its own tensors are left to the runtime.
    """
    return _needing_room(model, range(1, min(model.loop_subgraphs.start + 1, len(model.subgraphs))))


def _needing_room(model: Model, subgraphs: Iterable[int]) -> Iterator[tuple[int, int]]:
    for index in subgraphs:
        subgraph = model.subgraphs[index]
        variables = (tensor for tensor in subgraph.tensors if tensor.variable)
        for tensor in (*subgraph.arena_tensors, *variables):
            yield index, tensor.index
