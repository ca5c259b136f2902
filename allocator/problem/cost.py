"""The cycle formulas, in exact arithmetic."""

from fractions import Fraction

from allocator.base.rounding import divided_up
from allocator.problem.declarations import Real
from allocator.problem.hardware import Chip, Path, Pool
from allocator.problem.workload import Tensor, Way


def access_cycles(
    chip: Chip, pool: Pool, way: Way, size: int, run: int | None = None, passes: Real = 1
) -> int:
    """The time to read or write `size` bytes of a pool, `passes` times, in runs of `run` bytes.

    That is `ceil((latency + moved / bandwidth) * clock / pool clock)`. It is worked out as a
    numerator and a denominator, since `Fraction` would take most of a large solve's time.
    """
    latency = pool.read_latency if way == "read" else pool.write_latency
    return divided_up(*_access_time(chip, pool, way, latency, size, run, passes))


def busy_cycles(
    chip: Chip,
    pool: Pool,
    way: Way,
    size: int,
    run: int | None = None,
    passes: Real = 1,
) -> Fraction:
    """The time for which an access keeps its pool from others. The latency does not count."""
    return Fraction(*_access_time(chip, pool, way, 0, size, run, passes))


def _access_time(
    chip: Chip,
    pool: Pool,
    way: Way,
    latency: int,
    size: int,
    run: int | None,
    passes: Real,
) -> tuple[int, int]:
    bandwidth = pool.read_bandwidth if way == "read" else pool.write_bandwidth
    time, denominator = latency, 1
    if not size or not passes:
        return 0, 1
    if bandwidth is not None:
        run = min(run or size, size)
        (times, per_times), (rate, per_rate) = passes.as_integer_ratio(), bandwidth.as_integer_ratio()
        denominator = per_times * run * rate
        time = time * denominator + times * size * divided_up(run, pool.burst) * pool.burst * per_rate
    if pool.clock_hz is not None and chip.clock_hz is not None:
        ours, per_ours = chip.clock_hz.as_integer_ratio()
        its, per_its = pool.clock_hz.as_integer_ratio()
        time, denominator = time * ours * per_its, denominator * per_ours * its
    return time, denominator


def copy_cycles(chip: Chip, path: Path, size: int) -> int:
    """The time of a copy: the slowest of the read, the write and the path itself."""
    wire = path.latency
    if path.bandwidth is not None:
        rate, per_rate = path.bandwidth.as_integer_ratio()
        wire += divided_up(size * per_rate, rate)
    read = access_cycles(chip, chip.pool_named[path.source], "read", size)
    return max(read, access_cycles(chip, chip.pool_named[path.destination], "write", size), wire)


def copy_busy_cycles(chip: Chip, path: Path, size: int) -> dict[str, Fraction]:
    """The time for which a copy keeps each of its two pools busy."""
    busy = dict.fromkeys((path.source, path.destination), Fraction())
    busy[path.source] += busy_cycles(chip, chip.pool_named[path.source], "read", size)
    busy[path.destination] += busy_cycles(chip, chip.pool_named[path.destination], "write", size)
    return busy


def residence_cycles(chip: Chip, tensor: Tensor, pool: Pool) -> int:
    """The time of all the reads and writes of a live-range tensor that lies in `pool`."""
    reads = 1 if tensor.reads is None else tensor.reads
    writes = int(tensor.kind != "constant") if tensor.writes is None else tensor.writes
    read = access_cycles(chip, pool, "read", tensor.size, tensor.run)
    write = access_cycles(chip, pool, "write", tensor.size, tensor.run)
    return reads * read + writes * write
