"""A plan in a few lines, for a person at a terminal."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from allocator.base.text import counted, listed, number, printable, shortened
from allocator.problem.instance import Instance
from allocator.problem.objective import DEFAULT_WEIGHTS
from allocator.problem.plan import NpuModel, OpCommand, Plan, TflmArena, Traffic
from allocator.program.lowered import Program
from allocator.program.occupancy import stream_buffers
from allocator.program.repeats import repeats
from allocator.program.traffic import busy_shares, traffic
from allocator.report.tables import aligned, percent

_WIDTH = 100


def render(instance: Instance, plan: Plan, title: str = "", notes: Iterable[str] = ()) -> str:
    facts = [("Instance", describe(instance, title)), ("Status", _verdict(plan))]
    if plan.found:
        facts += [("Objective", _objective(plan)), ("Peak", _peak(instance, plan))]
    if plan.pipeline:
        from allocator.report import kernel

        facts += kernel.facts(instance, plan, plan.pipeline)
    elif plan.found:
        facts += [*_time_and_traffic(instance, plan), *_stripes_and_views(instance, plan)]
        if instance.has_recomputation:
            facts.append(("Recomputed", _recomputed(instance, plan)))
        if instance.events:
            facts.append(("Events", _events(instance, plan)))
    if plan.npu and plan.found:
        facts += _npu_model(plan.npu)
    if plan.tflm:
        facts += _arena(plan.tflm, for_npu=plan.npu is not None)
    if search := _search(plan):
        facts.append(("Search", search))
    blocks = [_labelled(facts)]
    if plan.found:
        blocks.append(_pools(instance, plan))
    if reason := plan.explanation.text if plan.explanation else plan.reason:
        blocks.append(paragraph(reason))
    if plan.pipeline:
        blocks.append(kernel.listing(instance, plan.pipeline))
    return "\n\n".join([*blocks, *map(note, [*overloads(instance, plan), *notes])])


def describe(instance: Instance, title: str = "") -> str:
    counts = [counted(len(instance.tensors), "buffer" if instance.ops is None else "tensor")]
    if instance.ops is not None:
        counts.insert(0, counted(len(instance.ops), "op"))
    if len(instance.pools) > 1:
        counts.append(counted(len(instance.pools), "pool"))
    if instance.trips:
        counts.append(counted(instance.trips, "trip"))
    name = title or instance.name
    return printable(f"{name} ({', '.join(counts)})" if name else ", ".join(counts))


def note(text: str) -> str:
    first, *rest = text.split("\n")
    return "\n".join([paragraph(first, "Note: "), *(paragraph(line, "      ") for line in rest)])


def paragraph(text: str, first: str = "") -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _labelled(facts: Sequence[tuple[str, str]]) -> str:
    width = max(len(label) for label, _ in facts) + 2
    return "\n".join(paragraph(text, label.ljust(width)) for label, text in facts)


def _verdict(plan: Plan) -> str:
    if plan.status == "optimal":
        return f"optimal: no plan in space {plan.space} has a lower objective"
    if plan.status == "feasible" and plan.bound:
        return f"feasible: a better plan could save at most {percent(plan.gap)} of the objective"
    return "feasible: no bound was proved, so a far better plan may exist" if plan.found else plan.status


def _search(plan: Plan) -> str:
    parts = (
        plan.seconds is not None and f"{plan.seconds:.2f} s",
        plan.found_by and f"plan by {plan.found_by}",
        plan.bound_by and f"{'proof' if plan.status == 'infeasible' else 'bound'} by {plan.bound_by}",
    )
    return "; ".join(part for part in parts if part)


def _objective(plan: Plan) -> str:
    weights = (("peak", plan.weights.peak), ("cycles", plan.weights.cycles))
    terms = [name if weight == 1 else f"{number(weight)} x {name}" for name, weight in weights if weight]
    formula = f" = {' + '.join(terms)}" if terms else ""
    return f"{number(plan.objective)}{formula} (bound {number(plan.bound)}, gap {percent(plan.gap)})"


def _peak(instance: Instance, plan: Plan) -> str:
    if any(pool.peak_weight not in (0, 1) for pool in instance.pools):
        return f"{number(plan.peak)} weighted bytes"
    peak = int(plan.peak or 0)
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if peak >= size:
            return f"{peak:,} bytes ({number(peak / size)} {unit})"
    return counted(peak, "byte")


def _npu_model(model: NpuModel) -> list[tuple[str, str]]:
    origin = "ours, checked by interpretation and not run on a chip" if model.rewritten else "Vela's own"
    facts = [("Model", origin), ("SRAM", f"{model.sram:,} bytes; {model.vela_sram:,} with Vela")]
    if model.cycles is not None and model.vela_cycles is not None:
        facts.append(("NPU cycles", f"{model.cycles:,} (an estimate); {model.vela_cycles:,} with Vela"))
    return [
        *facts,
        ("Commands", f"{model.stream_bytes:,} bytes of flash; {model.vela_stream_bytes:,} with Vela"),
    ]


def _arena(figures: TflmArena, *, for_npu: bool) -> list[tuple[str, str]]:
    basis = "measured" if figures.measured else "an estimate"
    stock = "with Vela" if for_npu else "with the runtime's own planner"
    facts = [
        ("Arena", f"{figures.arena:,} bytes for the interpreter ({basis}); {figures.stock_arena:,} {stock}"),
    ]
    if not for_npu:
        limited = "the part that --capacity limits"
        facts.append(("Head", f"{figures.head:,} bytes, {limited}; {figures.stock_head:,} {stock}"))
    if len(figures.arenas) > 1:
        facts.insert(1, ("Kernels", "; ".join(f"{name}={size:,}" for name, size in figures.arenas.items())))
    return facts


def objective_advice(instance: Instance, plan: Plan) -> list[str]:
    """Advises another objective where memory is limited anyway, so the default pays cycles for nothing."""
    limited = any(pool.capacity is not None and pool.peak_weight for pool in instance.pools)
    advice = (
        "The default objective makes a byte worth a cycle. For the fastest plan that fits the capacities, "
        "give --objective cycles."
    )
    return [advice] if limited and plan.cycles and instance.objective == DEFAULT_WEIGHTS else []


def _pools(instance: Instance, plan: Plan) -> str:
    shares = busy_shares(instance, plan)
    rows = [["Pool", "Size", "Capacity", "Used", "Busy", ""]]
    for pool in instance.pools:
        size, weight = plan.pools.get(pool.name, 0), pool.peak_weight
        remark = f"weight {number(weight)}" if weight else "not part of the peak"
        rows.append(
            [
                pool.name,
                number(size),
                "unbounded" if pool.capacity is None else number(pool.capacity),
                f"{size / pool.capacity:.1%}" if pool.capacity else "-",
                f"{shares[pool.name]:.1%}" if pool.name in shares else "-",
                "" if weight == 1 else remark,
            ]
        )
    if not shares:
        return aligned([[*row[:4], row[5]] for row in rows], "<>>><")
    return aligned(rows, "<>>>><")


def overloads(instance: Instance, plan: Plan) -> list[str]:
    """A note for each pool that a chip could keep up with only if it had several ports."""
    return [
        f"Pool {name!r} is busy for {share:.0%} of the run, which only a memory with several ports can be. "
        'If it has one, give it "shared": true, and the cycles will count the waiting.'
        for name, share in busy_shares(instance, plan).items()
        if share > 1
    ]


def _time_and_traffic(instance: Instance, plan: Plan) -> Iterator[tuple[str, str]]:
    cycles = plan.cycles or 0
    if cycles:
        split = "of memory accesses"
        if instance.ops is not None:
            compute = _computing(instance, plan)
            split = f"= {compute:,} compute + {cycles - compute:,} exposed transfer"
        clock = instance.clock_hz
        duration = f" ({number(1000 * cycles / clock)} ms at {number(clock / 10**6)} MHz)" if clock else ""
        yield "Cycles", f"{cycles:,} {split}{duration}"
    if paths := plan.traffic or traffic(instance, plan):
        yield "Copies", "; ".join(map(_copies, paths))
    if any(operand.slices for op in instance.ops or () for operand in op.inputs):
        streams: dict[str, list[str]] = {"Double-buffered": []}
        for own in stream_buffers(plan).values():
            tensor = instance.tensor_named[own[0].tensor]
            sizes = " + ".join(number(each.size) for each in own)
            label = {1: "Single-buffered", 2: "Double-buffered"}.get(len(own), "Multi-buffered")
            streams.setdefault(label, []).append(f"{tensor.name} ({sizes} of {tensor.size:,} bytes)")
        yield from ((label, listed(names) or "nothing") for label, names in streams.items())


def _stripes_and_views(instance: Instance, plan: Plan) -> Iterator[tuple[str, str]]:
    ops = [command for command in plan.commands or () if isinstance(command, OpCommand)]
    if instance.has_windows:
        stripes = Counter(command.op for command in ops if command.rows and not command.part)
        rings = [
            f"{shortened(b.name)} ({b.ring} of {instance.tensor_named[b.tensor].rows} rows)"
            for b in plan.buffers
            if b.ring
        ]
        striped = f"{counted(len(stripes), 'op')} in {counted(stripes.total(), 'stripe')}: {listed(stripes)}"
        yield "Striped", striped if stripes else "nothing"
        if rings:
            yield "Rings", listed(rings)
    if instance.has_views:
        program = Program.of(instance, plan)
        accesses = (
            each
            for command in ops
            if instance.op_named[command.op].views
            for each in program.accesses(command)
        )
        shared = {each.buffer.tensor: each.shared for each in accesses if each.way == "write"}
        sizes = (f"{shortened(name)} ({counted(size, 'byte')})" for name, size in shared.items() if size)
        yield "Shared", listed(sizes) or "nothing"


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


def _events(instance: Instance, plan: Plan) -> str:
    used = {(each.engines, each.id) for each in Program.of(instance, plan).events()}
    if not used:
        return f"none of {instance.events}"
    (source, target), most = Counter(engines for engines, _ in sorted(used)).most_common(1)[0]
    return f"at most {most} of {instance.events}, from {source} to {target}"


def _computing(instance: Instance, plan: Plan) -> int:
    """The cycles during which some engine computes. In the others, all wait for memory."""
    total, until, program = 0, 0, Program.of(instance, plan)
    for command in program.commands:
        if isinstance(command, OpCommand):
            start = command.start or 0
            end = start + program.work(command).compute
            total += max(end - max(start, until), 0)
            until = max(until, end)
    return total


def _copies(path: Traffic) -> str:
    spills = f", of which {path.spill_bytes:,} are spills" if path.spill_bytes else ""
    return f"{path.copies:,} from {path.source} to {path.destination} ({counted(path.bytes, 'byte')}{spills})"
