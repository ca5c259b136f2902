"""The table of methods for loops: which run, in what order, and for how long."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial

from allocator import cpsat
from allocator.base.budget import Budget
from allocator.graph.features import LOOPS, Feature
from allocator.graph.tables import Tables
from allocator.portfolio.method import ALWAYS, Method, Row, run_methods
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.loops.solution import Timetable
from allocator.search.baselines import NO_PIPELINING, PING_PONG
from allocator.search.loops import bounds, polishing, search

_MOST_STOPS_FOR_CPSAT = 400
_POLISHED_TIMETABLES = 4


@dataclass
class LoopState:
    """What the methods of one loop's solve have in common."""

    judge: search.Judge
    least_interval: int = 0
    timetables: list[Timetable] = field(default_factory=list)
    """CP-SAT's last solutions. Its model counts the start and the end roughly, so any may turn out best."""

    @property
    def features(self) -> Feature:
        return self.judge.tables.features


def _prove_bounds(state: LoopState, _: Budget) -> None:
    tables, incumbent = state.judge.tables, state.judge.incumbent
    state.least_interval, cycles = bounds.lower_bounds(tables)
    incumbent.prove(bounds.METHOD, cycles=cycles)
    per_cycle = Fraction(incumbent.objective.weights.cycles) * (tables.trips or 1)
    incumbent.prove_steady(bounds.METHOD, per_cycle * state.least_interval)


def _suits_cpsat(state: LoopState, budget: Budget) -> bool:
    stops = sum(len(value.candidates.wholes) for value in state.judge.tables.values)
    return cpsat.has_time(budget) and (stops <= _MOST_STOPS_FOR_CPSAT or state.judge.incumbent.best is None)


def _needs_proof(state: LoopState, budget: Budget) -> bool:
    return state.judge.least_steady != state.judge.incumbent.steady_bound and _suits_cpsat(state, budget)


def _prove_with_cpsat(state: LoopState, budget: Budget) -> None:
    with cpsat.running():
        from allocator.cpsat.loops.search import prove

        prove(state.judge, state.least_interval, budget)


def _search_with_cpsat(state: LoopState, budget: Budget, *, dedicated: bool) -> None:
    with cpsat.running():
        from allocator.cpsat.loops.search import search as search_model

        weights, trips = state.judge.incumbent.objective.weights, state.judge.tables.trips or 1
        if weights.cycles and not weights.peak:
            state.least_interval = int(
                state.judge.incumbent.steady_bound / (Fraction(weights.cycles) * trips)
            )
        found = search_model(state.judge, state.least_interval, budget, dedicated=dedicated)
        state.timetables += found[-_POLISHED_TIMETABLES // 2 :]


def _polish(state: LoopState, budget: Budget) -> None:
    starts = [None, *reversed(state.timetables), None] if state.timetables else [None]
    for turn, start in enumerate(starts):
        own = replace(budget.share(1 / (len(starts) - turn)), seed=budget.seed + turn)
        polishing.polish(state.judge, own, start)


def _run_baseline(name: str, state: LoopState, budget: Budget) -> None:
    search.run_baseline(name, state.judge, budget)


def _baseline(name: str) -> Method[LoopState]:
    return Method(name, partial(_run_baseline, name), LOOPS, grace=ALWAYS)


_BOUNDS = Method(bounds.METHOD, _prove_bounds, LOOPS, grace=ALWAYS)
_CPSAT: Sequence[Row[LoopState]] = (
    Method("CP-SAT", _prove_with_cpsat, LOOPS, _needs_proof, 0.4),
    Method("CP-SAT", partial(_search_with_cpsat, dedicated=True), LOOPS, _suits_cpsat, 0.25),
    Method("CP-SAT", partial(_search_with_cpsat, dedicated=False), LOOPS, _suits_cpsat, 0.35),
)
AUTO: Sequence[Row[LoopState]] = (
    _baseline(NO_PIPELINING),
    _BOUNDS,
    Method(search.METHOD, lambda state, budget: search.pipeline(state.judge, budget), LOOPS, share=0.5),
    Method(PING_PONG, partial(_run_baseline, PING_PONG), LOOPS, share=0.2),
    Method(polishing.METHOD, _polish, LOOPS, _suits_cpsat, 0.05),
    *_CPSAT,
    Method(polishing.METHOD, _polish, LOOPS),
)
CPSAT: Sequence[Row[LoopState]] = (_baseline(NO_PIPELINING), _BOUNDS, *_CPSAT)


def solve(solver: str, tables: Tables, incumbent: Incumbent, budget: Budget) -> None:
    """Runs the methods of `auto`, of `cpsat` or of a baseline."""
    if tables.is_reachable:
        rows = {"auto": AUTO, "cpsat": CPSAT}.get(solver) or (_baseline(solver), _BOUNDS)
        run_methods(rows, LoopState(search.Judge(tables, incumbent)), budget)
    else:
        incumbent.prove_infeasible("reachability")
