"""The live-range form: no two tensors hold the same byte at the same time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import TypeAlias

from allocator.checker.extents import Extents
from allocator.checker.placement import intersect, sharing
from allocator.problem.cost import access_cycles
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Plan
from allocator.problem.workload import Tensor

Holding: TypeAlias = tuple[int, int, int, int, str]
"""From one time to another, the bytes from one offset to another belong to this tensor."""


def problems(instance: Instance, plan: Plan) -> Iterator[str]:
    if plan.commands:
        yield "the plan has commands, but the instance has no ops"
    tensors = instance.tensor_named
    holdings: defaultdict[str, list[Holding]] = defaultdict(list)
    for buffer in plan.buffers:
        tensor = tensors[buffer.name]
        if buffer.live is not None and tuple(buffer.live) != tensor.live:
            true = f"gives {list(tensor.live)}" if tensor.live else "gives no range"
            yield f"buffer {buffer.name!r} is live over {list(buffer.live)}, but the instance {true}"
        if tensor.live and tensor.kind not in ("constant", "state"):
            _add_holdings(holdings[buffer.pool], tensor, tensor.live, buffer.offset)
    for pool, held in holdings.items():
        yield from _clashes(pool, held)
    yield from _conflicts(instance.tensors, plan.buffers)


def _add_holdings(held: list[Holding], tensor: Tensor, live: tuple[int, int], offset: int) -> None:
    start, end = live
    if tensor.gaps:
        for gap in sorted(tensor.gaps, key=lambda gap: gap.live):
            held.append((start, gap.live[0], offset, offset + tensor.size, tensor.name))
            if gap.window:
                held.append((*gap.live, offset + gap.window[0], offset + gap.window[1], tensor.name))
            start = gap.live[1]
    held.append((start, end, offset, offset + tensor.size, tensor.name))


def _clashes(pool: str, holdings: list[Holding]) -> Iterator[str]:
    """Walks through time with the bytes in use, and never looks at a pair that lies apart."""
    holdings = [held for held in holdings if held[0] < held[1] and held[2] < held[3]]
    releases = iter(sorted(holdings, key=itemgetter(1)))
    due = next(releases, None)
    in_use: Extents[str] = Extents()
    refused: set[Holding] = set()
    for holding in sorted(holdings, key=itemgetter(0)):
        start, _, low, high, name = holding
        while due and due[1] <= start:
            if not refused or due not in refused:
                in_use.remove(due[3])
            due = next(releases, None)
        if not in_use.add(low, high, name) and (occupant := in_use.first_within(low, high)):
            refused.add(holding)
            shared = f"[{max(low, occupant[0])}, {min(high, occupant[1])})"
            yield f"buffers {occupant[2]!r} and {name!r} share bytes {shared} of {pool!r} at time {start}"


def _conflicts(tensors: Sequence[Tensor], buffers: Sequence[Buffer]) -> Iterator[str]:
    listing = [tensor for tensor in tensors if tensor.conflicts]
    named = {buffer.name: buffer for buffer in buffers} if listing else {}
    reported = set()
    for tensor in listing:
        own = named[tensor.name]
        top = own.offset + own.size
        for other in map(named.__getitem__, tensor.conflicts or ()):
            if other.offset < top and other is not own and intersect(own, other):
                if (other.name, own.name) not in reported:
                    yield f"{sharing(own, other)}, but they conflict"
                reported.add((own.name, other.name))


def cycles(instance: Instance, buffers: Sequence[Buffer]) -> int:
    costly = {
        pool.name
        for pool in instance.pools
        if pool.read_bandwidth or pool.write_bandwidth or pool.read_latency or pool.write_latency
    }
    reads, writes = Counter[tuple[str, int, int | None]](), Counter[tuple[str, int, int | None]]()
    for buffer in buffers if costly else ():
        tensor = instance.tensor_named[buffer.name]
        access = buffer.pool, tensor.size, tensor.run
        reads[access] += 1 if tensor.reads is None else tensor.reads
        writes[access] += int(tensor.kind != "constant") if tensor.writes is None else tensor.writes
    return sum(
        reads[pool, size, run] * access_cycles(instance.chip, instance.pool_named[pool], "read", size, run)
        + writes[pool, size, run]
        * access_cycles(instance.chip, instance.pool_named[pool], "write", size, run)
        for pool, size, run in reads
    )
