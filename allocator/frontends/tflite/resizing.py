"""Gives some of a model's buffers other contents, and leaves none of the old ones in the file.

The bytes are replaced where they lie, so whatever follows moves. Vela writes a model's large buffers after
all else, and then the only pointers that lead past one are those to other buffers and to shared vtables.
"""

import struct
from collections.abc import Iterator, Mapping

from allocator.frontends.tflite.flatbuffer import (
    BUFFER,
    OPERATOR,
    ROOT,
    SIGNATURE,
    SUBGRAPH,
    TENSOR,
    File,
    Schema,
)

_ALIGNMENT = 16
"""What follows a buffer moves by a multiple of this."""
_CHILDREN: dict[str, dict[str, Schema | None]] = {
    ROOT.name: {"codes": None, "metadata": None, "subgraphs": SUBGRAPH, "signatures": SIGNATURE},
    SUBGRAPH.name: {"tensors": TENSOR, "operators": OPERATOR},
    SIGNATURE.name: {"inputs": None, "outputs": None},
}
"""The vectors of tables in each kind of table, with their own kind if they have further tables."""
_SINGLE_CHILDREN = {TENSOR.name: ["quantization"], OPERATOR.name: ["options", "options_2"]}


class LayoutError(Exception):
    """A table follows a buffer whose size must change."""


def with_buffers(file: File, contents: Mapping[int, bytes]) -> bytes:
    """The file with new contents for some buffers, by their indices. It changes `file` too."""
    for index, data in contents.items():
        cells = file.cells(file.tables(file.root, ROOT, "buffers")[index], BUFFER, "data", 1)
        growth = len(data) - len(cells)
        padding = -growth % _ALIGNMENT
        if growth:
            _move_pointers(file, cells.stop, growth + padding)
        file.data[cells.start - 4 : cells.stop] = struct.pack("<I", len(data)) + data + bytes(padding)
    return bytes(file.data)


def _move_pointers(file: File, boundary: int, distance: int) -> None:
    """Prepares for all bytes from `boundary` on to move by `distance`."""
    others, cells = set(_tables(file, file.root, ROOT)), file.cells(file.root, ROOT, "buffers")
    if max(*others, cells.stop) >= boundary:
        raise LayoutError("the model's buffers are not at the end of its file")
    buffers = {cell: file.follow(cell) for cell in cells}

    def moved(position: int) -> int:
        return position + distance if position >= boundary else position

    for table in others | set(buffers.values()):
        vtable = table - struct.unpack_from("<i", file.data, table)[0]
        struct.pack_into("<i", file.data, table, moved(table) - moved(vtable))
    for cell, table in buffers.items():
        file.point(cell, moved(table))


def _tables(file: File, table: int, schema: Schema | None) -> Iterator[int]:
    """A table and all below it, except buffers."""
    yield table
    if schema is None:
        return
    for name, kind in _CHILDREN.get(schema.name, {}).items():
        for child in file.tables(table, schema, name):
            yield from _tables(file, child, kind)
    for name in _SINGLE_CHILDREN.get(schema.name, ()):
        if cell := file.field(table, schema, name):
            yield file.follow(cell)
