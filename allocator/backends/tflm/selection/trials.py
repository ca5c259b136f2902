"""Chooses the loops: shortest paths by their prices, and then a short search for each of the likeliest.

Every step is bounded by counts, so the choice is the same on any machine that has the time to finish it.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

from allocator.backends.tflm.arena import Arenas, why_no_gain
from allocator.backends.tflm.claims import capacity_of
from allocator.backends.tflm.inner import order_of, quick_plan
from allocator.backends.tflm.loops.outline import PACKING_SECONDS
from allocator.backends.tflm.loops.work import extra_share
from allocator.backends.tflm.program import ModelProgram
from allocator.backends.tflm.rewriter import Rewriter
from allocator.backends.tflm.selection.goal import TIME_WEIGHT, Goal
from allocator.backends.tflm.selection.loop_costs import LoopCosts
from allocator.backends.tflm.selection.prices import LoopPrices
from allocator.backends.tflm.subgraphs import Callees
from allocator.base.budget import Deadline
from allocator.base.errors import InputError
from allocator.base.timings import Seconds
from allocator.problem.plan import TflmLoop
from allocator.transforms.stripes.selection import Selection

Loops: TypeAlias = tuple[TflmLoop, ...]

_TRIALS, _MOST_TRIALS = 6, 12
"""How many choices get a trial, and how many while none of them keeps the user's limits."""
_TRIAL_SECONDS = 0.15
_SELECTING_SHARE = 0.6
_LEAST_GAIN = 0.03
"""The share of the arena that loops must save, since a file that has any runs nowhere else."""
_FOR_BYTES, _FOR_SPEED = 0.01, 100
"""Prices of work at which the shortest paths are the smallest, and the quickest."""


class Trial:
    """A program with a quick plan, and the arena that the runtime would then need."""

    def __init__(self, rewriter: Rewriter, program: ModelProgram, stock: Arenas, goal: Goal) -> None:
        self.program, self.instance = program, rewriter.applied(program)
        pools = [replace(pool, capacity=None) for pool in self.instance.pools]
        self.plan = quick_plan(replace(self.instance, pools=pools), _TRIAL_SECONDS)
        if not self.plan.found:
            raise InputError("its pins cannot hold")
        placed = program.placed(self.plan, goal.head)
        arenas = Arenas(placed.model, program.options, placed.offsets)
        self.tail = arenas.planned_size - arenas.head
        if why_no_gain(arenas, stock, goal.head) and not program.must_be_written:
            arenas = stock  # The model would stay as it is.
        work = extra_share(program.original, program.graph.model, program.loops)
        if goal.arena is None:
            arena = arenas.planned_size * (1 + _LEAST_GAIN if program.loops or program.time_as_rows else 1)
        else:
            arena, work = arenas.size, max(0, work) + int(program.runs is not None)
        self.rank, self.fits = goal.rank(arena, arenas.head, work), goal.is_met(arena, arenas.head)


class LoopSearch:
    """A search for the least work that fits an `arena_size` or, with none, for arena against work."""

    def __init__(self, rewriter: Rewriter, callees: Callees, deadline: Deadline) -> None:
        self._rewriter, self._callees, self._deadline = rewriter, callees, deadline
        self._goal = Goal(rewriter.options.arena_size, capacity_of(rewriter.instance))
        self._stock = Arenas(rewriter.model, rewriter.options, {})
        self._trials: dict[Loops | None, Trial | None] = {}
        self._longest_trial = 0.0
        self.is_cut_short = self._selection_was_cut = False

    @property
    def best(self) -> Trial | None:
        return min(filter(None, self._trials.values()), key=lambda trial: trial.rank, default=None)

    def run(self, earlier: Loops | None) -> None:
        """Tries the model as it came and with an `earlier` plan's loops, and then others as time allows."""
        self._try(self._rewriter.least_loops)
        if earlier is not None:
            self._try(earlier)
        if (self._goal.arena is not None and self._fits) or not self._has_time():
            return
        if self._goal.arena is not None:
            self._try_all(self._candidates(self._goal, (_FOR_SPEED, TIME_WEIGHT, _FOR_BYTES)))
        # So any arena that it reaches unasked can be asked for.
        if self._goal.arena is None or not self._fits:
            self._try_all(self._candidates(self._goal._replace(arena=None), (TIME_WEIGHT, _FOR_BYTES)))

    @property
    def _fits(self) -> bool:
        return any(trial and trial.fits for trial in self._trials.values())

    def _has_time(self) -> bool:
        self.is_cut_short |= self._deadline.remaining <= self._longest_trial
        return not self.is_cut_short

    @cached_property
    def _prices(self) -> list[tuple[LoopPrices, int]]:
        """The prices in the file's order and in the best for whole ops, with the tail before any loop."""
        if not (folded := self._try(())):
            return []
        if folded.program.graph.operators == self._rewriter.model.main.operators:  # It has no PAD to fold.
            self._trials[()] = None
        orders = dict.fromkeys(
            [tuple(op.name for op in folded.program.graph.operators), order_of(folded.plan)]
        )
        ops = set(next(iter(orders)))
        return [
            (LoopPrices(folded.program, order, self._rewriter.changed_ops), folded.tail)
            for order in orders
            if set(order) == ops
        ]

    def _candidates(self, goal: Goal, weights: Iterable[float]) -> Iterator[Loops]:
        """The choices of loops, the likeliest first."""
        deadline, ranked = self._deadline.within(_SELECTING_SHARE * self._deadline.remaining), []
        for weight in weights:
            for prices, tail in self._prices:
                model = LoopCosts(prices, tail, goal, weight)
                ranked += [(c.rank, model.loops(c)) for c in Selection(model, deadline).choices]
        self._selection_was_cut = deadline.expired
        return (loops for _, loops in sorted(ranked, key=lambda each: each[0]))

    def _try_all(self, candidates: Iterable[Loops]) -> None:
        for count, loops in enumerate(each for each in candidates if each not in self._trials):
            if count >= (_TRIALS if self._fits else _MOST_TRIALS) or not self._has_time():
                break
            self._try(loops)
        self.is_cut_short |= self._selection_was_cut

    def _try(self, loops: Loops | None) -> Trial | None:
        if loops not in self._trials:
            started, self._trials[loops] = self._deadline.now(), None
            with suppress(InputError):  # There is no such loop, or it would undo a change to the instance.
                program = self._rewriter.program(loops, self._callees, {})
                self._trials[loops] = Trial(self._rewriter, program, self._stock, self._goal)
            self._deadline.spend(
                _TRIAL_SECONDS
                + PACKING_SECONDS * len(loops or ())
                + Seconds.LOOP_TRIAL_OP * len(self._rewriter.model.main.operators)
            )
            self._longest_trial = max(self._longest_trial, self._deadline.now() - started)
        return self._trials[loops]
