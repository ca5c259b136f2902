"""Adds tables to a flatbuffer, and disturbs nothing that it holds.

Unpacking and repacking would drop whatever the bindings do not know. Instead new tables go in front of the
whole file, and point to the old tables that they keep:

    header | new root table | other new tables | the old file

They go in front because a flatbuffer's pointers lead only forward. Pointers are relative, so the old file
works unchanged at its new position.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import flatbuffers

from allocator.base.errors import InputError

_KEPT_ALIGNMENT = 256
"""The alignment that the old file keeps when it moves."""
_POINTER = ">"


class Schema(NamedTuple):
    """A kind of table. Its fields are in the order of their numbers, each with a `struct` code or `>`."""

    name: str
    fields: Mapping[str, str]

    def number(self, field: str) -> int:
        return list(self.fields).index(field)


def _schema(name: str, fields: str) -> Schema:
    """A schema from words of the form `name:code`. A field without a code is a pointer."""
    return Schema(
        name, {key: code or _POINTER for key, _, code in (f.partition(":") for f in fields.split())}
    )


ROOT = _schema(
    "root",
    "version:I codes subgraphs description buffers metadata_buffer metadata signatures groups external",
)
SUBGRAPH = _schema("subgraph", "tensors inputs outputs operators name debug:i")
TENSOR = _schema("tensor", "shape type:b buffer:I name quantization")
QUANTISATION = _schema("quantisation", "min max scale zero_point")
OPERATOR = _schema(
    "operator",
    "code:I inputs outputs options_type:B options custom custom_format:b mutating intermediates "
    "custom_offset:Q custom_size:Q options_2_type:B options_2 debug:i",
)
CODE = _schema("operator code", "deprecated:b custom version:i builtin:i")
BUFFER = _schema("buffer", "data")
METADATA = _schema("metadata", "name buffer:I")
SIGNATURE = _schema("signature", "inputs outputs key tag subgraph:I")
TENSOR_MAP = _schema("signature's tensor", "name tensor:I")
COMPRESSION = _schema("compression", "version:I subgraphs")
COMPRESSED_SUBGRAPH = _schema("compressed subgraph", "tensors")
COMPRESSED_TENSOR = _schema("compressed tensor", "tensor:I")


@dataclass(frozen=True)
class File:
    """A flatbuffer whose tables are known by their positions."""

    data: bytearray

    @property
    def root(self) -> int:
        return self.follow(0)

    def word(self, position: int) -> int:
        return int(struct.unpack_from("<I", self.data, position)[0])

    def follow(self, cell: int) -> int:
        return cell + self.word(cell)

    def point(self, cell: int, target: int) -> None:
        struct.pack_into("<I", self.data, cell, target - cell)

    def fields(self, table: int, most: int = 2**15) -> dict[int, int]:
        """The position of each field that is present, by its number, among the first `most`."""
        vtable = table - struct.unpack_from("<i", self.data, table)[0]
        count = min(most, struct.unpack_from("<H", self.data, vtable)[0] // 2 - 2)
        distances = struct.unpack_from(f"<{count}H", self.data, vtable + 4)
        return {number: table + distance for number, distance in enumerate(distances) if distance}

    def field(self, table: int, schema: Schema, name: str) -> int | None:
        number = schema.number(name)
        return self.fields(table, number + 1).get(number)

    def number(self, table: int, schema: Schema, name: str) -> int:
        position = self.field(table, schema, name)
        return 0 if position is None else self.word(position)

    def cells(self, table: int, schema: Schema, name: str, width: int = 4) -> range:
        """The positions of a vector's elements."""
        if (position := self.field(table, schema, name)) is None:
            return range(0)
        vector = self.follow(position)
        return range(vector + 4, vector + 4 + width * self.word(vector), width)

    def tables(self, table: int, schema: Schema, name: str) -> list[int]:
        return [self.follow(cell) for cell in self.cells(table, schema, name)]

    def contents(self, table: int, schema: Schema, name: str) -> bytearray:
        cells = self.cells(table, schema, name, 1)
        return self.data[cells.start : cells.stop]


class Extension:
    """Builds what goes in front. A table is known by its distance from the end, as the builder has it."""

    def __init__(self, old: File) -> None:
        self.old, self._padding = old, -len(old.data) % _KEPT_ALIGNMENT
        self.builder = flatbuffers.Builder(len(old.data) + 2**17)
        self.builder.Prep(_KEPT_ALIGNMENT, 0)
        self.builder.CreateByteVector(old.data + bytes(self._padding))
        self._buffers = list(map(self.kept, old.tables(old.root, ROOT, "buffers")))

    def kept(self, position: int) -> int:
        """The builder's offset of what lies at a position of the old file."""
        return len(self.old.data) + self._padding - position

    def text(self, text: str) -> int:
        return int(self.builder.CreateString(text))

    def numbers(self, values: Sequence[int]) -> int:
        self.builder.StartVector(4, len(values), 4)
        for value in reversed(values):
            self.builder.PrependInt32(value)
        return int(self.builder.EndVector())

    def vector(self, tables: Sequence[int]) -> int:
        self.builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            self.builder.PrependUOffsetTRelative(table)
        return int(self.builder.EndVector())

    def buffer(self, data: bytes) -> int:
        """Adds a buffer with this data, and returns its index."""
        self.builder.Prep(16, len(data))
        self._buffers.append(self.table(BUFFER, data=self.builder.CreateByteVector(data)))
        return len(self._buffers) - 1

    def table(self, schema: Schema, like: int | None = None, /, **given: int) -> int:
        """A new table. It has the other fields of the old one at the position `like`."""
        builder = self.builder
        old = {} if like is None else self.old.fields(like)
        unknown = {number: position for number, position in old.items() if number >= len(schema.fields)}
        builder.StartObject(max([len(schema.fields) - 1, *unknown]) + 1)
        for number, (name, code) in enumerate(schema.fields.items()):
            if name in given or number in old:
                self._prepend(code, given[name] if name in given else self._value(code, old[number]))
                builder.Slot(number)
        for number in unknown:
            self._prepend("B", 0)
            builder.Slot(number)
        if unknown:  # Its vtable will change, so no other table may share it.
            builder.vtables = {}
        table = int(builder.EndObject())
        for number, position in unknown.items():
            self._share(schema, table, number, position)
        return table

    def finished(self, **given: int) -> bytes:
        """The whole file, under a root with these fields changed."""
        root = self.table(ROOT, self.old.root, buffers=self.vector(self._buffers), **given)
        self.builder.Finish(root, bytes(self.old.data[4:8]))
        return bytes(self.builder.Output()[: -self._padding or None])

    def _value(self, code: str, position: int) -> int:
        if code == _POINTER:
            return self.kept(self.old.follow(position))
        return int(struct.unpack_from(f"<{code}", self.old.data, position)[0])

    def _prepend(self, code: str, value: int) -> None:
        kind = {"b": "Int8", "B": "Uint8", "i": "Int32", "I": "Uint32", "Q": "Uint64"}.get(code)
        getattr(self.builder, f"Prepend{kind or 'UOffsetTRelative'}")(value)

    def _share(self, schema: Schema, table: int, number: int, position: int) -> None:
        """Points a new table's vtable at an old field, whose type is unknown and so cannot be copied."""
        data, distance = self.builder.Bytes, table - self.kept(position)
        if distance >= 2**16:
            cause = f"field {number} of its {schema.name} table is unknown, and the model is too large for it"
            raise InputError(f"{cause} to be kept; export the model without that field")
        start = len(data) - table
        vtable = start - struct.unpack_from("<i", data, start)[0]
        struct.pack_into("<H", data, vtable + 4 + 2 * number, distance)
        self.builder.vtables = {}
