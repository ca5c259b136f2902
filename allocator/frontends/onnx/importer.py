"""Imports an ONNX model as a graph instance.

ONNX's shape inference is C++ that a damaged model can crash, so the model is read by a child
process with limits on its memory and time. The caller's process never imports `onnx`.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec

from allocator.base.errors import InputError, MissingExtraError
from allocator.formats.files import error_context
from allocator.formats.notes import with_notes
from allocator.frontends.estimate import Layer, estimated
from allocator.frontends.staging import with_staging
from allocator.problem import fields
from allocator.problem.fields import checked
from allocator.problem.instance import Instance
from allocator.problem.target import Target

_CHANNELS_FIRST = (
    "ONNX keeps channels first, so an image's rows are not contiguous, and convolutions and pooling run "
    "whole. If your compiler stores images with their channels last, --cascade --channels-last stripes them."
)
_MOST_SECONDS = 600
"""The child's time limit, as a backstop where the system cannot limit its processor time."""


def import_model(
    data: bytes,
    file: str,
    *,
    target: Target | None = None,
    dims: Mapping[str, int] | None = None,
    in_place: bool = False,
    channels_last: bool = False,
    views: bool = False,
    cascade: bool = False,
) -> Instance:
    """Imports an ONNX model.

    `dims` binds symbolic dimensions, `in_place` lets elementwise ops, softmaxes and scatters write over an
    input, and `channels_last` says how images are stored.
    """
    if find_spec("onnx") is None:
        raise MissingExtraError("reading an ONNX model", "onnx")
    with error_context(file):
        bound = {
            checked("name", fields.name, name, "dims"): checked(name, fields.whole(), value, "dims")
            for name, value in (dims or {}).items()
        }
        options = {"in_place": in_place, "channels_last": channels_last, "views": views, "cascade": cascade}
        instance, layers = _read_in_child(data, bound, options)
        # Only a target, or --cascade, makes stripes matter.
        if (target or cascade) and not all(layer.channels_last for layer in layers.values()):
            instance = with_notes(instance, _CHANNELS_FIRST)
        if not target:
            return instance
        instance = estimated(target, instance, layers)
        return with_staging(instance) if cascade and channels_last else instance


def _read_in_child(
    data: bytes, dims: dict[str, int], options: dict[str, bool]
) -> tuple[Instance, dict[str, Layer]]:
    # Each BLAS thread would reserve address space, and the child needs none of them.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", "allocator.frontends.onnx.child"],
            input=pickle.dumps((data, dims, options)),
            capture_output=True,
            env=environment,
            timeout=_MOST_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"the process that reads ONNX models did not finish: {error}") from None
    if child.returncode:
        last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        cause = f"ONNX crashed on it, or ran out of memory or time ({last_words or child.returncode})"
        raise InputError(f"{cause}; it is probably damaged, so export it again")
    answer: tuple[Instance, dict[str, Layer]] | InputError = pickle.loads(child.stdout)
    if isinstance(answer, InputError):
        raise answer
    return answer
