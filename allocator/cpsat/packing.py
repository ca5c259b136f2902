"""One pool whose lifetimes are fixed: each buffer's offset, and the pool's size."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from ortools.sat.python import cp_model

from allocator.base.budget import Budget, Deadline
from allocator.cpsat.solver import OutOfTimeError, Sum, Term, TooLargeError, Values, minimise
from allocator.native.arrays import IntArray
from allocator.packing.layout import Layout
from allocator.packing.problem import UNPINNED, Packed, Packing
from allocator.packing.separations.lists import Separations

_MOST_PAIRS = 400_000
_LARGEST_AREA = 2**60
_SECONDS_PER_CONSTRAINT = 2e-5


def tick(deadline: Deadline, constraints: float = 1) -> None:
    """Reports some model building, and ends it if time is up."""
    deadline.spend(constraints * _SECONDS_PER_CONSTRAINT)
    if deadline.expired:
        raise OutOfTimeError


class PoolModel:
    """Addresses are counted in rows of `grain` bytes. `least` and `most` bound the size in bytes.

    `presences` has a literal for each buffer that might lie elsewhere, and `None` for the rest.
    """

    def __init__(
        self,
        model: cp_model.CpModel,
        packing: Packing,
        presences: Sequence[cp_model.IntVar | None],
        least: int,
        most: int,
    ) -> None:
        self._model, self._packing, self._presences = model, packing, presences
        self.grain = packing.grain
        self.most_rows = most // self.grain
        self.least_rows = -(-least // self.grain)
        self.rows = model.new_int_var(min(self.least_rows, self.most_rows), self.most_rows, "")
        if self.least_rows > self.most_rows:
            model.add_bool_or([])
        self._steps: list[tuple[int, int, cp_model.IntVar]] = []
        """Each buffer's lowest row is the first figure, plus the second times the variable."""
        self._lowest: list[cp_model.LinearExpr] = []

    def place(self, deadline: Deadline) -> None:
        """Gives each buffer an offset, clear of the others'."""
        for buffer in range(len(self._packing)):
            tick(deadline, 2)
            self._add_offset(buffer)
        layout = Layout(self._packing)
        pairs, pieces = layout.pieces.count_pairs(), layout.pieces
        area = (pieces.sections + 1) * (self.most_rows + 1) * (len(pieces) + 1)
        # `no_overlap_2d` is much the faster, but it has no exceptions and refuses areas beyond 64 bits.
        boxes = not self._packing.sharings and area < _LARGEST_AREA
        if len(self._packing.conflicts) + (0 if boxes else pairs) > _MOST_PAIRS:
            raise TooLargeError
        if boxes:
            self._keep_boxes_apart(layout, deadline)
        self._keep_pairs_apart(layout.conflicts if boxes else layout.separations, deadline)

    def offsets(self, values: Values) -> IntArray:
        return np.array([values.value(row) * self.grain for row in self._lowest], dtype=np.int64)

    def hint(self, offsets: IntArray) -> None:
        """-1 is no hint."""
        for (first, step, variable), offset in zip(self._steps, offsets.tolist(), strict=False):
            if offset >= 0:
                self._model.add_hint(variable, max(offset // self.grain - first, 0) // step)

    def _if_present(self, *buffers: int) -> list[cp_model.IntVar]:
        return [literal for buffer in buffers if (literal := self._presences[buffer]) is not None]

    def _add_offset(self, buffer: int) -> None:
        packing, grain = self._packing, self.grain
        alignment, pin = int(packing.alignments[buffer]), int(packing.pins[buffer])
        height = int(packing.sizes[buffer]) // grain
        first, step = -packing.base % alignment // grain, max(alignment // grain, 1)
        most = max(self.most_rows - height - first, 0) // step
        if pin != UNPINNED:
            first, most = pin // grain, 0
        variable = self._model.new_int_var(0, most, "")
        self._steps.append((first, step, variable))
        self._lowest.append(first + step * variable)
        self._model.add(self._lowest[buffer] + height <= self.rows).only_enforce_if(self._if_present(buffer))

    def _keep_pairs_apart(self, separations: Separations, deadline: Deadline) -> None:
        model, grain = self._model, self.grain
        for buffer, lowest in enumerate(self._lowest):
            for entry in range(separations.first[buffer], separations.first[buffer + 1]):
                if (other := separations.other[entry]) < buffer:
                    tick(deadline, 2)
                    above, both = model.new_bool_var(""), self._if_present(buffer, other)
                    rise, low, high = (
                        lowest - self._lowest[other],
                        separations.low[entry],
                        separations.high[entry],
                    )
                    model.add(rise >= -(-high // grain)).only_enforce_if([above, *both])
                    model.add(rise <= (low - 1) // grain).only_enforce_if([~above, *both])

    def _keep_boxes_apart(self, layout: Layout, deadline: Deadline) -> None:
        """No piece is empty, which matters: an empty box inside another counts as an overlap."""
        model, pieces, times, addresses = self._model, layout.pieces, [], []
        rows = [
            pieces.owners,
            pieces.starts,
            pieces.ends,
            pieces.lows // self.grain,
            pieces.highs // self.grain,
        ]
        for owner, start, end, low, high in np.column_stack(rows).tolist():
            tick(deadline, 2)
            present = next(iter(self._if_present(owner)), True)
            times.append(model.new_optional_fixed_size_interval_var(start, end - start, present, ""))
            bottom = self._lowest[owner] + low
            addresses.append(model.new_optional_fixed_size_interval_var(bottom, high - low, present, ""))
        model.add_no_overlap_2d(times, addresses)


def improve(
    packing: Packing,
    budget: Budget,
    start: Packed,
    *,
    good_enough: int = 0,
    on_better: Callable[[Packed], None] | None = None,
) -> Packed:
    """Lowers the size and raises the bound, until they meet or the size is `good_enough`."""
    most = start.size if packing.capacity is None else min(start.size, packing.capacity)
    if start.offsets is None or start.size <= max(start.bound, good_enough) or start.bound > most:
        return start
    best, model = start, cp_model.CpModel()
    # Sizes below what is good enough all count as equal, so bounds down there prove nothing.
    enough = min(good_enough, most) // packing.grain * packing.grain
    pool = PoolModel(model, packing, [None] * len(packing), max(start.bound, enough), most)

    def keep(packed: Packed) -> None:
        nonlocal best
        if packed.size < best.size or packed.bound > best.bound:
            best = packed
            if on_better:
                on_better(best)

    def on_solution(values: Values) -> None:
        offsets = pool.offsets(values)
        keep(Packed(offsets, packing.size(offsets), best.bound))

    with suppress(OutOfTimeError, TooLargeError):
        pool.place(budget.deadline)
        pool.hint(start.offsets)
        outcome = minimise(model, Sum([Term(pool.grain, pool.rows, pool.most_rows)]), budget, on_solution)
        if outcome.infeasible:
            keep(Packed(best.offsets, best.size, most + 1))
        elif outcome.bound > enough:
            keep(Packed(best.offsets, best.size, int(outcome.bound)))
    return best
