"""Offsets for one pool: a quick first fit, and then the searches that suit it, in turns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from allocator.bounds.packing import layout_bound
from allocator.deadline import Deadline, Effort
from allocator.graph.layout import Layout
from allocator.graph.packing import Packed, Packing
from allocator.kernels.arrays import IntArray
from allocator.search.first_fit import Fitter, by_size
from allocator.search.pack_anneal import Annealing
from allocator.search.pack_orders import OrderSearch
from allocator.search.pack_record import Record
from allocator.search.skyline import skyline
from allocator.search.tight import suits, tighten

_FEW = 1000
"""Up to this many plain live ranges, the exact search is the best use of all the time."""

_HIGHEST_HINT = 1 << 61


class _Search(Protocol):
    def run(self, deadline: Deadline) -> None: ...


def quick_pack(packing: Packing) -> Packed:
    """The quickest valid offsets, no worse than first fit by size.

    Where that would take quadratic time, which needs some hundred thousand buffers and thousands
    live at once, a skyline takes its place.
    """
    return _quick(Fitter(Layout(packing)))


def pack(
    packing: Packing,
    effort: Effort,
    *,
    good_enough: int = 0,
    hint: IntArray | None = None,
    on_better: Callable[[Packed], None] | None = None,
) -> Packed:
    """Minimises the size until it meets its bound or `good_enough`, or the bound exceeds the capacity.

    It also ends at the deadline, or when more time is unlikely to help. `hint` has an offset or -1 for
    each buffer; if it is valid the result is no larger. `on_better` hears of the first offsets and of
    each better size or bound, from any thread but from one at a time.
    """
    fitter = Fitter(Layout(packing))
    first = _quick(fitter)
    if first.offsets is None:
        return first
    effort.deadline.spend(3e-4 + 1.5e-6 * len(packing) + 1e-7 * len(packing.conflicts))
    offsets = (
        first.offsets
        if hint is None
        else min([*_from_hint(fitter, hint, effort), first.offsets], key=packing.size)
    )
    record = Record(packing, offsets, first.bound, good_enough, on_better)
    if on_better:
        on_better(record.packed)
    if not record.settled and not effort.deadline.expired:
        _search(fitter, record, effort)
    return record.packed


def _quick(fitter: Fitter) -> Packed:
    layout, packing = fitter.layout, fitter.layout.packing
    bound = layout_bound(layout)
    if not fitter.pins_hold():
        return Packed(None, 0, bound)
    offsets = _by_size(fitter)
    if packing.sharings and packing.size(offsets) > bound:
        # A sharing taken early can cost more later.
        offsets = min(offsets, _by_size(Fitter(Layout(replace(packing, sharings=())))), key=packing.size)
    return Packed(offsets, packing.size(offsets), bound)


def _by_size(fitter: Fitter) -> IntArray:
    layout, sizes = fitter.layout, fitter.layout.packing.sizes
    offsets = fitter.fit(by_size(sizes), linear=True)
    if offsets is None:
        starts, ends = layout.hulls
        offsets = skyline(layout, np.argsort(starts - ends, kind="stable"))
        assert offsets is not None
        if not layout.plain:
            offsets = fitter.complete(np.argsort(offsets, kind="stable"), offsets)
    return offsets


def _from_hint(fitter: Fitter, hint: IntArray, effort: Effort) -> list[IntArray]:
    """The hint as it is, but for what must move up, and then a first fit in its order."""
    sizes, given = fitter.layout.packing.sizes, (hint >= 0) & (hint < _HIGHEST_HINT)
    if not given.any():
        return []
    order, floors = np.lexsort((np.where(given, hint, -sizes), ~given)), np.where(given, hint, 0)
    kept = fitter.fit(order, None if given.all() else effort.deadline, floors=floors)
    return [offsets for offsets in (kept, fitter.fit(order, effort.deadline)) if offsets is not None]


def _search(fitter: Fitter, record: Record, effort: Effort) -> None:
    layout, packing = fitter.layout, fitter.layout.packing
    if len(packing) <= _FEW and not len(packing.conflicts) and suits(packing):
        if _tighten(packing, record, effort):
            _take_turns(fitter, record, effort, exact=False)
    else:
        _take_turns(fitter, record, effort, exact=layout.listable)


def _take_turns(fitter: Fitter, record: Record, effort: Effort, *, exact: bool) -> None:
    """Turns double in length, and the method that last gained gets the longest."""
    layout, packing, deadline = fitter.layout, fitter.layout.packing, effort.deadline
    workers = effort.workers if len(packing) > 200 else 1
    seeds = [effort.seed * workers + worker for worker in range(workers)]
    orders = [OrderSearch(fitter, record, seed, worker, workers) for worker, seed in enumerate(seeds)]
    annealers: list[Annealing] = []

    def anneal(turn: Effort) -> None:
        annealers.extend(Annealing(layout, record, seed) for seed in seeds[len(annealers) :])
        _side_by_side(annealers, record, turn)

    def search_exactly(turn: Effort) -> None:
        if not suits(packing) or _tighten(packing, record, turn):
            methods.remove(search_exactly)

    methods: list[Callable[[Effort], None]] = [partial(_side_by_side, orders, record)]
    methods += [search_exactly] * exact + [anneal] * layout.listable
    items = len(packing) + len(packing.conflicts) / 20
    seconds, began, gained, winner = 1e-3 + 2e-5 * items, deadline.now(), 0.0, None
    while search_exactly in methods or deadline.now() - began < 4 * gained + 0.03 + 1e-3 * items:
        for method in methods.copy():
            if record.settled or deadline.expired:
                return
            before = record.size
            method(effort.share(1, seconds * (3 if method is winner else 1)))
            if record.size < before:
                gained, winner = deadline.now() - began, method
        seconds *= 2


def _side_by_side(searches: Sequence[_Search], record: Record, effort: Effort) -> None:
    def run(search: _Search, own: Effort) -> None:
        search.run(own.deadline)
        if record.settled:
            effort.deadline.stop()

    effort.side_by_side([partial(run, search) for search in searches])


def _tighten(packing: Packing, record: Record, effort: Effort) -> bool:
    """True if it has tried all that it can, and that settled nothing."""
    tighten(
        packing,
        effort,
        record.packed,
        good_enough=record.good_enough,
        on_better=lambda better: record.offer(better.offsets, better.bound),
    )
    return not record.settled and not effort.deadline.expired
