"""The commands of the graph model: when they run, and on which engine."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ortools.sat.python import cp_model

from allocator.cpsat.solver import TooLargeError
from allocator.graph.model import BufferNode, LifetimeGraph, PartNode
from allocator.problem import cost
from allocator.problem.hardware import Path
from allocator.problem.workload import Op

_LONGEST_HORIZON = 2**56


@dataclass(frozen=True)
class Span:
    start: cp_model.LinearExprT
    end: cp_model.LinearExprT


@dataclass(frozen=True)
class Part(Span):
    length: cp_model.LinearExprT
    cycles: cp_model.LinearExprT


class Timeline:
    """Time runs in ticks, and every command takes at least one, so that time also gives order.

    If the model is `timed`, a cycle has more ticks than there are commands of no cycles, so these
    never add up to one. Otherwise each command takes one tick, which is exact when cycles do not
    count or one engine does everything.
    """

    def __init__(
        self, model: cp_model.CpModel, graph: LifetimeGraph, *, cycles_count: bool, most_cycles: int | None
    ) -> None:
        self._model, self._graph, self._instance = model, graph, graph.instance
        commands = self._possible_commands()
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
            raise TooLargeError
        self.cycles = model.new_int_var(0, self.most_cycles, "cycles")
        self.parts: dict[PartNode, Part] = {}
        self._intervals: defaultdict[str, list[cp_model.IntervalVar]] = defaultdict(list)
        self._work: defaultdict[str, list[cp_model.LinearExprT]] = defaultdict(list)

    def _possible_commands(self) -> list[tuple[str, int, int, int]]:
        """The engine, least cycles, most cycles and largest count of each kind of command."""
        graph, instance = self._graph, self._instance
        commands = [("", 0, 0, 0)] if not instance.ops else []
        for op in instance.ops or ():
            for part in range(op.parts):
                commands.append((op.engine, *self._cycle_range(op, part), 1))
        for source, target in graph.edges:
            if isinstance(source, BufferNode) and isinstance(target, BufferNode):
                path = instance.path_between[source.pool or "", target.pool or ""]
                if target.stream is None:
                    cycles = cost.copy_cycles(instance, path, graph.nodes[target]["size"])
                    commands.append((path.engine, cycles, cycles, graph.nodes[target]["fills"]))
                elif target.stream == "stream":
                    operand = instance.op_named[target.op or ""].inputs[target.operand or 0]
                    each = [cost.copy_cycles(instance, path, size) for size in operand.slices or ()]
                    commands += [(path.engine, cycles, cycles, 1) for cycles in each]
        return commands

    def _cycle_range(self, op: Op, part: int) -> tuple[int, int]:
        instance, compute = self._instance, cost.compute_cycles(op, part)
        options = [
            [
                cost.operand_cycles(instance, op, operand, way, part, instance.pool_named[pool])
                for pool in operand.pools or instance.pool_named
            ]
            for way, operand in op.operands
        ]
        return max([compute, *map(min, options)]), max(compute, sum(map(max, options)))

    def ticks(self, cycles: int) -> int:
        return max(cycles * self._ticks_per_cycle, 1) if self.timed else 1

    def instant(self, earliest: int = 0) -> cp_model.IntVar:
        return self._model.new_int_var(earliest, self.horizon + 1, "")

    def add_parts(self) -> None:
        """Makes every part's variables. `set_cycles` ties them to the operands' pools."""
        model = self._model
        for op in self._instance.ops or ():
            for index in range(op.parts):
                least, most = self._cycle_range(op, index)
                cycles = least if least == most else model.new_int_var(least, most, "")
                length: cp_model.LinearExprT = self.ticks(least)
                if self.timed and least < most:
                    length = cycles * self._ticks_per_cycle
                    if not least:
                        length = model.new_int_var(1, self.ticks(most), "")
                        model.add_max_equality(length, [cycles * self._ticks_per_cycle, 1])
                start = self.instant()
                end = start + length if isinstance(length, int) else self.instant()
                self.parts[PartNode(op.name, index)] = Part(start, end, length, cycles)
                self._occupy(op.engine, model.new_interval_var(start, length, end, ""), cycles)
                self._ends_in_time(end)
        for earlier, later in self._graph.edges:
            if isinstance(earlier, PartNode) and isinstance(later, PartNode):
                model.add(self.parts[earlier].end <= self.parts[later].start)

    def span(self, op: Op) -> Span:
        return Span(self.parts[PartNode(op.name)].start, self.parts[PartNode(op.name, op.parts - 1)].end)

    def set_cycles(self, op: Op, part: int, traffic: Sequence[cp_model.LinearExprT]) -> None:
        cycles = self.parts[PartNode(op.name, part)].cycles
        if not isinstance(cycles, int):
            self._model.add_max_equality(cycles, [cost.compute_cycles(op, part), *traffic])

    def add_copy(self, path: Path, size: int, start: cp_model.LinearExprT, made: cp_model.IntVar) -> Span:
        cycles = cost.copy_cycles(self._instance, path, size)
        interval = self._model.new_optional_fixed_size_interval_var(start, self.ticks(cycles), made, "")
        self._occupy(path.engine, interval, cycles * made)
        self._ends_in_time(start + self.ticks(cycles)).only_enforce_if(made)
        return Span(start, start + self.ticks(cycles))

    def _occupy(self, engine: str, interval: cp_model.IntervalVar, cycles: cp_model.LinearExprT) -> None:
        self._intervals[engine].append(interval)
        self._work[engine].append(cycles)

    def _ends_in_time(self, end: cp_model.LinearExprT) -> cp_model.Constraint:
        last_tick = (self.cycles + 1) * self._ticks_per_cycle - 1 if self.timed else self.horizon
        return self._model.add(end <= last_tick)

    def share_engines(self) -> None:
        """An engine does one command at a time, and starts no op between the parts of another."""
        model = self._model
        for engine, intervals in self._intervals.items():
            model.add_no_overlap(intervals)
            model.add(self.cycles >= cp_model.LinearExpr.sum(self._work[engine]))
            ops = [op for op in self._instance.ops or () if op.engine == engine]
            if any(op.parts > 1 for op in ops):
                spans = map(self.span, ops)
                model.add_no_overlap(
                    [model.new_interval_var(s.start, self.instant(1), s.end, "") for s in spans]
                )
