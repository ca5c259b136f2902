"""What the importer writes down in `meta.tflite`, so that a plan can later go into the model."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

from allocator.base.errors import InputError
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.problem.instance import Instance
from allocator.problem.plan import TflmLoop

NOT_IMPORTED = "the instance was not imported from this model; load the model and solve that"


class Record(NamedTuple):
    """An instance's record: it has a `skeleton` and is still to be rewritten, or says how it has been."""

    options: RuntimeOptions
    digest: object
    views: bool
    cascade: bool
    skeleton: object
    loops: tuple[TflmLoop, ...] | None
    time_as_rows: bool
    subgraphs: bool
    """Whether the workspaces of its calls are those of planned subgraphs."""


def record_of(instance: Instance) -> Record:
    try:
        written: Mapping[str, Any] = instance.meta["tflite"]
        loops = written.get("loops")
        if loops is not None:
            loops = tuple(TflmLoop(tuple(map(str, each["ops"])), int(each["rows"])) for each in loops)
        return Record(
            options=_options_in(written),
            digest=written.get("sha256"),
            views=bool(written.get("views")),
            cascade=bool(written.get("cascade")),
            skeleton=written.get("model"),
            loops=loops,
            time_as_rows=bool(written.get("time_as_rows")),
            subgraphs=bool(written.get("subgraphs")),
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(NOT_IMPORTED) from None


def _options_in(written: Mapping[str, Any]) -> RuntimeOptions:
    # An instance without `kernels` was saved when only the reference kernels' scratch was reserved.
    given = {"kernels": "reference", **written}
    options = RuntimeOptions(**{f.name: given[f.name] for f in fields(RuntimeOptions) if f.name in given})
    return replace(options, kernel_scratch={key: int(n) for key, n in options.kernel_scratch.items()})
