"""Multi-start and iterated greedy search over the order of first fit and skylines. It lists no pairs.

No one order wins. A *flip* fits the buffers again from the top down, which keeps what touched and
closes the holes; without pins, windows, sharings and alignment it cannot make things worse.
"""

import weakref
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.native.arrays import IntArray
from allocator.packing.best import BestPacking
from allocator.packing.first_fit.fitter import Fitter
from allocator.packing.skyline.search import lowest_first, skyline

Scores = NDArray[np.float64]

_BOTTOM_UP_SHARE, _PEAK_FIRST_SHARE = 0.75, 0.2  # Of the random orders.
_NEAR_PEAK = 0.99  # A section with this share of the largest load counts as a peak.
_NOISE_EXPONENTS = (-2, 0)
_SHAKES_WITH_CONFLICTS = 6


class MultiStart:
    """One thread's search: its share of the usual orders, and then random ones and changes to the best."""

    def __init__(self, fitter: Fitter, best: BestPacking, seed: int, workers: int) -> None:
        self._fitter, self._layout, self._best, self._seed = fitter, fitter.layout, best, seed
        self._packing, self._sizes = fitter.layout.packing, fitter.layout.packing.sizes
        self._elite_scores: Scores = np.log(self._sizes)
        self._elite_size = 1 << 62
        self._deadline = Deadline(0)
        # Through a proxy, or the generator would keep the search and its tables alive in a cycle.
        self._tries = MultiStart._try_all(weakref.proxy(self), seed % workers, workers)

    def run(self, deadline: Deadline) -> None:
        while not deadline.expired and not self._best.settled:
            self.try_one(deadline)

    def try_one(self, deadline: Deadline) -> None:
        self._deadline = deadline
        next(self._tries)

    @cached_property
    def _spans(self) -> IntArray:
        """About how many others each buffer meets."""
        starts, ends = self._layout.hulls
        spans: IntArray = ends - starts + np.diff(self._layout.conflicts.first) + 1
        return spans

    def _try_all(self, worker: int, workers: int) -> Iterator[None]:
        for index, (scores, bottom_up) in enumerate(self._usual_orders()):
            if index % workers == worker:
                self._improve(self._build(scores, bottom_up), scores)
                yield
        rng, walk = np.random.default_rng(self._seed), self._best.offsets
        while True:
            scores = self._random_scores(rng)
            self._improve(self._build(scores, rng.random() < _BOTTOM_UP_SHARE), scores)
            yield
            scores = self._elite_scores + rng.random(len(scores)) * 10 ** rng.uniform(*_NOISE_EXPONENTS)
            self._improve(self._build(scores, True), scores)
            yield
            if self._packing.size(walk) > self._best.size:
                walk = self._best.offsets
            for _ in range(_SHAKES_WITH_CONFLICTS if len(self._packing.conflicts) else 1):
                shaken = self._improve(self._fit(self._shaken(walk, rng)))
                if shaken is not None and self._packing.size(shaken) <= self._packing.size(walk):
                    walk = shaken
                yield

    def _usual_orders(self) -> Iterator[tuple[Scores, bool]]:
        sizes, spans = np.log(self._sizes), np.log(self._spans)
        starts, ends = self._layout.hulls
        if len(self._layout.pieces):
            yield self._peak_first(sizes + spans / 1024, int(self._layout.loads.argmax())), False
        yield sizes + spans, True
        if len(self._layout.pieces):
            yield np.log1p(ends.max() - starts) + spans * 1e-9, True
            yield np.log1p(ends) + spans * 1e-9, not self._packing.sharings
        yield spans + sizes * 1e-9, False
        yield sizes + spans * 1e-9, True
        yield sizes + spans, False
        yield spans + sizes * 1e-9, True

    def _peak_first(self, scores: Scores, section: int) -> Scores:
        """Scores that put what is live in one section first, longest lowest, to leave no hole there."""
        starts, ends = self._layout.hulls
        return np.where((starts <= section) & (section < ends), 100 + np.log(self._spans), scores)

    def _random_scores(self, rng: "np.random.Generator") -> Scores:
        mix = rng.random()
        scores: Scores = (1 - mix) * np.log(self._sizes) + mix * np.log(self._spans)
        if len(self._layout.pieces) and rng.random() < _PEAK_FIRST_SHARE:
            loads = self._layout.loads
            scores = self._peak_first(scores, rng.choice(np.flatnonzero(loads >= _NEAR_PEAK * loads.max())))
        return scores + rng.random(len(scores)) * rng.random() ** 2

    def _shaken(self, offsets: IntArray, rng: "np.random.Generator") -> Scores:
        """The order of these offsets, up or down, with the topmost buffers moved earlier."""
        tops = offsets + self._sizes
        size = tops.max()
        scores = (tops if rng.random() < 0.5 else size - offsets).astype(np.float64)
        if rng.random() < 0.5:
            return scores + rng.random(len(scores)) * self._sizes * rng.random()
        high = np.flatnonzero(tops >= size - (size - self._best.target) * rng.random() ** 4)
        scores[high] = rng.random(len(high)) * size
        return scores

    def _build(self, scores: Scores, bottom_up: bool) -> IntArray | None:
        if not bottom_up:
            return self._fit(scores)
        layout, packing = self._layout, self._packing
        method = lowest_first if len(packing.conflicts) and layout.listable else skyline
        guide = method(layout, self._ranking(scores), self._deadline)
        return guide if guide is None or layout.plain else self._fit(-guide)

    def _fit(self, scores: Scores | IntArray) -> IntArray | None:
        return self._fitter.fit(self._ranking(scores), self._deadline, linear=True)

    def _ranking(self, scores: Scores | IntArray) -> IntArray:
        self._deadline.spend(Seconds.SORT_BUFFER * len(scores))
        return np.argsort(-scores, kind="stable")

    def _improve(self, offsets: IntArray | None, scores: Scores | None = None) -> IntArray | None:
        """Offers these offsets, and flips them for as long as that helps."""
        while offsets is not None:
            self._best.offer("greedy multistart", offsets)
            size = self._packing.size(offsets)
            flipped = None if self._best.settled else self._fit(offsets + self._sizes)
            if flipped is None or self._packing.size(flipped) >= size:
                if scores is not None and size <= self._elite_size:
                    self._elite_scores, self._elite_size = scores, size
                break
            offsets = flipped
        return offsets
