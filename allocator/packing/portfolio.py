"""An adaptive portfolio: the searches that suit a pool run round robin, longest those that gain."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import cycle

import numpy as np

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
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

SEARCHES = ("multistart", "branch-and-bound", "time-windows", "breakout", "fusing", "intervals")
"""The names by which `Budget.without` switches these searches off."""

# In buffers.
_MOST_FOR_EXACT_ALONE, _FEWEST_FOR_THREADS, _FEWEST_FOR_WINDOWS = 1000, 200, 4000
_WINDOWS_FIRST = 100_000  # From here on, one pass over all buffers costs more than many windows.
_CONFLICTS_PER_BUFFER = 50  # So many take as long as one buffer.
# As multiples of the target.
_NEAR = 1.1  # Within this, one greedy pass may spare the exact search.
_FAR = 1.025  # Beyond this, the exact search is unlikely to be the one that gains.
_FUSING_LOADS = (1.0, 0.97, 1.0, 0.9)  # Pairs are fused where the load exceeds this.
# In seconds.
_EXACT_ALONE, _EXACT_ALONE_WITH_PINS = 0.5, 0.1
_FIRST_SLICE, _FIRST_SLICE_PER_BUFFER, _PATIENCE_PER_BUFFER = 1e-3, 2e-5, 1.5e-3
_RECOGNITION_SHARE = 0.4

_Search = Callable[[Budget], bool]
"""A search, which runs for one time slice and returns true if it has nothing more to try."""


def run_searches(best: BestPacking, budget: Budget) -> None:
    """Runs the searches that suit the packing. On a small one, the exact search first gets a turn alone."""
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
    """The searches of one packing, each of which goes on from where its last time slice ended."""

    def __init__(self, best: BestPacking, budget: Budget) -> None:
        self._layout, self._best, self._budget = best.layout, best, budget
        self._breakouts: list[BreakoutSearch] = []
        self.exact: _Search = ExactSearch(best).run
        self._fusing_loads = cycle(_FUSING_LOADS)

    @cached_property
    def multistarts(self) -> list[MultiStart]:
        fitter, seed = Fitter(self._layout), self._budget.seed
        workers = self._budget.workers if len(self._layout.packing) > _FEWEST_FOR_THREADS else 1
        return [MultiStart(fitter, self._best, seed * workers + worker, workers) for worker in range(workers)]

    def run(self, *, exact: bool, greedy: bool = True) -> None:
        """Runs rounds of ever longer slices.

        The exact search may yet prove something. Without it, a long time with no gain is the end.
        """
        packing, best, deadline = self._layout.packing, self._best, self._budget.deadline
        shares = dict.fromkeys(self._searches(exact, greedy), 1.0)
        items = len(packing) + len(packing.conflicts) / _CONFLICTS_PER_BUFFER
        if not greedy:
            shares[self.exact] = 0.1  # It has had its turn.
        began = deadline.now()
        seconds = _FIRST_SLICE + _FIRST_SLICE_PER_BUFFER * items
        longest, patience = max(deadline.remaining / 4, seconds / 8), _PATIENCE_PER_BUFFER * items
        last_gain = 0.0
        while shares and (self.exact in shares or deadline.now() - began < 4 * last_gain + patience):
            for search, share in list(shares.items()):
                if best.settled or deadline.expired:
                    return
                before = best.size
                if search(self._budget.share(1, min(seconds, longest) * share)):
                    del shares[search]
                elif best.size < before and self._gains_compare:
                    shares[search] = min(2 * share, 2)
                else:
                    shares[search] = max(share / 2, self._least_share(search))
                if best.size < before:
                    last_gain = deadline.now() - began
            seconds *= 2

    @property
    def _gains_compare(self) -> bool:
        """Whether a gain shows which search is best. Among pins, breakout has none to show until it fits."""
        return not len(self._layout.pinned) or self._layout.packing.fits(self._best.size)

    def _least_share(self, search: _Search) -> float:
        """The share of a slice that a search keeps however long it gains nothing."""
        hard = self._best.size > _FAR * self._best.target or len(self._layout.pinned)
        return 0.03 if hard and self._breakouts and search is self.exact else 0.5

    def _searches(self, exact: bool, greedy: bool) -> list[_Search]:
        """The searches that suit the packing and are not switched off, in the order in which they run."""
        layout, packing, count = self._layout, self._layout.packing, len(self._layout.packing)
        windows = TimeWindowSearch(self._best).run
        table: list[tuple[str, object, _Search]] = [
            ("time-windows", layout.only_ranges and count > _WINDOWS_FIRST, windows),
            ("multistart", greedy, partial(self._side_by_side, self.multistarts)),
            ("branch-and-bound", exact, self.exact),
            ("breakout", layout.listable, self._break_out),
            ("time-windows", layout.only_ranges and _FEWEST_FOR_WINDOWS < count <= _WINDOWS_FIRST, windows),
            ("fusing", packing.sharings and not len(packing.conflicts), self._search_fused),
        ]
        return [search for name, suits, search in table if suits and name not in self._budget.without]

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
                run_searches(inner, budget)
        return False

    def _break_out(self, budget: Budget) -> bool:
        if not suits_breakout(self._best):
            return True
        seeds = range(budget.seed * budget.workers, (budget.seed + 1) * budget.workers)
        self._breakouts = self._breakouts or [BreakoutSearch(self._best, seed) for seed in seeds]
        return self._side_by_side(self._breakouts, budget)

    def _side_by_side(self, searches: Sequence[MultiStart | BreakoutSearch], budget: Budget) -> bool:
        def run(search: MultiStart | BreakoutSearch, own: Budget) -> None:
            search.run(own.deadline)
            if self._best.settled:
                budget.deadline.stop()

        budget.side_by_side([partial(run, search) for search in searches])
        return False
