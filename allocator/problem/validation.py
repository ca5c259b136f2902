"""Checks that the parts of an instance agree with each other."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from math import lcm
from typing import TypeVar

import numpy as np

from allocator.base.errors import InputError, suggestion
from allocator.problem.columns import UNKNOWN, Columns, distinct
from allocator.problem.hardware import Path, Pool
from allocator.problem.workload import ALWAYS_LIVE, Op, Tensor

T = TypeVar("T")

MOST_TENSORS = 4_000_000
MOST_OPS = 1_000_000
MOST_POOLS = 64
MOST_ITEMS = {"pools": MOST_POOLS, "paths": MOST_POOLS**2, "tensors": MOST_TENSORS, "ops": MOST_OPS}
MOST_BYTES = 2**60
"""The limit on all tensors and their padding together, so that no address overflows 64 bits."""

_LIVE_RANGE_FIELDS = ("live", "conflicts", "reads", "writes", "run", "hint")


def check_count(what: str, count: int) -> None:
    if count > (most := MOST_ITEMS[what]):
        raise InputError(f"there are {count:,}, and the limit is {most:,}", what)


def check_hardware(pools: Sequence[Pool], paths: Sequence[Path], *, has_clock: bool) -> None:
    names = _unique("pool", [pool.name for pool in pools])
    for pool in pools:
        if pool.clock_hz is not None and not has_clock:
            raise InputError("'clock_hz' needs a 'clock_hz' at the top level", f"pool {pool.name!r}")
    seen: set[tuple[str, str]] = set()
    for path in paths:
        ends, place = (path.source, path.destination), f"path {path.source!r} -> {path.destination!r}"
        _known("pool", ends, names, place)
        if ends in seen:
            raise InputError("it is listed twice", place)
        seen.add(ends)


def check_tensors(tensors: Columns[Tensor], pools: Sequence[Pool]) -> None:
    check_count("tensors", len(tensors))
    if tensors.repeated:
        raise InputError("two tensors have this name", f"tensor {tensors[tensors.repeated[0]].name!r}")
    by_name = {pool.name: pool for pool in pools}
    # A tensor stands for all that have the same fields and are pinned too, or are not.
    _, group = tensors.groups("home", "pools", "kind")
    placed = np.flatnonzero(tensors.given("home", "pools", "offset"))
    _, firsts = np.unique(2 * group[placed] + tensors.given("offset")[placed], return_index=True)
    for tensor in tensors.take(placed[np.sort(firsts)]):
        _check_placement(tensor, by_name)
    alignments = distinct(tensors.array("alignment", 1)).tolist()
    padding = max((lcm(a, pool.alignment) for a in alignments for pool in pools), default=0)
    for pool in pools:
        if pool.base >= 2**62 and pool.base % lcm(pool.alignment, *alignments) >= 2**62:
            raise InputError("with these alignments, 'base' must be under 2^62", f"pool {pool.name!r}")
    if tensors.array("size").sum(dtype=object) + padding * len(tensors) > MOST_BYTES:
        raise InputError("the tensors and their alignment add up to more than 2^60 bytes", "tensors")


def _check_placement(tensor: Tensor, pools: Mapping[str, Pool]) -> None:
    place = f"tensor {tensor.name!r}"
    _known("pool", tensor.pools or (), pools, place)
    if tensor.home:
        _known("pool", [tensor.home], pools, place)
    if tensor.home and tensor.home not in (tensor.pools or pools):
        raise InputError(f"its home {tensor.home!r} is not one of its 'pools'", place)
    if tensor.home and pools[tensor.home].kind == "constant" and tensor.kind != "constant":
        raise InputError(f"its home {tensor.home!r} is read-only, but its kind is not 'constant'", place)
    possible = {p for p in tensor.pools or pools if pools[p].kind == "scratch" or tensor.kind == "constant"}
    if tensor.offset is not None and not tensor.home and len(possible) > 1:
        raise InputError("'offset' needs 'home', since more than one pool is possible", place)


def check_live_ranges(tensors: Columns[Tensor], *, has_events: bool) -> None:
    if has_events:
        raise InputError("'events' is only for instances with 'ops'")
    listing, listed = tensors.references("conflicts")
    for tensor in tensors.take(listing[listed == UNKNOWN][:1]):
        names = set(tensors.values("name"))
        _known("tensor", tensor.conflicts or (), names, f"tensor {tensor.name!r}, 'conflicts'")
    unscheduled = ~tensors.given("live", "conflicts") & ~tensors.having("kind", ALWAYS_LIVE)
    for broken, cause in (
        (tensors.given("keep"), "'keep' is only for instances with 'ops'"),
        (tensors.given("rows"), "'rows' is only for instances with 'ops'"),
        (unscheduled, "it needs 'live' or 'conflicts', since the instance has no 'ops'"),
    ):
        if broken.any():
            raise InputError(cause, f"tensor {tensors[int(broken.argmax())].name!r}")


def check_graph(tensors: Mapping[str, Tensor], ops: Sequence[Op], pools: Collection[str]) -> None:
    names = _unique("op", [op.name for op in ops])
    writers: dict[str, str] = {}
    for op in ops:
        place = f"op {op.name!r}"
        if op.after:
            _known("op", op.after, names, f"{place}, 'after'")
        _check_operands(op, tensors, pools, place)
        for operand in op.outputs:
            written = tensors[operand.tensor]
            if written.kind in ("input", "constant"):
                raise InputError(f"it writes {written.name!r}, whose kind is {written.kind!r}", place)
            if written.name in writers and written.kind != "state":
                cause = f"it has two writers, {writers[written.name]!r} and {op.name!r}"
                raise InputError(f"{cause}; only a 'state' tensor may", f"tensor {written.name!r}")
            writers[written.name] = op.name
        _check_windows(op, tensors, place)
        if op.views:
            _check_views(op, tensors, place)
        for overlap in op.overlaps:
            if overlap.required and overlap.input != overlap.output:
                _check_accumulator(tensors[overlap.input], tensors[overlap.output], place)
    for tensor in tensors.values():
        _check_graph_tensor(tensor, written=tensor.name in writers)


def _check_operands(op: Op, tensors: Mapping[str, Tensor], pools: Collection[str], place: str) -> None:
    for operand in op.inputs + op.outputs:
        if (tensor := tensors.get(operand.tensor)) is None:
            raise _unknown("tensor", operand.tensor, tensors, place)
        for pool in operand.pools or ():
            if pool not in pools:
                raise _unknown("pool", pool, pools, f"{place}, operand {tensor.name!r}")
        if op.recompute and tensor.kind == "state":
            raise InputError(f"it names the state {tensor.name!r}, so it cannot have 'recompute'", place)
        if operand.slices and sum(operand.slices) != tensor.size:
            cause = f"its slices add up to {sum(operand.slices)}, but the tensor has {tensor.size} bytes"
            raise InputError(cause, f"{place}, operand {tensor.name!r}")


def _check_windows(op: Op, tensors: Mapping[str, Tensor], place: str) -> None:
    for operand in op.inputs:
        if not operand.window:
            continue
        for name in (operand.tensor, op.outputs[0].tensor):
            if tensors[name].rows is None:
                raise InputError(
                    f"its 'window' needs 'rows' on tensor {name!r}", f"{place}, operand {operand.tensor!r}"
                )


def _check_views(op: Op, tensors: Mapping[str, Tensor], place: str) -> None:
    covered = []
    for view in op.views:
        source, target = tensors[view.input], tensors[view.output]
        where = f"{place}, view of {source.name!r} in {target.name!r}"
        if {source.kind, target.kind} & {"constant", "state"}:
            raise InputError("a constant or a state has no views", where)
        low, high = max(view.offset, 0), min(target.size, view.offset + source.size)
        if low >= high:
            raise InputError(f"at 'offset' {view.offset} the two have no byte in common", where)
        covered.append((target.name, low, high, where))
    for (name, _, end, _), (other, low, _, where) in pairwise(sorted(covered)):
        if name == other and low < end:
            raise InputError(f"another view also gives byte {low} of {name!r}", where)


def _check_accumulator(source: Tensor, target: Tensor, place: str) -> None:
    pair = f"{target.name!r} must lie on {source.name!r}"
    if source.size != target.size or not source.size:
        raise InputError(f"{pair}, so they need one size above 0, not {target.size} and {source.size}", place)
    if "state" in (source.kind, target.kind):
        raise InputError(f"{pair}, but a 'state' tensor shares its bytes with no other", place)


def _check_graph_tensor(tensor: Tensor, *, written: bool) -> None:
    place = f"tensor {tensor.name!r}"
    for field in _LIVE_RANGE_FIELDS:
        if getattr(tensor, field) is not None:
            raise InputError(f"{field!r} is only for instances without 'ops'", place)
    if tensor.kind in ("output", "intermediate") and not written:
        raise InputError(f"its kind is {tensor.kind!r}, but no op writes it", place)


def is_in_order(prerequisites: Mapping[T, Collection[T]]) -> bool:
    """Whether each op is listed after all that it waits for, as in most files."""
    listed: set[T] = set()
    for op, earlier in prerequisites.items():
        if not listed.issuperset(earlier):
            return False
        listed.add(op)
    return True


def check_acyclic(prerequisites: Mapping[str, Collection[str]], *, reorder: bool, is_loop: bool) -> None:
    if is_in_order(prerequisites):
        return
    try:
        TopologicalSorter(prerequisites).prepare()
    except CycleError as error:
        cycle = [repr(name) for name in error.args[1]]
        shown = cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-5:]]
        note = "" if reorder else " (the ops of each engine are kept in file order)"
        if is_loop:
            note += "; a recurrence needs a 'distance' above 0, and an 'initial'"
        raise InputError(f"they form a cycle: {' -> '.join(shown)}{note}", "ops") from None


def _unique(what: str, names: Sequence[str]) -> set[str]:
    check_count(f"{what}s", len(names))
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InputError(f"two {what}s have this name", f"{what} {name!r}")
        seen.add(name)
    return seen


def _known(what: str, names: Iterable[str], known: Collection[str], place: str) -> None:
    for name in names:
        if name not in known:
            raise _unknown(what, name, known, place)


def _unknown(what: str, name: str, known: Collection[str], place: str) -> InputError:
    return InputError(f"unknown {what} {name!r}{suggestion(name, sorted(known))}", place)
