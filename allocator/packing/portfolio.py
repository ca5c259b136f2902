"""An adaptive portfolio: the searches that suit a pool run round robin, longest those that gain."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle

import numpy as np

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.packing.anneal.search import OffsetAnnealing
from allocator.packing.best import BestPacking
from allocator.packing.bounds.load import layout_bound
from allocator.packing.breakout.search import BreakoutSearch, suits_breakout
from allocator.packing.exact.search import ExactSearch
from allocator.packing.exact.windows import TimeWindowSearch
from allocator.packing.first_fit.fitter import Fitter
from allocator.packing.fusing import fuse
from allocator.packing.intervals.recognition import as_live_ranges
from allocator.packing.layout import Layout
from allocator.packing.multistart import MultiStart

SEARCHES = (
    "multistart",
    "branch-and-bound",
    "time-windows",
    "breakout",
    "offset-annealing",
    "fusing",
    "intervals",
)
"""The names by which `Budget.without` switches these searches off."""

_MOST_FOR_EXACT_ALONE = 1000  # Buffers, as are the next two lines.
_FEWEST_FOR_THREADS, _FEWEST_FOR_WINDOWS = 200, 4000
_WINDOWS_FIRST = 100_000  # From here on, one pass over all buffers costs more than many windows.
_NEAR = 1.1  # Within this factor of the target, one greedy pass may spare the exact search.
_EXACT_ALONE, _EXACT_ALONE_WITH_PINS = 0.5, 0.1  # Seconds.
_FAR = 1.025
_RECOGNITION_SHARE = 0.4
_FIRST_SLICE, _FIRST_SLICE_PER_BUFFER, _PATIENCE_PER_BUFFER = 1e-3, 2e-5, 1.5e-3  # Seconds.
_CONFLICTS_PER_BUFFER = 50  # So many take as long as one buffer.
_FUSING_LOADS = (1.0, 0.97, 1.0, 0.9)  # Pairs are fused where the load exceeds this share of the target.

_Search = MultiStart | OffsetAnnealing | BreakoutSearch
_Method = Callable[[Budget], bool]
"""Runs for one time slice, and returns true if it has nothing more to try."""


def improve(best: BestPacking, budget: Budget) -> None:
    """Searches until the packing is settled, time is up, or more time is unlikely to help."""
    if best.settled or budget.deadline.expired:
        return
    if len(best.layout.packing.conflicts) and "intervals" not in budget.without:
        best.layout = as_live_ranges(best.layout, budget.share(_RECOGNITION_SHARE).deadline) or best.layout
    portfolio, packing = _Portfolio(best, budget), best.layout.packing
    is_small_and_timed = len(packing) <= _MOST_FOR_EXACT_ALONE and not len(packing.conflicts)
    if not is_small_and_timed or packing.sharings or "branch-and-bound" in budget.without:
        portfolio.run(exact=best.layout.listable and not packing.sharings)
        return
    if best.size < _NEAR * best.target and "multistart" not in budget.without:
        portfolio.multistarts[0].try_one(budget.deadline)
    if portfolio.exact(budget.share(1, _EXACT_ALONE_WITH_PINS if len(best.layout.pinned) else _EXACT_ALONE)):
        portfolio.run(exact=False)
    elif not best.settled:
        portfolio.run(exact=True, greedy=False)


class _Portfolio:
    def __init__(self, best: BestPacking, budget: Budget) -> None:
        self._layout, self._best, self._budget, fitter = best.layout, best, budget, Fitter(best.layout)
        workers = budget.workers if len(best.offsets) > _FEWEST_FOR_THREADS else 1
        self._seeds = [budget.seed * workers + worker for worker in range(workers)]
        self.multistarts = [MultiStart(fitter, best, seed, workers) for seed in self._seeds]
        self._annealers: list[OffsetAnnealing] = []
        self._breakouts: list[BreakoutSearch] = []
        self.exact: _Method = ExactSearch(best).run
        self._fusing_loads = cycle(_FUSING_LOADS)

    def run(self, *, exact: bool, greedy: bool = True) -> None:
        """The exact search may yet prove something. Without it, a long time with no gain is the end."""
        packing, best, deadline = self._layout.packing, self._best, self._budget.deadline
        shares = dict.fromkeys(self._methods(exact, greedy), 1.0)
        items = len(packing) + len(packing.conflicts) / _CONFLICTS_PER_BUFFER
        if not greedy:
            shares[self.exact] = 0.1  # It has had its turn.
        seconds, began, last_gain = _FIRST_SLICE + _FIRST_SLICE_PER_BUFFER * items, deadline.now(), 0.0
        longest = max(deadline.remaining / 4, seconds / 8)
        while self.exact in shares or (
            shares and deadline.now() - began < 4 * last_gain + _PATIENCE_PER_BUFFER * items
        ):
            for method, share in list(shares.items()):
                if best.settled or deadline.expired:
                    return
                before = best.size
                if method(self._budget.share(1, min(seconds, longest) * share)):
                    del shares[method]
                elif best.size < before and self._gains_compare:
                    shares[method] = min(2 * share, 2)
                else:
                    shares[method] = max(share / 2, self._least_share(method))
                last_gain = deadline.now() - began if best.size < before else last_gain
            seconds *= 2

    @property
    def _gains_compare(self) -> bool:
        """Among pins, the breakout search aims at the capacity, and has no gain to show until it fits."""
        return not len(self._layout.pinned) or self._layout.packing.fits(self._best.size)

    def _least_share(self, method: _Method) -> float:
        """Far from the target or among pins, the exact search is unlikely to be the one that gains."""
        hard = self._best.size > _FAR * self._best.target or len(self._layout.pinned)
        return 0.03 if hard and self._breakouts and method is self.exact else 0.5

    def _methods(self, exact: bool, greedy: bool) -> list[_Method]:
        packing = self._layout.packing
        windows = greedy and len(packing) > _FEWEST_FOR_WINDOWS and self._layout.only_ranges
        table: list[tuple[str, object, _Method]] = [
            ("time-windows", windows and len(packing) > _WINDOWS_FIRST, TimeWindowSearch(self._best).run),
            ("multistart", greedy, partial(self._side_by_side, self.multistarts)),
            ("branch-and-bound", exact, self.exact),
            ("breakout", suits_breakout(self._layout), self._break_out),
            ("time-windows", windows and len(packing) <= _WINDOWS_FIRST, TimeWindowSearch(self._best).run),
            ("offset-annealing", greedy and self._layout.listable, self._anneal),
            ("fusing", packing.sharings and not len(packing.conflicts), self._search_fused),
        ]
        return [method for name, suits, method in table if suits and name not in self._budget.without]

    def _search_fused(self, budget: Budget) -> bool:
        best, offsets = self._best, self._best.offsets
        fused = fuse(self._layout, offsets, int(best.target * next(self._fusing_loads)))
        fitter = Fitter(Layout(fused.packing))
        bound = layout_bound(fitter.layout)
        budget.deadline.spend(Seconds.FUSE_CALL + Seconds.FUSE_BUFFER * len(offsets))
        if bound >= best.size or not fitter.pins_hold():
            return False
        hint = np.zeros_like(fused.packing.sizes)
        hint[fused.hosts] = offsets - fused.shifts
        if (start := fitter.fit(np.argsort(hint, kind="stable"), budget.deadline)) is not None:
            inner = BestPacking(fitter.layout, start, bound, best.target)

            def pass_on() -> None:
                best.offer(inner.method, fused.unfused(inner.offsets))

            pass_on()
            with inner.reporting(pass_on):
                improve(inner, budget)
        return False

    def _anneal(self, budget: Budget) -> bool:
        self._annealers = self._annealers or [OffsetAnnealing(self._best, seed) for seed in self._seeds]
        return self._side_by_side(self._annealers, budget)

    def _break_out(self, budget: Budget) -> bool:
        seeds = range(budget.seed * budget.workers, (budget.seed + 1) * budget.workers)
        self._breakouts = self._breakouts or [BreakoutSearch(self._best, seed) for seed in seeds]
        return self._side_by_side(self._breakouts, budget)

    def _side_by_side(self, searches: Sequence[_Search], budget: Budget) -> bool:
        def run(search: _Search, own: Budget) -> None:
            search.run(own.deadline)
            if self._best.settled:
                budget.deadline.stop()

        budget.side_by_side([partial(run, search) for search in searches])
        return False
