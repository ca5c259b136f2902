"""The library's calls. `allocator` exports them."""

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from allocator import checker
from allocator.analysis.explain.peak import what_sets_peak
from allocator.api import loading, saving, solving
from allocator.backends import rewrites
from allocator.base.errors import AllocatorWarning, InputError
from allocator.base.kernel_sets import KernelSet, OverlapMode
from allocator.formats.files import FileName, check_output, name_of, write_atomically
from allocator.formats.notes import notes_of
from allocator.graph.removals import Removals
from allocator.native.rng import COMPILED
from allocator.portfolio.options import OnImprovement, SolveOptions
from allocator.problem import fields
from allocator.problem.fields import checked
from allocator.problem.instance import MOST_TRIPS, Instance
from allocator.problem.objective import ObjectiveName
from allocator.problem.plan import Plan
from allocator.problem.plan_fields import Figure

if TYPE_CHECKING:
    import networkx as nx

    from allocator.problem.target import Target

_EXPLAINING_SHARE, _EXPLAINING_SHARE_WITH_WINDOWS = 0.03, 0.35
"""The share of the time limit that is kept back while there is no plan, to find out what would give one."""


def load(
    path: FileName,
    *,
    target: "Target | FileName | None" = None,
    overlap: OverlapMode = "none",
    keep_inputs: bool = False,
    kernel_scratch: Mapping[str, int] | None = None,
    kernels: KernelSet | None = None,
    arena_size: int | str | None = None,
    sdk: str | None = None,
    stream_input: bool = False,
    dims: Mapping[str, int] | None = None,
    in_place: bool = False,
    channels_last: bool = False,
    views: bool = False,
    cascade: bool = False,
    estimate: bool = False,
) -> Instance:
    """Reads a `.json`, `.csv`, `.tflite` or `.onnx` file, or a TFLite model as a C array.

    Args:
        target: The hardware model for an input that has no pools, or its name or file.
        overlap: For `.tflite`, whose kernels will run it, and so which overlaps are safe.
        keep_inputs: For `.tflite`, whether the inputs must survive an invocation.
        kernel_scratch: For `.tflite`, the scratch bytes that your kernels ask for, by op.
        kernels: For `.tflite`, whose scratch to reserve, and whose arena to report.
        arena_size: For `.tflite`, a limit on the whole arena. `save` refuses a model that needs more.
        sdk: For `.tflite`, the oldest runtime that must run its loops: an SDK's name or a date, as `--sdk`.
        stream_input: For `.tflite`, whether the model asks the application for its input's rows. It implies
            `cascade`.
        dims: For `.onnx`, the values of symbolic dimensions.
        in_place: For `.onnx`, whether elementwise ops, softmax and scatters may write over their inputs.
        channels_last: For `.onnx`, whether your compiler stores images so. Convolutions and pooling can then
            run as stripes.
        views: For a model file, whether reshapes, slices, splits and concatenations may share bytes.
        cascade: For a model file, whether ops may run as stripes. Without a target, `solve` then
            rewrites a `.tflite` into loops for TFLite Micro. For an Ethos-U55 or U65, Vela compiles it if it
            is installed, and `save` can then write a model that the NPU runs.
        estimate: For `.tflite` on an Ethos-U, whether to plan the model's own ops even so.
    """
    from allocator.formats.targets import as_target

    return loading.load(
        path,
        target=as_target(target),
        overlap=overlap,
        keep_inputs=keep_inputs,
        kernel_scratch=kernel_scratch,
        kernels=kernels,
        arena_size=arena_size,
        sdk=sdk,
        stream_input=stream_input,
        dims=dims,
        in_place=in_place,
        channels_last=channels_last,
        views=views,
        cascade=cascade,
        estimate=estimate,
    )


def load_plan(path: FileName, instance: Instance | None = None) -> Plan:
    """Reads a `.json` or `.csv` plan, without checking it. A CSV plan takes its pool from `instance`."""
    return loading.load_plan(path, instance)


def save(
    path: FileName,
    instance: Instance,
    plan: Plan | None = None,
    *,
    original: FileName | None = None,
    baseline: bool = False,
) -> Plan | None:
    """Writes a plan in the format that the ending names or, with no plan, the instance.

    An instance is written as `.json`, or as `.pbtxt` for its CP-SAT model in OR-Tools' text format.
    The plan is checked first. It is returned as written: for a TFLite `original`, with its `tflm` figures.

    Args:
        original: The file that the instance came from. A `.tflite` or a C array is made from
            it, and with it a `.json` or `.h` also has the arena that the model needs.
        baseline: Whether a `.html` page draws the best greedy plan beside this one or, for a TFLite
            `original`, the layout of the runtime's own planner.
    """
    _expect("instance", instance, Instance)
    if plan is None:
        check_output(path, [".json", saving.MODEL], [] if original is None else [name_of(original)])
        write_atomically(path, saving.render_instance(path, instance))
        return None
    _expect("plan", plan, Plan)
    if plan.found:
        check(instance, plan)
    return saving.save(
        path, instance, plan, original=original, baseline=checked("baseline", fields.flag, baseline)
    )


def solve(
    instance: "Instance | nx.DiGraph[Any]",
    *,
    time_limit: float = 10,
    workers: int | None = None,
    seed: int = 0,
    objective: ObjectiveName = "weighted",
    solver: str = "auto",
    gap: float = 0,
    patience: float | None = None,
    reproducible: bool = False,
    warm_start: Plan | None = None,
    on_improvement: OnImprovement | None = None,
    on_progress: Callable[[Figure | None, Figure], None] | None = None,
) -> Plan:
    """Finds the best plan that it can within the time limit. Every plan that it returns is checked.

    If there is no plan, the result's status is `infeasible` or `unknown`, and its `reason` says why.
    Ctrl-C ends the search early, and the best plan so far is returned.

    Args:
        instance: An instance, or its `lifetime_graph`, from which you may have removed buffers.
        time_limit: Seconds for the whole call, or `math.inf`. If that is too short for any search, the
            quickest valid plan is returned.
        workers: Threads. The default is one for each core, up to 8.
        objective: `weighted` uses the instance's weights. `peak` and `cycles` minimise one and break
            ties by the other. `fit` stops at the first plan within the capacities.
        solver: `auto`, `cpsat` for the CP-SAT model alone, or a baseline's name.
        gap: Stops once a better plan could save at most this share of the objective, such as 0.01.
        patience: Stops after so many seconds in which neither the plan nor the bound has improved.
        reproducible: Counts work instead of time, on one thread, so that the same instance, seed and
            version give the same plan.
        warm_start: An earlier plan, of this instance or a similar one, to start from.
        on_improvement: Gets each better plan, from any thread. Returning true ends the search.
        on_progress: Gets the best objective (`None` before the first plan) and the bound, as
            either improves.

    >>> from allocator import Tensor
    >>> plan = solve(Instance(tensors=[Tensor("a", 8, live=(0, 2)), Tensor("b", 4, live=(1, 3))]))
    >>> plan.status, plan.peak
    ('optimal', 12)
    """
    started = time.monotonic()
    instance, removals = _instance_and_removals(instance)
    share = _EXPLAINING_SHARE_WITH_WINDOWS if instance.has_windows else _EXPLAINING_SHARE
    settings = SolveOptions(
        time_limit=time_limit,
        workers=workers,
        seed=seed,
        objective=objective,
        solver=solver,
        gap=gap,
        patience=patience,
        reproducible=reproducible,
        warm_start=warm_start,
        on_improvement=on_improvement,
        on_progress=on_progress,
        removals=removals,
        explaining_share=share if any(pool.capacity is not None for pool in instance.pools) else 0,
    )
    if not COMPILED:
        message = "the kernels are not compiled, so searches are far slower; reinstall with a C compiler"
        warnings.warn(message, AllocatorWarning, stacklevel=2)
    given = instance
    instance, plan = solving.solved(given, settings)
    drawable = replace(plan, seconds=None if reproducible else round(time.monotonic() - started, 3))
    if plan.found:
        object.__setattr__(drawable, "explanation", partial(what_sets_peak, instance, plan))
    object.__setattr__(drawable, "_repr_svg_", partial(_draw, given, instance, plan))  # For notebooks.
    return drawable


def _instance_and_removals(given: object) -> tuple[Instance, Removals]:
    if isinstance(given, Instance):
        return given, Removals()
    import networkx as nx

    from allocator.graph.building import removals_from

    if not isinstance(given, nx.DiGraph):
        raise InputError(
            f"'instance' must be of type Instance, or a lifetime graph, not {type(given).__name__}"
        )
    return removals_from(given)


def _draw(given: Instance, instance: Instance, plan: Plan) -> str:
    from allocator.report import svg
    from allocator.report.context import Context

    return svg.render(instance, plan, Context(notes=notes_of(instance), given=given))


def check(instance: Instance, plan: Plan) -> None:
    """Checks anyone's plan, trusting only the instance. Raises `InvalidPlanError` if it is wrong."""
    checker.check(rewritten(instance, plan), plan)


def rewritten(instance: Instance, plan: Plan) -> Instance:
    """The instance whose tensors and ops a plan names.

    That is `instance` itself, except for a TFLite model with loops or subgraphs. There each loop is one op,
    and the workspaces have the sizes that the plan's `rewrite` gives them. If Vela's own file was written for
    an Ethos-U, it is one op.
    """
    _expect("instance", instance, Instance)
    _expect("plan", plan, Plan)
    return rewrites.rewritten(instance, plan)


def unroll(loop: Instance, plan: Plan, trips: int | None = None) -> tuple[Instance, Plan]:
    """A loop and its plan as an ordinary instance and plan, of so many trips or else the loop's own.

    Trip `i` of an op or a tensor `x` is named `x@i`. Both plans are checked.
    """
    from allocator.problem.unrolling import unrolled

    _expect("loop", loop, Instance)
    if not loop.trips:
        raise InputError("the instance is not a loop: it has no 'trips'")
    count = checked("trips", fields.optional(fields.whole(1, MOST_TRIPS)), trips) or loop.trips
    check(loop, plan)
    most = plan.pipeline and plan.pipeline.most_trips(loop.tensor_named, loop.pool_named, loop.trips)
    if most and count > most:
        raise InputError(
            f"the plan is for at most {most:,} trips, since a row is pinned or lies in a pool with a capacity"
        )
    instance, result = unrolled(loop, plan, count)
    checker.check(instance, result)
    return instance, result


def _expect(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name!r} must be of type {kind.__name__}, not {type(value).__name__}")
