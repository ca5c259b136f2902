"""Many objects of one dataclass, stored field by field.

A million `Tensor` objects take seconds to make and to walk. So readers and solvers pass on `Columns`, and
whatever visits every tensor or buffer reads arrays. To a caller it is a tuple whose items are made on demand.
"""

import dataclasses
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, compress, count, islice, repeat
from operator import attrgetter, is_not
from types import MemberDescriptorType
from typing import Any, NamedTuple, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
IntArray: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

UNKNOWN = -1
"""The row of a name that no row has."""


class Numbers(NamedTuple):
    """A column of integers, or of pairs of them. A row that is not `given` has the field's default."""

    values: IntArray
    given: Mask

    @staticmethod
    def of(values: IntArray) -> "Numbers":
        return Numbers(values, np.ones(len(values), dtype=bool))

    @staticmethod
    def from_list(items: list[Any], given: Mask, shape: tuple[int, ...]) -> "Numbers":
        """Makes a column of the given items, each of that shape. Those past 64 bits stay Python integers."""
        present = items if given.all() else list(compress(items, given.tolist()))
        flat = list(chain.from_iterable(present)) if shape else present
        try:
            numbers = np.fromiter(flat, np.int64, len(flat))
        except OverflowError:
            numbers = np.array(flat, dtype=object)
        values = np.zeros((len(items), *shape), dtype=numbers.dtype)
        values[given] = numbers.reshape(-1, *shape)
        return Numbers(values, given)

    def narrowed(self) -> "Numbers":
        """The column as 64-bit integers, if its values fit."""
        with suppress(OverflowError):
            return Numbers(self.values.astype(np.int64, copy=False), self.given)
        return self

    def extremes(self) -> list[Any]:
        """The least and greatest given values. For pairs, those two as a pair, and any one reversed pair."""
        values = self.values if self.given.all() else self.values[self.given]
        if not len(values):
            return []
        ends = int(values.min()), int(values.max())
        return [*ends] if values.ndim == 1 else [ends, *values[values[:, 0] > values[:, 1]][:1].tolist()]


Column: TypeAlias = list[Any] | Numbers


class Columns(Sequence[T]):
    """An immutable sequence of objects of one dataclass. Nobody may change a list or an array that it gives.

    >>> from allocator import Tensor
    >>> tensors = Columns(Tensor, 2, {"name": ["x", "y"], "size": Numbers.of(np.array([8, 4]))})
    >>> tensors == (Tensor("x", 8), Tensor("y", 4)), tensors.array("offset", absent=-1).tolist()
    (True, [-1, -1])
    """

    def __init__(self, kind: type[T], length: int, columns: Mapping[str, Column]) -> None:
        """Takes values in their normal form. A field with no column has its default in every row."""
        self.kind, self._length = kind, length
        self._columns: dict[str, Column | None] = dict(columns)
        self._rows: tuple[T, ...] | None = None
        self._derived: dict[tuple[str, ...], tuple[Any, Any]] = {}

    @staticmethod
    def of(kind: type[T], rows: Iterable[T]) -> "Columns[T]":
        """The columns of these objects, each of which is gathered when it is first asked for."""
        if isinstance(rows, Columns):
            return rows
        own = tuple(rows)
        columns = Columns(kind, len(own), {})
        columns._rows = own
        return columns

    # As a tuple.

    @property
    def rows(self) -> tuple[T, ...]:
        """The objects, which are made once and without checking their fields again."""
        if self._rows is None:
            rows = tuple(map(object.__new__, repeat(self.kind, self._length)))
            for field in defaults(self.kind):
                if isinstance(slot := getattr(self.kind, field, None), MemberDescriptorType):
                    deque(map(slot.__set__, rows, self.values(field)), maxlen=0)
                elif field in self._columns:  # Otherwise the class has the default.
                    deque(map(object.__setattr__, rows, repeat(field), self.values(field)), maxlen=0)
            self._rows = rows
        return self._rows

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return iter(self.rows)

    @overload
    def __getitem__(self, index: int) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[T, ...]: ...

    def __getitem__(self, index: int | slice) -> T | tuple[T, ...]:
        if self._rows is not None:
            return self._rows[index]
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(self._length))).rows
        return self.take(np.array([range(self._length)[index]])).rows[0]

    def __eq__(self, other: object) -> bool:
        return self is other or self.rows == (other.rows if isinstance(other, Columns) else other)

    def __hash__(self) -> int:
        return hash(self.rows)

    def __add__(self, other: Iterable[T]) -> tuple[T, ...]:
        return (*self, *other)

    def __radd__(self, other: Iterable[T]) -> tuple[T, ...]:
        return (*other, *self)

    def __repr__(self) -> str:
        return repr(self.rows)

    def __reduce__(self) -> tuple[object, ...]:
        return Columns, (self.kind, self._length, self.stored())

    # By field.

    def column(self, field: str) -> Column | None:
        """A field's column in whichever form it has. `None` if every row has the default."""
        if field not in self._columns and self._rows is not None:
            values = list(map(attrgetter(field), self._rows))
            is_used = any(map(is_not, values, repeat(defaults(self.kind)[field])))
            self._columns[field] = values if is_used else None
        return self._columns.get(field)

    def stored(self) -> dict[str, Column]:
        """The columns of the fields that some row gives."""
        return {field: column for field in defaults(self.kind) if (column := self.column(field)) is not None}

    def values(self, field: str) -> list[Any]:
        """A field of every row, as the objects have it."""
        column, default = self.column(field), defaults(self.kind)[field]
        if not isinstance(column, Numbers):
            return [default] * self._length if column is None else column
        listed = column.values.T.tolist()
        values: list[Any] = listed if column.values.ndim == 1 else list(zip(*listed, strict=True))
        for row in np.flatnonzero(~column.given).tolist():
            values[row] = default
        return values

    def given(self, *fields: str) -> Mask:
        """The rows in which any of these fields does not have its default."""
        found = np.zeros(self._length, dtype=bool)
        for field in fields:
            if isinstance(column := self.column(field), Numbers):
                found |= column.given
            elif column is not None:
                found |= np.fromiter(map(is_not, column, repeat(defaults(self.kind)[field])), bool)
        return found

    def sparse(self, field: str) -> dict[int, Any]:
        """A field's values by row, for the rows that give it."""
        if self.column(field) is None:
            return {}
        rows = np.flatnonzero(self.given(field)).tolist()
        return dict(zip(rows, map(self.values(field).__getitem__, rows), strict=True))

    def array(self, field: str, absent: int = 0) -> IntArray:
        """A field of integers, with `absent` in the rows that do not give it."""
        if (column := self._numbers(field, ())) is None:
            return constant(absent, self._length)
        return column.values if column.given.all() else np.where(column.given, column.values, absent)

    def spans(self, field: str) -> tuple[IntArray, IntArray]:
        """The starts and the ends of a field of ranges. Both are 0 in the rows that do not give it."""
        column = self._numbers(field, (2,))
        pairs = np.zeros((self._length, 2), dtype=np.int64) if column is None else column.values
        return pairs[:, 0], pairs[:, 1]

    def _numbers(self, field: str, shape: tuple[int, ...]) -> Numbers | None:
        if not isinstance(column := self.column(field), list):
            return column
        self._columns[field] = converted = Numbers.from_list(column, self.given(field), shape)
        return converted

    # By row.

    def take(self, rows: IntArray | Mask) -> "Columns[T]":
        """The columns of these rows alone, in this order."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        listed = rows.tolist()
        if self._rows is not None:
            return Columns.of(self.kind, map(self._rows.__getitem__, listed))
        columns = {
            field: Numbers(column.values[rows], column.given[rows])
            if isinstance(column, Numbers)
            else list(map(column.__getitem__, listed))
            for field, column in self.stored().items()
        }
        return Columns(self.kind, len(listed), columns)

    def groups(self, *fields: str) -> tuple[tuple[T, ...], IntArray]:
        """One object for each combination of these fields' values, and for each row the index of its own."""
        if fields not in self._derived:
            varying = [self.values(field) for field in fields if self.column(field) is not None]
            if all(values.count(values[0]) == len(values) for values in varying if values):
                self._derived[fields] = self[:1], constant(0, self._length)
            else:
                first_of: dict[object, int] = {}
                keys = zip(*varying, strict=True) if len(varying) > 1 else varying[0]
                firsts = np.fromiter(map(first_of.setdefault, keys, count()), np.int64)
                is_first = firsts == np.arange(self._length)
                self._derived[fields] = self.take(is_first).rows, (is_first.cumsum() - 1)[firsts]
        return self._derived[fields]

    def having(self, field: str, values: Sequence[object]) -> Mask:
        """The rows whose field has one of these values."""
        samples, group = self.groups(field)
        return np.array([getattr(sample, field) in values for sample in samples], dtype=bool)[group]

    # By name.

    @cached_property
    def repeated(self) -> list[int]:
        """The rows whose name an earlier row has."""
        names = self.values("name")
        # Sorting hashes takes a third of the time of making a set.
        if len(distinct(np.fromiter(map(hash, names), np.int64, len(names)))) == len(names):
            return []
        firsts: dict[str, int] = {}
        return [row for row, name in enumerate(names) if firsts.setdefault(name, row) != row]

    def find(self, names: list[str]) -> IntArray:
        """The row of each name, or `UNKNOWN`."""
        own = self.values("name")
        if not names or names == own:
            return np.arange(len(names))
        # A table of only the names that are asked for is far quicker to make, if they are few.
        rows: Iterable[int] = range(len(own))
        if len(names) < len(own) / 8:
            rows = compress(count(), map(set(names).__contains__, own))
        row_of = {own[row]: row for row in rows}
        return np.fromiter(map(row_of.get, names, repeat(UNKNOWN)), np.int64)

    def references(self, field: str) -> tuple[IntArray, IntArray]:
        """Resolves a field that lists names: the row that lists each name, and its own row or `UNKNOWN`."""
        if ("references", field) not in self._derived:
            lists = self.sparse(field)
            listing = np.repeat(np.fromiter(lists, np.int64), np.fromiter(map(len, lists.values()), np.int64))
            named = self.find(list(chain.from_iterable(lists.values()))) if len(listing) else listing
            self._derived["references", field] = listing, named
        return self._derived["references", field]


@cache
def _defaults(kind: Any) -> dict[str, object]:
    return {field.name: field.default for field in dataclasses.fields(kind)}


def defaults(kind: type) -> Mapping[str, object]:
    """The default of each field of a dataclass."""
    return _defaults(kind)


def constant(value: int, length: int) -> IntArray:
    """A read-only array of one value, which takes no memory. `np.broadcast_to` takes five times as long."""
    return np.ndarray(length, np.int64, value.to_bytes(8, sys.byteorder, signed=True), strides=(0,))


def distinct(values: IntArray) -> IntArray:
    """The values in order, each once. `np.unique` would first import NumPy's masked arrays."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def regrouped(items: Iterable[T], lengths: Iterable[int]) -> list[tuple[T, ...]]:
    """Cuts the items into consecutive tuples of these lengths."""
    return list(map(tuple, map(islice, repeat(iter(items)), lengths)))
