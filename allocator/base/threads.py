"""The one place that starts threads, and never returns while one of them runs."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread

_POLL_SECONDS = 0.005


def run_in_threads(
    tasks: Sequence[Callable[[], object]],
    stop: Callable[[], object],
    should_stop: Callable[[], bool] = lambda: False,
) -> None:
    """Runs each task in a thread, and raises the first error.

    After an error, Ctrl-C or `should_stop`, it calls `stop` until the tasks have ended, however long
    that takes: native code that outlives its caller aborts the process. Ctrl-C may interrupt `stop`.
    """
    # Only C's own locks and queues are used, since Ctrl-C can leave Python's half updated.
    ended: SimpleQueue[None] = SimpleQueue()
    errors: list[BaseException] = []
    running = [Lock() for _ in tasks]
    closed = False

    def run(index: int) -> None:
        with running[index]:
            try:
                if not closed:
                    tasks[index]()
            except BaseException as error:
                errors.append(error)
        ended.put(None)

    threads = [Thread(target=run, args=(index,), name="allocator") for index in range(len(tasks))]
    try:
        for thread in threads:
            thread.start()
        left = len(threads)
        while left and not errors and not should_stop():
            with suppress(Empty):
                ended.get(timeout=_POLL_SECONDS)
                left -= 1
    finally:
        closed = True
        while True:
            try:
                _join(threads, running, stop)
                break
            except BaseException as error:  # A second Ctrl-C has to wait too.
                errors.append(error)
    if errors:
        raise errors[0]


def _join(threads: Sequence[Thread], running: Sequence[Lock], stop: Callable[[], object]) -> None:
    while any(lock.locked() for lock in running):
        stop()
        time.sleep(_POLL_SECONDS / 5)
    for thread in threads:
        if thread.is_alive():
            thread.join()
