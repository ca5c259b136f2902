"""Runs a transform: each of its choices is a simpler graph, which the same methods then solve.

What they prove holds for that choice alone, so it never reaches the caller's incumbent.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from math import inf
from typing import TypeVar

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.portfolio.graph_state import GraphState
from allocator.schedule.incumbent import Incumbent, measure
from allocator.schedule.lifting import translated
from allocator.schedule.model import Schedule
from allocator.transforms import Restated, Transform
from allocator.transforms.stripes.transform import Stripes, Striping

C = TypeVar("C")

TRIAL_SHARE, LONGEST_TRIAL = 0.06, 0.6
_TRYING_SHARE, _CHALLENGE_SHARE = 0.7, 0.35
_LAST_RESORTS = 3
"""How many choices get a first plan even past the limit, if there is none yet and they are small."""


class Variant:
    """One choice of a transform, and how its search has gone so far."""

    def __init__(self, outer: GraphState, restated: Restated, label: str = "") -> None:
        self._outer, self._restated, self._label, self._rounds = outer, restated, label, 0
        self.best: Schedule | None = None
        self.finishing = Seconds.FINISH_STRIPE * restated.steps
        """The time that it takes to expand and time one of its schedules."""
        self.rank: tuple[float, ...] = (inf,)
        self.settled = not restated.tables.is_reachable
        self.bound = Fraction(0)
        """A bound on the objective of this choice alone."""

    @property
    def cannot_win(self) -> bool:
        """Whether its best schedule is behind the incumbent, which its bound shows that it cannot beat."""
        best = self._outer.incumbent.best
        if best is None:
            return False
        return self.bound >= best.objective and self.rank > (float(best.objective), float(best.tie))

    def solve(self, budget: Budget) -> None:
        """Searches on from its best schedule, and offers what that stands for."""
        if self.settled:
            return
        outer, tables = self._outer.incumbent, self._restated.tables
        own = replace(budget.share(1), seed=budget.seed + self._rounds)
        incumbent = Incumbent(tables.chip, outer.objective, own.deadline)
        self._rounds += 1
        starts = [self.best] if self.best else [translated(each, tables) for each in self._outer.starts]
        if self.best:
            incumbent.offer(self.best, "an earlier round")
        budget.deadline.spend(Seconds.QUICKEST_PLAN_ITEM * 10 * len(tables.values))
        state = GraphState(tables, incumbent, self._outer.solve, starts)
        state.solve(state, own)
        has_time_left = (
            not own.deadline.expired and own.deadline.remaining > 0.3 * budget.deadline.remaining + 0.1
        )
        self.settled = incumbent.done or has_time_left
        self.bound = max(self.bound, incumbent.bound)
        if incumbent.best and (schedule := state.best_schedule) and schedule is not self.best:
            self.best = schedule
            budget.deadline.spend(self.finishing)
            expanded = self._restated.expand(schedule)
            if figures := measure(tables.chip, expanded):
                self.rank = min(self.rank, tuple(map(float, outer.objective.rank(figures))))
                outer.offer(expanded, incumbent.best.method + self._label)


def solve_whole_ops(state: GraphState, budget: Budget) -> None:
    """Solves a graph that has windows as if it had none."""
    stripes = Stripes(state.tables, state.incumbent.objective)
    Variant(state, stripes.apply(Striping(tuple(state.orders[-1])))).solve(budget)


def solve_with_stripes(state: GraphState, budget: Budget) -> None:
    """Tries whole ops, then the likeliest cascades, and goes on with the best."""
    stripes = Stripes(state.tables, state.incumbent.objective)
    whole = Variant(state, stripes.apply(Striping(tuple(state.orders[-1]))))
    whole.solve(budget.share(TRIAL_SHARE, LONGEST_TRIAL))
    variants = [whole]
    if not state.incumbent.done and not (budget.deadline.expired and state.incumbent.best):
        variants += tried(stripes, state, budget.share(_TRYING_SHARE), " of cascades")
    improve_the_best(variants, budget)


def tried(transform: Transform[C], state: GraphState, budget: Budget, label: str) -> list[Variant]:
    """Gives each choice a short search, for as long as there is time to finish a plan of it."""
    incumbent, variants = state.incumbent, list[Variant]()
    seconds = min(TRIAL_SHARE * budget.deadline.remaining, LONGEST_TRIAL)
    for choice in transform.candidates(budget if incumbent.best else budget.at_least(0.3)):
        is_needed = incumbent.best is None and len(variants) < _LAST_RESORTS
        variant = Variant(state, transform.apply(choice), label)
        if is_needed or budget.deadline.remaining > variant.finishing:
            variant.solve(budget.share(1, seconds))
            variants.append(variant)
        if incumbent.done or (budget.deadline.expired and (incumbent.best or len(variants) >= _LAST_RESORTS)):
            break
    return variants


def improve_the_best(variants: Sequence[Variant], budget: Budget) -> None:
    """Searches on with the best variant that is not settled, for as long as it could win."""
    is_challenged = False
    while not budget.deadline.expired and (unsettled := [each for each in variants if not each.settled]):
        best = min(unsettled, key=lambda each: each.rank)
        if not is_challenged and (challenger := _challenger(best, unsettled)):
            is_challenged = True
            challenger.solve(budget.share(_CHALLENGE_SHARE, budget.deadline.remaining - challenger.finishing))
            continue
        seconds = budget.deadline.remaining - best.finishing
        if best.cannot_win:
            best.settled = True
        elif seconds > 0.05:
            # Annealing does best in one long run. A cascade's cycles are estimates, so it gets several tries.
            best.solve(budget.share(0.97 if best is variants[0] else 0.6, seconds))
        else:
            return


def _challenger(best: Variant, variants: Sequence[Variant]) -> Variant | None:
    """A variant that has more to offer than the best, by their bounds, and may only have had a poor trial."""
    lowest = min(variants, key=lambda each: (each.bound, each.rank))
    return lowest if lowest.bound and best.bound - lowest.bound > best.rank[0] - best.bound else None
