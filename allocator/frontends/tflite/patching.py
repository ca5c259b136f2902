"""Writes an operator order and an offline plan into a model's bytes, and disturbs nothing else.

Unpacking and repacking would drop whatever the bindings do not know. Instead the operators' pointers
are permuted where they lie, and a new root table is put in front of the whole file:

    header | root table | buffers | metadata | our entry | our buffer | plan | padding | the old file
                 '-----------'---------'------ point to the old tables in ------------------^

It goes in front because a flatbuffer's pointers lead only forward. They are relative, so the old
file works unchanged at its new position.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from allocator.base.errors import InputError

PLAN_NAME = "OfflineMemoryAllocation"
_PLAN_VERSION = 1
_KEPT_ALIGNMENT = 256
"""The old file moves by a multiple of this."""

# Field numbers in the schema.
_VERSION, _SUBGRAPHS, _BUFFERS, _METADATA, _MODEL_FIELDS = 0, 2, 4, 6, 10
_TENSORS, _OPERATORS = 0, 3
_TENSOR_BUFFER = 2
_BUFFER_DATA = 0
_METADATA_NAME, _METADATA_BUFFER = 0, 1


def patched(data: bytes, order: Sequence[int], offsets: Sequence[int]) -> bytes:
    """`order` lists the main subgraph's operators; `offsets` covers the tensors of all subgraphs."""
    old = _File(bytearray(data))
    subgraphs = old.tables(old.root, _SUBGRAPHS)
    cells = old.cells(subgraphs[0], _OPERATORS)
    operators = old.tables(subgraphs[0], _OPERATORS)
    for cell, position in zip(cells, order, strict=True):
        old.point(cell, operators[position])
    plan = struct.pack(f"<3I{len(offsets)}i", _PLAN_VERSION, len(subgraphs), len(offsets), *offsets)
    entries = old.tables(old.root, _METADATA)
    others = [entry for entry in entries if old.contents(entry, _METADATA_NAME) != PLAN_NAME.encode()]
    earlier = sorted(set(entries) - set(others))
    start = _reusable_plan(old, earlier[0], others, len(plan)) if len(earlier) == 1 else None
    if start is None:
        return bytes(_new_front(old, others, plan) + old.data)
    old.data[start : start + len(plan)] = plan
    return bytes(old.data)


@dataclass(frozen=True)
class _File:
    """A flatbuffer whose tables are known by their positions."""

    data: bytearray

    @property
    def root(self) -> int:
        return self.follow(0)

    def word(self, position: int) -> int:
        return int(struct.unpack_from("<I", self.data, position)[0])

    def follow(self, cell: int) -> int:
        return cell + self.word(cell)

    def fields(self, table: int, most: int = 2**15) -> dict[int, int]:
        """The position of each field that is present, by its number, among the first `most`."""
        vtable = table - struct.unpack_from("<i", self.data, table)[0]
        count = min(most, struct.unpack_from("<H", self.data, vtable)[0] // 2 - 2)
        distances = struct.unpack_from(f"<{count}H", self.data, vtable + 4)
        return {number: table + distance for number, distance in enumerate(distances) if distance}

    def number(self, table: int, field: int) -> int:
        position = self.fields(table, field + 1).get(field)
        return 0 if position is None else self.word(position)

    def cells(self, table: int, field: int, width: int = 4) -> range:
        """The positions of a vector's elements."""
        position = self.fields(table, field + 1).get(field)
        if position is None:
            return range(0)
        vector = self.follow(position)
        return range(vector + 4, vector + 4 + width * self.word(vector), width)

    def tables(self, table: int, field: int) -> list[int]:
        return [self.follow(cell) for cell in self.cells(table, field)]

    def contents(self, table: int, field: int) -> bytearray:
        cells = self.cells(table, field, 1)
        return self.data[cells.start : cells.stop]

    def point(self, cell: int, target: int) -> None:
        struct.pack_into("<I", self.data, cell, target - cell)

    def append(self, layout: str, *values: int | bytes, alignment: int = 4, ahead: int = 0) -> int:
        """Returns where it starts. The byte `ahead` of that is aligned."""
        self.data.extend(bytes(-(len(self.data) + ahead) % alignment))
        start = len(self.data)
        self.data.extend(struct.pack(f"<{layout}", *values))
        return start

    def append_table(self, distances: Sequence[int], words: int) -> int:
        """A table of zeroed words, after a vtable that has each field's distance from its start."""
        vtable = self.append(f"{len(distances) + 2}H", 4 + 2 * len(distances), 4 + 4 * words, *distances)
        table = self.append(f"{4 + 4 * words}x")
        struct.pack_into("<i", self.data, table, table - vtable)
        return table


def _reusable_plan(old: _File, entry: int, others: list[int], size: int) -> int | None:
    """Where an earlier plan's bytes start, if they can be overwritten: nothing else may use them."""
    users = [old.number(other, _METADATA_BUFFER) for other in others]
    for subgraph in old.tables(old.root, _SUBGRAPHS):
        users += [old.number(tensor, _TENSOR_BUFFER) for tensor in old.tables(subgraph, _TENSORS)]
    buffers = [old.cells(buffer, _BUFFER_DATA, 1) for buffer in old.tables(old.root, _BUFFERS)]
    plan = buffers[old.number(entry, _METADATA_BUFFER)]
    shared = any(buffers[user].start == plan.start for user in users)
    return None if shared or len(plan) != size or plan.start % 4 else plan.start


def _new_front(old: _File, entries: list[int], plan: bytes) -> bytearray:
    """What goes before the old file: a root with the old buffers, these metadata entries and the plan."""
    old_fields, buffers = old.fields(old.root), old.tables(old.root, _BUFFERS)
    known = sorted({_BUFFERS, _METADATA, *(number for number in old_fields if number < _MODEL_FIELDS)})
    field_count = max([*known, *old_fields]) + 1
    new = _File(bytearray(4) + old.data[4:8])
    root = new.append_table(
        [4 + 4 * known.index(n) if n in known else 0 for n in range(field_count)], len(known)
    )
    buffer_list = new.append(f"I{4 * len(buffers) + 4}x", len(buffers) + 1)
    entry_list = new.append(f"I{4 * len(entries) + 4}x", len(entries) + 1)
    entry, buffer = new.append_table([4, 8], 2), new.append_table([4], 1)
    name = new.append(f"I{len(PLAN_NAME) + 1}s", len(PLAN_NAME), PLAN_NAME.encode())
    contents = new.append(f"I{len(plan)}s", len(plan), plan, alignment=16, ahead=4)
    shift = new.append("", alignment=_KEPT_ALIGNMENT)

    new.point(0, root)
    new.point(entry + 4, name)
    struct.pack_into("<I", new.data, entry + 8, len(buffers))
    new.point(buffer + 4, contents)
    targets = {_BUFFERS: buffer_list, _METADATA: entry_list}
    for field, position in new.fields(root).items():
        if field == _VERSION:
            struct.pack_into("<I", new.data, position, old.number(old.root, _VERSION))
        else:
            new.point(position, targets.get(field) or shift + old.follow(old_fields[field]))
    for field, tables, ours in ((_BUFFERS, buffers, buffer), (_METADATA, entries, entry)):
        for cell, table in zip(new.cells(root, field), [*(shift + t for t in tables), ours], strict=True):
            new.point(cell, table)
    for field in old_fields.keys() - known:
        _share_field(new, field, shift + old_fields[field])
    return new.data


def _share_field(new: _File, field: int, position: int) -> None:
    """A field of unknown type cannot be copied, so the new root's vtable finds it in the old root."""
    distance = position - new.root
    if distance >= 2**16:
        cause = f"field {field} of its root table is unknown, and the model is too large for it to be kept"
        raise InputError(f"{cause}; export the model without that field")
    vtable = new.root - new.word(new.root)
    struct.pack_into("<H", new.data, vtable + 4 + 2 * field, distance)
