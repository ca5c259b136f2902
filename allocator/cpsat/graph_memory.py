"""One pool of the graph model: its load over time, and each buffer's address."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import gcd, lcm
from typing import cast

from ortools.sat.python import cp_model

from allocator.cpsat.graph_buffers import Box, Buffers, Overwrite
from allocator.cpsat.graph_timeline import Timeline
from allocator.cpsat.solver import TooLargeError, Values
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance

_LARGEST_AREA = 2**60


@dataclass(frozen=True)
class _Rectangle:
    present: cp_model.IntVar
    time: cp_model.IntervalVar
    addresses: cp_model.IntervalVar


class Memory:
    """Addresses are counted in rows: the largest step that a tight plan's offsets all share."""

    def __init__(
        self, model: cp_model.CpModel, instance: Instance, pool: Pool, buffers: Buffers, timeline: Timeline
    ) -> None:
        self._model, self._instance, self._pool = model, instance, pool
        self._buffers, self._timeline = buffers, timeline
        self._boxes = [box for box in buffers.boxes if box.pool == pool.name and box.size]
        self._overwrites = [
            overwrite for overwrite in buffers.overwrites if overwrite.input.pool == pool.name
        ]
        alignments = {self._alignment(box) for box in self._boxes}
        pins = [box.tensor.offset for box in self._boxes if box.tensor.offset is not None]
        self._row = gcd(*alignments) or 1
        self._first = -pool.base % self._row
        if len(alignments) == 1 and not pins:
            leads = [overwrite.lead or 0 for overwrite in self._overwrites]
            self._row *= gcd(*map(self._rows, [*(box.size for box in self._boxes), *leads]))
        self.most = max(pins, default=0) + sum(
            box.size + self._alignment(box) + self._row for box in self._boxes
        )
        if pool.capacity is not None:
            self.most = min(self.most, pool.capacity)
        if self.most > _LARGEST_AREA:
            raise TooLargeError
        self.size = model.new_int_var(0, self.most, f"size of {pool.name}")
        self._times = {box: self._time(box.start, box.end, box.present) for box in self._boxes}
        self._lowest_rows: dict[Box, cp_model.IntVar] = {}
        area = (timeline.horizon + 2) * self._rows(self.most + sum(box.size for box in self._boxes))
        self._areas_fit = area * (len(self._boxes) + len(self._overwrites)) < _LARGEST_AREA

    def _alignment(self, box: Box) -> int:
        return lcm(self._pool.alignment, box.tensor.alignment)

    def _rows(self, size: int) -> int:
        return -(-size // self._row)

    def _time(
        self, start: cp_model.LinearExprT, end: cp_model.LinearExprT, present: cp_model.IntVar
    ) -> cp_model.IntervalVar:
        length = self._model.new_int_var(1, self._timeline.horizon + 2, "")
        return self._model.new_optional_interval_var(start, length, end, present, "")

    def limit_load(self) -> None:
        """What is live at one time must fit. Without addresses, this alone gives a lower bound."""
        if not self._boxes or not self._areas_fit:
            return
        model = self._model
        times, rows = list(self._times.values()), [self._rows(box.size) for box in self._boxes]
        for overwrite in self._overwrites:
            reach = self._rows(overwrite.lead or 0) + self._rows(overwrite.input.size)
            if reach > self._rows(overwrite.output.size):
                times.append(self._time(overwrite.during.start, overwrite.during.end, overwrite.chosen))
                rows.append(reach - self._rows(overwrite.output.size))
        load = model.new_int_var(0, self._rows(self.most), "")
        model.add_cumulative(times, rows, load)
        # The topmost buffer need not fill its last row.
        model.add(self.size >= load * self._row - max(-box.size % self._row for box in self._boxes))

    def place(self) -> None:
        """Gives each buffer an address that no other has at the same time."""
        model, rectangles = self._model, []
        for box in self._boxes:
            row = self._lowest_rows[box] = model.new_int_var(0, self._rows(self.most), "")
            model.add(self._offset(box) + box.size <= self.size).only_enforce_if(box.present)
            model.add(row == 0).only_enforce_if(~box.present)
            self._align(box)
            addresses = model.new_optional_fixed_size_interval_var(row, self._rows(box.size), box.present, "")
            rectangles.append(_Rectangle(box.present, self._times[box], addresses))
        rectangles += map(self._overwritten_rest, self._overwrites)
        self._pin_homes()
        if self._areas_fit:
            model.add_no_overlap_2d([r.time for r in rectangles], [r.addresses for r in rectangles])
        else:
            self._separate_pairs(rectangles)

    def _offset(self, box: Box) -> cp_model.LinearExprT:
        return self._first + self._row * self._lowest_rows[box]

    def offset(self, box: Box, values: Values) -> int:
        return values.value(self._offset(box))

    def _align(self, box: Box) -> None:
        alignment = self._alignment(box)
        if self._row % alignment:
            multiple = self._model.new_int_var(0, self.most // alignment + 1, "")
            address = self._pool.base % alignment + self._offset(box)
            self._model.add(address == multiple * alignment).only_enforce_if(box.present)

    def _overwritten_rest(self, overwrite: Overwrite) -> _Rectangle:
        """While the op runs, the output's own box covers the input, but for what sticks out above."""
        model, chosen = self._model, overwrite.chosen
        output, input_ = self._lowest_rows[overwrite.output], self._lowest_rows[overwrite.input]
        if overwrite.lead is None:
            model.add(output == input_).only_enforce_if(chosen)
        else:
            model.add(output + self._rows(overwrite.lead) <= input_).only_enforce_if(chosen)
        low, high = output + self._rows(overwrite.output.size), input_ + self._rows(overwrite.input.size)
        sticks_out = model.new_bool_var("")
        model.add_implication(sticks_out, chosen)
        model.add(high <= low).only_enforce_if([chosen, ~sticks_out])
        height = model.new_int_var(1, self._rows(overwrite.input.size), "")
        time = self._time(overwrite.during.start, overwrite.during.end, sticks_out)
        return _Rectangle(
            sticks_out, time, model.new_optional_interval_var(low, height, high, sticks_out, "")
        )

    def _pin_homes(self) -> None:
        """A home lies at its pin, and at the same offset again if the tensor leaves and comes back."""
        for name, holdings in self._buffers.holdings.items():
            pin, is_output = self._instance.tensor_named[name].offset, self._instance.kinds[name] == "output"
            for box, chosen in (holdings.finals if is_output else holdings.origins).items():
                if pin is not None and box in self._lowest_rows:
                    self._model.add(self._offset(box) == pin).only_enforce_if(chosen)
            for box, chosen in holdings.finals.items():
                if not is_output and box in self._lowest_rows:
                    home = holdings.boxes[box.pool][0]
                    self._model.add(self._lowest_rows[box] == self._lowest_rows[home]).only_enforce_if(chosen)

    def _separate_pairs(self, rectangles: Sequence[_Rectangle]) -> None:
        """The same as `no_overlap_2d`, which refuses areas beyond 64 bits."""
        if len(rectangles) > 150:
            raise TooLargeError
        for one, other in combinations(rectangles, 2):
            ways = [self._model.new_bool_var("") for _ in range(4)]
            self._model.add_bool_or(ways).only_enforce_if([one.present, other.present])
            pairs = [(one.time, other.time), (one.addresses, other.addresses)]
            for way, (first, second) in zip(ways, [*pairs, *(pair[::-1] for pair in pairs)], strict=True):
                end, start = (
                    cast("cp_model.LinearExpr", at) for at in (first.end_expr(), second.start_expr())
                )
                self._model.add(end <= start).only_enforce_if(way)
