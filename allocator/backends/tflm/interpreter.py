"""A program: runs the model on standard input, and reports its least arena and digests of its outputs."""

import hashlib
import os
import sys
from bisect import bisect_left

import numpy as np
from numpy.typing import DTypeLike, NDArray

_ROOMY_ARENA = 2**30
"""Pages that are never touched cost nothing."""


def _random(generator: np.random.Generator, shape: tuple[int, ...], kind: DTypeLike) -> NDArray[np.generic]:
    dtype = np.dtype(kind)
    if dtype.kind == "f":
        return generator.uniform(-1, 1, shape).astype(dtype)
    # Wide integers are likely to be indices or counts.
    limit = 2 if dtype.kind == "b" or dtype.itemsize > 2 else 256**dtype.itemsize
    return generator.integers(0, limit, shape).astype(dtype)


def _run(model: bytes, invocations: int) -> None:
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(model, arena_size=_ROOMY_ARENA)
    main = runtime.schema_fb.Model.GetRootAs(model, 0).Subgraphs(0)
    generator = np.random.default_rng(0)
    for _ in range(invocations):
        for index in range(main.InputsLength()):
            details = interpreter.get_input_details(index)
            interpreter.set_input(_random(generator, tuple(details["shape"]), details["dtype"]), index)
        interpreter.invoke()
        outputs = b"".join(interpreter.get_output(index).tobytes() for index in range(main.OutputsLength()))
        sys.stdout.write(f"\ndigest {hashlib.sha256(outputs).hexdigest()}\n")
    interpreter.print_allocations()
    sys.stdout.flush()
    sizes = range(0, _ROOMY_ARENA, 16)
    least = sizes[bisect_left(sizes, True, key=lambda size: _starts(model, size))]
    sys.stdout.write(f"\nArena allocation least {least}\n")


def _starts(model: bytes, size: int) -> bool:
    """In a child, because too small an arena can abort the runtime. Head plus tail is often too small."""
    from tflite_micro.python.tflite_micro import runtime

    if not (child := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            runtime.Interpreter.from_bytes(model, arena_size=size)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


if __name__ == "__main__":
    try:
        _run(sys.stdin.buffer.read(), int(sys.argv[1]))
    except Exception as error:  # The parent shows the reason, and wants no traceback.
        sys.exit(str(error))
