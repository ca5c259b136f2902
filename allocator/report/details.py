"""What the summary adds with `--verbose`: the objective, the traffic, the search and the pools."""

from collections import Counter
from collections.abc import Iterator

from allocator.base.names import short_names
from allocator.base.text import counted, listed, number
from allocator.problem.instance import Instance
from allocator.problem.plan import OpCommand, Plan, Traffic
from allocator.program.lowered import Program
from allocator.program.occupancy import stream_buffers
from allocator.program.traffic import busy_shares, traffic
from allocator.report import outcome
from allocator.report.outcome import Fact
from allocator.report.tables import aligned, percent


def facts(instance: Instance, plan: Plan) -> Iterator[Fact]:
    """The facts about a plan. The summary leaves out those whose labels the outcome has."""
    if figures := plan.tflm:
        if len(figures.arenas) > 1:
            yield "Kernels", "; ".join(f"{name}={size:,}" for name, size in figures.arenas.items())
        if not plan.npu:
            yield outcome.head(figures)
    if plan.found:
        yield "Status", outcome.verdict(plan)
        yield "Objective", _objective(plan)
        yield "Peak", outcome.peak(instance, plan)
    if plan.found and not plan.pipeline:
        yield from _time_and_traffic(instance, plan)
        yield from _stripes_and_views(instance, plan)
        if instance.events:
            yield "Events", _events(instance, plan)
    if search := _search(plan):
        yield "Search", search


def pools(instance: Instance, plan: Plan) -> str:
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


def _time_and_traffic(instance: Instance, plan: Plan) -> Iterator[Fact]:
    if plan.cycles and instance.ops is not None:
        compute = _computing(instance, plan)
        yield "Time", f"{compute:,} cycles of compute + {plan.cycles - compute:,} of exposed transfer"
    if paths := plan.traffic or traffic(instance, plan):
        yield "Copies", "; ".join(map(_copies, paths))
    if any(operand.slices for op in instance.ops or () for operand in op.inputs):
        short = _short_names(instance, plan)
        streams: dict[str, list[str]] = {"Double-buffered": []}
        for own in stream_buffers(plan).values():
            tensor = instance.tensor_named[own[0].tensor]
            sizes = " + ".join(number(each.size) for each in own)
            label = {1: "Single-buffered", 2: "Double-buffered"}.get(len(own), "Multi-buffered")
            streams.setdefault(label, []).append(f"{short[tensor.name]} ({sizes} of {tensor.size:,} bytes)")
        yield from ((label, listed(names) or "nothing") for label, names in streams.items())


def _stripes_and_views(instance: Instance, plan: Plan) -> Iterator[Fact]:
    ops = [command for command in plan.commands or () if isinstance(command, OpCommand)]
    short = _short_names(instance, plan) if instance.has_windows or instance.has_views else {}
    if instance.has_windows:
        stripes = Counter(command.op for command in ops if command.rows and not command.part)
        rings = [
            f"{short[b.name]} ({b.ring} of {instance.tensor_named[b.tensor].rows} rows)"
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
        sizes = (f"{short[name]} ({counted(size, 'byte')})" for name, size in shared.items() if size)
        yield "Shared", listed(sizes) or "nothing"


def _short_names(instance: Instance, plan: Plan) -> dict[str, str]:
    return short_names([*instance.tensor_named, *(buffer.name for buffer in plan.buffers)])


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
