"""Local search on a loop's timetable, by its true cycles: those of its start and its end count too."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from allocator.base.budget import Budget
from allocator.problem.workload import BODY, MOST_BUFFERS
from allocator.schedule.loops.body import Order
from allocator.schedule.loops.solution import Timetable
from allocator.search.loops.search import Judge

METHOD = "local search"
_MEMORY = 20
"""A move is kept if it is no worse than the timetable of so many moves ago: late acceptance."""
_PATIENCE_PER_STEP = 40


def polish(judge: Judge, budget: Budget, start: Timetable | None = None) -> None:
    """Searches from a timetable, by default the best, until many moves in a row have gained nothing."""
    deadline, random = budget.deadline, Random(budget.seed)
    if not (current := start or judge.start) or not (measured := judge.measured(current, METHOD, deadline)):
        return
    (rank, draft), mover = measured, _Mover(current, random)
    history, best, fruitless = [rank] * _MEMORY, rank, 0
    while fruitless < _PATIENCE_PER_STEP * len(current.body.steps) and not deadline.expired:
        fruitless += 1
        moved = mover.moved(current, draft.places.counts)
        if (measured := judge.measured(moved, METHOD, deadline)) and measured[0] <= max(rank, history[0]):
            current, (rank, draft) = moved, measured
            if rank < best:
                best, fruitless = rank, 0
        history = [*history[1:], rank]


class _Mover:
    def __init__(self, start: Timetable, random: Random) -> None:
        self._body, self._random = start.body, random
        steps = start.body.steps
        self._onward: list[list[Order]] = [[] for _ in steps]
        self._backward: list[list[Order]] = [[] for _ in steps]
        for order in start.body.orders:
            if steps[order.first].phase == steps[order.then].phase and order.first != order.then:
                self._onward[order.first].append(order)
                self._backward[order.then].append(order)

    def moved(self, timetable: Timetable, counts: Sequence[int]) -> Timetable:
        random, draw = self._random, self._random.random()
        if draw < 0.25 and counts:
            chain = random.randrange(len(counts))
            wanted = min(max(1, counts[chain] + random.choice((-1, 1))), MOST_BUFFERS)
            return replace(timetable, counts={**timetable.counts, chain: wanted}, is_serial=False)
        if draw < 0.3:
            pool = random.randrange(len(self._body.tables.pools))
            return replace(timetable, shared={*timetable.shared} ^ {pool})
        times, period = list(timetable.times), timetable.period
        at = random.randrange(len(times))
        self._drag(times, period, at, self._new_time(times, period, at))
        # Where there is room, keeping the places spares the steps that did not move from new waits.
        kept = dict(enumerate(counts)) if random.random() < 0.5 else timetable.counts
        return replace(timetable, times=times, counts=kept)

    def _new_time(self, times: Sequence[int], period: int, at: int) -> int:
        """A stage earlier or later, beside another step of its engine, or as early or late as it can be."""
        random, steps, draw = self._random, self._body.steps, self._random.random()
        step = steps[at]
        if draw < 0.15 and step.phase == BODY:
            return times[at] + random.choice((-period, period))
        if draw < 0.3 and self._backward[at]:
            return max(
                times[first] + max(1, steps[first].cycles) - far * period
                for first, _, far in self._backward[at]
            )
        if draw < 0.45 and self._onward[at]:
            return min(times[then] + far * period for _, then, far in self._onward[at]) - max(1, step.cycles)
        peers = [other for other, each in enumerate(steps) if each.phase == step.phase]
        if draw < 0.9:
            peers = [other for other in peers if steps[other].engine == step.engine]
        other = random.choice(peers)
        time = times[other] + random.choice((-max(1, step.cycles), -1, 1, max(1, steps[other].cycles)))
        if step.phase != BODY:
            return time
        return times[at] + (time - times[at]) % period - random.choice((0, period))

    def _drag(self, times: list[int], period: int, at: int, time: int) -> None:
        """Moves a step, and with it those that would otherwise come on its wrong side."""
        steps, is_later, pending = self._body.steps, time > times[at], [at]
        times[at] = time
        # A recurrence that is longer than the period would go round for ever.
        for _ in range(4 * len(times)):
            if not pending:
                return
            for first, then, distance in (self._onward if is_later else self._backward)[pending.pop()]:
                if times[first] >= times[then] + distance * period:
                    gap = max(1, steps[first].cycles) - distance * period
                    if is_later:
                        times[then] = times[first] + gap
                    else:
                        times[first] = times[then] - gap
                    pending.append(then if is_later else first)
