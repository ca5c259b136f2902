"""The `allocator` and `solve` commands. Little is imported until they are ready for Ctrl-C."""

import gc
import io
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence

__all__ = ["main", "solve_main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status. Without `arguments`, it takes the process for its own."""
    return _enter("allocator", arguments)


def solve_main(arguments: Sequence[str] | None = None) -> int:
    return _enter("solve", arguments)


def _enter(name: str, arguments: Sequence[str] | None) -> int:
    release_interrupt = _hold_interrupt() if arguments is None else lambda: None
    if arguments is None:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that are never used.
        gc.set_threshold(2_000_000)  # By default, the collector takes a third of a large graph's time.
    from argparse import Namespace

    from allocator.cli import program

    options = Namespace(program=name, started=time.monotonic())
    if arguments is not None:
        return program.run(arguments, options, release_interrupt)
    options.started -= time.process_time()  # The imports so far count toward the time limit.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack the letters of a name.
    status = program.run(sys.argv[1:], options, release_interrupt)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Freeing a large instance is slow. A frozen cycle is never freed, nor is what a command left in it.
    options.cycle = options
    gc.freeze()
    return status


def _hold_interrupt() -> Callable[[], None]:
    """Delays Ctrl-C until the result is called. An import that it stops may fail in any way."""
    held: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: held.append(number))

    def release() -> None:
        signal.signal(signal.SIGINT, usual)
        if held:
            signal.raise_signal(signal.SIGINT)

    return release
