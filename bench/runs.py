"""One solver on one instance, timed and checked.

Our time is the whole of `allocator.solve`, with the lifetime graph and the checker. A peer's time is its
solver call alone, without starting it, reading its input or checking its output. A peer's plan that fails
`allocator.check` is `invalid`, and a run with no plan that fits when time is up is `unknown`.
"""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import allocator
from allocator import Instance
from allocator.base.kernel_sets import KernelSet
from allocator.problem.objective import Figures, ObjectiveName
from allocator.problem.plan import Buffer, Plan
from allocator.problem.plan_fields import Figure, figure
from bench.peers import PEERS, Task

OURS = "auto"


@dataclass(frozen=True, kw_only=True)
class Options:
    """The command's flags, which describe them."""

    rivals: Sequence[str]
    only: str
    generated: bool
    time_limit: float
    peer_limit: float
    capacity: int | None
    seeds: int
    counts: Sequence[int]
    workers: int | None
    without: Sequence[str] = ()
    kernels: KernelSet = "cmsis-nn-dsp"
    models: Sequence[str] = ()
    """The `.tflite` files among the inputs."""
    folders: Mapping[str, str] = field(default_factory=dict)
    """The name of each input's folder, by the input's name."""

    def chosen(
        self, files: Mapping[str, Instance], generators: Sequence[Callable[[], Instance]]
    ) -> Iterator[tuple[str, Instance]]:
        yield from files.items()
        for generate in generators if self.generated else ():
            instance = generate()
            if instance.name and self.only in instance.name:
                yield instance.name, instance


@dataclass(frozen=True)
class Run:
    instance: str
    solver: str
    status: str
    """A plan's status; for a peer, also `invalid` or `failed`."""
    seconds: float
    objective: Figure | None = None
    bound: Figure | None = None

    def logged(self) -> "Run":
        print(
            self.instance, self.solver, self.status, self.objective, f"{self.seconds:.3f} s", file=sys.stderr
        )
        return self


def least_objective(runs: Sequence[Run]) -> Figure | None:
    return min((run.objective for run in runs if run.objective is not None), default=None)


def run_ours(
    name: str,
    instance: Instance,
    solver: str,
    options: Options,
    objective: ObjectiveName = "weighted",
    seed: int = 0,
) -> tuple[Run, Plan]:
    """Times the whole library call, which includes checking the plan."""
    limit, started = options.time_limit if solver == OURS else options.peer_limit, time.perf_counter()
    plan = allocator.solve(
        instance, time_limit=limit, workers=options.workers, seed=seed, objective=objective, solver=solver
    )
    return Run(
        name, solver, plan.status, time.perf_counter() - started, plan.objective, plan.bound
    ).logged(), plan


def suits_peers(instance: Instance) -> bool:
    """Whether it is plain live ranges in one pool, with no alignment that a size could break."""
    pool = instance.pools[0]
    return (
        instance.ops is None
        and len(instance.pools) == 1
        and not pool.base
        and bool(instance.tensors)
        and all(
            tensor.live
            and tensor.live[0] < tensor.live[1]
            and tensor.size
            and tensor.size % pool.alignment == pool.alignment % tensor.alignment == 0
            and not (tensor.gaps or tensor.conflicts or tensor.kind in ("constant", "state"))
            and tensor.offset is None
            for tensor in instance.tensors
        )
    )


def run_peer(name: str, instance: Instance, peer: str, options: Options, *, fit: bool = False) -> Run:
    """A peer's offsets count only if our checker passes them."""
    pool = instance.pools[0]
    unbounded = replace(instance, pools=[replace(pool, capacity=None)])
    easy = allocator.solve(unbounded, solver="first-fit", time_limit=3600)
    buffers = [(*tensor.live, tensor.size) for tensor in instance.tensors if tensor.live]
    task = Task(buffers, options.peer_limit, pool.capacity if fit else None, easy.pools[pool.name])
    try:
        offsets, seconds = PEERS[peer].solve(task)
    except Exception as error:  # One peer's crash must not lose the other results.
        print(f"{peer}: {error!r}", file=sys.stderr)
        return Run(name, peer, "failed", options.peer_limit).logged()
    if offsets is None:
        return Run(name, peer, "unknown", seconds).logged()
    placed = zip(instance.tensors, offsets, strict=True)
    homes = tuple(Buffer(t.name, t.name, pool.name, offset, t.size) for t, offset in placed)
    try:
        allocator.check(unbounded, Plan(status="feasible", buffers=homes))
    except allocator.InvalidPlanError:
        return Run(name, peer, "invalid", seconds).logged()
    size = max(home.offset + home.size for home in homes)
    if pool.capacity is not None and size > pool.capacity:
        return Run(name, peer, "unknown", seconds).logged()
    # In one pool, every plan has the same cycles.
    figures = Figures(pool.peak_weight * size, easy.cycles or 0)
    return Run(name, peer, "feasible", seconds, figure(figures.weighted(instance.objective))).logged()
