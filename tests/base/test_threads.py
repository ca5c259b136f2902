"""When a call returns, nothing of ours is still running."""

import signal
import subprocess
import sys
import threading
import time
from queue import SimpleQueue

import pytest
from ortools.sat.python import cp_model

import allocator
from allocator.base.threads import run_in_threads
from tests.builders.random_graphs import random_graph


def interrupt():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def test_an_error_stops_the_other_tasks_and_is_raised_once_they_have_ended():
    stopped, begun, ended = threading.Event(), threading.Event(), []

    def slow():
        begun.set()
        stopped.wait()
        time.sleep(0.05)
        ended.append(True)

    with pytest.raises(ZeroDivisionError):
        run_in_threads([slow, lambda: begun.wait() / 0], stopped.set)
    assert ended


def test_repeated_ctrl_c_does_not_abandon_a_task():
    # An Event would not do, since Ctrl-C within its `set` can leave it locked.
    before, stopped, ended = threading.enumerate(), SimpleQueue(), []

    def slow():
        interrupt()
        stopped.get()
        for _ in range(3):
            interrupt()
            time.sleep(0.05)
        ended.append(True)

    with pytest.raises(KeyboardInterrupt):
        run_in_threads([slow], lambda: stopped.put(None))
    assert ended
    assert threading.enumerate() == before


@pytest.mark.parametrize("ctrl_c", [False, True])
def test_solve_waits_for_a_cp_sat_that_is_slow_to_stop(monkeypatch, ctrl_c):
    real, calls = cp_model.CpSolver.solve, []

    def late(solver, model, callback):
        calls.append("began")
        if ctrl_c:
            interrupt()
        time.sleep(limit + 0.3)
        status = real(solver, model, callback)
        calls.append("ended")
        return status

    monkeypatch.setattr(cp_model.CpSolver, "solve", late)
    before, limit = threading.enumerate(), 0.35
    while not calls and limit < 10:  # On a busy machine a short limit may pass before CP-SAT starts.
        limit *= 2
        allocator.solve(random_graph(3, "slices", ops=12), solver="cpsat", workers=2, time_limit=limit)
    assert threading.enumerate() == before
    assert calls.count("began") == calls.count("ended") > 0


def test_a_program_exits_cleanly_after_a_search_with_more_workers_than_cores():
    script = (
        "import allocator, threading\n"
        "instance = allocator.load('instances/keyword_spotting.json')\n"
        "allocator.solve(instance, solver='cpsat', workers=16, time_limit=1.5)\n"
        "assert threading.active_count() == 1"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
