"""One pool of the graph model: its load over time, and its buffers as rectangles of time and address."""

from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from math import lcm

from ortools.sat.python.cp_model import IntVar

from allocator.cpsat.addresses import Addresses, Block, Grid
from allocator.cpsat.graph.buffers import Buffers
from allocator.cpsat.graph.optional import OptionalBuffer
from allocator.cpsat.graph.sharings import Share
from allocator.cpsat.graph.timeline import Span, Timeline
from allocator.cpsat.graph.views import OptionalSegment, segments
from allocator.cpsat.model import HintedModel, Values
from allocator.problem.hardware import Pool


class PoolMemory:
    """One pool's constraints. Until `place` they limit only its load, which gives a lower bound."""

    def __init__(
        self, model: HintedModel, number: int, pool: Pool, buffers: Buffers, timeline: Timeline
    ) -> None:
        self._model, self._copies, self._timeline = model, buffers.copies, timeline
        self._alignments = {
            b: lcm(pool.alignment, b.value.alignment) for b in buffers.all if b.pool == number and b.size
        }
        self._shares = [share for share in buffers.shares if share.input.pool == number]
        self._overwrites = [share for share in self._shares if share.sharing.overwrites]
        views = [share for share in self._shares if not share.sharing.overwrites]
        sizes = [b.size for b in self._alignments]
        leads = [each.sharing.distance for each in self._overwrites]
        pins = [b.value.pin for b in self._alignments if b.value.pin is not None]
        cut = segments(model, timeline, self._alignments, views)
        self._segments = {
            b: cut.get(b) or [OptionalSegment(0, b.size, b.present, b.end)] for b in self._alignments
        }
        starts = {each.low for own in cut.values() for each in own}
        starts |= {abs(each.sharing.distance) for each in views}
        grid = Grid.of(pool.base, set(self._alignments.values()), sizes + leads, pins, starts)
        most = max(pins, default=0) + sum(
            b.size + alignment + grid.row for b, alignment in self._alignments.items()
        )
        self.addresses = Addresses(
            model, pool.base, grid, sizes, 0, most if pool.capacity is None else min(most, pool.capacity)
        )
        self._times = {
            each: timeline.interval(Span(b.start, each.until), each.own)
            for b, own in self._segments.items()
            for each in own
        }
        for overwrite in self._overwrites:  # No view of an input outlives it if it is overwritten.
            for each in cut.get(overwrite.input, ()):
                model.add(each.until <= overwrite.input.end).only_enforce_if(overwrite.chosen)
        self._blocks: dict[OptionalBuffer, Block] = {}
        self._demands: list[tuple[Span, IntVar, int]] = []
        if sizes and self.addresses.areas_fit(timeline.horizon, len(self._times) + len(leads)):
            self._limit_load()

    def _limit_load(self) -> None:
        grid, times = self.addresses.grid, list(self._times.values())
        self._demands = [
            (Span(b.start, each.until), each.own, grid.rows(each.high - each.low))
            for b, own in self._segments.items()
            for each in own
        ]
        for each in self._overwrites:
            rest = grid.rows(each.sharing.distance) + grid.rows(each.input.size) - grid.rows(each.output.size)
            if rest > 0:
                self._demands.append((self._timeline.span(each.task), each.chosen, rest))
                times.append(self._timeline.interval(self._timeline.span(each.task), each.chosen))
        load = self._model.integer(
            0, grid.rows(self.addresses.most), "load", lambda values: self.fullest(values)[0]
        )
        self._model.add_cumulative(times, [rows for _, _, rows in self._demands], load)
        # The topmost buffer need not fill its last row.
        self._model.add(
            self.addresses.size >= load * grid.row - max(-b.size % grid.row for b in self._segments)
        )

    def fullest(self, values: Values) -> tuple[int, int]:
        """The largest load, in rows, and the last time at which it begins."""
        changes = Counter({0: 0})
        for span, present, rows in self._demands:
            if values[present]:
                changes[values[span.start]] += rows
                changes[values[span.end]] -= rows
        times = sorted(changes)
        return max(zip(accumulate(map(changes.__getitem__, times)), times, strict=True))

    def place(self) -> None:
        """Gives each buffer an address that no other has at the same time."""
        for buffer, alignment in self._alignments.items():
            self._blocks[buffer] = self.addresses.add_block(
                buffer.value.name, buffer.size, alignment, [buffer.present]
            )
            for each in self._segments[buffer]:
                self.addresses.occupy(
                    self._times[each], self._blocks[buffer]._replace(when=[each.own]), each.low, each.high
                )
        for share in self._shares:
            self._keep_distance(share)
        for overwrite in self._overwrites:
            self._add_overwrite(overwrite)
        self._pin_homes()
        self.addresses.forbid_overlaps(self._timeline.horizon)

    def _keep_distance(self, share: Share) -> None:
        rise = self._blocks[share.input].row - self._blocks[share.output].row
        rows = self.addresses.grid.rows(share.sharing.distance)
        self._model.add(rise == rows if share.sharing.exact else rise >= rows).only_enforce_if(share.chosen)

    def _add_overwrite(self, overwrite: Share) -> None:
        """Adds a rectangle for what sticks out of an overwritten input, above the output's own."""
        model, chosen, rows = self._model, overwrite.chosen, self.addresses.grid.rows
        output, input_ = self._blocks[overwrite.output], self._blocks[overwrite.input]
        low, high = output.row + rows(output.size), input_.row + rows(input_.size)
        sticks_out = model.boolean(rule=lambda values: values[chosen] and values[high - low] > 0)
        model.add_implication(sticks_out, chosen)
        model.add(high <= low).only_enforce_if([chosen, ~sticks_out])
        height = model.integer(1, rows(input_.size), rule=lambda v: v[high - low] if v[sticks_out] else 1)
        time = self._timeline.interval(self._timeline.span(overwrite.task), sticks_out)
        self.addresses.add_rectangle(
            time, model.new_optional_interval_var(low, height, high, sticks_out, ""), [sticks_out]
        )

    def _pin_homes(self) -> None:
        """Puts each home at its pin, and at the same offset again if the tensor leaves and comes back."""
        for value, copies in self._copies.items():
            pin, is_output = value.pin, value.kind == "output"
            for buffer, chosen in (copies.finals if is_output else copies.origins).items():
                if pin is not None and buffer in self._blocks:
                    self.addresses.pin(self._blocks[buffer], pin, [chosen])
            for buffer, chosen in copies.finals.items():
                if not is_output and buffer in self._blocks:
                    home = self._blocks[copies.in_pool[buffer.pool][0]]
                    self._model.add(self._blocks[buffer].row == home.row).only_enforce_if(chosen)

    def hint(self, offsets: Mapping[OptionalBuffer, int], values: Values) -> None:
        for buffer in self._blocks.keys() & offsets.keys():
            self.addresses.hint(self._blocks[buffer], offsets[buffer], values)

    def offsets(self, values: Values) -> dict[OptionalBuffer, int]:
        return {buffer: self.addresses.offset(block, values) for buffer, block in self._blocks.items()}
