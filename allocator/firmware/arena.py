"""The arena that a model needs, on each build of the runtime that may run it."""

from typing import NamedTuple

from allocator.frontends.tflite.model import Model
from allocator.frontends.tflite.options import Build, RuntimeOptions
from allocator.frontends.tflite.runtime_planner import Offsets, head_size
from allocator.frontends.tflite.scratch import scratch_requests
from allocator.frontends.tflite.tail import least_arena


class Arena(NamedTuple):
    size: int
    """What the interpreter must be given."""
    head: int


class Arenas:
    def __init__(self, model: Model, options: RuntimeOptions, offsets: Offsets) -> None:
        scratch = {k: scratch_requests(model, options.kernel_scratch, k) for k in options.possible_kernels}
        heads = {kernels: head_size(model, requests, offsets) for kernels, requests in scratch.items()}
        self.of: dict[Build, Arena] = {
            build: Arena(
                least_arena(model, heads[build.kernels], scratch[build.kernels], build), heads[build.kernels]
            )
            for build in options.possible_builds
        }
        self.head = max(heads[kernels] for kernels in options.reserved_kernels)
        self.size = max(self.of[build].size for build in options.reported_builds)
        self.planned_size = max(self.of[build].size for build in options.planned_builds)

    def larger_than(self, other: "Arenas") -> Build | None:
        """A build on which it needs more."""
        return next((build for build, own in self.of.items() if own.size > other.of[build].size), None)
