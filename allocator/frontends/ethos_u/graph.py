"""States a compiled model's tasks and storages as the ops and tensors of an instance."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import groupby
from math import ceil

from allocator.frontends.ethos_u import cycles
from allocator.frontends.ethos_u.commands import ARENA, CONSTANTS, Kernel
from allocator.frontends.ethos_u.compiled import Compiled
from allocator.frontends.ethos_u.stripes import BlockChooser, as_one_row, stripe_of
from allocator.frontends.ethos_u.system import System
from allocator.frontends.ethos_u.tasks import CompiledTask, Version, constants_of, tasks_of
from allocator.frontends.ethos_u.tracing import BEFORE_ALL, Action, Storage, StorageUse, traced
from allocator.problem.workload import Kind, Op, Operand, Overlap, Tensor

_STRIPE_STREAM_BYTES = 64
"""The least that the registers of one more stripe take in the stream: its addresses, rows and block."""
_NOTICEABLE = 1.1


class StreamGraph:
    """The tasks of a compiled model, under the names that its instance gives them."""

    def __init__(self, compiled: Compiled, system: System) -> None:
        self.compiled, self.system, self.blocks = compiled, system, BlockChooser(system)
        trace = traced(compiled, system.npu)
        self.storages, every = trace.storages, tasks_of(trace)
        self.tasks = {
            self._task_name(task, n): task for n, task in enumerate(every) if task.position != BEFORE_ALL
        }
        """The tasks, by the names of their ops."""
        self.last = {version.storage: version for task in every for version in task.writes}
        self.names = {v: f"input#{n}" for n, v in enumerate(every[0].writes)}
        """The tensor of each version."""
        for name, task in self.tasks.items():
            for number, version in enumerate(task.writes):
                self.names[version] = f"{name}.out{number or ''}"
        self._inputs, self._outputs = set(every[0].writes), {t.index for t in compiled.model.main.outputs}
        self._memories = [pool.name for region, pool in system.pools.items() if region != CONSTANTS]

    def tensors(self) -> list[Tensor]:
        home = self.system.pools[CONSTANTS].name
        weights = [
            Tensor(weights_name(name), sum(span.size for span in task.constants), kind="constant", home=home)
            for name, task in self.tasks.items()
            if task.constants
        ]
        return [*map(self._tensor, self.names), *weights]

    def ops(self) -> list[Op]:
        """The instance's ops. The model's own keep their order, since the processor runs them in turn."""
        ops, earlier = list[Op](), list[str]()
        for _, group in groupby(self.tasks, key=lambda name: self.tasks[name].position):
            names = list(group)
            made = {version for name in names for version in self.tasks[name].writes}
            for name in names:
                ops.append(self._op(name, earlier if made.isdisjoint(self.tasks[name].reads) else []))
            earlier = names
        return ops

    def _task_name(self, task: CompiledTask, number: int) -> str:
        kernel = task.actions[0].kernel
        if kernel is None:
            return "" if task.position == BEFORE_ALL else self.compiled.operators[task.position].name
        return f"{kernel.operation.name.lower()}#{number}"

    def _tensor(self, version: Version) -> Tensor:
        storage = version.storage
        is_output = version == self.last[storage] and not self._outputs.isdisjoint(storage.tensors)
        kind: Kind = "output" if is_output else "intermediate"
        return Tensor(
            self.names[version],
            storage.size,
            kind="input" if version in self._inputs else kind,
            keep=is_output and version in self._inputs,
            home=self._home(storage),
            rows=storage.rows if storage.rows > 1 else None,
        )

    def _home(self, storage: Storage) -> str | None:
        """A storage's home, unless it lives within one run of the NPU and so may lie in a dedicated SRAM."""
        is_private = not storage.tensors and len({use.action.position for use in storage.uses}) == 1
        return None if is_private and len(self._memories) > 1 else self.system.pools[ARENA].name

    def _op(self, name: str, after: Sequence[str]) -> Op:
        task = self.tasks[name]
        timed = {action: self._timed(action) for action in task.actions}
        inputs = {v: self._operand(v, uses, timed) for v, uses in task.reads.items()}
        inputs |= {v: replace(inputs[v], window=window) for v, window in task.windows.items()}
        outputs, overlaps = [], []
        for version in task.writes:
            writes = [
                use for action in task.actions for use in action.writes if use.storage is version.storage
            ]
            outputs.append(self._operand(version, writes, timed))
            if version.number:
                earlier = version._replace(number=version.number - 1)
                inputs.setdefault(earlier, self._operand(earlier, [], timed))
                overlaps.append(Overlap(self.names[version], self.names[earlier], required=True))
        overlaps = overlaps or [Overlap(outputs[0].tensor, self.names[v]) for v in _overwritable(task)]
        costs = [sum(self._cycles(action, timed[action]) for action in part) for part in task.parts]
        is_sliced = len(costs) > 1 and not overlaps
        weights = [self._weights(name, timed, is_sliced=is_sliced)] if task.constants else []
        return Op(
            name,
            [*inputs.values(), *weights],
            outputs,
            cycles=0 if is_sliced else sum(costs),
            part_cycles=costs if is_sliced else None,
            after=after,
            overlaps=overlaps,
            stripe_cycles=sum(map(self._stripe_cycles, filter(None, timed.values()))) if task.windows else 0,
        )

    def _timed(self, action: Action) -> Kernel | None:
        """Its kernel at its fastest, with everything in SRAM. It runs `_runs(action)` times."""
        kernel, sram = action.kernel, self.system.sram
        if not kernel:
            return None
        maps = {use.role: replace(use.map, region=sram) for use in (*action.reads, *action.writes)}
        kernel = _with_weights_in(replace(kernel, maps={**kernel.maps, **maps}), sram)
        return self.blocks.fitted(as_one_row(stripe_of(kernel, 0, 1)) if action.row_indices else kernel)

    def _cycles(self, action: Action, kernel: Kernel | None) -> int:
        """An action's cycles. The processor's ops are not timed."""
        return _runs(action) * cycles.kernel_cycles(kernel, kernel.block, self.system) if kernel else 0

    def _stripe_cycles(self, kernel: Kernel) -> int:
        """What a stripe of one row takes beyond its share: thin blocks, a stall, and its commands."""
        height, system = kernel.maps["OFM"].shape.height, self.system
        row = self.blocks.fitted(stripe_of(kernel, height // 2, height // 2 + 1))
        share = cycles.kernel_cycles(kernel, kernel.block, system) / height
        excess = max(0, cycles.kernel_cycles(row, row.block, system) - share)
        fetch = _STRIPE_STREAM_BYTES / cycles.bandwidth(system, CONSTANTS)
        return ceil(max(excess + cycles.stall_cycles(system, system.sram), fetch))

    def _operand(
        self, version: Version, uses: Sequence[StorageUse], timed: dict[Action, Kernel | None]
    ) -> Operand:
        """An operand with its passes. Cycles cover traffic in SRAM, so it is all given only with DRAM."""
        moved = 0.0
        for use in uses:
            if (kernel := timed[use.action]) and self.system.sram != ARENA:
                maps = {**kernel.maps, use.role: replace(kernel.maps[use.role], region=ARENA)}
                slow = self.blocks.fitted(replace(kernel, maps=maps))
                traffic = cycles.kernel_cost(slow, slow.block, self.system).traffic[use.role]
                moved += _runs(use.action) * max(traffic, self._delay_as_bytes(kernel, slow, ARENA))
            elif use.action.kernel:
                moved += use.map.shape.elements * use.map.element
        passes = _rounded(moved / version.storage.size)
        return Operand(self.names[version], pools=self._memories, passes=passes)

    def _weights(self, name: str, timed: dict[Action, Kernel | None], *, is_sliced: bool) -> Operand:
        """An op's weights as an operand, with the passes of the block that is chosen where they are slow."""
        task, moved = self.tasks[name], 0.0
        for action, kernel in timed.items():
            if not (kernel and kernel.weights):
                continue
            slow = self.blocks.fitted(_with_weights_in(kernel, CONSTANTS))
            passes = cycles.kernel_cost(slow, slow.block, self.system).weight_passes
            traffic = sum(passes * span.size for span in slow.weights) + sum(
                span.size for span in slow.scales
            )
            moved += _runs(action) * max(traffic, self._delay_as_bytes(kernel, slow, CONSTANTS))
        sizes = [sum(span.size for action in part for span in constants_of(action)) for part in task.parts]
        return Operand(
            weights_name(name),
            pools=[self.system.pools[region].name for region in (self.system.sram, CONSTANTS)],
            passes=_rounded(moved / sum(sizes)),
            slices=sizes if is_sliced else None,
        )

    def _delay_as_bytes(self, fast: Kernel, slow: Kernel, region: int) -> float:
        """The traffic that stands for a slow memory's delay of every block, which an instance cannot say."""
        least, delayed = (cycles.kernel_cycles(each, each.block, self.system) for each in (fast, slow))
        return delayed * cycles.bandwidth(self.system, region) if delayed > _NOTICEABLE * least else 0


def weights_name(op: str) -> str:
    return f"{op}.weights"


def _runs(action: Action) -> int:
    return len(action.row_indices) or 1


def _with_weights_in(kernel: Kernel, region: int) -> Kernel:
    weights, scales = (
        tuple(span._replace(region=region) for span in spans) for spans in (kernel.weights, kernel.scales)
    )
    return replace(kernel, weights=weights, scales=scales)


def _rounded(passes: float) -> Fraction:
    return Fraction(round(100 * passes), 100)


def _overwritable(task: CompiledTask) -> list[Version]:
    """The inputs that an elementwise kernel reads at the very addresses that it writes, as Vela allows."""
    kernel = task.actions[0].kernel
    if len(task.actions) > 1 or not (kernel and kernel.operation.elementwise):
        return []
    written = task.actions[0].writes[0]
    layout = written.storage.size, written.storage.rows
    return [
        version
        for version, uses in task.reads.items()
        if (version.storage.size, version.storage.rows) == layout and all(u.map == written.map for u in uses)
    ]
