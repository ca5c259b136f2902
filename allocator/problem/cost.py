"""The cycle formulas, in exact arithmetic."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction

from allocator.problem.declarations import Real
from allocator.problem.hardware import Path, Pool
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, Operand, Tensor, Way


def access_cycles(
    instance: Instance,
    pool: Pool,
    way: Way,
    size: int,
    run: int | None = None,
    passes: Real = 1,
    parts: int = 1,
) -> int:
    """The time to read or write `size` bytes of a pool, `passes / parts` times, in runs of `run` bytes.

    That is `ceil((latency + moved / bandwidth) * clock / pool clock)`. It is worked out as a
    numerator and a denominator, since `Fraction` would take most of a large solve's time.
    """
    latency = pool.read_latency if way == "read" else pool.write_latency
    return _divide_up(*_access_time(instance, pool, way, latency, size, run, passes, parts))


def busy_cycles(
    instance: Instance,
    pool: Pool,
    way: Way,
    size: int,
    run: int | None = None,
    passes: Real = 1,
    parts: int = 1,
) -> Fraction:
    """The time for which that access keeps the pool from others, which its latency does not."""
    return Fraction(*_access_time(instance, pool, way, 0, size, run, passes, parts))


def _access_time(
    instance: Instance,
    pool: Pool,
    way: Way,
    latency: int,
    size: int,
    run: int | None,
    passes: Real,
    parts: int,
) -> tuple[int, int]:
    bandwidth = pool.read_bandwidth if way == "read" else pool.write_bandwidth
    time, denominator = latency, 1
    if not size or not passes:
        return 0, 1
    if bandwidth is not None:
        run = min(run or size, size)
        (times, per_times), (rate, per_rate) = passes.as_integer_ratio(), bandwidth.as_integer_ratio()
        denominator = per_times * parts * run * rate
        time = time * denominator + times * size * _divide_up(run, pool.burst) * pool.burst * per_rate
    if pool.clock_hz is not None and instance.clock_hz is not None:
        ours, per_ours = instance.clock_hz.as_integer_ratio()
        its, per_its = pool.clock_hz.as_integer_ratio()
        time, denominator = time * ours * per_its, denominator * per_ours * its
    return time, denominator


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def copy_cycles(instance: Instance, path: Path, size: int) -> int:
    """The slowest of the read, the write and the path itself."""
    wire = path.latency
    if path.bandwidth is not None:
        rate, per_rate = path.bandwidth.as_integer_ratio()
        wire += _divide_up(size * per_rate, rate)
    read = access_cycles(instance, instance.pool_named[path.source], "read", size)
    return max(read, access_cycles(instance, instance.pool_named[path.destination], "write", size), wire)


def compute_cycles(op: Op, part: int) -> int:
    """The time of one part if memory were free."""
    return op.part_cycles[part] if op.part_cycles else _divide_up(op.cycles, op.parts)


def operand_cycles(instance: Instance, op: Op, operand: Operand, way: Way, part: int, pool: Pool) -> int:
    """One part's accesses to one operand that lies in `pool`."""
    return access_cycles(instance, pool, way, *_moved(instance, op, operand, part))


def operand_busy_cycles(
    instance: Instance, op: Op, operand: Operand, way: Way, part: int, pool: Pool
) -> Fraction:
    return busy_cycles(instance, pool, way, *_moved(instance, op, operand, part))


def _moved(instance: Instance, op: Op, operand: Operand, part: int) -> tuple[int, int | None, Real, int]:
    if operand.slices:
        return operand.slices[part], operand.run, operand.passes, 1
    return instance.tensor_named[operand.tensor].size, operand.run, operand.passes, op.parts


def copy_busy_cycles(instance: Instance, path: Path, size: int) -> dict[str, Fraction]:
    ends: list[tuple[str, Way]] = [(path.source, "read"), (path.destination, "write")]
    return by_pool((pool, busy_cycles(instance, instance.pool_named[pool], way, size)) for pool, way in ends)


def by_pool(accesses: Iterable[tuple[str, Fraction]]) -> dict[str, Fraction]:
    total: dict[str, Fraction] = {}
    for pool, cycles in accesses:
        if cycles:
            total[pool] = total[pool] + cycles if pool in total else cycles
    return total


def part_cycles(instance: Instance, op: Op, part: int, pools: Sequence[str]) -> int:
    """The time of one part: its compute, or its traffic with the busiest pool."""
    traffic: defaultdict[str, int] = defaultdict(int)
    for (way, operand), pool in zip(op.operands, pools, strict=True):
        traffic[pool] += operand_cycles(instance, op, operand, way, part, instance.pool_named[pool])
    return max([compute_cycles(op, part), *traffic.values()])


def residence_cycles(instance: Instance, tensor: Tensor, pool: Pool) -> int:
    """All the reads and writes of a live-range tensor that lies in `pool`."""
    reads = 1 if tensor.reads is None else tensor.reads
    writes = int(tensor.kind != "constant") if tensor.writes is None else tensor.writes
    return reads * access_cycles(instance, pool, "read", tensor.size, tensor.run) + writes * access_cycles(
        instance, pool, "write", tensor.size, tensor.run
    )
