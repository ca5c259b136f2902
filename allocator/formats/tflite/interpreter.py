"""A program: runs the model on standard input, and reports its arena and a digest of its outputs."""

import hashlib
import sys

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


def _run(model: bytes, invocations: int) -> str:
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(model, arena_size=_ROOMY_ARENA)
    main = runtime.schema_fb.Model.GetRootAs(model, 0).Subgraphs(0)
    generator, digest = np.random.default_rng(0), hashlib.sha256()
    for _ in range(invocations):
        for index in range(main.InputsLength()):
            details = interpreter.get_input_details(index)
            interpreter.set_input(_random(generator, tuple(details["shape"]), details["dtype"]), index)
        interpreter.invoke()
        for index in range(main.OutputsLength()):
            digest.update(interpreter.get_output(index).tobytes())
    interpreter.print_allocations()
    return digest.hexdigest()


if __name__ == "__main__":
    try:
        sys.stdout.write(f"\ndigest {_run(sys.stdin.buffer.read(), int(sys.argv[1]))}\n")
    except Exception as error:  # The parent shows the reason, and wants no traceback.
        sys.exit(str(error))
