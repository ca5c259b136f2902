"""Runs a model and its planned copy on the real TFLite Micro interpreter, and compares them."""

import re
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec

from allocator.backends.tflm import interpreter
from allocator.backends.tflm.arena import Arena
from allocator.backends.tflm.interpreter import ROOMY_ARENA, STEP
from allocator.base.errors import InputError, MissingExtraError

INVOCATIONS = 5
"""How many invocations run in a row on one interpreter, so that state counts."""
_PATIENCE = 600
"""Seconds for one model: on random inputs, a WHILE may never end."""


@dataclass(frozen=True, kw_only=True)
class Verification:
    """The result of a comparison, with all of it in `text`. `planned` is `None` if that did not run."""

    identical: bool
    text: str
    original: Arena
    planned: Arena | None


class _RunError(Exception):
    """The interpreter refused a model, crashed or did not finish."""


def verify(original: bytes, planned: bytes, *, is_stand_in: bool = False) -> Verification:
    """Compares the two models. Raises `InputError` if the interpreter cannot run even the original."""
    if find_spec("tflite_micro") is None:
        raise MissingExtraError("running a model on TFLite Micro", "tflm")
    try:
        before, expected = _run(original)
    except _RunError as error:
        cause = f"the tflite-micro package cannot run the original model ({error})"
        raise InputError(f"{cause}; compare the two models on your own build of the runtime") from None
    try:
        after, outputs = (before, expected) if planned == original else _run(planned)
    except _RunError as error:
        text = f"On TFLite Micro, the planned model FAILED to run ({error}). Do not use it."
        return Verification(identical=False, text=text, original=before, planned=None)
    identical = outputs == expected
    verdict = "are identical, bit for bit" if identical else "DIFFER; do not use the planned model"
    lines = [f"On TFLite Micro's reference kernels, the outputs of {INVOCATIONS} invocations {verdict}."]
    if is_stand_in:
        lines.append(
            "  A built-in op gave the input's rows from a whole frame, so the arena was not measured."
        )
    else:
        lines += [
            f"  {name + ':':<9} starts in an arena of {arena.size:,} bytes, with a head of {arena.head:,}"
            for name, arena in (("original", before), ("planned", after))
        ]
    if identical and len(set(outputs)) == 1:
        lines.append("  The outputs were the same for every random input, so this comparison shows little.")
    return Verification(identical=identical, text="\n".join(lines), original=before, planned=after)


def _run(model: bytes) -> tuple[Arena, list[str]]:
    """Returns the least arena in which the model starts, and a digest of each invocation's outputs."""
    status, report = _interpret(model, "run", INVOCATIONS)
    figures = dict(re.findall(r"Arena allocation (total|head) (\d+)", report))
    digests = re.findall(r"^digest (\w+)", report, re.MULTILINE)
    if status or len(figures) < 2 or len(digests) != INVOCATIONS:
        raise _failure(status, report)
    return Arena(_least_arena(model, int(figures["total"])), int(figures["head"])), digests


def _least_arena(model: bytes, used: int) -> int:
    """The least arena in which a model starts: often more than it has `used` afterwards, and never less."""
    low, high = (used - 1) // STEP * STEP, ROOMY_ARENA
    while high - low > STEP:  # Again whenever too small an arena ends the process.
        status, report = _interpret(model, "bisect", low, high)
        tried, started = (
            set(map(int, re.findall(rf"^{word} (\d+)", report, re.MULTILINE)))
            for word in ("trying", "started")
        )
        if not tried:
            raise _failure(status, report)
        low, high = max(tried - started, default=low), min(started, default=high)
    return high


def _interpret(model: bytes, task: str, *numbers: int) -> tuple[int, str]:
    """Returns the status and output of a child process, since the runtime prints from C and can crash."""
    # -P keeps this folder off the child's import path.
    command = [sys.executable, "-P", interpreter.__file__, task, *map(str, numbers)]
    try:
        done = subprocess.run(command, input=model, capture_output=True, timeout=_PATIENCE, check=False)
    except subprocess.TimeoutExpired:
        raise _RunError(f"it did not finish in {_PATIENCE} s") from None
    return done.returncode, (done.stderr + done.stdout).decode(errors="replace")


def _failure(status: int, report: str) -> _RunError:
    said = [line.strip() for line in report.splitlines() if line.strip() and not line.startswith("digest ")]
    crash = [f"it crashed with signal {-status}"] if status < 0 else []
    return _RunError("; ".join([*said[:2], *crash])[:400] or "it gave no reason")
