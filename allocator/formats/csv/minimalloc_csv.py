"""MiniMalloc's CSV: live ranges in one pool, and plans as the same rows with their offsets."""

import re
import reprlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from allocator.base.errors import AllocatorWarning, InputError, suggestion
from allocator.base.text import is_formula, listed
from allocator.formats.csv import csv_table
from allocator.formats.files import error_context
from allocator.problem.instance import DEFAULT_POOLS, Instance
from allocator.problem.plan import Buffer, Plan
from allocator.problem.validation import MOST_TENSORS
from allocator.problem.workload import Gap, Tensor

_REQUIRED = ("id", "lower", "upper", "size")
_COLUMNS = {
    **{name: name for name in (*_REQUIRED, "alignment", "hint", "gaps", "offset")},
    **{"buffer": "id", "buffer_id": "id", "start": "lower", "begin": "lower", "end": "upper"},
}
_GAP = re.compile(r"(-?\d{1,20})-(-?\d{1,20})(?:@(\d{1,20}):(\d{1,20}))?")


def _spelling(title: str) -> str:
    return "_".join(title.lower().replace("-", " ").split())


class _Sheet:
    """A table whose columns are known by their meaning."""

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
                self.number(cells, column)
        except (InputError, IndexError):
            return False
        return True

    @property
    def extras(self) -> list[str]:
        return [title.strip() for title in self.titles if title not in _COLUMNS and title.strip()]

    def tensors(self) -> list[Tensor]:
        if self.table.lines > MOST_TENSORS:
            raise InputError(f"it has {self.table.lines:,} rows, and the limit is {MOST_TENSORS:,} buffers")
        tensors, lines = [], dict[str, int]()
        for line, cells in self.table.rows():
            try:
                tensor = self._tensor(cells)
            except InputError as error:
                raise error.within(f"line {line}") from None
            if (first := lines.setdefault(tensor.name, line)) != line:
                raise InputError(f"the id {tensor.name!r} is already on line {first}", f"line {line}")
            tensors.append(tensor)
        return tensors

    def _tensor(self, cells: list[str]) -> Tensor:
        name, size = cells[self.index["id"]], self.number(cells, "size")
        if not name.strip():
            raise InputError("its id is empty")
        live = self.number(cells, "lower"), self.number(cells, "upper") + self.inclusive
        if len(self.index) == len(_REQUIRED):
            return Tensor(name, size, live=live)
        alignment, offset, hint = (self._optional(cells, key) for key in ("alignment", "offset", "hint"))
        gaps = cells[self.index["gaps"]].split() if "gaps" in self.index else ()
        return Tensor(
            name,
            size,
            live=live,
            alignment=1 if alignment is None else alignment,
            offset=offset,
            hint=None if hint is None or hint < 0 else hint,
            gaps=tuple(map(self._gap, gaps)),
        )

    def number(self, cells: list[str], column: str) -> int:
        try:
            return self.table.number(cells[self.index[column]])
        except InputError as error:
            raise InputError(f"{self.titles[self.index[column]]!r} {error.cause}") from None

    def _optional(self, cells: list[str], column: str) -> int | None:
        given = column in self.index and cells[self.index[column]].strip()
        return self.number(cells, column) if given else None

    def _gap(self, text: str) -> Gap:
        if not (match := _GAP.fullmatch(text)):
            raise InputError(f"a gap must look like 3-5 or 3-5@0:64, not {reprlib.repr(text)}")
        window = (int(match[3]), int(match[4])) if match[3] else None
        return Gap((int(match[1]), int(match[2]) + self.inclusive), window)


def parse(data: bytes | str, file: str = "") -> Instance:
    with error_context(file):
        sheet = _Sheet(data)
        instance = Instance(tensors=sheet.tensors())
    for doubt in _doubts(sheet, instance.tensors):
        warnings.warn(f"{file}: {doubt}" if file else doubt, AllocatorWarning, stacklevel=2)
    return instance


def _doubts(sheet: _Sheet, tensors: Sequence[Tensor]) -> Iterator[str]:
    if extras := sheet.extras[:20]:
        near = "".join(suggestion(_spelling(title), _COLUMNS) for title in extras)
        yield f"these columns are ignored: {', '.join(map(reprlib.repr, extras))}{near}"
    if never := [repr(t.name) for t in tensors if t.size and t.live and t.live[0] == t.live[1]]:
        advice = "" if sheet.inclusive else "; if 'upper' is meant to be inclusive, name the column 'end'"
        yield f"these are never live, and so may share bytes with any other: {listed(never)}{advice}"
    last = tensors[-1] if len(tensors) > 2 else None
    if last and "total" in last.name.lower() and 2 * last.size == sum(tensor.size for tensor in tensors):
        yield f"the last row, {last.name!r}, looks like a sum of the others, but is placed as a buffer"


def parse_plan(data: bytes | str, file: str = "", pool: str = DEFAULT_POOLS[0].name) -> Plan:
    """The rows name no pool and state no figures, so the plan has `pool` and none."""
    with error_context(file):
        buffers = []
        for tensor in _Sheet(data).tensors():
            if tensor.offset is None:
                raise InputError(f"this is not a plan: {tensor.name!r} has no 'offset'")
            buffers.append(Buffer(tensor.name, tensor.name, pool, tensor.offset, tensor.size, tensor.live))
    return Plan(status="feasible", buffers=tuple(buffers))


def check_expressible(instance: Instance, *, planned: bool) -> None:
    """A plan's rows need only say where each buffer lies. An instance's must lose no constraint."""
    lost = None
    if instance.ops is not None:
        lost = "a graph"
    elif len(instance.pools) > 1:
        lost = "several pools"
    elif tensor := next((t for t in instance.tensors if not t.live or t.kind in ("constant", "state")), None):
        lost = f"a tensor without a live range of its own, such as {tensor.name!r}"
    elif not planned and any(tensor.conflicts for tensor in instance.tensors):
        lost = "'conflicts'"
    elif not planned and replace(instance.pools[0], name="scratch", meta=None) != DEFAULT_POOLS[0]:
        lost = "a pool's capacity, alignment or costs"
    if lost:
        raise InputError(f"a CSV file cannot hold {lost}; write .json instead")


def check_original(instance: Instance, original: bytes) -> None:
    """A plan is written into the original's rows, so they must be those that it was made for."""
    rows = {tensor.name: tensor for tensor in _Sheet(original).tensors()}
    for name in {**rows, **instance.tensor_named}:
        row, tensor = rows.get(name), instance.tensor_named.get(name)
        if not (row and tensor and _keeps_to(tensor, row)):
            raise InputError(
                f"its buffer {name!r} is not the instance's; load it again, or leave out 'original'"
            )


def _keeps_to(tensor: Tensor, row: Tensor) -> bool:
    same = (tensor.size, tensor.live, tensor.gaps) == (row.size, row.live, row.gaps)
    return same and tensor.alignment % row.alignment == 0 and row.offset in (None, tensor.offset)


def render(instance: Instance, plan: Plan | None = None, original: bytes | None = None) -> str:
    """A plan keeps all the columns of its `original`, which must pass `check_original`."""
    check_expressible(instance, planned=plan is not None)
    if plan is None:
        offsets = {tensor.name: tensor.offset for tensor in instance.tensors if tensor.offset is not None}
        return csv_table.render(_fresh_rows(instance, offsets))
    offsets = {buffer.name: buffer.offset for buffer in plan.buffers}
    if original is None:
        return csv_table.render(_fresh_rows(instance, offsets, planned=True))
    return csv_table.render(_same_rows(_Sheet(original), offsets))


def warn_of_misreading(file: str, text: str, instance: Instance, *, planned: bool) -> None:
    """`text` is what `render` gave. It reads back exactly here, but other programs may stumble on it."""
    tensors, causes = instance.tensors, []
    if formulas := [reprlib.repr(tensor.name) for tensor in tensors if is_formula(tensor.name)]:
        causes.append(
            f"a spreadsheet would run these ids as formulas, so import them as text: {listed(formulas)}"
        )
    if quoted := re.search(r'"(?:[^"]|""){0,40}"?', text):
        causes.append(f"MiniMalloc cannot read quoted cells, such as {quoted[0]!r}")
    if early := [reprlib.repr(t.name) for t in tensors if any(gap.live[0] < 0 for gap in t.gaps)]:
        causes.append(f"MiniMalloc cannot read gaps at negative times, as in {listed(early)}")
    if not planned and len({tensor.offset is None for tensor in tensors}) > 1:
        causes.append("MiniMalloc cannot read blank offsets, and only some of these buffers are pinned")
    for cause in causes:
        warnings.warn(f"{file}: {cause}", AllocatorWarning, stacklevel=2)


def _same_rows(sheet: _Sheet, offsets: Mapping[str, int]) -> Iterator[list[str]]:
    name, offset = sheet.index["id"], sheet.index.get("offset", len(sheet.titles))
    blanks = {"lower": "", "upper": "", "size": "", "alignment": "1", "hint": "-1"}
    numbers = [(sheet.index[column], blank) for column, blank in blanks.items() if column in sheet.index]
    yield [*sheet.titles[:offset], "offset", *sheet.titles[offset + 1 :]]
    for _, cells in sheet.table.rows():
        for index, blank in numbers:
            cells[index] = str(sheet.table.number(cells[index])) if cells[index].strip() else blank
        cells[offset : offset + 1] = [str(offsets[cells[name]])]
        yield cells


def _fresh_rows(
    instance: Instance, offsets: Mapping[str, int], *, planned: bool = False
) -> Iterator[list[object]]:
    tensors = instance.tensors
    used = {
        "alignment": any(tensor.alignment != 1 for tensor in tensors),
        "hint": any(tensor.hint is not None for tensor in tensors),
        "gaps": any(tensor.gaps for tensor in tensors),
        "offset": planned or bool(offsets),
    }
    columns = [column for column in used if used[column]]
    yield [*_REQUIRED, *columns]
    for tensor in tensors:
        cells = {
            "alignment": tensor.alignment,
            "hint": -1 if tensor.hint is None else tensor.hint,
            "gaps": " ".join(map(_gap_text, tensor.gaps)),
            "offset": offsets.get(tensor.name, ""),
        }
        yield [tensor.name, *(tensor.live or ()), tensor.size, *(cells[column] for column in columns)]


def _gap_text(gap: Gap) -> str:
    return "{}-{}".format(*gap.live) + ("@{}:{}".format(*gap.window) if gap.window else "")
