"""The published schemas accept what is read and written, and know the same keys as the readers."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from allocator import InnerPlan, LoopBuffer, LoopCommand, LoopWait, Pipeline, Rewrite, TflmLoop, View, Window
from allocator.formats.json_schema import SCHEMAS
from allocator.formats.targets import Engine, Target
from allocator.formats.targets.model_file import VARIANT_LISTS
from allocator.problem.declarations import declared
from allocator.problem.hardware import Path as Route
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.objective import Weights
from allocator.problem.plan import NpuModel, Plan, TflmArena, Traffic
from allocator.problem.workload import Gap, Op, Operand, Overlap, Tensor

ROOT = Path(__file__).parents[2]
SAVED = ROOT / "tests/data"
FILES = [
    *(
        ("instance", path)
        for path in [*ROOT.glob("instances/*.json"), SAVED / "graph.json", SAVED / "ranges.json"]
    ),
    *(("plan", path) for path in SAVED.glob("*.plan.json")),
    *(("target", path) for path in ROOT.glob("models/*.json")),
]


def validator(kind):
    return Draft202012Validator(SCHEMAS[kind]())


def objects_in(schema):
    if isinstance(schema, dict) and "properties" in schema:
        yield frozenset(schema["properties"])
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from objects_in(inner)


def keys_in(document):
    if isinstance(document, list):
        return set().union(*map(keys_in, document))
    return set(document).union(*map(keys_in, document.values())) if isinstance(document, dict) else set()


@pytest.mark.parametrize("kind", SCHEMAS)
def test_each_is_a_schema(kind):
    Draft202012Validator.check_schema(SCHEMAS[kind]())


@pytest.mark.parametrize(("kind", "path"), sorted(FILES), ids=lambda value: getattr(value, "name", value))
def test_our_own_files_are_valid(kind, path):
    validator(kind).validate(json.loads(path.read_text(encoding="utf-8")))


def test_the_schemas_know_exactly_the_readers_keys():
    heading = {"version", "$schema"}
    parts = {
        frozenset(declared(kind))
        for kind in (Pool, Route, Tensor, Gap, Op, Operand, Overlap, View, Window, Weights)
    }
    whole = frozenset({*declared(Instance), *heading})
    assert set(objects_in(SCHEMAS["instance"]())) == {*parts, whole}
    parts = {frozenset(declared(kind)) for kind in (Pool, Route, Engine)}
    assert set(objects_in(SCHEMAS["target"]())) == {
        *parts,
        frozenset({*declared(Target), *heading, *VARIANT_LISTS}),
        frozenset({*declared(Target), *VARIANT_LISTS[1:]}),
    }


def test_the_plan_schema_knows_exactly_the_keys_that_are_written():
    plan = json.loads((SAVED / "graph.plan.json").read_text())
    refusal = Plan(
        status="infeasible",
        reason="too small",
        seconds=1,
        found_by="a",
        bound_by="b",
        traffic=(Traffic("a", "b", 1, 8, 0),),
        tflm=TflmArena(arena=2, head=1, stock_arena=4, stock_head=3),
        npu=NpuModel(
            rewritten=True, sram=1, stream_bytes=1, vela_sram=2, vela_stream_bytes=1, cycles=1, vela_cycles=2
        ),
        rewrite=Rewrite(loops=(TflmLoop(("f",), 1),), inner=(InnerPlan("f", {}, ("g",)),)),
    ).to_dict()
    command = LoopCommand(
        op="f", runs="after", engine="e", cycles=1, initials=(None,), waits=(LoopWait(0, 1, (0,)),)
    )
    buffer = LoopBuffer(name="x", tensor="x", pool="p", size=1, offsets=(0,))
    pipeline = Pipeline(buffers=(buffer,), commands=(command,), steady_bound=1)
    loop = Plan(status="feasible", interval=1, pipeline=pipeline).to_dict()
    for each in (refusal, loop):
        validator("plan").validate(each)
    written = keys_in([plan, refusal, loop]) - set(plan["pools"])
    assert set().union(*objects_in(SCHEMAS["plan"]())) == written | {"ring", "sram"}


@pytest.mark.parametrize(
    "keys",
    [{"size": -1}, {"size": 1.5}, {"size": "4KB"}, {"size": None}, {"sise": 1}, {"live": [1]}, {"kind": "x"}],
)
def test_a_bad_tensor_is_invalid(keys):
    good = {"name": "t", "size": "4KiB", "live": [0, 1], "home": None}
    assert validator("instance").is_valid({"tensors": [good]})
    assert not validator("instance").is_valid({"tensors": [good | keys]})
