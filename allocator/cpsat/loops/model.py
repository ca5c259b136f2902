"""The steady state of a loop as a CP-SAT model, in which the period is a variable.

Each command has a start, `stage * period + offset`. An engine's commands must not meet on the circle of
offsets. A buffer that lives for `q` periods and `r` cycles takes `q` places throughout, and one more for `r`.
What runs outside the loop is left out, so every pipeline has a solution here, and the bounds hold for all.
"""

from collections import defaultdict
from fractions import Fraction
from math import lcm
from typing import NamedTuple

from ortools.sat.python.cp_model import IntervalVar, IntVar, LiteralT

from allocator.base.budget import Deadline
from allocator.cpsat.model import Expression, HintedModel, Term, Values
from allocator.graph.records import Link, Task, Use, Value
from allocator.graph.tables import Tables
from allocator.problem.hardware import is_free
from allocator.problem.sharing import Sharing
from allocator.problem.workload import BEFORE, BODY, MOST_BUFFERS
from allocator.schedule.loops.body import Routing, Stop, may_work_in_place
from allocator.search.loops.routing import homes, is_initial, origins


class Shape(NamedTuple):
    """What a model allows."""

    periods: tuple[int, int]
    stages: int
    least_cycles: int = 0
    """The time that a command of no cycles is given, so that times also say what is live together."""
    dedicated: bool = False
    """Whether each value has bytes of its own. Otherwise only the live bytes must fit, which may not pack."""


class _Timing(NamedTuple):
    start: IntVar
    offset: IntVar
    length: IntVar

    @property
    def end(self) -> Expression:
        return self.start + self.length


class _Read(NamedTuple):
    """A command that reads a stop if `chosen`, so many trips later, and whether it then overwrites it."""

    timing: _Timing
    distance: int
    chosen: IntVar
    overwrites: list[IntVar]


class LoopModel:
    def __init__(self, tables: Tables, shape: Shape, deadline: Deadline) -> None:
        self.tables, self._shape, self.model = tables, shape, HintedModel(deadline)
        self.period = self.model.integer(*shape.periods, "period")
        self.horizon = (shape.stages + 1) * shape.periods[1]
        self._on_engines = defaultdict[int, list[IntervalVar]](list)
        self._loads = defaultdict[int, list[Expression]](list)
        self._timings: list[_Timing] = []
        self._tasks = {task: self._timing() for task in tables.tasks if task.phase == BODY}
        self._stops: dict[Stop, IntVar] = {}
        """Whether each stop is on its value's route. One before the loop stays throughout."""
        self._fillings: dict[Stop, _Timing] = {}
        self._sources = defaultdict[Stop, dict[Stop | None, IntVar]](dict)
        self._rows: dict[Stop, IntVar] = {}
        self._operands: dict[Use, dict[Stop, IntVar]] = {}
        self._reads = defaultdict[Stop, list[_Read]](list)
        self._in_place: dict[tuple[Task, Sharing], list[IntVar]] = {}
        for value in tables.values:
            self._add_value(value)
        for task in self._tasks:
            self._add_task(task)
        for stop in self._stops:
            self._add_stop(stop)
        self._add_engines()
        self.sizes = {
            pool: self._add_pool(pool) for pool, memory in enumerate(tables.pools) if not is_free(memory)
        }

    def _timing(self) -> _Timing:
        model, longest = self.model, self._shape.periods[1]
        stage, base = model.integer(0, self._shape.stages - 1), model.integer(0, self.horizon)
        timing = _Timing(
            model.integer(0, self.horizon), model.integer(0, longest - 1), model.integer(0, longest)
        )
        model.add_multiplication_equality(base, [stage, self.period])
        model.add(timing.start == base + timing.offset)
        model.add(timing.offset < self.period)
        self._timings.append(timing)
        return timing

    def _on_circle(self, start: IntVar, length: IntVar | int, present: LiteralT) -> list[IntervalVar]:
        """An interval of offsets, and the same one period later, so that one that wraps meets the others."""
        model, found = self.model, []
        for lap in (0, 1):
            first, end = (model.integer(0, 3 * self._shape.periods[1]) for _ in range(2))
            model.add(first == start + lap * self.period)
            model.add(end == first + length)
            found.append(model.new_optional_interval_var(first, length, end, present, ""))
        return found

    def _add_value(self, value: Value) -> None:
        """Adds the stops that a value may have in the steady state, and the copies that fill them."""
        model, pools = self.model, value.candidates.wholes
        is_read = any(use.task.phase == BODY and not is_initial(use) for use in value.uses)
        stays = value.kept and value.at_start and len(value.candidates.homes) == 1
        if not value.per_trip:
            for pool in pools if is_read else value.candidates.homes if stays else ():
                self._stops[Stop(value, pool, BEFORE)] = model.boolean()
            if stays:
                model.add(self._stops[Stop(value, value.candidates.homes[0], BEFORE)] == 1)
            if not is_read:
                return
        starts = origins(self.tables, value) if value.per_trip else ()
        targets = {link.destination for link in value.candidates.copies}
        for pool in (each for each in pools if each in targets or each in starts):
            stop = Stop(value, pool, BODY)
            self._stops[stop] = model.boolean()
            is_copied = pool in targets and list(starts) != [pool]
            self._fillings[stop] = (
                self._tasks[value.producer] if value.producer and not is_copied else self._timing()
            )
            if pool in starts:
                self._sources[stop][None] = model.boolean()
        for link in value.candidates.copies:
            if list(starts) != [link.destination]:
                self._add_copy(value, link)
        if value.per_trip:
            self._add_ends(value, [Stop(value, pool, BODY) for pool in starts])

    def _add_copy(self, value: Value, link: Link) -> None:
        model, target = self.model, Stop(value, link.destination, BODY)
        cycles = max(self._shape.least_cycles, self.tables.copy_cycles(link, value.size))
        for source in (Stop(value, link.source, phase) for phase in (BEFORE, BODY)):
            if source in self._stops and target in self._stops and cycles <= self._shape.periods[1]:
                chosen, timing = model.boolean(), self._fillings[target]
                self._sources[target][source] = chosen
                self._reads[source].append(_Read(timing, 0, chosen, []))
                model.add(timing.length == cycles).only_enforce_if(chosen)
                self._on_engines[link.engine] += self._on_circle(timing.offset, cycles, chosen)
                self._loads[link.engine].append(cycles * chosen)

    def _add_ends(self, value: Value, starts: list[Stop]) -> None:
        """Says where a trip's value starts, and where an output ends."""
        model = self.model
        model.add_exactly_one(self._sources[stop][None] for stop in starts)
        for stop in starts:
            chosen, timing = self._sources[stop][None], self._fillings[stop]
            if not value.producer:
                self._rows[stop] = chosen
            elif timing is not (made := self._tasks[value.producer]):
                for own, its in zip(timing, made, strict=True):
                    model.add(own == its).only_enforce_if(chosen)
        if value.kind == "output":
            ends = [
                stop for pool in homes(self.tables, value) if (stop := Stop(value, pool, BODY)) in self._stops
            ]
            self._rows |= {stop: model.boolean() for stop in ends}
            model.add_exactly_one(self._rows[stop] for stop in ends)

    def _add_task(self, task: Task) -> None:
        model, timing = self.model, self._tasks[task]
        traffic = defaultdict[int, list[Expression]](list)
        for use in task.uses:
            stops = [Stop(use.value, pool, phase) for pool in use.pools for phase in (BEFORE, BODY)]
            if use.way == "write":
                own = {
                    stop: self._sources[stop][None] for stop in stops if None in self._sources.get(stop, ())
                }
            else:
                own = {stop: model.boolean() for stop in stops if stop in self._stops}
            self._operands[use] = own
            model.add_exactly_one(own.values())
            for stop, chosen in own.items():
                traffic[stop.pool].append(use.cycles[stop.pool][0] * chosen)
                if use.initial and stop.pool not in use.initial.pools:
                    model.add(chosen == 0)
        least = max(self._shape.least_cycles, task.compute[0])
        model.add_max_equality(timing.length, [least, *map(sum, traffic.values())])
        self._on_engines[task.engine] += self._on_circle(timing.offset, timing.length, True)
        self._loads[task.engine].append(timing.length)
        for earlier in task.prerequisites:
            if earlier.phase == BODY:
                model.add(timing.start >= self._tasks[earlier].end)
        self._add_reads(task)

    def _add_reads(self, task: Task) -> None:
        model = self.model
        reads = {
            (use.position, stop): _Read(self._tasks[task], use.spec.distance, chosen, [])
            for use in task.inputs
            for stop, chosen in self._operands[use].items()
        }
        for (_, stop), read in reads.items():
            self._reads[stop].append(read)
        overwriting = defaultdict[int, list[IntVar]](list)
        for sharing in may_work_in_place(task):
            own = self._in_place[task, sharing] = []
            for new, made in self._operands[task.uses[sharing.output]].items():
                old = Stop(task.uses[sharing.input].value, new.pool, BODY)
                if new.pool in sharing.pools and (sharing.input, old) in reads:
                    own.append(chosen := model.boolean())
                    rows = [~self._rows[stop] for stop in (old, new) if stop in self._rows]
                    model.add_bool_and([made, reads[sharing.input, old].chosen, *rows]).only_enforce_if(
                        chosen
                    )
                    reads[sharing.input, old].overwrites.append(chosen)
            overwriting[sharing.output] += own
            if sharing.required:
                model.add_bool_or(own)
        for own in overwriting.values():
            model.add_at_most_one(own)

    def _add_stop(self, stop: Stop) -> None:
        """Makes a stop exist if it is needed, and orders its readers after its filling."""
        model, exists, reads = self.model, self._stops[stop], self._reads[stop]
        needs = [*(read.chosen for read in reads), *([self._rows[stop]] if stop in self._rows else [])]
        for chosen in needs:
            model.add_implication(chosen, exists)
        if stop.phase == BEFORE:
            return
        sources = self._sources[stop]
        model.add(sum(sources.values()) == exists)
        for source, chosen in sources.items():
            if source:  # A copy that nothing needs would only cost.
                model.add_bool_or(needs).only_enforce_if(chosen)
        is_given = [~self._rows[stop]] if stop.value.at_start and stop in self._rows else []
        for read in reads:
            ready = read.timing.start + read.distance * self.period >= self._fillings[stop].end
            model.add(ready).only_enforce_if([read.chosen, *is_given])
        model.add_at_most_one(chosen for read in reads for chosen in read.overwrites)
        for last, other in ((last, other) for last in reads for other in reads if last.overwrites):
            if (other.timing is not last.timing) or other.distance != last.distance:
                ahead = last.timing.start + (last.distance - other.distance) * self.period - other.timing.end
                for chosen in last.overwrites:
                    model.add(ahead >= 0).only_enforce_if([chosen, other.chosen])

    def _add_engines(self) -> None:
        for engine, intervals in self._on_engines.items():
            self.model.add_no_overlap(intervals)
            self.model.add(sum(self._loads[engine]) <= self.period)
            own = [timing for task, timing in self._tasks.items() if task.engine == engine]
            if own and self.tables.keeps_order:
                self.model.add(own[-1].end <= own[0].start + self.period)
        self.model.add(next(iter(self._tasks.values())).offset == 0)  # Any timetable can be turned so.

    def _add_pool(self, pool: int) -> Term:
        """Adds a pool's size, and returns its share of the peak."""
        model, memory, trips = self.model, self.tables.pools[pool], self.tables.trips or 1
        stops = [stop for stop in self._stops if stop.pool == pool and stop.value.size]
        most = sum(
            self._size(stop) * ((trips if stop in self._rows else 0) + MOST_BUFFERS + 1) for stop in stops
        )
        size = model.integer(0, most if memory.capacity is None else min(most, memory.capacity))
        throughout: list[Expression] = []
        intervals, demands = [], []
        for stop in stops:
            if stop in self._rows:
                throughout.append(trips * stop.value.size * self._rows[stop])
            if stop.phase == BEFORE:
                throughout.append(self._size(stop) * self._stops[stop])
                continue
            places, rest, rotates = self._add_lifetime(stop)
            throughout.append(self._size(stop) * places)
            if rest is not None:
                intervals += self._on_circle(self._fillings[stop].offset, rest, rotates)
                demands += [stop.value.size] * 2
        left = model.integer(0, most)
        model.add(left + sum(throughout) == size)
        model.add_cumulative(intervals, demands, left)
        return Term(memory.peak_weight, size, most)

    def _size(self, stop: Stop) -> int:
        alignment = lcm(stop.value.alignment, self.tables.pools[stop.pool].alignment)
        return stop.value.size + (-stop.value.size % alignment if self._shape.dedicated else 0)

    def _add_lifetime(self, stop: Stop) -> tuple[IntVar, IntVar | None, IntVar]:
        """A stop's whole periods, the rest of its lifetime if bytes are shared, and whether it rotates."""
        model, filling, longest = self.model, self._fillings[stop], self._shape.periods[1]
        rotates = model.boolean()
        model.add(rotates == self._stops[stop] - self._rows.get(stop, 0))
        places, whole = model.integer(0, MOST_BUFFERS), model.integer(0, MOST_BUFFERS * longest)
        model.add_multiplication_equality(whole, [places, self.period])
        rest = None if self._shape.dedicated else model.integer(0, longest - 1)
        end = filling.start + whole + (0 if rest is None else rest)
        if rest is not None:
            model.add(rest < self.period)
        model.add(places == 0).only_enforce_if(~rotates)
        model.add(end >= filling.end).only_enforce_if(rotates)
        for timing, distance, chosen, overwrites in self._reads[stop]:
            start = timing.start + distance * self.period
            model.add(end >= start).only_enforce_if([chosen, rotates])
            # An op that works in place hands the bytes over as it starts.
            same = [
                read.overwrites
                for read in self._reads[stop]
                if read.timing is timing and read.distance == distance
            ]
            apart = [~each for own in (overwrites, *same) for each in own]
            model.add(end >= start + timing.length).only_enforce_if([chosen, rotates, *apart])
        return places, rest, rotates

    def peak(self, weight: Fraction) -> list[Term]:
        return [term._replace(weight=weight * term.weight) for term in self.sizes.values()]

    def latency(self) -> IntVar:
        """Adds the time from a trip's first command to the end of its last."""
        first, length = self.model.integer(0, self.horizon), self.model.integer(0, 2 * self.horizon)
        for timing in self._timings:
            self.model.add(first <= timing.start)
            self.model.add(timing.end <= first + length)
        self.model.add(first < self.period)
        return length

    def routing(self, values: Values) -> Routing:
        """The routes of a solution, as far as the body goes."""
        sources: dict[Stop, Stop | None] = {}
        for stop, exists in self._stops.items():
            if stop.phase == BODY and values[exists]:
                sources[stop] = next(
                    source for source, chosen in self._sources[stop].items() if values[chosen]
                )
            elif stop.phase == BEFORE and any(values[read.chosen] for read in self._reads[stop]):
                sources[stop] = None
        return Routing(
            sources,
            {
                use: stop
                for use, own in self._operands.items()
                for stop, chosen in own.items()
                if values[chosen]
            },
            {stop.value: stop for stop, chosen in self._rows.items() if values[chosen]},
            [key for key, own in self._in_place.items() if any(values[chosen] for chosen in own)],
        )

    def start_of(self, made: Task | Stop, values: Values) -> int:
        """When a task starts in a solution, or the copy that fills a stop."""
        return values[(self._tasks[made] if isinstance(made, Task) else self._fillings[made]).start]
