"""Imports and plans TFLite models that are held in memory."""

import numpy as np

import allocator
from allocator import firmware
from allocator.api import loading
from tests.builders.tflite_builder import unpack

FILE = "model.tflite"


def import_model(data, file=FILE, **options):
    return loading.load(loading.Source(file, ".tflite", data), **options)


def solved(instance):
    return allocator.solve(instance, time_limit=0.5, workers=1, reproducible=True)


def plan_model(data, **options):
    instance = import_model(data, **options)
    return firmware.planned_model(data, FILE, instance, solved(instance))


def offsets_in(data):
    model = unpack(data)
    (entry,) = (entry for entry in model.metadata if entry.name == b"OfflineMemoryAllocation")
    return np.frombuffer(model.buffers[entry.buffer].data, "<i4")[3:].tolist()
