"""The cycle formulas, on figures worked out on paper."""

from dataclasses import replace
from fractions import Fraction
from random import Random

import pytest

from allocator.problem import cost
from allocator.problem.accesses import command_cycles, work_of
from allocator.problem.hardware import Path, Pool
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, Operand, Tensor

SRAM = Pool("sram", read_bandwidth=8, write_bandwidth=4, read_latency=10, write_latency=20, burst=32)
FLASH = Pool("flash", kind="constant", read_bandwidth=0.5, read_latency=64, burst=128)
CHIP = Instance(pools=[SRAM, FLASH], clock_hz=1000)


@pytest.mark.parametrize(
    ("way", "size", "run", "passes", "cycles"),
    [
        ("read", 256, None, 1, 10 + 32),
        ("write", 256, None, 1, 20 + 64),
        ("read", 257, None, 1, 10 + 36),  # Nine bursts.
        ("read", 256, 8, 1, 10 + 128),  # Each run of 8 bytes moves 32.
        ("read", 100, 40, 1, 10 + 20),  # Two and a half runs of two bursts.
        ("read", 16, 4096, 1, 10 + 4),  # A run is never longer than the data.
        ("read", 256, None, 3, 10 + 96),  # The latency is paid once.
        ("read", 256, None, Fraction(1, 3), 10 + 11),
        ("read", 0, None, 1, 0),
        ("read", 256, None, 0, 0),
    ],
)
def test_an_access(way, size, run, passes, cycles):
    assert cost.access_cycles(CHIP.chip, SRAM, way, size, run, passes) == cycles


def test_unlimited_bandwidth_leaves_the_latency():
    assert cost.access_cycles(CHIP.chip, Pool("p", read_latency=7), "read", 10**9) == 7
    assert cost.access_cycles(CHIP.chip, Pool("p", read_latency=7), "write", 10**9) == 0


def test_a_pool_on_its_own_clock_is_rounded_once():
    slow = Pool("p", read_bandwidth=4, read_latency=2, clock_hz=300)
    assert cost.access_cycles(CHIP.chip, slow, "read", 10) == 15  # (2 + 2.5) * 1000 / 300


def test_fractions_are_exact():
    assert cost.access_cycles(CHIP.chip, Pool("p", read_bandwidth=0.7), "read", 21) == 30  # Floats give 31.
    assert cost.access_cycles(CHIP.chip, Pool("p", read_bandwidth=3.75), "read", 15 * 2**50 + 1) == 2**52 + 1


@pytest.mark.parametrize(
    ("path", "cycles"),
    [
        (Path("flash", "sram"), 64 + 2048),
        (Path("sram", "sram"), 20 + 256),
        (Path("flash", "sram", bandwidth=0.3, latency=5), 5 + 3334),
    ],
)
def test_a_copy_takes_its_slowest_stage(path, cycles):
    assert cost.copy_cycles(CHIP.chip, path, 1000) == cycles


def convolution(**timing):
    weights = Operand("w", passes=2, slices=[256, 128, 128])
    op = Op("conv", [Operand("x", passes=3), weights], ["y"], **timing)
    tensors = [Tensor("x", 960), Tensor("w", 512, kind="constant"), Tensor("y", 384)]
    return replace(CHIP, tensors=tensors, ops=[op]), op


def part_cycles(instance, op, part, pools):
    work = work_of(instance.op_specs[op.name], part)
    operands = zip(pools, work.transfers, strict=True)
    traffic = [(pool, each.cycles(instance.chip, instance.pool_named[pool])) for pool, each in operands]
    return command_cycles(work.compute, traffic)


def test_a_part_adds_up_its_accesses_pool_by_pool():
    instance, op = convolution()
    x, y = 10 + 120, 20 + 32  # One pass over x, and a third of one over y.
    assert part_cycles(instance, op, 0, ["sram", "sram", "sram"]) == x + (10 + 64) + y
    assert part_cycles(instance, op, 0, ["sram", "flash", "sram"]) == 64 + 1024
    assert part_cycles(instance, op, 2, ["sram", "flash", "sram"]) == 64 + 512


def test_compute_hides_accesses():
    instance, op = convolution(cycles=1000)
    assert part_cycles(instance, op, 1, ["sram", "sram", "sram"]) == 334
    instance, op = convolution(part_cycles=[900, 1, 500])
    parts = [part_cycles(instance, op, part, ["sram", "sram", "sram"]) for part in range(3)]
    assert parts == [900, 130 + 42 + 52, 500]


def test_a_live_range_pays_for_each_read_and_write():
    assert cost.residence_cycles(CHIP.chip, Tensor("t", 256), SRAM) == 42 + 84
    assert cost.residence_cycles(CHIP.chip, Tensor("t", 256, kind="constant"), SRAM) == 42
    assert (
        cost.residence_cycles(CHIP.chip, Tensor("t", 256, reads=3, writes=2, run=16), SRAM)
        == 3 * 74 + 2 * 148
    )


@pytest.mark.parametrize("faster", ["read_bandwidth", "write_bandwidth", "bandwidth"])
def test_more_bandwidth_never_costs_more(faster):
    def cycles(seed, bandwidth):
        random = Random(seed)
        rates = {key: random.randint(1, 64) / 4 for key in ("read_bandwidth", "write_bandwidth", "bandwidth")}
        rates[faster] = bandwidth
        path = Path("sram", "sram", bandwidth=rates.pop("bandwidth"), latency=random.randrange(50))
        pool = replace(SRAM, burst=random.randint(1, 200), clock_hz=random.randint(1, 3000), **rates)
        instance, op = convolution(cycles=random.randrange(500))
        instance = replace(instance, pools=[pool])
        tensor = Tensor("t", random.randrange(5000), run=random.randint(1, 300))
        return (
            cost.copy_cycles(instance.chip, path, tensor.size),
            part_cycles(instance, op, 0, ["sram", "sram", "sram"]),
            cost.residence_cycles(instance.chip, tensor, pool),
        )

    for seed in range(40):
        rows = [cycles(seed, bandwidth) for bandwidth in (1e-6, 1, 3.75, 4, 100, None)]
        assert all(list(column) == sorted(column, reverse=True) for column in zip(*rows, strict=True))
        assert rows[0] != rows[-1]
