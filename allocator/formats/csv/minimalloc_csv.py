"""MiniMalloc's CSV: live ranges in one pool, and plans as the same rows with their offsets.

Ids are written back exactly as given, so a warning names any that a spreadsheet would run as a formula.
Another says when MiniMalloc could not read the file: it takes no quoted cell, no gap at a negative time, and
no blank offset, which an instance has if only some of its buffers are pinned.
"""

import re
import reprlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, compress, count
from operator import eq
from typing import TypeVar

import numpy as np

from allocator.base.errors import AllocatorWarning, InputError, suggestion
from allocator.base.text import formulas_among, listed
from allocator.formats.csv import csv_table
from allocator.formats.files import error_context
from allocator.problem.columns import UNKNOWN, Column, Columns, IntArray, Mask, Numbers, regrouped
from allocator.problem.declarations import first_refused, validated
from allocator.problem.instance import DEFAULT_POOLS, Instance
from allocator.problem.plan import Plan, home_buffers
from allocator.problem.validation import MOST_TENSORS
from allocator.problem.workload import ALWAYS_LIVE, Gap, Tensor

T = TypeVar("T")

_REQUIRED = ("id", "lower", "upper", "size")
_COLUMNS = {
    **{name: name for name in (*_REQUIRED, "alignment", "hint", "gaps", "offset")},
    **{"buffer": "id", "buffer_id": "id", "start": "lower", "begin": "lower", "end": "upper"},
}
_BLANKS = {"alignment": 1, "hint": -1, "offset": 0}
"""The columns of numbers that may have blank cells, and what a plan writes in those."""
_GAP = re.compile(r"(-?\d{1,20})-(-?\d{1,20})(?:@(\d{1,20}):(\d{1,20}))?")


def _spelling(title: str) -> str:
    return "_".join(title.lower().replace("-", " ").split())


class Sheet:
    """A table of live ranges, whose columns are known by their meaning. Its rows are read only once."""

    def __init__(self, data: bytes | str) -> None:
        self.table = csv_table.Table(data, lambda title: _COLUMNS.get(_spelling(title)))
        self.titles = [_spelling(t) if _spelling(t) in _COLUMNS else t for t in self.table.header]
        self.index: dict[str, int] = {}
        place = f"line {self.table.header_line}"
        for index, title in enumerate(self.titles):
            if title in _COLUMNS and (first := self.index.setdefault(_COLUMNS[title], index)) != index:
                raise InputError(f"the columns {self.titles[first]!r} and {title!r} mean the same", place)
        if missing := [column for column in _REQUIRED if column not in self.index]:
            near = suggestion(missing[0], self.extras).replace("; did you mean", "; is it")
            if self.extras and not near:
                near = f"; these mean nothing here: {listed([*map(reprlib.repr, self.extras)])}"
            raise InputError(f"there is no column {missing[0]!r} (of {', '.join(_REQUIRED)}){near}", place)
        self.inclusive = int("end" in self.titles)
        for line, cells in enumerate(self.table.above, 1):
            if self._is_row(cells):  # As after `sort`. Taken for a title, it would get no memory.
                cause = (
                    f"this looks like a buffer, but lies above the header on {place}; put the header first"
                )
                raise InputError(cause, f"line {line}")

    def _is_row(self, cells: list[str]) -> bool:
        try:
            for column in ("lower", "upper", "size"):
                self.table.number(cells[self.index[column]])
        except (InputError, IndexError):
            return False
        return True

    @property
    def extras(self) -> list[str]:
        return [title.strip() for title in self.titles if title not in _COLUMNS and title.strip()]

    @cached_property
    def cells(self) -> list[Column]:
        """The table's columns, in its own order."""
        if self.table.lines > MOST_TENSORS:
            raise InputError(f"it has {self.table.lines:,} rows, and the limit is {MOST_TENSORS:,} buffers")
        numeric = {at: self.titles[at] for column, at in self.index.items() if column not in ("id", "gaps")}
        return self.table.columns(numeric, [at for column, at in self.index.items() if column in _BLANKS])

    @cached_property
    def tensors(self) -> Columns[Tensor]:
        names = self._texts("id", slice(None))
        try:
            tensors = self._tensors(slice(None))
        except InputError:
            row = first_refused(len(names), self._tensors)
            try:
                self._tensors(slice(row, row + 1))
            except InputError as error:
                raise error.within(self.table.line(row)) from None
            raise
        if tensors.repeated:
            row = tensors.repeated[0]
            first = self.table.line(names.index(names[row]))
            raise InputError(f"the id {names[row]!r} is already on {first}", self.table.line(row))
        return tensors

    def _tensors(self, rows: slice) -> Columns[Tensor]:
        names = self._texts("id", rows)
        alone = len(names) == 1
        if not all(map(str.strip, names)):
            raise InputError("its id is empty")
        lower, upper = (self._numbers(column, rows).values for column in ("lower", "upper"))
        live = Numbers.of(np.column_stack([lower, upper + self.inclusive]))
        columns: dict[str, Column] = {"name": names, "size": self._numbers("size", rows), "live": live}
        for column in self.index.keys() & _BLANKS:
            values, given = self._numbers(column, rows)
            if column == "hint":
                values, given = np.maximum(values, 0), given & (values >= 0)
            elif column == "alignment":
                given = given & (values != 1)
            columns[column] = Numbers(values, given)
        if "gaps" in self.index:
            columns["gaps"] = self._gaps(self._texts("gaps", rows))
        return _validated(Tensor, len(names), columns, alone)

    def _texts(self, column: str, rows: slice) -> list[str]:
        cells = self.cells[self.index[column]]
        assert isinstance(cells, list)
        return cells if rows == slice(None) else cells[rows]

    def _numbers(self, column: str, rows: slice) -> Numbers:
        cells = self.cells[self.index[column]]
        assert isinstance(cells, Numbers)
        return Numbers(cells.values[rows], cells.given[rows])

    def _gaps(self, cells: list[str]) -> list[tuple[Gap, ...] | None]:
        listed = {row: cells[row].split() for row in compress(count(), cells)}
        numbers: list[str] = []
        for text in chain.from_iterable(listed.values()):
            if not (match := _GAP.fullmatch(text)):
                raise InputError(f"a gap must look like 3-5 or 3-5@0:64, not {reprlib.repr(text)}")
            numbers += match.groups("-1")
        table = np.array(list(map(int, numbers)), dtype=object).reshape(-1, 4)
        table[:, 1] += self.inclusive
        columns = {
            "live": Numbers.of(table[:, :2]),
            "window": Numbers(np.maximum(table[:, 2:], 0), table[:, 2] >= 0),
        }
        every_gap = _validated(Gap, len(table), columns, len(cells) == 1)
        gaps = dict(zip(listed, regrouped(every_gap, map(len, listed.values())), strict=True))
        return list(map(gaps.get, range(len(cells))))


def _validated(kind: type[T], length: int, columns: Mapping[str, Column], alone: bool) -> Columns[T]:
    """Checks the objects of some rows. Those of a row that is read `alone` word their own errors."""
    if alone:
        unchecked = Columns(kind, length, columns)
        for values in zip(*map(unchecked.values, columns), strict=True):
            kind(**{field: value for field, value in zip(columns, values, strict=True) if value is not None})
    return validated(kind, length, columns)


def parse(data: Sheet | bytes | str, file: str = "") -> Instance:
    with error_context(file):
        sheet = data if isinstance(data, Sheet) else Sheet(data)
        instance = Instance(tensors=sheet.tensors)
    for doubt in _doubts(sheet):
        warnings.warn(f"{file}: {doubt}" if file else doubt, AllocatorWarning, stacklevel=2)
    return instance


def _doubts(sheet: Sheet) -> Iterator[str]:
    """Yields a warning for each thing in a table that is valid, but probably not what its author meant."""
    tensors = sheet.tensors
    sizes, (starts, ends) = tensors.array("size"), tensors.spans("live")
    if extras := sheet.extras[:20]:
        near = "".join(suggestion(_spelling(title), _COLUMNS) for title in extras)
        yield f"these columns are ignored: {', '.join(map(reprlib.repr, extras))}{near}"
    if never := list(map(repr, tensors.take((sizes > 0) & (starts == ends)).values("name"))):
        advice = "" if sheet.inclusive else "; if 'upper' is meant to be inclusive, name the column 'end'"
        yield f"these are never live, and so may share bytes with any other: {listed(never)}{advice}"
    last = tensors[-1] if len(tensors) > 2 else None
    if last and "total" in last.name.lower() and 2 * last.size == sizes.sum():
        yield f"the last row, {last.name!r}, looks like a sum of the others, but is placed as a buffer"


def parse_plan(data: bytes | str, file: str = "", pool: str = DEFAULT_POOLS[0].name) -> Plan:
    """Reads a plan. The rows name no pool and state no figures, so the plan has `pool` and no figures."""
    with error_context(file):
        tensors = Sheet(data).tensors
        if (unplaced := ~tensors.given("offset")).any():
            raise InputError(f"this is not a plan: {tensors[int(unplaced.argmax())].name!r} has no 'offset'")
    return Plan(
        status="feasible", buffers=home_buffers(tensors, [pool] * len(tensors), tensors.array("offset"))
    )


def check_expressible(instance: Instance, *, planned: bool) -> None:
    """Refuses an instance that would lose a constraint as CSV. A plan need only say where buffers lie."""
    lost, tensors = None, instance.columns
    if instance.ops is not None:
        lost = "a graph"
    elif len(instance.pools) > 1:
        lost = "several pools"
    elif (unscheduled := ~tensors.given("live") | tensors.having("kind", ALWAYS_LIVE)).any():
        lost = (
            f"a tensor without a live range of its own, such as {tensors[int(unscheduled.argmax())].name!r}"
        )
    elif not planned and any(tensors.values("conflicts")):
        lost = "'conflicts'"
    elif not planned and replace(instance.pools[0], name="scratch", meta=None) != DEFAULT_POOLS[0]:
        lost = "a pool's capacity, alignment or costs"
    if lost:
        raise InputError(f"a CSV file cannot hold {lost}; write .json instead")


def check_original(instance: Instance, original: Sheet) -> None:
    """Refuses a table whose rows are not those that the instance's plans are made for."""
    rows, tensors = original.tensors, instance.columns
    found = tensors.find(rows.values("name"))
    kept = found != UNKNOWN
    same = tensors.take(found[kept])
    kept[kept] = _keep_to(same, rows if kept.all() else rows.take(kept))
    missing = rows.find(tensors.values("name")) == UNKNOWN
    for wrong, named in ((~kept, rows), (missing, tensors)):
        if wrong.any():
            name = named[int(wrong.argmax())].name
            raise InputError(
                f"its buffer {name!r} is not the instance's; load it again, or leave out 'original'"
            )


def _keep_to(tensors: Columns[Tensor], rows: Columns[Tensor]) -> Mask:
    """Whether each tensor has its row's size and times, and an alignment and a pin that serve for it."""
    return np.asarray(
        (tensors.array("size") == rows.array("size"))
        & np.equal(tensors.spans("live"), rows.spans("live")).all(axis=0)
        & np.fromiter(map(eq, tensors.values("gaps"), rows.values("gaps")), bool)
        & (tensors.array("alignment", 1) % rows.array("alignment", 1) == 0)
        & (~rows.given("offset") | (rows.array("offset") == tensors.array("offset", -1)))
    )


def render(instance: Instance, plan: Plan | None = None, original: Sheet | None = None) -> str:
    """Writes an instance or its plan as CSV. A plan keeps all the columns of a checked `original`."""
    check_expressible(instance, planned=plan is not None)
    if plan is None:
        return _fresh_table(instance.columns, None)
    buffers, tensors = plan.columns, original.tensors if original else instance.columns
    offsets = buffers.array("offset")[buffers.find(tensors.values("name"))]
    return _same_table(original, offsets) if original else _fresh_table(tensors, offsets)


def warn_of_misreading(file: str, text: str, instance: Instance, *, planned: bool) -> None:
    """Warns of what other programs may stumble on in the `text` that `render` gave."""
    tensors, causes = instance.columns, []
    if formulas := list(map(reprlib.repr, formulas_among(tensors.values("name")))):
        causes.append(
            f"a spreadsheet would run these ids as formulas, so import them as text: {listed(formulas)}"
        )
    if quoted := re.search(r'"(?:[^"]|""){0,40}"?', text):
        causes.append(f"MiniMalloc cannot read quoted cells, such as {quoted[0]!r}")
    gapped = tensors.take(tensors.given("gaps") & (tensors.spans("live")[0] < 0))
    if early := [reprlib.repr(t.name) for t in gapped if any(gap.live[0] < 0 for gap in t.gaps)]:
        causes.append(f"MiniMalloc cannot read gaps at negative times, as in {listed(early)}")
    if not planned and 0 < tensors.given("offset").sum() < len(tensors):
        causes.append("MiniMalloc cannot read blank offsets, and only some of these buffers are pinned")
    for cause in causes:
        warnings.warn(f"{file}: {cause}", AllocatorWarning, stacklevel=2)


def _same_table(sheet: Sheet, offsets: IntArray) -> str:
    """Writes a sheet again with these offsets, and with its other numbers written plainly."""
    columns: list[Sequence[str] | IntArray] = [
        np.where(cells.given, cells.values, _BLANKS.get(title, 0)) if isinstance(cells, Numbers) else cells
        for title, cells in zip(sheet.titles, sheet.cells, strict=True)
    ]
    at = sheet.index.get("offset", len(columns))
    columns[at : at + 1] = [offsets]
    return csv_table.render([*sheet.titles[:at], "offset", *sheet.titles[at + 1 :]], columns)


def _fresh_table(tensors: Columns[Tensor], offsets: IntArray | None) -> str:
    """Writes tensors with only the columns that they need. Without `offsets`, that column has the pins."""
    required = tensors.values("name"), *tensors.spans("live"), tensors.array("size")
    columns: dict[str, Sequence[str] | IntArray] = dict(zip(_REQUIRED, required, strict=True))
    for field in ("alignment", "hint"):
        if tensors.given(field).any():
            columns[field] = tensors.array(field, _BLANKS[field])
    if tensors.given("gaps").any():
        columns["gaps"] = [" ".join(map(_gap_text, gaps)) for gaps in tensors.values("gaps")]
    if offsets is not None:
        columns["offset"] = offsets
    elif tensors.given("offset").any():
        columns["offset"] = ["" if pin is None else str(pin) for pin in tensors.values("offset")]
    return csv_table.render(list(columns), list(columns.values()))


def _gap_text(gap: Gap) -> str:
    return "{}-{}".format(*gap.live) + ("@{}:{}".format(*gap.window) if gap.window else "")
