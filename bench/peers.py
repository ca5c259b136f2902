"""Other people's allocators. Each runs in a process of its own, and only its solver call is timed.

They run with their default settings, and only on plain live ranges in one pool.

- `minimalloc` is Google's MiniMalloc. Build it in release mode and put it on PATH. Its time is the one that
  it reports. To minimise, it bisects with `--minimize_capacity`, first trying the size of first fit.
- `supermalloc` and `omnimalloc` are OmniMalloc's search and its greedy portfolio: `pip install omnimalloc`.
  They take no capacity, so they are not in `fit`. The second has no time limit, so its process is ended.
- `vela` is the hill climb of Arm's Vela: `pip install ethos-u-vela`. It goes on improving for a while after
  it meets a capacity.
"""

import csv
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from bench.isolation import isolated

_GRACE_SECONDS = 3
"""For a peer to start, to read its input and to notice its time limit."""


class Task(NamedTuple):
    buffers: Sequence[tuple[int, int, int]]
    """Start, end and size."""
    seconds: float
    capacity: int | None
    """`None` asks for the smallest size."""
    known_size: int
    """One that is easy to reach."""


class Answer(NamedTuple):
    offsets: Sequence[int] | None
    seconds: float


@dataclass(frozen=True)
class Peer:
    installed: Callable[[], object]
    solve: Callable[[Task], Answer]
    takes_capacity: bool


def _minimalloc(task: Task) -> Answer:
    """To minimise it bisects, and its first try is half of the capacity that it is given."""
    with tempfile.TemporaryDirectory() as folder:
        problem, solution = Path(folder, "problem.csv"), Path(folder, "solution.csv")
        rows = (f"{index},{start},{end},{size}\n" for index, (start, end, size) in enumerate(task.buffers))
        problem.write_text("id,lower,upper,size\n" + "".join(rows))
        command = ["minimalloc", f"--input={problem}", f"--output={solution}", f"--timeout={task.seconds}s"]
        command.append(f"--capacity={2 * task.known_size if task.capacity is None else task.capacity}")
        command += ["--minimize_capacity"] if task.capacity is None else []
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=task.seconds + _GRACE_SECONDS
            )
        except subprocess.TimeoutExpired:
            return Answer(None, task.seconds)
        elapsed = re.search(r"Elapsed time ([\d.]+)s", done.stderr)
        if elapsed is None:
            raise RuntimeError(f"exit status {done.returncode}: {done.stderr.strip()[-200:]}")
        if done.returncode:
            return Answer(None, float(elapsed[1]))
        offsets = {
            int(row["id"]): int(row["offset"]) for row in csv.DictReader(StringIO(solution.read_text()))
        }
        return Answer([offsets[index] for index in range(len(task.buffers))], float(elapsed[1]))


def _omnimalloc(task: Task, *, search: bool) -> Answer:
    omnimalloc = import_module("omnimalloc")
    allocations = tuple(
        omnimalloc.Allocation(id=index, size=size, start=start, end=end)
        for index, (start, end, size) in enumerate(task.buffers)
    )
    kinds = omnimalloc.allocators
    solver = kinds.SupermallocAllocator(timeout=task.seconds) if search else kinds.OmniAllocator()
    started = time.perf_counter()
    placed = solver.allocate(allocations)
    seconds = time.perf_counter() - started
    return Answer([allocation.offset for allocation in sorted(placed, key=lambda each: each.id)], seconds)


def _vela(task: Task) -> Answer:
    """It has no time limit of its own, so an alarm ends it and its best plan so far counts."""
    live_range = import_module("ethosu.vela.live_range").LiveRange
    climber = import_module("ethosu.vela.hillclimb_allocation").HillClimbAllocator
    # It keeps a list for every time step, so it gets no more steps than it needs.
    steps = {at: step for step, at in enumerate(sorted({at for row in task.buffers for at in row[:2]}))}
    ranges = [live_range(None, 1) for _ in task.buffers]
    for each, (start, end, size) in zip(ranges, task.buffers, strict=True):
        each.start_time, each.end_time, each.size = steps[start], steps[end] - 1, size

    def interrupt(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, interrupt)
    solver, started = None, time.perf_counter()
    with suppress(TimeoutError), redirect_stdout(StringIO()):
        signal.setitimer(signal.ITIMER_REAL, task.seconds)
        solver = climber(ranges, None, task.capacity or 0)
        solver.allocate()
        signal.setitimer(signal.ITIMER_REAL, 0)
    return Answer(getattr(solver, "allocated_addresses", None), time.perf_counter() - started)


def _in_a_process(solve: Callable[[Task], Answer], task: Task) -> Answer:
    return isolated(partial(solve, task), task.seconds + _GRACE_SECONDS) or Answer(None, task.seconds)


def _python_peer(package: str, solve: Callable[[Task], Answer], *, takes_capacity: bool = False) -> Peer:
    return Peer(partial(find_spec, package), partial(_in_a_process, solve), takes_capacity)


PEERS = {
    "minimalloc": Peer(partial(shutil.which, "minimalloc"), _minimalloc, takes_capacity=True),
    "supermalloc": _python_peer("omnimalloc", partial(_omnimalloc, search=True)),
    "omnimalloc": _python_peer("omnimalloc", partial(_omnimalloc, search=False)),
    "vela": _python_peer("ethosu", _vela, takes_capacity=True),
}
