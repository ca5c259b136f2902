"""The arena that a model needs, on each build of the runtime that may run it."""

from collections.abc import Mapping
from typing import NamedTuple

from allocator.frontends.tflite.model import Model
from allocator.frontends.tflite.options import Build, RuntimeOptions
from allocator.frontends.tflite.runtime_planner import Offsets, head_size, overruns
from allocator.frontends.tflite.scratch import overrun_of, scratch_requests
from allocator.frontends.tflite.tail import least_arena, two_arenas


class Arena(NamedTuple):
    size: int
    """What the interpreter must be given."""
    head: int


class Arenas:
    def __init__(self, model: Model, options: RuntimeOptions, offsets: Offsets) -> None:
        scratch = {k: scratch_requests(model, options.kernel_scratch, k) for k in options.possible_kernels}
        heads: dict[str, int] = {}
        for kernels, requests in scratch.items():
            alike = [heads[other] for other in heads if scratch[other] == requests]
            heads[kernels] = alike[0] if alike else head_size(model, requests, offsets)
        self._model, self._scratch = model, scratch
        self.spoilt: list[str] = []
        """The kernels with which an op overruns its scratch onto a live buffer."""
        for kernels, requests in scratch.items():
            if written := _overrunning(model, options, kernels):
                top, is_spoilt = overruns(model, requests, offsets, written)
                heads[kernels] = max(heads[kernels], top)
                if is_spoilt:
                    self.spoilt.append(kernels)
        self.of: dict[Build, Arena] = {}
        for build in options.possible_builds:
            head = heads[build.kernels]
            self.of[build] = Arena(least_arena(model, head, scratch[build.kernels], build), head)
        self.head = max(heads[kernels] for kernels in options.reserved_kernels)
        self.size = max(arena.size for arena in self.of.values())
        self.planned_size = max(self.of[build].size for build in options.planned_builds)
        self.estimates: Mapping[str, int] = {b.name: self.of[b].size for b in options.estimated_builds}
        """The sizes to report, by the builds' names."""

    @property
    def in_two(self) -> tuple[int, int]:
        """What the tail and the head need if each has an arena of its own."""
        sizes = [two_arenas(self._model, own.head, self._scratch[b.kernels], b) for b, own in self.of.items()]
        return max(tail for tail, _ in sizes), max(head for _, head in sizes)


def _overrunning(model: Model, options: RuntimeOptions, kernels: str) -> dict[tuple[int, int], int]:
    return {
        (index, position): size
        for index, subgraph in enumerate(model.subgraphs)
        for position, op in enumerate(subgraph.operators)
        if (size := overrun_of(op, options.kernel_scratch, kernels))
    }


def why_no_gain(own: Arenas, stock: Arenas, capacity: int | None = None) -> str | None:
    """Why a plan is no better than the runtime's own, or `None` if it is.

    A smaller head in the same arena is a gain only if it is needed, to keep within a `capacity`.
    A plan that leaves room for a kernel's overrun is one at any size, if no other kernels may run it.
    """
    if len(stock.of) == 1 and stock.spoilt and not own.spoilt:
        return None
    is_needed = capacity is not None and own.head <= capacity < stock.head
    if own.planned_size >= stock.planned_size and not is_needed:
        return (
            f"Nothing to gain: this plan's head of {own.head:,} bytes gives no smaller an arena than TFLite "
            "Micro's own planner"
        )
    for kernels in own.spoilt:
        if kernels not in stock.spoilt:
            return (
                f"With the kernels {kernels}, this plan would put a tensor where an op overruns its scratch, "
                "and TFLite Micro's own does not"
            )
    for build, arena in own.of.items():
        if (more := arena.size - stock.of[build].size) > 0:
            return (
                f"This plan would need {more:,} bytes more than TFLite Micro's own with the kernels "
                f"{build.kernels}; name yours with --kernels"
            )
    return None
