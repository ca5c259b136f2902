"""The cycle formulas, in exact arithmetic."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from math import ceil

from allocator.hardware import Path, Pool, Real
from allocator.instance import Instance
from allocator.workload import Op, Operand, Tensor, Way


def access_cycles(
    instance: Instance, pool: Pool, way: Way, size: int, run: int | None = None, passes: Real = 1
) -> int:
    """The time to read or write `size` bytes of a pool, `passes` times, in runs of `run` bytes."""
    bandwidth, latency = (
        (pool.read_bandwidth, pool.read_latency)
        if way == "read"
        else (pool.write_bandwidth, pool.write_latency)
    )
    if not size or not passes or (bandwidth is None and not latency):
        return 0
    run = min(run or size, size)
    bursts = -(-run // pool.burst)
    moved = Fraction(passes) * Fraction(size * bursts * pool.burst, run)
    time = latency + (0 if bandwidth is None else moved / Fraction(bandwidth))
    if pool.clock_hz is not None and instance.clock_hz is not None:
        time *= Fraction(instance.clock_hz) / Fraction(pool.clock_hz)
    return ceil(time)


def copy_cycles(instance: Instance, path: Path, size: int) -> int:
    """The slowest of the read, the write and the path itself."""
    return max(
        access_cycles(instance, instance.pool_named[path.source], "read", size),
        access_cycles(instance, instance.pool_named[path.destination], "write", size),
        path.latency + (0 if path.bandwidth is None else ceil(size / Fraction(path.bandwidth))),
    )


def compute_cycles(op: Op, part: int) -> int:
    """The time of one part if memory were free."""
    return op.part_cycles[part] if op.part_cycles else -(-op.cycles // op.parts)


def operand_cycles(instance: Instance, op: Op, operand: Operand, way: Way, part: int, pool: Pool) -> int:
    """One part's accesses to one operand that lies in `pool`."""
    if operand.slices:
        return access_cycles(instance, pool, way, operand.slices[part], operand.run, operand.passes)
    size = instance.tensor_named[operand.tensor].size
    return access_cycles(instance, pool, way, size, operand.run, Fraction(operand.passes) / op.parts)


def part_cycles(
    instance: Instance, op: Op, part: int, input_pools: Sequence[str], output_pools: Sequence[str]
) -> int:
    """The time of one part: its compute, or its traffic with the busiest pool."""
    traffic: defaultdict[str, int] = defaultdict(int)
    for (way, operand), pool in zip(op.operands, [*input_pools, *output_pools], strict=True):
        traffic[pool] += operand_cycles(instance, op, operand, way, part, instance.pool_named[pool])
    return max([compute_cycles(op, part), *traffic.values()])


def residence_cycles(instance: Instance, tensor: Tensor, pool: Pool) -> int:
    """All the reads and writes of a live-range tensor that lies in `pool`."""
    reads = 1 if tensor.reads is None else tensor.reads
    writes = int(tensor.kind != "constant") if tensor.writes is None else tensor.writes
    return reads * access_cycles(instance, pool, "read", tensor.size, tensor.run) + writes * access_cycles(
        instance, pool, "write", tensor.size, tensor.run
    )
