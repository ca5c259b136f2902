"""Damaged ONNX files end in an `InputError`, whatever they do to ONNX's own code."""

import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from random import Random

import onnx
import pytest

from allocator.base.errors import InputError
from allocator.formats.targets import load_target
from allocator.frontends.estimate import estimated
from allocator.frontends.onnx import import_model
from allocator.frontends.onnx.child import limit_resources
from allocator.frontends.onnx.graph import read_graph
from tests.builders.onnx_models import classifier, constant, model, node, value

SOUND = classifier(1, channels=1)


def flipped(random):
    data = bytearray(SOUND)
    for _ in range(random.randint(1, 3)):
        data[random.choice([at for at, byte in enumerate(data) if byte])] = random.choice(
            [0, 1, 9, 255, random.randrange(256)]
        )
    return bytes(data)


def rewired(random):
    """Still a protocol buffer, so that it gets past the parser."""
    damaged = onnx.load_model_from_string(SOUND)
    graph, numbers = damaged.graph, [0, -1, 1, 2, 2**31, 2**62]
    for victim in random.choices(graph.node, k=2):
        match random.randrange(6):
            case 0:
                victim.op_type = random.choice(onnx.defs.get_all_schemas()).name
            case 1:
                victim.input[:] = random.choices(
                    ["", "image", "dense.weights", *victim.input], k=random.randrange(4)
                )
            case 2:
                victim.output[:] = random.choice([[], [""], ["", *victim.output], [*victim.output, "more"]])
            case 3:
                for attribute in victim.attribute:
                    attribute.ints[:] = random.choices(numbers, k=random.choice([0, 1, 2, 4]))
            case 4:
                random.choice(graph.initializer).dims[:] = random.choices(numbers, k=random.randrange(5))
            case 5:
                shape = random.choices(numbers, k=random.randrange(5))
                graph.value_info.extend(value(name, shape, random.randrange(30)) for name in victim.output)
                victim.domain = "acme"
    return damaged.SerializeToString()


def outcome(data):
    try:
        estimated(load_target("ethos-u55-128"), *read_graph(data, {}, in_place=True))
    except InputError:
        return "refused"
    return "read"


@pytest.mark.parametrize("damage", [flipped, rewired])
def test_our_own_code_raises_nothing_else(damage):
    pending, outcomes = [damage(Random(seed)) for seed in range(400)], []
    while pending:
        with ProcessPoolExecutor(1, get_context("spawn"), limit_resources, (2**30,)) as worker:
            try:
                while pending:
                    outcomes.append(worker.submit(outcome, pending.pop()).result())
            except BrokenProcessPool:
                outcomes.append("crashed")
    assert outcomes.count("read") > 10
    assert outcomes.count("refused") > 100


def test_every_truncation_is_refused():
    last_opset = len(onnx.helper.make_opsetid("acme", 1).SerializeToString()) + 2  # It is not used.
    assert {outcome(SOUND[:length]) for length in range(len(SOUND) - last_opset)} == {"refused"}


def test_a_file_of_another_type_is_refused():
    with pytest.raises(InputError, match=r"m\.onnx: it is not an ONNX model"):
        import_model(b'{"version": 1}', "m.onnx")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
def test_a_small_file_cannot_take_all_memory():
    """Inference makes one dimension for each element of `shape`."""
    nodes = [
        node("ConstantOfShape", ["rank"], ["shape"], value=constant("", [1])),
        node("Expand", ["x", "shape"], "y"),
    ]
    with pytest.raises(InputError):
        import_model(model(nodes, [value("x", [1])], "y", [constant("rank", [2**40])]), "m.onnx")


@pytest.mark.skipif(sys.platform == "win32", reason="the crash is a shell script")
def test_a_crash_stays_in_the_child(tmp_path, monkeypatch):
    crash = tmp_path / "python"
    crash.write_text("#!/bin/sh\nulimit -c 0\nkill -SEGV $$\n")
    crash.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(crash))
    with pytest.raises(InputError, match=r"m\.onnx: ONNX crashed on it"):
        import_model(SOUND, "m.onnx")
