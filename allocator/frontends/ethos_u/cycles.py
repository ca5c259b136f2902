"""Estimates the cycles of any command stream, so that ours and Vela's are measured alike.

A kernel's cycles follow the formulas of Vela's npu_performance.py, which the tests hold them against. Two
costs of thin stripes are added, which Vela leaves out: fetching the commands, and draining the pipeline
before a kernel whose BLOCKDEP is 0. Nothing here was measured on a chip.

A kernel takes the longest of its computing and its use of each memory, and one queue feeds the kernels and
the copies in order. Both added costs are assumptions: that commands are fetched at the bandwidth of the
constants' memory, and that draining takes one write latency and one read latency.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from math import ceil
from typing import NamedTuple

from allocator.base.rounding import divided_up, rounded_up
from allocator.frontends.ethos_u.accelerators import KERNELS_IN_FLIGHT, Shape
from allocator.frontends.ethos_u.blocks import SUB_KERNEL, input_block
from allocator.frontends.ethos_u.commands import ARENA, BRICK, CONSTANTS, Copy, Kernel, Operation
from allocator.frontends.ethos_u.stream import CommandStream
from allocator.frontends.ethos_u.system import System

_SCALE_BYTES = 10


class Cost(NamedTuple):
    """What one kernel computes and moves."""

    compute: int
    traffic: Mapping[str, float]
    """The bytes of whole bursts that it moves of each feature map, by role."""
    weight_passes: int


def kernel_cost(kernel: Kernel, block: Shape, system: System) -> Cost:
    """The cost with that block in place of its own."""
    return _Estimate(kernel, block, system).cost()


def kernel_cycles(kernel: Kernel, block: Shape, system: System) -> int:
    """The longest of its computing and its use of each memory."""
    cost, moved = kernel_cost(kernel, block, system), dict.fromkeys(system.pools, 0.0)
    for role, size in cost.traffic.items():
        moved[kernel.maps[role].region] += size
    for weights, scales in zip(kernel.weights, kernel.scales, strict=True):
        moved[weights.region] += weights.size * cost.weight_passes
        moved[scales.region] += scales.size
    return ceil(max(cost.compute, *(size / bandwidth(system, region) for region, size in moved.items())))


def copy_cycles(copy: Copy, system: System) -> int:
    regions = [span.region for span in copy if span.region in system.pools]
    slowest = min(bandwidth(system, region) for region in regions)
    return system.pools[copy.source.region].read_latency + ceil(copy.source.size / slowest)


def stall_cycles(system: System, region: int = ARENA) -> int:
    """What a kernel waits for the last block of the one before to reach memory, and to come back."""
    return system.pools[region].write_latency + system.pools[region].read_latency


def bandwidth(system: System, region: int) -> float:
    return float(system.pools[region].read_bandwidth or 1)


def likeness(kernel: Kernel) -> Hashable:
    """A key that is equal for kernels that cost the same with any one block, and fit the same blocks."""
    maps = tuple((each.region, each.shape, each.element, each.bricks) for each in kernel.maps.values())
    constants = tuple((span.region, span.size) for span in (*kernel.weights, *kernel.scales))
    modes = kernel.upscale, kernel.kernel_first, kernel.uses_table, kernel.settings["ACC_FORMAT"]
    return kernel.operation, maps, constants, modes, kernel.vertical[:3], kernel.horizontal[:3], kernel.block


def stream_cycles(stream: CommandStream, system: System) -> int:
    """The cycles of a stream, whose one queue feeds the DMA engine and the kernels in order."""
    known: dict[Hashable, int] = {}
    now, kernels, copies = 0.0, [0.0] * 4, [0.0] * 4
    for command, size in zip(stream.commands, stream.sizes, strict=True):
        now += size / bandwidth(system, CONSTANTS)
        if isinstance(command, Kernel):
            if (key := likeness(command)) not in known:
                known[key] = kernel_cycles(command, command.block, system)
            stall = 0 if command.blockdep else stall_cycles(system, command.maps["IFM"].region)
            now = max(now, kernels[-KERNELS_IN_FLIGHT])
            kernels.append(max(now, kernels[-1] + stall) + known[key])
        elif isinstance(command, Copy):
            now = max(now, copies[-system.npu.copies_in_flight])
            copies.append(max(now, copies[-1]) + copy_cycles(command, system))
        else:
            now = max(now, (kernels if command.for_kernels else copies)[-1 - command.allowed])
    return ceil(max(now, kernels[-1], copies[-1]))


class _Estimate:
    def __init__(self, kernel: Kernel, block: Shape, system: System) -> None:
        self._kernel, self._system, self._npu = kernel, system, system.npu
        self._source, self._output = kernel.maps["IFM"], kernel.maps["OFM"]
        self._blocks = {"IFM": input_block(kernel, block, self._npu), "OFM": block}
        self._loaded = self._blocks["IFM"].within(self._source.shape)
        self._made = block.within(self._output.shape)
        self._wide = bool(kernel.settings["ACC_FORMAT"])

    def cost(self) -> Cost:
        kernel, counts = self._kernel, self._output.shape.in_blocks(self._made)
        elements = {"OFM": self._stored(self._output.shape, "OFM")}
        if kernel.operation.elementwise:
            compute = ceil(self._cycles_per_output() * elements["OFM"])
            for role in kernel.maps.keys() - {"OFM"}:
                single = kernel.maps[role].shape.elements == 1
                elements[role] = self._stored(
                    kernel.maps[role].shape if single else self._output.shape, "IFM"
                )
        else:
            compute = self._windowed_cycles(counts.elements)
            loads = counts.height * counts.width * (counts.depth if kernel.operation.sums_channels else 1)
            once = self._stored(self._loaded._replace(depth=self._source.shape.depth), "IFM")
            elements["IFM"] = once * loads * self._sub_kernels().total()
        traffic = {role: n * kernel.maps[role].element * self._waste(role) for role, n in elements.items()}
        return Cost(compute, traffic, counts.height * counts.width)

    def _stored(self, shape: Shape, role: str) -> int:
        depth = rounded_up(shape.depth, BRICK) if self._kernel.maps[role].bricks else shape.depth
        return shape.height * shape.width * depth

    def _waste(self, role: str) -> float:
        """How many times its bytes a map's accesses take, since each moves a whole burst."""
        each, block = self._kernel.maps[role], self._blocks["OFM" if role == "OFM" else "IFM"]
        brick = BRICK * each.element * (self._npu.cores if role == "OFM" else 1)
        if each.bricks:
            run = brick * block.width
        else:
            run = min(block.depth * each.element, brick, 64) if role == "OFM" else block.depth * each.element
        return max(1, self._system.pools[each.region].burst / run)

    def _block_transfer_cycles(self) -> float:
        source, output = self._source.region, self._output.region
        latency = self._system.pools[source].read_latency + self._system.pools[output].write_latency
        loading = self._loaded.elements * self._waste("IFM") / bandwidth(self._system, source)
        return latency + loading + self._made.elements * self._waste("OFM") / bandwidth(self._system, output)

    def _cycles_per_output(self) -> float:
        kernel, operation = self._kernel, self._kernel.operation
        if operation.elementwise and self._source.element == 4:
            kind = 0 if "IFM2" in kernel.maps else 1
        elif operation is Operation.MUL:
            kind = 2 if self._output.element == 4 else 3
        elif self._wide and not operation.elementwise:
            kind = 3
        else:
            kind = {Operation.ADD: 4, Operation.SUB: 4, Operation.MAX_POOL: 5}.get(operation, 6)
        cycles = max(self._npu.output_cycles[kind], self._npu.table_cycles if kernel.uses_table else 0)
        if operation.elementwise:
            return max(cycles, (self._block_transfer_cycles() / self._blocks["OFM"].elements + cycles) / 4)
        return cycles

    def _sub_kernels(self) -> Counter[int]:
        """How many pieces of the window have each number of taps."""
        rows, columns = (
            [min(SUB_KERNEL, axis.taps - first) for first in range(0, axis.taps, SUB_KERNEL)]
            for axis in (self._kernel.vertical, self._kernel.horizontal)
        )
        return Counter(height * width for height in rows for width in columns)

    def _windowed_cycles(self, blocks: int) -> int:
        """The cycles of all blocks. The array of multipliers and the output stage work on alternate ones."""
        kernel = self._kernel
        array = sum(count * self._array_cycles(taps) for taps, count in self._sub_kernels().items())
        if kernel.operation.sums_channels:
            array *= divided_up(self._source.shape.depth, self._loaded.depth)
        output: float = ceil(self._cycles_per_output() * self._made.elements)
        if kernel.scales:
            latency = self._system.pools[kernel.scales[0].region].read_latency
            output = max(output, _SCALE_BYTES * self._made.depth * latency / 256)
        stages = (array / self._npu.cores, output)
        least = (self._block_transfer_cycles() + sum(stages)) / 4
        return int(max(*stages, least) * blocks + max(min(stages), least))

    def _array_cycles(self, taps: int) -> int:
        kernel, micro, shape = self._kernel, self._npu.micro_block, self._output.shape
        in_one_row = shape.height == kernel.vertical.taps == 1 and shape.width % 2 == 0
        if micro.height == 2 and kernel.operation.weighted and in_one_row:
            micro = Shape(1, 4, micro.depth)
        rows, columns, depths = self._made.in_blocks(micro)
        positions, double, least = rows * columns, self._source.element == 2, 4 * micro.depth
        steps = repeats = 1
        smallest = micro.depth == 4
        if kernel.operation is Operation.DEPTHWISE:
            steps = divided_up(taps, 4)
            cycles = max(least, positions * (8 if double else 4)) * steps
        elif kernel.operation.sums_channels:
            steps = taps
            if kernel.kernel_first:
                steps, repeats = divided_up(taps, 2 if double else 4), divided_up(self._loaded.depth, 8)
            cycles = max(least, 4 * positions) * steps
        else:
            cycles = max(4, taps) * positions * (2 if double and not smallest else 1)
        if smallest:
            delay = 7 if self._wide else 3
        else:
            delay = 3 if self._wide and self._npu.micro_block.height == 1 else 2
        waits = 0
        if positions == 1:
            waits = steps if depths == 1 else (steps - 1) * depths
        if smallest and self._wide and depths > 1 and 1 in (rows, columns):
            waits += depths
        return (cycles * depths + delay * waits) * repeats
