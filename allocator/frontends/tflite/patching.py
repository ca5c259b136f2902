"""Writes operator orders and an offline plan into a model's bytes.

The original bytes are kept whole behind a new root table, and only the lists of operators are permuted. So
the weights' alignment (up to 256 bytes), appended files and fields that the bindings do not know all survive.
The entry `tensor-allocator` records the `--overlap`, so that planning the file again can warn of it.
"""

import struct
from collections.abc import Mapping, Sequence

from allocator.frontends.tflite.flatbuffer import BUFFER, METADATA, ROOT, SUBGRAPH, TENSOR, Extension, File
from allocator.frontends.tflite.model import MARK_NAME, PLAN_NAME

_PLAN_VERSION = 1
_MARK_BYTES = 16


def patched(
    data: bytes, orders: Mapping[int, Sequence[int]], offsets: Sequence[int], overlap: str = "none"
) -> bytes:
    """The model with these orders of operators, by subgraph, and offsets for all subgraphs' tensors."""
    old = File(bytearray(data))
    subgraphs = old.tables(old.root, ROOT, "subgraphs")
    for index, order in orders.items():
        cells = old.cells(subgraphs[index], SUBGRAPH, "operators")
        operators = list(map(old.follow, cells))
        for cell, position in zip(cells, order, strict=True):
            old.point(cell, operators[position])
    plan = struct.pack(f"<3I{len(offsets)}i", _PLAN_VERSION, len(subgraphs), len(offsets), *offsets)
    return _with_metadata(old, {MARK_NAME: overlap.ljust(_MARK_BYTES).encode(), PLAN_NAME: plan})


def _with_metadata(old: File, contents: Mapping[str, bytes]) -> bytes:
    """The file with these metadata entries, which overwrite earlier ones if they can, so it does not grow."""
    entries = old.tables(old.root, ROOT, "metadata")
    names = [old.contents(entry, METADATA, "name").decode(errors="replace") for entry in entries]
    others = [entry for entry, name in zip(entries, names, strict=True) if name not in contents]
    if all(names.count(name) == 1 for name in contents):
        earlier = [_own_bytes(old, entries[names.index(name)], entries) for name in contents]
        if all(len(cells) == len(new) for cells, new in zip(earlier, contents.values(), strict=True)):
            for cells, new in zip(earlier, contents.values(), strict=True):
                old.data[cells.start : cells.stop] = new
            return bytes(old.data)
    front = Extension(old)
    ours = [
        front.table(METADATA, name=front.text(name), buffer=front.buffer(new))
        for name, new in contents.items()
    ]
    return front.finished(metadata=front.vector([*map(front.kept, others), *ours]))


def _own_bytes(old: File, entry: int, entries: Sequence[int]) -> range:
    """An entry's bytes, if they are aligned and nothing else uses them."""
    users = [old.number(other, METADATA, "buffer") for other in entries if other != entry]
    for subgraph in old.tables(old.root, ROOT, "subgraphs"):
        users += [old.number(each, TENSOR, "buffer") for each in old.tables(subgraph, SUBGRAPH, "tensors")]
    buffers = [old.cells(buffer, BUFFER, "data", 1) for buffer in old.tables(old.root, ROOT, "buffers")]
    own = buffers[old.number(entry, METADATA, "buffer")]
    return range(0) if own.start % 4 or any(buffers[user].start == own.start for user in users) else own
