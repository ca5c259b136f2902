"""The list in which a loop's commands repeat, and the fewest waits that keep some orders in it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from allocator.graph.orders import topological_order
from allocator.problem.pipeline import MOST_STAGES
from allocator.problem.workload import BODY
from allocator.schedule.loops.body import Body, NoPipelineError, Order


class Rounds:
    """Cuts a timetable into stages, one period long, and lists the steps of a round by their starts."""

    def __init__(self, body: Body, times: Sequence[int], period: int) -> None:
        self.body, steps = body, body.steps
        first = min(times[at] for at in body.body)
        self.stages, starts = [0] * len(steps), list(times)
        for at in body.body:
            self.stages[at], starts[at] = divmod(times[at] - first, period)
        same_round: dict[int, list[int]] = {at: [] for at in range(len(steps))}
        for order in body.orders:
            if steps[order.first].phase == steps[order.then].phase and not self._rounds_between(order):
                same_round[order.then].append(order.first)
        self.sequence = topological_order(
            same_round, sorted(same_round, key=lambda at: (steps[at].phase, starts[at]))
        )
        if len(self.sequence) < len(steps) or max(self.stages) >= MOST_STAGES:
            raise NoPipelineError
        self.positions = [0] * len(steps)
        for position, at in enumerate(self.sequence):
            self.positions[at] = position

    def _rounds_between(self, order: Order) -> int:
        return order.distance + self.stages[order.then] - self.stages[order.first]

    def key(self, step: int, trip: int = 0) -> int:
        """A number that rises along the list, for a step of the body."""
        return (trip + self.stages[step]) * len(self.sequence) + self.positions[step]

    def is_forward(self, order: Order) -> bool:
        steps = self.body.steps
        if steps[order.first].phase == steps[order.then].phase == BODY:
            return self.key(order.first) < self.key(order.then, order.distance)
        return self.positions[order.first] < self.positions[order.then]


class LoopWaits:
    """The waits that keep these orders for any count of trips. Raises `NoPipelineError` if none can.

    A wait counts only if both its trips exist. So a chain of others stands in for it only if that stays
    within the trips from the one end to the other.
    """

    def __init__(self, rounds: Rounds, orders: Iterable[Order]) -> None:
        self._rounds, self._count = rounds, len(rounds.sequence)
        self.needed: list[list[tuple[int, int]]] = [[] for _ in rounds.sequence]
        """For each step, the steps that it waits for, each with its distance."""
        self._ancestors: dict[int, dict[int, int]] = {}
        by_span = defaultdict[int, list[Order]](list)
        steps = rounds.body.steps
        for order in dict.fromkeys(orders):
            if not rounds.is_forward(order):
                raise NoPipelineError
            if steps[order.first].engine != steps[order.then].engine:
                by_span[abs(order.distance)].append(order)
        for span in sorted(by_span):
            self._run(span, by_span[span])

    def holds(self, order: Order) -> bool:
        span, (first, then, distance) = abs(order.distance), order
        ancestors = self._ancestors.get(span) or self._run(span, ())
        mask = ancestors[max(distance, 0) * self._count + then]
        return (first, 0) != (then, distance) and bool(mask >> max(-distance, 0) * self._count + first & 1)

    def _run(self, span: int, orders: Iterable[Order]) -> dict[int, int]:
        """Runs `span + 1` trips, and adds a wait for each of these orders that the others do not keep."""
        rounds, count, steps = self._rounds, self._count, self._rounds.body.steps
        runs = [(at, trip) for at in rounds.body.body for trip in range(span + 1)]
        runs.sort(key=lambda run: rounds.key(*run))
        if not span:
            outside = [(at, 0) for at in rounds.sequence if steps[at].phase != BODY]
            runs = sorted([*outside, *runs], key=lambda run: steps[run[0]].phase)
        place = {trip * count + at: index for index, (at, trip) in enumerate(runs)}
        wanted = defaultdict[int, list[int]](list)
        for first, then, distance in orders:
            wanted[max(distance, 0) * count + then].append(max(-distance, 0) * count + first)
        ancestors, latest = dict[int, int](), dict[int, int]()
        for at, trip in runs:
            run, mask = trip * count + at, latest.get(steps[at].engine, 0)
            for other, distance in self.needed[at]:
                mask |= ancestors.get((trip - distance) * count + other, 0)
            for other in sorted(wanted.get(run, ()), key=place.__getitem__, reverse=True):
                if not mask >> other & 1:
                    mask |= ancestors[other]
                    self.needed[at].append((other % count, trip - other // count))
            latest[steps[at].engine] = ancestors[run] = mask | 1 << run
        self._ancestors[span] = ancestors
        return ancestors
