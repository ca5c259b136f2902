"""The commands of the graph model: when they run, and on which engine."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from math import floor

from ortools.sat.python.cp_model import Constraint, IntervalVar, IntVar, LinearExpr

from allocator.cpsat import NotBuiltError
from allocator.cpsat.model import Expression, HintedModel, Values
from allocator.graph.records import Link, Task, Value
from allocator.graph.tables import Tables
from allocator.schedule.model import Schedule
from allocator.schedule.steps import OpStep

_LONGEST_HORIZON = 2**56


@dataclass(frozen=True)
class Span:
    start: Expression
    end: Expression


@dataclass(frozen=True)
class Part(Span):
    start: IntVar
    cycles: IntVar | int


class Timeline:
    """The model's commands. Time runs in ticks, and each takes at least one, so that time also gives order.

    If the model is `timed`, a cycle has more ticks than there are commands of no cycles, so these
    never add up to one. Otherwise each command takes one tick, which is exact when cycles do not
    count or one engine does everything.
    """

    def __init__(
        self,
        model: HintedModel,
        tables: Tables,
        fills: Mapping[Value, Mapping[int, int]],
        *,
        cycles_count: bool,
        most_cycles: int | None,
    ) -> None:
        self._model, self._tables = model, tables
        self._ranges = {
            task: [_cycle_range(task, part) for part in range(task.parts)] for task in tables.tasks
        }
        commands = self._possible_commands(fills)
        self.timed = cycles_count and len({engine for engine, _, _, _ in commands}) > 1
        self._ticks_per_cycle = 1 + sum(count for _, least, _, count in commands if not least)
        self.most_cycles = sum(most * count for _, _, most, count in commands)
        if most_cycles is not None:
            self.most_cycles = max(0, min(self.most_cycles, most_cycles))
        self.horizon = sum(count for _, _, _, count in commands)
        if self.timed:
            self.horizon = (self.most_cycles + 1) * self._ticks_per_cycle - 1
        longest = max(most for _, _, most, _ in commands)
        if max(self.horizon, self.most_cycles, longest, self.ticks(longest)) > _LONGEST_HORIZON:
            raise NotBuiltError
        self.cycles = model.integer(0, self.most_cycles, "cycles")
        self.parts: dict[Task, list[Part]] = {}
        self.instants: set[int] = set()
        """The indices of the variables that are points in time."""
        self._intervals: defaultdict[int, list[IntervalVar]] = defaultdict(list)
        self._busy: defaultdict[int, list[Expression]] = defaultdict(list)
        self._work: defaultdict[int, list[Expression]] = defaultdict(list)

    def _possible_commands(self, fills: Mapping[Value, Mapping[int, int]]) -> list[tuple[int, int, int, int]]:
        """The engine, least cycles, most cycles and largest count of each kind of command."""
        commands = [(task.engine, *each, 1) for task, own in self._ranges.items() for each in own]
        for value in self._tables.values:
            copies = [(link, value.size, fills[value][link.destination]) for link in value.candidates.copies]
            for use in value.uses:
                copies += [(link, size, 1) for link in use.stream_links for size in use.spec.slices]
            for link, size, count in copies:
                cycles = self._tables.copy_cycles(link, size)
                commands.append((link.engine, cycles, cycles, count))
        return commands or [(0, 0, 0, 0)]

    def ticks(self, cycles: int) -> int:
        return max(cycles * self._ticks_per_cycle, 1) if self.timed else 1

    def instant(self, name: str, earliest: int = 0) -> IntVar:
        variable = self._model.integer(earliest, self.horizon + 1, name)
        self.instants.add(variable.index)
        return variable

    def interval(self, span: Span, present: IntVar | bool = True) -> IntervalVar:
        length = self._model.integer(1, self.horizon + 2, rule=lambda v: max(1, v[span.end] - v[span.start]))
        return self._model.new_optional_interval_var(span.start, length, span.end, present, "")

    def add_task(self, task: Task) -> None:
        """Adds a task after its prerequisites. `set_cycles` ties its lengths to the operands' pools."""
        parts = self.parts[task] = [self._add_part(task, *each) for each in self._ranges[task]]
        earlier = [(self.parts[each][-1], parts[0]) for each in task.prerequisites]
        for first, second in [*earlier, *pairwise(parts)]:
            self._model.add(first.end <= second.start)

    def _add_part(self, task: Task, least: int, most: int) -> Part:
        model, start = self._model, self.instant(f"start of {task.name}")
        cycles = least if least == most else model.integer(least, most, f"cycles of {task.name}")
        length: Expression = self.ticks(least)
        end = start + length
        if self.timed and least < most:
            length = cycles * self._ticks_per_cycle
            if not least:
                length = model.integer(1, self.ticks(most), rule=lambda values: self.ticks(values[cycles]))
                model.add_max_equality(length, [cycles * self._ticks_per_cycle, 1])
            end = model.integer(0, self.horizon, rule=lambda values: values[start + length])
        self._occupy(task.engine, model.new_interval_var(start, length, end, ""), cycles)
        self._ends_in_time(end)
        return Part(start, end, cycles)

    def span(self, task: Task) -> Span:
        return Span(self.parts[task][0].start, self.parts[task][-1].end)

    def set_cycles(self, task: Task, part: int, each: Sequence[Expression]) -> None:
        """Makes a part last as long as the longest of these."""
        cycles = self.parts[task][part].cycles
        if not isinstance(cycles, int):
            self._model.add_max_equality(cycles, each)
            self._model.rules[cycles.index] = lambda values: max(values[one] for one in each)

    def add_copy(self, link: Link, size: int, start: Expression, made: IntVar) -> Span:
        cycles = self._tables.copy_cycles(link, size)
        interval = self._model.new_optional_fixed_size_interval_var(start, self.ticks(cycles), made, "")
        self._occupy(link.engine, interval, cycles * made)
        for pool, busy in self._tables.copy_busy_cycles(link, size).items():
            self.keep_busy(pool, busy, made)
        self._ends_in_time(start + self.ticks(cycles)).only_enforce_if(made)
        return Span(start, start + self.ticks(cycles))

    def _occupy(self, engine: int, interval: IntervalVar, cycles: Expression) -> None:
        self._intervals[engine].append(interval)
        self._work[engine].append(cycles)

    def _ends_in_time(self, end: Expression) -> Constraint:
        last_tick = (self.cycles + 1) * self._ticks_per_cycle - 1 if self.timed else self.horizon
        return self._model.add(end <= last_tick)

    def share_engines(self) -> None:
        """Makes each engine do one command at a time, and start no op between the parts of another."""
        for engine, intervals in self._intervals.items():
            self._model.add_no_overlap(intervals)
            self._model.add(self.cycles >= LinearExpr.sum(self._work[engine]))
            tasks = [task for task in self._tables.tasks if task.engine == engine]
            if any(task.parts > 1 for task in tasks):
                self._model.add_no_overlap([self.interval(self.span(task)) for task in tasks])

    def keep_busy(self, pool: int, cycles: Fraction, chosen: IntVar) -> None:
        self._busy[pool].append(floor(cycles) * chosen)

    def share_pools(self) -> None:
        """Makes the run as long as each shared pool's work, but lets no command slow another down."""
        for work in self._busy.values():
            self._model.add(self.cycles >= LinearExpr.sum(work))

    def hint(self, schedule: Schedule, values: Values) -> list[tuple[int, int]]:
        """Hints the commands' times, and returns when each step starts and ends, in ticks."""
        timing, times = schedule.timing, [(at, at + 1) for at in range(len(schedule.steps))]
        if self.timed:
            times = timing.earliest([self.ticks(cycles) for cycles in timing.durations])
        values[self.cycles] = timing.cycles
        for step, (start, _) in zip(schedule.steps, times, strict=True):
            if isinstance(step, OpStep):
                values[self.parts[step.task][step.part].start] = start
        return times


def _cycle_range(task: Task, part: int) -> tuple[int, int]:
    """The least and the most cycles of one part."""
    options = [[use.cycles[pool][part] for pool in use.pools] for use in task.uses]
    least = 0 if task.views else max([task.compute[part], *map(min, options)])
    return least, max(task.compute[part], sum(map(max, options)))
