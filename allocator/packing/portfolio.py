"""Shares out the time among the searches that suit a pool."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle

import numpy as np

from allocator.base.budget import Budget
from allocator.packing.anneal.search import Annealing
from allocator.packing.bounds.load import layout_bound
from allocator.packing.exact.search import suits, tighten
from allocator.packing.exact.windows import WindowSearch
from allocator.packing.first_fit.fitter import Fitter
from allocator.packing.fusing import fuse
from allocator.packing.intervals.recognition import as_live_ranges
from allocator.packing.layout import Layout
from allocator.packing.multistart import OrderSearch
from allocator.packing.problem import Packed
from allocator.packing.record import Record

_FEW = 1000
"""Up to this many live ranges, the exact search is the best use of all the time."""

_WORTH_THREADS = 200
_WORTH_WINDOWS = 4000
_WINDOWS_FIRST = 100_000
"""From here on, one pass over all buffers costs more than many windows."""

_CROWDINGS = (1.0, 0.97, 1.0, 0.9)
"""Sharings are fixed where the load without them exceeds this share of the goal."""

_Method = Callable[[Budget], bool]
"""Takes a turn, and returns true if it has nothing more to try."""


def search_further(fitter: Fitter, record: Record, budget: Budget) -> None:
    if len(fitter.layout.packing.conflicts):
        ranges = as_live_ranges(fitter.layout, budget.share(0.4).deadline)
        fitter = Fitter(ranges) if ranges else fitter
    turns, packing = _Turns(fitter, record, budget), fitter.layout.packing
    if len(packing) > _FEW or len(packing.conflicts) or packing.sharings:
        turns.take(exact=fitter.layout.listable and not packing.sharings)
        return
    if record.size < 1.1 * record.goal:
        turns.orders[0].try_one(budget.deadline)
    if not record.settled and turns.search_exactly(budget):
        turns.take(exact=False)


class _Turns:
    def __init__(self, fitter: Fitter, record: Record, budget: Budget) -> None:
        self._layout, self._record, self._budget = fitter.layout, record, budget
        workers = budget.workers if len(fitter.layout.packing) > _WORTH_THREADS else 1
        self._seeds = [budget.seed * workers + worker for worker in range(workers)]
        self.orders = [
            OrderSearch(fitter, record, seed, index, workers) for index, seed in enumerate(self._seeds)
        ]
        self._annealers: list[Annealing] = []
        self._crowdings = cycle(_CROWDINGS)

    def take(self, *, exact: bool) -> None:
        """Turns grow longer, and most for the methods that gain.

        The exact search may yet prove something. Without it, a long enough time with no gain is the end.
        """
        packing, record, deadline = self._layout.packing, self._record, self._budget.deadline
        shares = dict.fromkeys(self._methods(exact), 1.0)
        items = len(packing) + len(packing.conflicts) / 50
        seconds, began, last_gain = 1e-3 + 2e-5 * items, deadline.now(), 0.0
        longest = max(deadline.remaining / 4, seconds / 8)
        while self.search_exactly in shares or deadline.now() - began < 4 * last_gain + 1.5e-3 * items:
            for method, share in list(shares.items()):
                if record.settled or deadline.expired:
                    return
                before = record.size
                if method(self._budget.share(1, min(seconds, longest) * share)):
                    del shares[method]
                elif record.size < before:
                    shares[method], last_gain = min(2 * share, 2), deadline.now() - began
                else:
                    shares[method] = max(share / 2, 0.5)
            seconds *= 2

    def _methods(self, exact: bool) -> list[_Method]:
        packing = self._layout.packing
        methods: list[_Method] = [partial(self._side_by_side, self.orders)]
        if exact:
            methods.append(self.search_exactly)
        if len(packing) > _WORTH_WINDOWS and not (len(packing.conflicts) or packing.gaps or packing.sharings):
            windows = WindowSearch(self._layout, self._record).run
            methods.insert(0 if len(packing) > _WINDOWS_FIRST else len(methods), windows)
        if self._layout.listable:
            methods.append(self._anneal)
        if packing.sharings and not len(packing.conflicts):
            methods.append(self._search_fused)
        return methods

    def _search_fused(self, turn: Budget) -> bool:
        record, best = self._record, self._record.offsets
        fused = fuse(self._layout, best, int(record.goal * next(self._crowdings)))
        fitter = Fitter(Layout(fused.packing))
        bound = layout_bound(fitter.layout)
        turn.deadline.spend(5e-4 + 5e-6 * len(best))
        if bound >= record.size or not fitter.pins_hold():
            return False
        hint = np.zeros_like(fused.packing.sizes)
        hint[fused.hosts] = best - fused.shifts

        def report(better: Packed) -> None:
            if better.offsets is not None:
                record.offer(fused.unfused(better.offsets))

        start = fitter.fit(np.argsort(hint, kind="stable"), turn.deadline)
        if start is not None:
            inner = Record(fused.packing, start, bound, record.goal, report)
            report(inner.packed)
            search_further(fitter, inner, turn)
        return False

    def search_exactly(self, turn: Budget) -> bool:
        packing, record = self._layout.packing, self._record
        if not suits(packing):
            return True
        tighten(
            packing,
            turn,
            record.packed,
            good_enough=record.good_enough,
            on_better=lambda better: record.offer(better.offsets, better.bound),
        )
        return not record.settled and not turn.deadline.expired

    def _anneal(self, turn: Budget) -> bool:
        if not self._annealers:
            self._annealers = [Annealing(self._layout, self._record, seed) for seed in self._seeds]
        return self._side_by_side(self._annealers, turn)

    def _side_by_side(self, searches: Sequence[OrderSearch | Annealing], turn: Budget) -> bool:
        def run(search: OrderSearch | Annealing, own: Budget) -> None:
            search.run(own.deadline)
            if self._record.settled:
                turn.deadline.stop()

        turn.side_by_side([partial(run, search) for search in searches])
        return False
