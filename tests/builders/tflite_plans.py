"""Imports and plans TFLite models that are held in memory."""

from contextlib import suppress

import numpy as np

import allocator
from allocator import TflmLoop
from allocator.api import loading
from allocator.backends.rewrites import is_rewritable
from allocator.backends.tflm.inner import quick_plan
from allocator.backends.tflm.planned import ModelWriter
from allocator.backends.tflm.program import ModelProgram
from allocator.backends.tflm.subgraphs import Callees
from allocator.backends.tflm.writing import written
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.options import RuntimeOptions
from tests.builders.tflite_builder import unpack

FILE = "model.tflite"


def import_model(data, file=FILE, **options):
    return loading.load(loading.Source(file, ".tflite", data), **options)


def solved(instance):
    return allocator.solve(
        instance, time_limit=10 if is_rewritable(instance) else 0.5, workers=1, reproducible=True
    )


def planned_model(data, instance, plan):
    return ModelWriter(data, FILE, instance).planned(allocator.rewritten(instance, plan), plan)


def plan_model(data, **options):
    instance = import_model(data, **options)
    return planned_model(data, instance, solved(instance))


def offsets_in(data):
    model = unpack(data)
    (entry,) = (entry for entry in model.metadata if entry.name == b"OfflineMemoryAllocation")
    return np.frombuffer(model.buffers[entry.buffer].data, "<i4")[3:].tolist()


def random_loops(data, seed, heights=(1, 1, 2, 3, 4), *, time_as_rows=False, **options):
    """A program with loops at random places, whether or not they save anything."""
    model, options, random = load_model(data), RuntimeOptions(**options), np.random.default_rng(seed)
    callees, runs, start = Callees(model, options), [], 0
    ops = ModelProgram(model, options, callees, [], time_as_rows=time_as_rows).graph.operators
    while start < len(ops):
        for end in range(min(len(ops), start + int(random.integers(1, 14))), start, -1):
            run = TflmLoop(tuple(op.name for op in ops[start:end]), int(random.choice(heights)))
            with suppress(allocator.InputError):
                ModelProgram(model, options, callees, [run], time_as_rows=time_as_rows)
                runs.append(run)
                break
        start = end + int(random.random() < 0.2)
    return ModelProgram(model, options, callees, runs, time_as_rows=time_as_rows)


def placed(program):
    return program.placed(quick_plan(program.graph.instance_with_views(), 0.02))


def file_of(data, program, placement=None):
    return written(data, program.original, placement or placed(program))
