"""The address model of one pool, for graphs and live ranges alike: offsets, alignment and no overlap."""

from collections.abc import Collection, Sequence
from fractions import Fraction
from itertools import combinations
from math import gcd
from typing import NamedTuple

from ortools.sat.python.cp_model import IntervalVar, IntVar, LinearExpr

from allocator.base.rounding import rounded_up
from allocator.cpsat import NotBuiltError
from allocator.cpsat.model import LARGEST, Expression, HintedModel, Term, Values

_MOST_RECTANGLES_BY_PAIRS = 150


class Grid(NamedTuple):
    """The offsets `first + row * i`. Some smallest plan has only those, so addresses count rows."""

    first: int
    row: int

    @staticmethod
    def of(
        base: int,
        alignments: Collection[int],
        lengths: Collection[int],
        pins: Collection[int],
        starts: Collection[int] = (),
    ) -> "Grid":
        """The coarsest grid for `lengths` (sizes, leads and ends of windows) and `starts` of windows."""
        step = gcd(*alignments, *starts) or 1
        first = -base % step
        row = gcd(*(rounded_up(length, step) for length in lengths), *starts, *(pin - first for pin in pins))
        row = row if row and not row % step else step
        while awkward := [a for a in alignments if (row % a and a % row) or (base + first) % gcd(a, row)]:
            row = gcd(row, awkward[0], base + first)
        return Grid(first, row)

    def rows(self, size: int) -> int:
        return -(-size // self.row)


class Block(NamedTuple):
    """A buffer's place. `when` is the literal that says it is there, or nothing if it always is."""

    row: IntVar
    size: int
    when: Sequence[IntVar]


class Addresses:
    """One pool's addresses. `least` and `most` bound its size, and it may hold buffers of `sizes`."""

    def __init__(
        self, model: HintedModel, base: int, grid: Grid, sizes: Collection[int], least: int, most: int
    ) -> None:
        self._model, self._base, self.grid, self._least, self.most = model, base, grid, least, most
        self._rectangles: list[tuple[IntervalVar, IntervalVar, Sequence[IntVar]]] = []
        self._unit = unit = gcd(*grid, *sizes)
        self._height = grid.rows(most + sum(sizes)) + 1
        self._units = model.integer(0, most // unit, "size")
        self.size = unit * self._units
        model.add(self.size >= least)

    def term(self, weight: Fraction) -> Term:
        """What the pool's size adds to an objective."""
        return Term(weight * self._unit, self._units, self.most // self._unit)

    def hint_size(self, size: int, values: Values) -> None:
        """Hints the pool's size, in whole units, as it is once offsets are rounded down to the grid."""
        values[self._units] = max(size // self._unit, -(-self._least // self._unit))

    def areas_fit(self, horizon: int, rectangles: int) -> bool:
        """Whether `no_overlap_2d` and `cumulative` can be used, since they refuse areas beyond 64 bits."""
        return (horizon + 2) * self._height * (rectangles + 1) < LARGEST

    def add_block(self, name: str, size: int, alignment: int, when: Sequence[IntVar]) -> Block:
        model = self._model
        first, row = self.grid
        lowest = (-self._base % alignment - first) // row
        highest = max(lowest, (self.most - size - first) // row)
        block = Block(model.integer(lowest, highest, f"row of {name}"), size, when)
        model.add(self._offset(block) + size <= self.size).only_enforce_if(when)
        for present in when:
            model.add(block.row == lowest).only_enforce_if(~present)
        if alignment > row:
            step = alignment // row
            steps = model.integer(
                0, self.most // alignment, rule=lambda values: values[block.row - lowest] // step
            )
            model.add(block.row == lowest + step * steps)
        return block

    def _offset(self, block: Block) -> Expression:
        return self.grid.first + self.grid.row * block.row

    def offset(self, block: Block, values: Values) -> int:
        return self.grid.first + self.grid.row * values[block.row]

    def hint(self, block: Block, offset: int, values: Values) -> None:
        """Hints a block's offset, rounded down to the grid, which keeps a plan valid."""
        values[block.row] = (offset - self.grid.first) // self.grid.row

    def pin(self, block: Block, offset: int, when: Sequence[IntVar] = ()) -> None:
        self._model.add(self._offset(block) == offset).only_enforce_if(when)

    def keep_apart(self, block: Block, other: Block, low: int, high: int) -> None:
        """Keeps the block's offset, less the other's, out of `[low, high)`."""
        rise, when = block.row - other.row, [*block.when, *other.when]
        self._model.add_any([rise - self.grid.rows(high), (low - 1) // self.grid.row - rise], when)

    def occupy(self, time: IntervalVar, block: Block, low: int, high: int) -> None:
        """Makes a block hold its bytes `[low, high)` at a time. An empty range would count as an overlap."""
        first = low // self.grid.row
        present = block.when[0] if block.when else True
        rows = self._model.new_optional_fixed_size_interval_var(
            block.row + first, self.grid.rows(high) - first, present, ""
        )
        self.add_rectangle(time, rows, block.when)

    def add_rectangle(self, time: IntervalVar, rows: IntervalVar, when: Sequence[IntVar]) -> None:
        self._rectangles.append((time, rows, when))

    def forbid_overlaps(self, horizon: int) -> None:
        rectangles = self._rectangles
        if self.areas_fit(horizon, len(rectangles)):
            self._model.add_no_overlap_2d([each[0] for each in rectangles], [each[1] for each in rectangles])
            return
        if len(rectangles) > _MOST_RECTANGLES_BY_PAIRS:
            raise NotBuiltError
        for one, other in combinations(rectangles, 2):
            sides = [(one[0], other[0]), (other[0], one[0]), (one[1], other[1]), (other[1], one[1])]
            self._model.add_any(
                [LinearExpr.sum([b.start_expr()]) - LinearExpr.sum([a.end_expr()]) for a, b in sides],
                [*one[2], *other[2]],
            )
