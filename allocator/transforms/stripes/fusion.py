"""The tables in which each cascade is one task, and the stripes that such a task stands for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from math import ceil
from typing import NamedTuple

from allocator.graph.nodes import STREAMS, stream_sizes
from allocator.graph.records import Candidates, Task, Use, Value
from allocator.graph.tables import Tables
from allocator.problem.accesses import OperandSpec, OpSpec, Stripe
from allocator.problem.sharing import Sharing
from allocator.problem.workload import Way
from allocator.schedule.model import Schedule
from allocator.schedule.steps import COPY, HOME, CopyStep, OpStep, Slot, Step
from allocator.transforms.stripes.costs import Costs, is_weight, may_be_ring, rows_of
from allocator.transforms.stripes.runs import Cascade, Run, Tiles


class _Key(NamedTuple):
    """A buffer of a cascade. Only those of a stream have a role."""

    value: Value
    pool: int
    role: str = ""


class _CascadeTask:
    """One cascade as a task. Its rings are outputs that nothing reads, and its output may have a lead."""

    def __init__(self, costs: Costs, cascade: Cascade) -> None:
        run = Run.of(costs, cascade)
        assert run
        self._costs, self._cascade, self.run = costs, cascade, run
        self._fetches = run.fetches()
        self._pools = {task: run.pools(task, resident=task in cascade.resident) for task in cascade.tasks}
        self._inputs = dict.fromkeys(_Key(value, run.pool_of_input(value)) for value in run.inputs)
        self._outputs = [_Key(value, pool) for value, pool in run.outputs.items()]
        self._own: dict[_Key, Slot] = {}
        """The buffers that exist only while it runs."""
        for value, (pool, rows) in run.rings.items():
            self._add_ring(value, pool, rows, HOME)
        for value, tiles in (*self._fetches.items(), *run.stores.items()):
            for pool, rows in tiles.rings.items():
                is_home = value in run.stores and pool == tiles.route[0].source and may_be_ring(value)
                self._add_ring(value, pool, rows, HOME if is_home else COPY)
        self._streams: dict[Use, int] = {}
        """For each weight that is streamed, the pool that its slices come from."""
        for task in cascade.tasks:
            self._add_weights(task)
        self.values = [_scratch_value(slot) for slot in self._own.values()]

    @property
    def steps(self) -> int:
        """About how many stripes and copies it stands for."""
        tiles = (*self._fetches.values(), *self.run.stores.values())
        stripes = len(self.run.order) * (2 * self._cascade.tasks[0].parts if self._streams else 1)
        return stripes + sum(len(each.route) * len(each.edges) for each in tiles)

    def _add_ring(self, value: Value, pool: int, rows: int, role: str) -> None:
        ring = rows if rows < (value.rows or 0) else 0
        self._own[_Key(value, pool)] = Slot(value, pool, ring * value.row_size or value.size, role, ring)

    def _add_weights(self, task: Task) -> None:
        costs, buffers = self._costs, self._cascade.style.buffers
        for use, pool in zip(task.uses, self._pools[task], strict=True):
            if is_weight(use) and self.run.streams(use, pool):
                for role, size in zip(STREAMS[buffers], stream_sizes(use.spec.slices, buffers), strict=True):
                    self._own[_Key(use.value, pool, role)] = Slot(use.value, pool, size, role)
                self._streams[use] = (costs.route(use.value, costs.home(use.value), pool) or ())[-1].source
            if is_weight(use):
                self._inputs[_Key(use.value, self._streams.get(use, pool))] = None

    def task(self, inner: Mapping[Value, Value]) -> Task:
        """The task that stands for it, given the values that stand for the graph's."""
        run, cascade = self.run, self._cascade
        costs = [
            self._costs.of_task(task, run.heights[task], self._pools[task], in_parts=cascade.style.streamed)
            for task in cascade.tasks
        ]
        cycles = ceil(run.with_copies(sum(each.cycles for each in costs), self._fetches))
        busy = defaultdict[int, Fraction](Fraction)
        for pool, time in (pair for each in costs for pair in each.busy.items()):
            busy[pool] += time

        def use(way: Way, value: Value, pool: int) -> Use:
            """An operand of the task. The first in each pool bears all of that pool's busy time."""
            time = busy.pop(pool, Fraction())
            spec = OperandSpec(way, value.size, None, 1, None, (), None)
            return Use(value, spec, (pool,), (), {pool: [ceil(time)]}, {pool: [time]})

        uses = [use("read", inner[key.value], key.pool) for key in self._inputs]
        uses += [use("write", inner[key.value], key.pool) for key in self._outputs]
        uses += [use("write", value, key.pool) for value, key in zip(self.values, self._own, strict=True)]
        sharings, keys = [], [*self._inputs, *self._outputs]
        for output, source, lead in run.leads([value for value in run.inputs if not value.kept]):
            pool, saved = run.outputs[output], min(output.size - lead, source.size)
            ends = keys.index(_Key(source, pool)), keys.index(_Key(output, pool))
            sharings.append(Sharing(*ends, lead, False, False, True, saved, frozenset([pool])))
        spec = OpSpec(tuple(each.spec for each in uses), 1, cycles, None, 0, tuple(sharings))
        return Task(cascade.tasks[0].name, cascade.tasks[0].engine, spec, [cycles], uses, sharings, [])

    def expand(self, step: OpStep, slots: list[Slot]) -> Iterator[Step]:
        """Yields its stripes and copies. It also gives the slots of its rings their true values and roles."""
        run = self.run
        slot_of = dict(zip([*self._inputs, *self._outputs, *self._own], step.slots, strict=True))
        for key, own in self._own.items():
            if own.role == HOME and own.value in run.outputs:  # What is stored is then only a copy.
                stored = slot_of[_Key(own.value, run.outputs[own.value])]
                slots[stored] = slots[stored]._replace(role=COPY)
            slots[slot_of[key]] = own

        def copies(value: Value, tiles: Tiles, first: int, end: int) -> list[Step]:
            span = first * value.row_size, end * value.row_size
            return [
                CopyStep(slot_of[_Key(value, a)], slot_of[_Key(value, b)], span) for a, b, _ in tiles.route
            ]

        at_position = defaultdict[int, list[Step]](list)
        for value, tiles in self._fetches.items():
            assert tiles.due is not None
            first, *later = tiles.due.tolist()
            # The first tile is fetched even if no stripe needs it, so that each ring on its route is used.
            dues = [min(first, len(run.order) - 1), *later]
            for rows, due in zip(pairwise(tiles.edges.tolist()), dues, strict=True):
                at_position[due] += copies(value, tiles, *rows)
        for task in self._cascade.tasks:
            output, edges = task.uses[-1].value, self._costs.edges(rows_of(task), run.heights[task]).tolist()
            for rows, position in zip(pairwise(edges), run.order.positions(task).tolist(), strict=True):
                stripe = Stripe(*rows, self._cascade.style.streamed)
                at_position[position] += self._stripe(task, stripe, slot_of)
                if output in run.stores:
                    at_position[position] += copies(output, run.stores[output], *rows)
        for position in range(len(run.order)):  # Past these are only the fetches that nothing needs.
            yield from at_position[position]

    def _stripe(self, task: Task, stripe: Stripe, slot_of: Mapping[_Key, int]) -> Iterator[Step]:
        roles = STREAMS[self._cascade.style.buffers]
        for part in range(task.parts if stripe.in_parts else 1):
            slots = []
            for use, pool in zip(task.uses, self._pools[task], strict=True):
                role = roles[part % len(roles)] if use in self._streams else ""
                slots.append(slot_of[_Key(use.value, pool, role)])
                if use in self._streams:
                    span = use.spec.cuts[part], use.spec.cuts[part + 1]
                    yield CopyStep(slot_of[_Key(use.value, self._streams[use])], slots[-1], span)
            yield OpStep(task, part, tuple(slots[:-1]), (slots[-1],), stripe)


class Fusion:
    """A choice of cascades, applied. In its `tables` every task runs whole, and `order` is the default."""

    def __init__(self, costs: Costs, order: Sequence[Task], cascades: Sequence[Cascade]) -> None:
        outer, fused = costs.tables, [_CascadeTask(costs, cascade) for cascade in cascades]
        self._outer = outer
        rings = {value for each in fused for value in each.run.rings}
        stored = {value: each.run.outputs[value] for each in fused for value in each.run.stores}
        whole: dict[Candidates, Candidates] = {}
        values = {}
        for value in (each for each in outer.values if each not in rings):
            candidates = whole.get(value.candidates) or replace(value.candidates, rings=frozenset())
            whole[value.candidates] = candidates
            if value in stored:
                homes = (stored[value],) if may_be_ring(value) else candidates.homes
                candidates = replace(candidates, origins=(stored[value],), homes=homes)
            values[value] = Value(
                value.name,
                value.size,
                value.alignment,
                value.pin,
                value.rows,
                value.kind,
                value.kept,
                candidates,
            )
        tasks: dict[Task, Task] = {}
        self._fused: dict[Task, _CascadeTask] = {}
        for cascade, each in zip(cascades, fused, strict=True):
            task = each.task(values)
            tasks |= dict.fromkeys(cascade.tasks, task)
            self._fused[task] = each
        tasks |= {task: _whole(task, values) for task in order if task not in tasks}
        for task in order:
            earlier = (tasks[each] for each in task.prerequisites if tasks[each] is not tasks[task])
            tasks[task].prerequisites = list(dict.fromkeys([*tasks[task].prerequisites, *earlier]))
        self._outer_values = {inner: value for value, inner in values.items()}
        self._outer_tasks = defaultdict[Task, list[Task]](list)
        for task in order:
            self._outer_tasks[tasks[task]].append(task)
        all_values = [*values.values(), *(value for each in fused for value in each.values)]
        all_tasks = list(self._outer_tasks)
        self.tables = Tables(outer.chip, outer.engines, all_values, all_tasks, keeps_order=outer.keeps_order)
        self.steps = len(all_tasks) + sum(each.steps for each in fused)

    def expanded_order(self, order: Sequence[Task]) -> list[Task]:
        """The graph's tasks, in an order of those of these tables."""
        return [task for each in order for task in self._outer_tasks[each]]

    def expand(self, schedule: Schedule) -> Schedule:
        """A schedule of the graph, from one of these tables."""
        slots = [
            slot._replace(value=self._outer_values.get(slot.value, slot.value)) for slot in schedule.slots
        ]
        steps: list[Step] = []
        for step in schedule.steps:
            if not isinstance(step, OpStep):
                steps.append(step)
            elif step.task in self._fused:
                steps += self._fused[step.task].expand(step, slots)
            else:
                steps.append(step._replace(task=self._outer_tasks[step.task][0]))
        return Schedule(self._outer, slots, steps, offsets=schedule.offsets)


def _scratch_value(slot: Slot) -> Value:
    """The value that stands for a buffer that exists only while its cascade runs."""
    only = Candidates((slot.pool,), (slot.pool,), {slot.pool: 1}, ())
    return Value(slot.value.name, slot.size, slot.value.alignment, None, None, "intermediate", False, only)


def _whole(task: Task, values: Mapping[Value, Value]) -> Task:
    """A task that is in no cascade, without its windows."""
    uses = [
        Use(values[use.value], use.spec._replace(window=None), use.pools, use.streams, use.cycles, use.busy)
        for use in task.uses
    ]
    return Task(task.name, task.engine, task.spec, task.compute, uses, task.sharings, [])
