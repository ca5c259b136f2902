"""One pool whose lifetimes are fixed: each buffer's offset, and the pool's size."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np
from ortools.sat.python.cp_model import IntVar

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.cpsat import NotBuiltError
from allocator.cpsat.addresses import Addresses, Block, Grid
from allocator.cpsat.model import HintedModel, Sum, Values
from allocator.cpsat.neighbourhoods import NEIGHBOURHOOD_METHOD, NeighbourhoodSize
from allocator.cpsat.solver import METHOD, Search
from allocator.native.arrays import IntArray
from allocator.packing.best import BestPacking
from allocator.packing.layout import Layout
from allocator.packing.problem import UNPINNED, InPlacePair, Packing

_MOST_BUFFERS = 400
"""The most buffers in a whole model. Larger pools get neighbourhoods of it."""
_MOST_PAIRS = 400_000
_FIRST_NEIGHBOURHOOD = 12


class PackingModel:
    """One pool's model. `presences` has a literal for each buffer that may lie elsewhere, or `None`."""

    def __init__(
        self, model: HintedModel, layout: Layout, presences: Sequence[IntVar | None], least: int, most: int
    ) -> None:
        self._model, self.layout, self._presences = model, layout, presences
        packing = layout.packing
        pieces, sizes = self.layout.pieces, packing.sizes.tolist()
        lengths = [*sizes, *pieces.highs.tolist(), *(pair.lead or 0 for pair in packing.sharings)]
        pins = packing.pins[self.layout.pinned].tolist()
        grid = Grid.of(
            packing.base, set(packing.alignments.tolist()), lengths, pins, set(pieces.lows.tolist())
        )
        self.addresses = Addresses(model, packing.base, grid, sizes, least, most)
        self._blocks: list[Block] = []

    def place(self) -> None:
        """Gives each buffer an offset, clear of the others'."""
        model, layout, addresses, blocks = self._model, self.layout, self.addresses, self._blocks
        packing, pieces = layout.packing, layout.pieces
        # `no_overlap_2d` is much the faster, but it knows no exceptions.
        rectangles = not packing.sharings and addresses.areas_fit(pieces.sections, len(pieces))
        if len(packing.conflicts) + (0 if rectangles else pieces.count_pairs()) > _MOST_PAIRS:
            raise NotBuiltError
        for buffer, (size, alignment, pin) in enumerate(
            np.column_stack([packing.sizes, packing.alignments, packing.pins]).tolist()
        ):
            literal = self._presences[buffer]
            when = [] if literal is None else [literal]
            blocks.append(addresses.add_block(f"buffer {buffer}", size, alignment, when))
            if pin != UNPINNED:
                addresses.pin(blocks[buffer], pin, when)
        if rectangles:
            for owner, start, end, low, high in np.column_stack([pieces.owners, pieces.rows]).tolist():
                present = blocks[owner].when[0] if blocks[owner].when else True
                time = model.new_optional_fixed_size_interval_var(start, end - start, present, "")
                addresses.occupy(time, blocks[owner], low, high)
        addresses.forbid_overlaps(pieces.sections)
        pairs = layout.conflicts if rectangles else layout.separations
        for buffer, block in enumerate(blocks):
            for entry in range(pairs.first[buffer], pairs.first[buffer + 1]):
                if pairs.other[entry] < buffer:
                    addresses.keep_apart(
                        block, blocks[pairs.other[entry]], pairs.low[entry], pairs.high[entry]
                    )

    def offsets(self, values: Values) -> IntArray:
        return np.array([self.addresses.offset(block, values) for block in self._blocks], dtype=np.int64)

    def hint(self, offsets: IntArray, values: Values) -> None:
        """Hints the offsets and the size. A buffer that lies elsewhere has the offset -1."""
        self.addresses.hint_size(
            int(np.where(offsets < 0, 0, offsets + self.layout.packing.sizes).max(initial=0)), values
        )
        for block, offset in zip(self._blocks, offsets.tolist(), strict=False):
            if offset >= 0:
                self.addresses.hint(block, offset, values)


def improve(best: BestPacking, budget: Budget) -> None:
    """Lowers the size and raises the bound, until the packing is settled."""
    layout, rng = best.layout, np.random.default_rng(budget.seed)
    size = NeighbourhoodSize(_FIRST_NEIGHBOURHOOD)
    while (
        len(layout.packing) > max(_MOST_BUFFERS, size.count)
        and not best.settled
        and not budget.deadline.expired
    ):
        budget.deadline.spend(Seconds.CPSAT_CALL + Seconds.NEIGHBOURHOOD_BUFFER * len(layout.packing))
        offsets = best.offsets.copy()
        members, packing = _around_peak(layout, offsets, size.count, rng)
        part = BestPacking(Layout(packing), offsets[members], 0, best.target)
        with suppress(NotBuiltError):
            _solve(part, size.budget(budget))
        size.adapt(solved=part.settled, gained=part.size < best.size)
        if part.size < best.size:
            offsets[members] = part.offsets
            best.offer(NEIGHBOURHOOD_METHOD, offsets)
    if not best.settled:
        _solve(best, budget.share(1))


def _solve(best: BestPacking, budget: Budget) -> None:
    model, packing = HintedModel(budget.deadline), best.layout.packing
    most = best.size if packing.fits(best.size) else packing.capacity or 0
    pool = PackingModel(model, best.layout, [None] * len(packing), best.bound, most)
    pool.place()
    values = Values(model)
    pool.hint(best.offsets, values)
    model.set_hint(values.all())

    def on_solution(values: Values) -> None:
        best.offer(METHOD, pool.offsets(values))
        if best.settled:
            budget.deadline.stop()

    outcome = Search(model, Sum([pool.addresses.term(Fraction(1))]), on_solution).run(budget)
    best.offer(METHOD, None, most + 1 if outcome.infeasible else int(outcome.bound))


def _around_peak(
    layout: Layout, offsets: IntArray, count: int, rng: np.random.Generator
) -> tuple[IntArray, Packing]:
    """Frees a topmost buffer and some of its neighbours, and pins all that they meet."""
    packing = layout.packing
    starts, ends = layout.hulls

    def neighbours(buffers: IntArray) -> IntArray:
        met = (starts < ends[buffers].max()) & (ends > starts[buffers].min())
        met[packing.conflicts[np.isin(packing.conflicts, buffers).any(axis=1)]] = met[buffers] = True
        return np.flatnonzero(met)

    tops = offsets + packing.sizes
    top = rng.choice(np.flatnonzero(tops == tops.max()), 1)
    near = neighbours(top)
    while len(near) < 2 * count and len(wider := neighbours(near)) > len(near):
        near = wider
    # Short live ranges meet few others, and high buffers are the ones in the way.
    rank = rng.random(len(near)) * (ends - starts + 1)[near] ** 0.5 / tops[near]
    free = np.union1d(near[tops[near] == tops.max()], near[np.argsort(rank)[:count]])
    members = neighbours(free)
    pins = np.where(np.isin(members, free), packing.pins[members], offsets[members])
    number = {buffer: index for index, buffer in enumerate(members.tolist())}
    pairs = [
        InPlacePair(number[y], number[x], lead)
        for y, x, lead in packing.sharings
        if y in number and x in number
    ]
    return members, replace(packing.select(members), pins=pins, capacity=None, sharings=pairs)
