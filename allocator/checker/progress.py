"""How far each op has got, and whether a command may run yet."""

from collections import defaultdict
from typing import NamedTuple

from allocator.checker.dataflow import Demands
from allocator.checker.locations import Locations, StuckError
from allocator.problem.instance import Instance
from allocator.problem.plan import OpCommand
from allocator.problem.workload import Op


class Portion(NamedTuple):
    """What one command does of its op: a part of so many, and rows. An op that runs whole has one row."""

    part: int
    parts: int
    first: int
    end: int
    height: int


class _Turn(NamedTuple):
    """An op's next row and part, the end of the stripe that is under way, and whether it runs as stripes."""

    row: int
    part: int
    end: int | None
    striped: bool
    outputs: tuple[str, ...]


class Progress:
    """Follows the commands of ops in list order."""

    def __init__(self, instance: Instance, flow: Demands, locations: Locations) -> None:
        self._instance, self._flow, self._finished = instance, flow, locations.finished
        self._turns: dict[str, _Turn] = {}
        self._ended: dict[str, int] = {}
        self._streams = defaultdict[tuple[str, int], set[str]](set)

    def require_all_ended(self) -> None:
        for name, parts in self._flow.parts.items():
            if name not in self._turns:
                raise StuckError(f"op {name!r} has not run")
            if name not in self._ended:
                row, part, _, striped, _ = self._turns[name]
                progress = (
                    f"made only {row} of its rows" if striped else f"run only {part} of its {parts} parts"
                )
                raise StuckError(f"op {name!r} has {progress}")

    def portion(self, op: Op, command: OpCommand) -> Portion:
        """What a command does of its op, which must be what comes next."""
        parts = 1 if command.rows and command.part is None else self._flow.parts[op.name]
        portion = Portion(command.part or 0, parts, *self._rows(op, command))
        turn = self._turns.get(op.name)
        if op.name in self._ended:
            if not op.recompute:
                raise StuckError("the op has already run, and has no 'recompute'")
            if command.rows:
                raise StuckError("the op has already run, and can only run again whole")
            turn = None
        row, part, end, striped, outputs = turn or (0, 0, None, bool(command.rows), None)
        if striped != bool(command.rows) or row != portion.first:
            raise StuckError(f"row {row} must come next")
        if part != portion.part or end not in (None, portion.end) or (part and parts == 1):
            raise StuckError(f"part {part} must come next")
        if len(command.inputs) != len(op.inputs) or len(command.outputs) != len(op.outputs):
            raise StuckError(f"it needs {len(op.inputs)} input and {len(op.outputs)} output buffers")
        if outputs is not None and outputs != tuple(command.outputs):
            raise StuckError("its parts write different buffers")
        for position, operand in enumerate(op.inputs):
            if operand.buffers and command.inputs[position] != operand.tensor:
                self._streams[op.name, position].add(command.inputs[position])
                if len(self._streams[op.name, position]) > operand.buffers:
                    raise StuckError(
                        f"it reads {operand.tensor!r} from more than {operand.buffers} 'buffers'"
                    )
        return portion

    def _rows(self, op: Op, command: OpCommand) -> tuple[int, int, int]:
        """The rows that a command makes, and how many there are."""
        if command.rows is None:
            return 0, 1, 1
        if not any(operand.window for operand in op.inputs):
            raise StuckError("it has 'rows', but the op has no window")
        (first, end), height = command.rows, self._instance.tensor_named[op.outputs[0].tensor].rows or 0
        if not 0 <= first < end <= height:
            raise StuckError(f"its rows [{first}, {end}) are not among the output's {height}")
        return first, end, height

    def prerequisites(self, op: Op, *, striped: bool) -> list[tuple[int, str]]:
        """The commands that an op's first command must follow, each with the reason."""
        if op.name in self._turns:
            return []
        flow, before = self._flow, dict(self._flow.before[op.name])
        for operand in op.inputs:
            if operand.tensor in flow.writer and not (striped and operand.window):
                before[flow.writer[operand.tensor]] = f"it reads {operand.tensor!r}"
        if earlier := flow.follows.get(op.name):
            has_begun = earlier in self._turns and (striped or self._turns[earlier].striped)
            if not has_begun:
                before[earlier] = f"the ops of engine {op.engine!r} keep their file order"
        ended = []
        for earlier, why in before.items():
            if earlier not in self._ended:
                raise StuckError(f"op {earlier!r} must end first, since {why}")
            ended.append((self._ended[earlier], why))
        return ended

    def record(self, index: int, op: Op, command: OpCommand, portion: Portion) -> None:
        """Notes that the command with this index has run."""
        if op.name in self._ended:  # What waits for an op waits for its first run.
            return
        part, parts, first, end, height = portion
        ends_stripe, striped, outputs = part == parts - 1, bool(command.rows), tuple(command.outputs)
        if ends_stripe:
            self._turns[op.name] = _Turn(end, 0, None, striped, outputs)
        else:
            self._turns[op.name] = _Turn(first, part + 1, end, striped, outputs)
        if ends_stripe and end == height:
            self._ended[op.name] = index
        for operand in op.outputs:
            if operand.tensor not in self._flow.state:
                size = self._instance.tensor_named[operand.tensor].size
                self._finished[operand.tensor] = size // height * (end if ends_stripe else first)
