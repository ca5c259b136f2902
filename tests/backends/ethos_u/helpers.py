"""Compiles, plans and runs small models for an Ethos-U."""

from functools import cache

import numpy as np

import allocator
from allocator.backends.ethos_u.assembly import assembled
from allocator.backends.ethos_u.checks.interpreter import Interpreter
from allocator.backends.ethos_u.checks.weights import WeightDecoder
from allocator.frontends.ethos_u import vela
from allocator.frontends.ethos_u.commands import Kernel
from allocator.frontends.ethos_u.compiled import Compiled
from allocator.frontends.ethos_u.importer import instance_of, read
from allocator.frontends.ethos_u.system import system_of
from tests.builders.tflite_builder import interpreter_for, random_array

U55 = "ethos-u55-128"


def system_for(name=U55, **setup):
    return system_of(allocator.load_target(name, **setup))


@cache
def stock(data, name=U55, options=vela.SMALLEST):
    return Compiled(vela.compiled(data, system_for(name).configuration, options))


@cache
def rewritten(data, name=U55, objective="peak", **setup):
    """Our file, the claims of its kernels, the graph and the plan."""
    target = allocator.load_target(name, **setup)
    reading = read(data, system_of(target))
    instance = instance_of(reading, target)
    plan = allocator.solve(instance, objective=objective, time_limit=0.4, reproducible=True)
    return *assembled(reading.graph, instance, plan), reading.graph, plan


def kernels_of(compiled):
    return [
        each for stream in compiled.streams.values() for each in stream.commands if isinstance(each, Kernel)
    ]


def assert_runs_as_on_tflite_micro(compiled, original, name=U55):
    assert len(compiled.npu_ops) == len(compiled.operators)
    reference, npu = interpreter_for(original), system_for(name).npu
    inputs = []
    for index in range(len(compiled.model.main.inputs)):
        details = reference.get_input_details(index)
        inputs.append(random_array(np.random.default_rng(index), tuple(details["shape"]), details["dtype"]))
        reference.set_input(inputs[-1], index)
    reference.invoke()
    outputs = Interpreter(compiled, npu, WeightDecoder(npu), seed=0).run([each.tobytes() for each in inputs])
    assert outputs == [reference.get_output(index).tobytes() for index in range(len(outputs))]
    assert len(set(outputs[0])) > 4, "the outputs have saturated, and show nothing"
