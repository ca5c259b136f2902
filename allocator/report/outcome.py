"""The result that each kind of user looks for first, as labelled facts."""

from collections.abc import Iterator
from typing import TypeAlias

from allocator.base.text import counted, listed, number
from allocator.problem.instance import Instance
from allocator.problem.plan import NpuModel, OpCommand, Plan, TflmArena
from allocator.program.repeats import repeats
from allocator.report.tables import percent

Fact: TypeAlias = tuple[str, str]
"""A label, and what to say after it."""


def facts(instance: Instance, plan: Plan) -> Iterator[Fact]:
    """The SRAM beside Vela's, the arena and what it was, a loop's interval, or a plan's peak and cycles."""
    if not plan.found:
        yield "Status", plan.status
    elif plan.npu and plan.tflm:
        yield from _npu_model(plan.npu, plan.tflm)
    elif plan.tflm:
        yield from _firmware(instance, plan.tflm)
    elif plan.pipeline:
        from allocator.report import kernel

        yield from kernel.facts(instance, plan, plan.pipeline)
        yield "Memory", _pool_sizes(instance, plan)
    else:
        yield from _figures(instance, plan)


def _figures(instance: Instance, plan: Plan) -> Iterator[Fact]:
    if plan.peak or not plan.cycles:
        yield "Peak", peak(instance, plan)
    if cycles := plan.cycles:
        clock = instance.clock_hz
        duration = f" ({number(1000 * cycles / clock)} ms at {number(clock / 10**6)} MHz)" if clock else ""
        yield "Cycles", f"{cycles:,}{duration}"
    if len(instance.pools) > 1:
        yield "Memory", _pool_sizes(instance, plan)
    if instance.has_recomputation:
        yield "Recomputed", _recomputed(instance, plan)
    yield "Status", verdict(plan)


def _pool_sizes(instance: Instance, plan: Plan) -> str:
    sizes = (
        f"{pool.name} {size:,}" + ("" if pool.capacity is None else f" of {pool.capacity:,}")
        for pool in instance.pools
        if (size := plan.pools.get(pool.name))
    )
    return "; ".join(sizes) or "none"


def _firmware(instance: Instance, figures: TflmArena) -> Iterator[Fact]:
    yield "Arena", f"{_beside(figures.arena, figures.stock_arena, ' bytes', 'as it came')}; {_basis(figures)}"
    if any(pool.capacity is not None for pool in instance.pools):
        yield head(figures)


def head(figures: TflmArena) -> Fact:
    return (
        "Head",
        f"{_beside(figures.head, figures.stock_head, ' bytes', 'as it came')}; --capacity limits it",
    )


def _npu_model(model: NpuModel, figures: TflmArena) -> Iterator[Fact]:
    yield "SRAM", _beside(model.sram, model.vela_sram, " bytes", "with Vela")
    if model.cycles is not None and model.vela_cycles is not None:
        yield "NPU cycles", f"{_beside(model.cycles, model.vela_cycles, '', 'with Vela')}; an estimate"
    yield "Arena", f"{_beside(figures.arena, figures.stock_arena, ' bytes', 'with Vela')}; {_basis(figures)}"
    yield "Commands", _beside(model.stream_bytes, model.vela_stream_bytes, " bytes of flash", "with Vela")


def _beside(own: int, other: int, unit: str, whose: str) -> str:
    """A figure, and how it compares with another: `46,656 bytes, 43% less than the 82,320 as it came`."""
    if own == other:
        return f"{own:,}{unit}, the same {whose if whose.startswith('as') else f'as {whose}'}"
    share = abs(own - other) / max(other, 1)
    amount = f"{min(share, 0.99) if own < other else share:.0%}" if share >= 0.01 else "a little"
    return f"{own:,}{unit}, {amount} {'less' if own < other else 'more'} than the {other:,} {whose}"


def _basis(figures: TflmArena) -> str:
    if figures.measured:
        return "measured on the host"
    return f"an estimate for {next(iter(figures.arenas))}" if len(figures.arenas) == 1 else "an estimate"


def verdict(plan: Plan) -> str:
    if plan.status == "optimal":
        return f"optimal: no plan in space {plan.space} has a lower objective"
    if plan.status == "feasible" and plan.bound:
        return f"feasible: a better plan could save at most {percent(plan.gap)} of the objective"
    return "feasible: no bound was proved, so a far better plan may exist" if plan.found else plan.status


def peak(instance: Instance, plan: Plan) -> str:
    if any(pool.peak_weight not in (0, 1) for pool in instance.pools):
        return f"{number(plan.peak)} weighted bytes"
    peak = int(plan.peak or 0)
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if peak >= size:
            return f"{peak:,} bytes ({number(peak / size)} {unit})"
    return counted(peak, "byte")


def _recomputed(instance: Instance, plan: Plan) -> str:
    if not (again := repeats(instance, plan)):
        return "nothing"
    ops = dict.fromkeys(
        command.op
        for index, command in enumerate(plan.commands or ())
        if index in again and isinstance(command, OpCommand)
    )
    cost = f"{counted(len(again), 'more run')} and {counted(sum(again.values()), 'cycle')}"
    return f"{counted(len(ops), 'op')}, in {cost}: {listed(ops)}"
