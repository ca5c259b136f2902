"""Groups actions into tasks, each of which is one op of the instance.

A tensor of an instance has one writer, but a storage may have many. Those that fill the same rows side by
side, as a layer's slices and the inputs of a concatenation of channels do, become one task, whose stripe runs
a stripe of each. Other writers follow one another: each makes a new *version* of the storage, on the last.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from allocator.frontends.ethos_u import rows
from allocator.frontends.ethos_u.commands import Span
from allocator.frontends.ethos_u.reshaping import align_rows
from allocator.frontends.ethos_u.striding import join_rows
from allocator.frontends.ethos_u.tracing import Action, Storage, StorageUse, Trace
from allocator.problem.workload import Window


class Version(NamedTuple):
    """What a storage holds once so many tasks, less one, have written it."""

    storage: Storage
    number: int


@dataclass(eq=False)
class CompiledTask:
    """Actions that run together."""

    actions: list[Action]
    reads: dict[Version, list[StorageUse]] = field(default_factory=dict)
    writes: list[Version] = field(default_factory=list)
    windows: dict[Version, Window] = field(default_factory=dict)
    """Empty unless it can run as stripes."""

    @property
    def position(self) -> int:
        return self.actions[0].position

    @cached_property
    def parts(self) -> list[list[Action]]:
        """Its actions, cut so that each part has one kernel with weights, if any has."""
        parts: list[list[Action]] = [[]]
        for action in self.actions:
            if constants_of(action) and any(map(constants_of, parts[-1])):
                parts.append([])
            parts[-1].append(action)
        return parts

    @cached_property
    def constants(self) -> list[Span]:
        """Its weights and scales. One after another, they are one tensor of the instance."""
        return [span for action in self.actions for span in constants_of(action)]


def constants_of(action: Action) -> list[Span]:
    kernel = action.kernel
    if not kernel:
        return []
    return sorted({span for span in (*kernel.scales, *kernel.weights) if span.size})


def tasks_of(trace: Trace) -> list[CompiledTask]:
    """A trace's tasks, in an order in which they can run."""
    join_rows(trace)
    order = {action: number for number, action in enumerate(trace.actions)}
    task_of = {action: CompiledTask([action]) for action in trace.actions}
    align_rows(trace.actions)
    for storage in trace.storages:
        rows.lay_out(storage)
    for storage in trace.storages:
        for earlier, later in zip(storage.uses, storage.uses[1:], strict=False):
            task, follows = task_of[earlier.action], order[later.action] == order[earlier.action] + 1
            if earlier.written and later.written and _can_join(task, later.action, follows=follows):
                task.actions.append(later.action)
                task_of[later.action] = task
    for storage in trace.storages:
        writers: list[CompiledTask] = []
        for use in storage.uses:
            task = task_of[use.action]
            if not use.written:
                task.reads.setdefault(Version(storage, len(writers) - 1), []).append(use)
            elif task not in writers:
                task.writes.append(Version(storage, len(writers)))
                writers.append(task)
    tasks = sorted(set(task_of.values()), key=lambda task: order[task.actions[-1]])
    rewritten = {version.storage for task in tasks for version in task.writes if version.number}
    for task in tasks:
        if all(map(rows.makes_rows, task.actions)) and task.writes[0].storage not in rewritten:
            windows = {version: rows.window_over(uses) for version, uses in task.reads.items()}
            task.windows = {version: window for version, window in windows.items() if window}
    return tasks


def _can_join(task: CompiledTask, action: Action, *, follows: bool) -> bool:
    """Whether a task can wait for the next writer of its storage, which it can if its inputs last."""
    last = task.actions[-1]
    if action.position != last.position or action.kernel is None or last.kernel is None:
        return False
    sources = [{use.storage for use in each.reads} for each in (last, action)]
    if follows and sources[0] == sources[1]:
        return True
    reads = [use for each in task.actions for use in each.reads]
    return all(map(rows.makes_rows, [*task.actions, action])) and all(map(_sees_last_write, reads))


def _sees_last_write(read: StorageUse) -> bool:
    uses = read.storage.uses
    return not any(use.written for use in uses[uses.index(read) :])
