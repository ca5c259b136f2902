"""A program: runs the model on standard input, and reports on it. It imports nothing of this package.

With `run N` it prints a digest of the outputs of each of N invocations, and the runtime's account of its
arena. With `bisect LOW HIGH` it prints each size that it tries and whether the model started, until it has
the least that does or the runtime ends the process, as it may in too small an arena.
"""

import hashlib
import sys

import numpy as np
from numpy.typing import DTypeLike, NDArray

ROOMY_ARENA = 2**30
"""An arena that any model fits. Pages that are never touched cost nothing."""
STEP = 16
"""The bytes between the sizes that are tried."""


def _random(generator: np.random.Generator, shape: tuple[int, ...], kind: DTypeLike) -> NDArray[np.generic]:
    dtype = np.dtype(kind)
    if dtype.kind == "f":
        return generator.uniform(-1, 1, shape).astype(dtype)
    # Wide integers are likely to be indices or counts.
    limit = 2 if dtype.kind == "b" or dtype.itemsize > 2 else 256**dtype.itemsize
    return generator.integers(0, limit, shape).astype(dtype)


def _report(line: str) -> None:
    sys.stdout.write(f"\n{line}\n")
    sys.stdout.flush()


def _run(model: bytes, invocations: int) -> None:
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(model, arena_size=ROOMY_ARENA)
    main = runtime.schema_fb.Model.GetRootAs(model, 0).Subgraphs(0)
    generator = np.random.default_rng(0)
    for _ in range(invocations):
        for index in range(main.InputsLength()):
            details = interpreter.get_input_details(index)
            interpreter.set_input(_random(generator, tuple(details["shape"]), details["dtype"]), index)
        interpreter.invoke()
        outputs = b"".join(interpreter.get_output(index).tobytes() for index in range(main.OutputsLength()))
        _report(f"digest {hashlib.sha256(outputs).hexdigest()}")
    interpreter.print_allocations()


def _bisect(model: bytes, low: int, high: int) -> None:
    """Looks for the least arena. The model does not start in `low` bytes, and does in `high`."""
    from tflite_micro.python.tflite_micro import runtime

    while high - low > STEP:
        # The least is seldom far above `low`.
        size = min(2 * low + STEP, low + (high - low) // (2 * STEP) * STEP)
        _report(f"trying {size}")
        try:
            runtime.Interpreter.from_bytes(model, arena_size=size)
        except RuntimeError:
            low = size
        else:
            high = size
            _report(f"started {size}")


if __name__ == "__main__":
    try:
        task = _run if sys.argv[1] == "run" else _bisect
        task(sys.stdin.buffer.read(), *map(int, sys.argv[2:]))
    except Exception as error:  # The parent shows the reason, and wants no traceback.
        sys.exit(str(error))
