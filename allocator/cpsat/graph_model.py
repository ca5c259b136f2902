"""Plan space `v1` of a graph as one CP-SAT model, and its solutions as schedules."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise

from ortools.sat.python import cp_model

from allocator.base.budget import Deadline
from allocator.cpsat.graph_buffers import Box, Buffers, Choice, Reading
from allocator.cpsat.graph_memory import Memory
from allocator.cpsat.graph_timeline import Timeline
from allocator.cpsat.solver import OutOfTimeError, Sum, Term, Values
from allocator.graph.candidates import pinned_pools
from allocator.graph.model import LifetimeGraph, PartNode
from allocator.problem.instance import Weights
from allocator.problem.objective import Figures
from allocator.problem.workload import Op
from allocator.schedule.model import CopyStep, Draft, OpStep, Schedule, Slot, Step


class GraphModel:
    """Until `add_addresses` it is a relaxation, in which a pool only has to hold its load.

    `limits` caps weighted sums of peak and cycles, and `floor` is what no plan can go below.
    """

    def __init__(
        self,
        graph: LifetimeGraph,
        weights: Weights,
        limits: Mapping[Weights, Fraction],
        floor: Figures,
        deadline: Deadline,
    ) -> None:
        self.model, self._instance = cp_model.CpModel(), graph.instance
        instance, counted = self._instance, [weights, *limits]
        most_cycles = [
            math.floor((limit - Fraction(w.peak) * floor.peak) / Fraction(w.cycles))
            for w, limit in limits.items()
            if w.cycles
        ]
        self._timeline = Timeline(
            self.model,
            graph,
            cycles_count=any(w.cycles for w in counted),
            most_cycles=min(most_cycles, default=None),
        )
        self._timeline.add_parts()
        self._buffers = Buffers(self.model, graph, self._timeline)
        for tensor in instance.tensors:
            _check(deadline)
            self._buffers.add_tensor(tensor)
        for op in instance.ops or ():
            _check(deadline)
            self._buffers.add_op(op)
        self._buffers.forbid_idle_copies()
        self._timeline.share_engines()
        self.has_addresses = False
        self._memories: dict[str, Memory] = {}
        peak_counts, pinned = any(w.peak for w in counted), pinned_pools(instance)
        for pool in instance.pools:
            if pool.capacity is not None or pool.name in pinned or (peak_counts and pool.peak_weight):
                _check(deadline)
                memory = self._memories[pool.name] = Memory(
                    self.model, instance, pool, self._buffers, self._timeline
                )
                memory.limit_load()
        for limited, limit in limits.items():
            total = self._sum(limited)
            self.model.add(total.expression <= total.at_most(limit))
        if any(w.cycles for w in counted):
            self.model.add(self._timeline.cycles >= floor.cycles)
        if peak_counts and (peak := self._sum(Weights(peak=1))).exact:
            self.model.add(peak.expression >= math.ceil(floor.peak / peak.unit))
        self.objective = self._sum(weights)

    def add_addresses(self, bound: Fraction, solution: Sequence[int]) -> None:
        """Completes the model, keeping what the relaxation proved and starting from what it found."""
        self.has_addresses = True
        self.model.add(self.objective.expression >= math.floor(bound / self.objective.unit))
        for index, value in enumerate(solution):
            self.model.add_hint(self.model.get_int_var_from_proto_index(index), value)
        for memory in self._memories.values():
            memory.place()

    def _sum(self, weights: Weights) -> Sum:
        terms = [Term(Fraction(weights.cycles), self._timeline.cycles, self._timeline.most_cycles)]
        for name, memory in self._memories.items():
            weight = Fraction(weights.peak) * self._instance.pool_named[name].peak_weight
            terms.append(Term(weight, memory.size, memory.most))
        return Sum(terms)

    def draft(self, values: Values) -> Draft:
        """Reads a solution. Pools that the model did not place are left for the packer."""
        solution = _Solution(self._buffers, self._timeline, values, self._instance.kinds)
        for op in self._instance.ops or ():
            solution.add_op(op)
        timed = sorted(solution.steps, key=lambda step: step[0])
        offsets = {
            slot: self._memories[box.pool].offset(box, values)
            for box, slot in solution.slot_of.items()
            if self.has_addresses and box.pool in self._memories and box.size
        }
        schedule = Schedule(solution.slots, [step for _, step in timed])
        return Draft(schedule, [times for times, _ in timed], offsets)


def _check(deadline: Deadline) -> None:
    if deadline.expired:
        raise OutOfTimeError


class _Solution:
    def __init__(
        self, buffers: Buffers, timeline: Timeline, values: Values, kinds: Mapping[str, str]
    ) -> None:
        self._buffers, self._timeline, self._values = buffers, timeline, values
        self.slots: list[Slot] = []
        self.slot_of: dict[Box, int] = {}
        self.steps: list[tuple[tuple[int, int], Step]] = []
        for name, holdings in buffers.holdings.items():
            homes = [self._chosen(holdings.finals)] if holdings.finals else []
            if kinds[name] != "output":
                homes.append(self._chosen(holdings.origins))
            self.slot_of.update(dict.fromkeys(homes, len(self.slots)))
            self.slots.append(Slot(name, homes[0].pool, homes[0].size, "home"))
        present = [box for box in buffers.boxes if values.boolean_value(box.present)]
        for box in present:
            if box not in self.slot_of:
                self.slot_of[box] = len(self.slots)
                self.slots.append(Slot(box.tensor.name, box.pool, box.size, box.role))
        for box in present:
            for source, chosen in box.sources.items():
                if values.boolean_value(chosen):
                    times = values.value(box.start), values.value(box.ready)
                    self.steps.append((times, CopyStep(self.slot_of[source], self.slot_of[box])))

    def _chosen(self, choice: Choice) -> Box:
        return next(box for box, chosen in choice.items() if self._values.boolean_value(chosen))

    def add_op(self, op: Op) -> None:
        readings = [self._buffers.readings[op.name, position] for position in range(len(op.inputs))]
        inputs = [self._read(reading, o.slices or ()) for reading, o in zip(readings, op.inputs, strict=True)]
        outputs = tuple(
            self.slot_of[self._chosen(self._buffers.holdings[o.tensor].origins)] for o in op.outputs
        )
        for index in range(op.parts):
            part = self._timeline.parts[PartNode(op.name, index)]
            run = OpStep(op.name, index, tuple(slots[index % len(slots)] for slots in inputs), outputs)
            self.steps.append(((self._values.value(part.start), self._values.value(part.end)), run))

    def _read(self, reading: Reading, slices: Sequence[int]) -> list[int]:
        """The slots that an operand's parts take turns to read. Adds the copies that stream into them."""
        streams = [self.slot_of[box] for box in reading.streams if box in self.slot_of]
        if not streams:
            return [self.slot_of[self._chosen(reading.whole)]]
        source, copies = next(
            (box, copies)
            for sources, copies in reading.routes
            for box, chosen in sources.items()
            if self._values.boolean_value(chosen)
        )
        for index, (copy, span) in enumerate(zip(copies, pairwise([0, *accumulate(slices)]), strict=True)):
            times = self._values.value(copy.start), self._values.value(copy.end)
            self.steps.append((times, CopyStep(self.slot_of[source], streams[index % len(streams)], span)))
        return streams
