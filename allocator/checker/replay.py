"""The graph form: runs the commands in list order on a model of every byte."""

from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction

from allocator.checker.locations import Access, StuckError
from allocator.checker.memory import Memory, WrongDataError
from allocator.checker.ordering import HappensBefore
from allocator.checker.steps import Steps
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Command, CopyCommand, Plan


class Replay:
    """One run of a plan's commands."""

    def __init__(self, instance: Instance, plan: Plan) -> None:
        self._instance, self._steps = instance, Steps(instance, plan)
        self._commands = plan.commands or ()
        self._buffers = plan.buffer_named
        self._memories = {pool.name: Memory() for pool in instance.pools}
        self.order = HappensBefore(
            [p.engine for p in instance.paths] + [op.engine for op in instance.ops or ()]
        )
        self.busy: list[Mapping[str, Fraction]] = []
        """For each command, the time for which it keeps each shared pool busy."""
        self._live: dict[str, list[int]] = {}
        self._largest_write: Counter[str] = Counter()

    @property
    def cycles(self) -> int:
        return max(self.order.ends, default=0)

    def problems(self) -> Iterator[str]:
        """Runs the plan, and yields what makes it unsafe."""
        moment: int | str = "at the start"
        try:
            self._start()
            for moment, command in enumerate(self._commands):
                if problems := self._run(moment, command):
                    yield from problems
            moment = "at the end"
            self._end()
        except StuckError as error:
            yield f"{self._label(moment) if isinstance(moment, int) else moment}: {error}"
            return
        yield from self._buffer_problems()

    def timing_problems(self) -> Iterator[str]:
        """Yields the times that the plan misstates, once `problems` has run it and found none."""
        order, contended = self.order, self._instance.chip.has_contention
        # With contention, each tool may time its commands by a rule of its own.
        starts = [command.start or 0 for command in self._commands] if contended else order.starts
        for index, command in enumerate(self._commands):
            if not contended and (command.start, command.end) != (order.starts[index], order.ends[index]):
                yield from self._misstated(index, "start", command.start, order.starts[index])
                yield from self._misstated(index, "end", command.end, order.ends[index])
            if index and command.start is not None and starts[index] < starts[index - 1]:
                yield f"{self._label(index)} starts before the command above it; list them by start"

    def _misstated(self, index: int, key: str, stated: object, true: object) -> list[str]:
        if stated is None or stated == true:
            return []
        return [f"{self._label(index)}: its {key!r} is {true!r}, not {stated!r}"]

    def _label(self, index: int) -> str:
        command = self._commands[index]
        if isinstance(command, CopyCommand):
            return f"command {index} (copy to {command.destination!r})"
        rows = f", rows [{command.rows[0]}, {command.rows[1]})" if command.rows else ""
        part = "" if command.part is None else f", part {command.part}"
        return f"command {index} (op {command.op!r}{rows}{part})"

    def _start(self) -> None:
        homes = [home for name in self._steps.flow.at_start for home in self._home("write", name)]
        for home in homes:
            self._memories[home.buffer.pool].write(home.low, home.high, home.data, None)
            self._live[home.buffer.name] = [0, 0]
        for home in homes:
            self._expect(home)

    def _end(self) -> None:
        self._steps.progress.require_all_ended()
        for name in self._steps.flow.at_end:
            for access in self._home("read", name):
                self._expect(access)
            self._live.setdefault(name, [len(self._commands), 0])[1] = len(self._commands)

    def _home(self, way: str, tensor: str) -> list[Access]:
        return self._steps.locations.accesses(way, self._buffers[tensor])

    def _run(self, index: int, command: Command) -> list[str]:
        """Runs one command, and returns its problems."""
        for waited in command.waits:
            if not 0 <= waited < index:
                raise StuckError(f"it waits for {waited}, which is not an earlier command")
        step = (
            self._steps.copy(command) if isinstance(command, CopyCommand) else self._steps.op(index, command)
        )
        self.order.append(step.engine, command.waits, step.cycles)
        self.busy.append(step.busy)
        follows = self.order.follows
        races = {earlier: why for earlier, why in step.after if not follows(index, earlier)}
        for access in step.accesses:
            for earlier, address in self._perform(access, index, step.engine):
                if not follows(index, earlier):
                    where = f"byte {address} of {access.buffer.pool!r}"
                    races[earlier] = f"it {access.way}s {access.buffer.name!r}, and both touch {where}"
        problems = self._misstated(index, "engine", command.engine, step.engine)
        for earlier, why in races.items():
            problems.append(f"{self._label(index)} does not wait for {self._label(earlier)}, but {why}")
        return problems

    def _perform(self, access: Access, index: int, engine: str) -> list[tuple[int, int]]:
        """Makes one access, and returns each command that it must follow, with an address."""
        way, buffer, low, high, data = access
        name, memory = buffer.name, self._memories[buffer.pool]
        self._live.setdefault(name, [index, 0])[1] = index + 1
        if way == "read":
            try:
                return memory.read(low, high, data, index, engine)
            except WrongDataError as wrong:
                raise self._stuck(buffer, wrong) from None
        if way == "share":
            memory.share(low, high, data)
            return []
        if high - low > self._largest_write.get(name, 0):
            self._largest_write[name] = high - low
        return memory.write(low, high, data, index)

    def _expect(self, access: Access) -> None:
        try:
            self._memories[access.buffer.pool].holding(access.low, access.high, access.data)
        except WrongDataError as wrong:
            raise self._stuck(access.buffer, wrong) from None

    def _stuck(self, buffer: Buffer, wrong: WrongDataError) -> StuckError:
        if (cell := wrong.cell) is None:
            found = "has not been written"
        else:
            holder, _ = cell.data[0]
            since = "the start" if cell.writer is None else self._label(cell.writer)
            found = f"has held {'another slice' if holder == buffer.name else repr(holder)} since {since}"
        return StuckError(
            f"buffer {buffer.name!r} is needed, but byte {wrong.address} of {buffer.pool!r} {found}"
        )

    def _buffer_problems(self) -> Iterator[str]:
        for name, buffer in self._buffers.items():
            whole, largest = self._instance.tensor_named[buffer.tensor].size, self._largest_write[name]
            if name not in self._live:
                yield f"buffer {name!r} is never used"
            elif buffer.size not in (whole, largest) and not buffer.ring:
                yield f"buffer {name!r} has {buffer.size} bytes, but the most that it holds is {largest}"
            elif buffer.live is not None and list(buffer.live) != self._live[name]:
                yield f"buffer {name!r} is live over {self._live[name]}, not {list(buffer.live)}"
