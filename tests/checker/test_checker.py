"""Each rule of the contract, broken once in a valid plan, must be refused in words that place the fault."""

import json
import random
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

from allocator.base.errors import InvalidPlanError
from allocator.checker import check, check_safety
from allocator.checker.extents import Extents
from allocator.formats.json import json_instance, json_plan
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, CopyCommand, OpCommand, Plan
from allocator.problem.workload import Op, Tensor

SAVED = Path(__file__).parents[1] / "data"
REMOVE = object()


def edited(name, edits):
    """An edit's key is a path such as `plan buffers w offset`, with items given by name or index."""
    root = {"instance": name + ".json", "plan": name + ".plan.json"}
    root = {key: json.loads((SAVED / file).read_text()) for key, file in root.items()}
    for path, value in edits.items():
        owner, key = {"": root}, ""
        for step in path.split():
            owner = owner[key]
            if isinstance(owner, list):
                key = int(step) if step.isdigit() else [item["name"] for item in owner].index(step)
            else:
                key = step
        if value is REMOVE:
            del owner[key]
        elif isinstance(owner, list) and key == len(owner):
            owner.append(value)
        else:
            owner[key] = value
    return json_instance.from_document(root["instance"]), json_plan.from_document(root["plan"])


def problems_after(name, edits):
    with pytest.raises(InvalidPlanError) as caught:
        check(*edited(name, edits))
    return str(caught.value)


SPARE = {"name": "spare", "tensor": "h", "pool": "sram", "offset": 256, "size": 64}
LOCAL_PATH = {"from": "sram", "to": "sram"}


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"plan status": "unknown"}, "there is no plan"),
        ({"plan buffers y": REMOVE}, "tensor 'y' has no buffer"),
        ({"plan buffers w.half1": REMOVE}, "command 1 (copy to 'w.half1'): there is no buffer 'w.half1'"),
        ({"plan buffers w.half1 name": "w.half0"}, "two buffers are named 'w.half0'"),
        ({"plan buffers h pool": "tcm"}, "unknown pool 'tcm'"),
        ({"plan buffers h size": 32}, "buffer 'h' has 32 bytes, but its tensor has 64"),
        ({"plan buffers h offset": -16}, "buffer 4 is malformed"),
        ({"plan buffers h offset": 88}, "buffer 'h' lies at address 4184 of 'sram', not a multiple of 16"),
        ({"instance pools sram base": 4100}, "not a multiple of 8"),
        ({"plan buffers x offset": 256}, "is pinned to 0"),
        ({"plan buffers w pool": "sram"}, "is pinned to 'flash'"),
        ({"plan buffers h pool": "flash"}, "not one of its tensor's pools"),
        ({"plan buffers y pool": "flash"}, "read-only pool 'flash'"),
        ({"instance pools sram capacity": 207}, "buffer 'w.half1' ends at 208, past the 207 bytes"),
        ({"plan buffers y offset": 64}, "share bytes [64, 72) of 'sram', but 'count' must stay there"),
        ({"plan buffers w.half1 offset": 144}, "byte 144 of 'sram' has held 'w.half1' since command 1"),
        (
            {"plan buffers y offset": 80},
            "'h' and 'y' share bytes [80, 144) of 'sram', which the op's overlaps",
        ),
        ({"instance ops relu overlaps 0 lead": REMOVE}, "which the op's overlaps do not allow"),
        ({"plan buffers y offset": 0}, "at the end: buffer 'x' is needed, but byte 0 of 'sram' has held 'y'"),
        ({"instance tensors h keep": True}, "at the end: buffer 'h' is needed"),
        ({"plan buffers w.half1 size": 40}, "the most that it holds is 32"),
        ({"plan buffers w.half1 size": 24}, "cannot hold bytes [32, 64) of 'w'"),
        ({"plan buffers 7": SPARE}, "buffer 'spare' is never used"),
        ({"plan buffers 7": SPARE, "plan commands 2 outputs": ["spare"]}, "must write 'h' in its home"),
        ({"plan buffers 7": SPARE, "plan commands 4 outputs": ["spare"]}, "parts write different buffers"),
        ({"plan buffers w.half1 live": [1, 6]}, "buffer 'w.half1' is live over [1, 5], not [1, 6]"),
        ({"plan commands 2 waits": []}, "command 2 (op 'dense', part 0) does not wait for command 0"),
        ({"plan commands 3 waits": []}, "it writes 'w.half0', and both touch byte 144 of 'sram'"),
        ({"plan commands 6 waits": []}, "command 5 (op 'dense', part 2), but its 'after' says so"),
        ({"plan commands 2 waits": [2]}, "it waits for 2, which is not an earlier command"),
        ({"plan commands 3 slice": [0, 32]}, "byte 144 of 'sram' has held another slice since command 3"),
        ({"plan commands 4 part": 2}, "part 1 must come next"),
        ({"plan commands 5": REMOVE, "plan commands 5 waits": []}, "op 'dense' must end first"),
        ({"plan commands 7": REMOVE}, "op 'relu' has not run"),
        ({"plan commands 8": {"op": "tick", "inputs": ["count"], "outputs": ["count"]}}, "already run"),
        ({"plan commands 7 op": "gelu"}, "no such op"),
        ({"plan commands 7 inputs": []}, "it needs 1 input and 1 output buffers"),
        ({"plan commands 7 inputs": ["x"]}, "buffer 'x' is for 'x', not for 'h'"),
        ({"plan commands 2 inputs": ["x", "w"]}, "it cannot reach 'w' in 'flash'"),
        ({"instance paths": []}, "there is no path from 'flash' to 'sram'"),
        (
            {
                "instance paths 1": LOCAL_PATH,
                "plan buffers 7": SPARE,
                "plan commands 3": {"copy": "h", "from": "h", "to": "spare", "waits": [2]},
            },
            "the op that writes 'h' has parts left to run",
        ),
        (
            {
                "instance paths 1": LOCAL_PATH,
                "plan buffers 7": {**SPARE, "tensor": "count", "size": 8},
                "plan commands 8": {"copy": "count", "from": "count", "to": "spare", "waits": [6]},
            },
            "'count' is state, which is never copied",
        ),
        ({"plan commands 6 engine": "compute"}, "its 'engine' is 'cpu'"),
        ({"plan commands 1 end": 55}, "its 'end' is 56, not 55"),
        ({"plan commands 6 waits": [5], "plan commands 7 waits": [6]}, "its 'start' is 163, not 158"),
        (
            {"instance ops tick after": [], "plan commands 6 waits": [], "plan commands 6 start": 0},
            "starts before the command above it",
        ),
        ({"plan pools sram": 200}, "the size of pool 'sram' is 208, not 200"),
        ({"plan peak": 208}, "'peak' is 312, not 208"),
        ({"plan cycles": 187}, "'cycles' is 188, not 187"),
        ({"plan weights cycles": 1}, "'objective' is 812, not 718"),
        ({"plan bound": 719}, "the bound 719 is above"),
        ({"plan status": "optimal"}, "the status is 'optimal', but the bound is 500"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_broken_graph_plan_is_refused(edits, message):
    assert message in problems_after("graph", edits)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"plan buffers c offset": 7}, "buffers 'c' and 'a' share bytes [7, 8) of 'tcm' at time 5"),
        (
            {"instance tensors a gaps 0 live": [2, 3]},
            "buffers 'b' and 'a' share bytes [0, 16) of 'tcm' at time 3",
        ),
        ({"plan buffers d offset": 1}, "buffers 'd' and 'c' share bytes [8, 9) of 'tcm', but they conflict"),
        ({"plan buffers d pool": "dram"}, "'table' must stay there throughout"),
        ({"plan buffers b live": [2, 3]}, "but the instance gives [2, 4]"),
        ({"plan buffers 5": {**SPARE, "tensor": "a", "pool": "tcm"}}, "live ranges have none"),
        ({"plan commands": [{"op": "f"}]}, "the instance has no ops"),
        ({"instance tensors a reads": 4}, "'cycles' is 50, not 46"),
    ],
)
def test_a_broken_plan_of_live_ranges_is_refused(edits, message):
    assert message in problems_after("ranges", edits)


@pytest.mark.parametrize(
    ("name", "edits", "verdict"),
    [
        ("graph", {"plan commands 2 waits": []}, "unsafe"),
        ("graph", {"plan commands 6 engine": "compute"}, "unsafe"),
        ("graph", {"plan pools sram": 200, "plan commands 1 end": 55}, "unsafe"),
        ("ranges", {"plan buffers c offset": 7, "plan cycles": 1}, "unsafe"),
        ("graph", {"plan commands 1 end": 55}, "mistimed"),
        ("graph", {"plan cycles": 187}, "mistimed"),
        ("graph", {"instance ops relu cycles": 1000}, "mistimed"),
        ("ranges", {"instance tensors a reads": 4}, "mistimed"),
        ("graph", {"plan bound": 719}, "misreported"),
    ],
)
def test_the_verdict_tells_an_unsafe_plan_from_one_with_wrong_figures(name, edits, verdict):
    instance, plan = edited(name, edits)
    with pytest.raises(InvalidPlanError) as caught:
        check(instance, plan)
    assert caught.value.verdict == verdict
    with pytest.raises(InvalidPlanError) if verdict == "unsafe" else nullcontext():
        check_safety(instance, plan)


@pytest.mark.parametrize("kind", [None, "input"])
def test_a_tensor_that_no_op_names_is_kept(kind):
    instance = Instance(tensors=[Tensor("idle", 4, kind=kind), Tensor("y", 4)], ops=[Op("f", [], ["y"])])
    buffers = tuple(Buffer(name, name, "scratch", 0, 4) for name in ("idle", "y"))
    plan = Plan(status="feasible", buffers=buffers, commands=(OpCommand(op="f", outputs=("y",)),))
    with pytest.raises(InvalidPlanError, match="at the end: buffer 'idle' is needed"):
        check(instance, plan)


def test_junk_in_any_field_is_refused_without_a_crash():
    instance = json_instance.parse((SAVED / "graph.json").read_bytes())
    plan = json_plan.parse((SAVED / "graph.plan.json").read_bytes())
    for junk in ("?", -(10**400), 10**400, float("nan"), 0.25, [[]], {"a": []}, ("?", "?"), object()):
        broken = [replace(plan, **{key: junk}) for key in ("status", "weights", "peak", "pools", "buffers")]
        broken += [
            replace(plan, commands=junk),
            replace(plan, commands=(junk,)),
            replace(plan, buffers=(junk,)),
        ]
        for key, kind in (("buffers", Buffer), ("commands", CopyCommand), ("commands", OpCommand)):
            items = getattr(plan, key)
            item = next(item for item in items if isinstance(item, kind))
            for field in kind.__dataclass_fields__:
                changed = tuple(replace(item, **{field: junk}) if each is item else each for each in items)
                broken.append(replace(plan, **{key: changed}))
        for each in broken:
            with pytest.raises(InvalidPlanError):
                check(instance, each)


def test_extents_agree_with_an_array_of_bytes_across_many_blocks():
    rng, extents, owner, held = random.Random(1), Extents(), [None] * 20_000, []
    for step in range(30_000):
        if held and rng.random() < (0.2 if step < 15_000 else 0.8):
            low, high = held.pop(rng.randrange(len(held)))
            extents.remove(high)
            owner[low:high] = [None] * (high - low)
            continue
        low = rng.randrange(len(owner) - 4)
        high = low + rng.randint(1, 4)
        first = next(filter(None, owner[low:high]), None)
        assert extents.first_within(low, high) == first
        assert extents.add(low, high, step) == (first is None)
        if first is None:
            owner[low:high] = [(low, high, step)] * (high - low)
            held.append((low, high))
