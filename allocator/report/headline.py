"""The words of a picture: the figures in its heading, and the remarks that go with them."""

from collections.abc import Iterator

from allocator.base.text import counted, listed, number
from allocator.formats.notes import is_head_of_arena
from allocator.problem.plan import NpuModel, TflmArena
from allocator.report.drawn import Drawn
from allocator.report.outcome import Fact
from allocator.report.summary import overloads
from allocator.report.tables import percent


def figures(drawn: Drawn) -> Iterator[Fact]:
    """The answer's own figures, whatever stands for it in the picture. Each kind of input has its own."""
    answer, fault, limit = drawn.answer, drawn.fault, drawn.context.arena_size
    if fault and fault.bytes_short is not None:
        yield "bytes short", number(fault.bytes_short)
    elif answer.tflm and limit is not None and answer.tflm.arena > limit:  # A baseline may be too large.
        yield "bytes short", number(answer.tflm.arena - limit)
    if fault and fault.smallest_capacity is not None:
        yield "known to work", number(fault.smallest_capacity)
    if answer.npu:
        yield from _of_npu(answer.npu, answer.tflm)
    elif answer.tflm:
        yield from _of_arena(answer.tflm, limit)
    elif answer.found:
        yield from _of_plan(drawn)


def _of_npu(model: NpuModel, arena: TflmArena | None) -> Iterator[Fact]:
    yield "SRAM", _bytes(model.sram)
    yield "Vela's SRAM", _bytes(model.vela_sram)
    if model.cycles is not None and model.vela_cycles is not None:
        yield "est. cycles", number(model.cycles)
        yield "Vela's cycles", number(model.vela_cycles)
    if arena:
        yield "arena", _bytes(arena.arena)


def _of_arena(arena: TflmArena, limit: int | None) -> Iterator[Fact]:
    yield "arena" if arena.measured else "est. arena", _bytes(arena.arena)
    if arena.stock_arena != arena.arena:
        yield "was", _bytes(arena.stock_arena)
    if limit is not None:
        yield "limit", _bytes(limit)
    yield "head", _bytes(arena.head)


def _of_plan(drawn: Drawn) -> Iterator[Fact]:
    plan = drawn.answer
    if plan.interval is not None:
        yield "interval", number(plan.interval)
    if plan.peak or not any(plan.pools.values()):  # "0 B" over full pools of weight 0 would mislead.
        yield "peak", _bytes(plan.peak or 0)
    if plan.cycles:
        name = f"cycles for {counted(drawn.all_trips, 'trip')}" if drawn.all_trips else "cycles"
        yield name, number(plan.cycles)
    if again := drawn.timeline.repeats:
        yield f"cycles of {counted(len(again), 'repeat')}", number(sum(again.values()))
    if plan.gap:
        yield "gap", percent(plan.gap)
    if not plan.pipeline:
        yield "buffers", number(len(plan.buffers))


def _bytes(size: float) -> str:
    return f"{number(size)} B"


def remarks(drawn: Drawn, *, timeless: bool) -> Iterator[str]:
    answer, plan = drawn.answer, drawn.plan
    if text := answer.explanation.text if answer.explanation else answer.reason:
        yield text
    if drawn.fault and plan.found:
        blamed = listed(repr(drawn.short[buffer.name]) for buffer in drawn.blamed)
        yield f"Drawn: the smallest plan that was found{f', with {blamed} at fault' if blamed else ''}."
    elif drawn.fault and plan.buffers:
        yield "Drawn: only the tensors at fault."
    if not plan.found:
        return
    yield from _of_head(drawn)
    if ops := dict.fromkeys(map(drawn.timeline.subject, drawn.timeline.repeats)):
        yield f"Run again: {listed(repr(drawn.short_ops[op]) for op in ops)}."
    yield from overloads(drawn.instance, plan)
    if timeless and any(plan.pools.values()):
        yield "Buffers without a live range are drawn side by side wherever they share bytes."
    if unused := [pool.name for pool in drawn.instance.pools if not plan.pools.get(pool.name)]:
        yield f"Empty: {', '.join(unused)}."


def _of_head(drawn: Drawn) -> Iterator[str]:
    """Says how the head that is drawn stands to the arena that the firmware needs."""
    arena, limit = drawn.plan.tflm, drawn.context.arena_size
    for pool, size in drawn.plan.pools.items():
        if not is_head_of_arena(drawn.instance, pool):
            continue
        if not arena:
            yield "The head is only a part of the arena, which also holds the runtime's own data."
            continue
        if size != arena.head:
            yield f"As the runtime lays it out, the head is {arena.head:,} bytes, and not the {size:,} drawn."
        tail = arena.arena - arena.head
        rest = f"The arena needs {tail:,} bytes more than its head, for the runtime's own data."
        if limit is not None and tail > limit:
            rest += " That alone is over the limit."
        elif limit is not None:
            rest += " The head's capacity is what that leaves of the limit."
        yield rest
