"""Each fault of a loop, and each feature that one cannot have, gets a message that names it."""

from copy import deepcopy

import pytest

import allocator
from allocator import InputError
from allocator.formats.json.json_instance import from_document

LOOP = {
    "trips": 4,
    "pools": [{"name": "ram", "alignment": 4}],
    "tensors": [
        {"name": "x", "size": 8, "per_trip": True, "rows": 2},
        {"name": "sum", "size": 8, "rows": 2},
        {"name": "zero", "size": 8},
        {"name": "out", "size": 8},
    ],
    "ops": [
        {"name": "clear", "runs": "before", "outputs": ["zero"]},
        {
            "name": "add",
            "inputs": [{"tensor": "x"}, {"tensor": "sum", "distance": 1, "initial": "zero"}],
            "outputs": ["sum"],
        },
        {"name": "finish", "runs": "after", "inputs": [{"tensor": "sum"}], "outputs": ["out"]},
    ],
}
X, CARRIED = ("ops", 1, "inputs", 0), ("ops", 1, "inputs", 1)
ACCUMULATE = {"input": "sum", "output": "sum", "required": True}


def test_the_loop_itself_is_accepted():
    assert from_document(LOOP).varying == {"x", "sum"}


@pytest.mark.parametrize(
    ("path", "fields", "words"),
    [
        (CARRIED, {"initial": None}, "'distance' needs 'initial'"),
        (CARRIED, {"distance": 0}, "'initial' needs a 'distance'"),
        (CARRIED, {"distance": None, "initial": None}, "a recurrence needs a 'distance' above 0"),
        (CARRIED, {"initial": "zer"}, "unknown tensor 'zer'.*'zero'"),
        (CARRIED, {"initial": "x"}, "must exist before the loop"),
        (CARRIED, {"initial": "out"}, "which runs after the loop"),
        (CARRIED, {"tensor": "zero"}, "the same in every trip"),
        (CARRIED, {"distance": 8}, "distance"),
        (X, {"slices": [4, 4]}, "cannot have 'slices'"),
        (X, {"window": {}}, "cannot have a 'window'"),
        (("ops", 1), {"views": [{"input": "x", "output": "sum"}]}, "cannot have 'views'"),
        (("ops", 1), {"overlaps": [{"input": "x", "output": "sum", "lead": 4}]}, "with a 'lead'"),
        (("ops", 1), {"after": ["finish"]}, "runs in the loop, but needs 'finish'"),
        (("ops", 1), {"runs": "after"}, "at least one op that runs in the loop"),
        (("ops", 1), {"name": "add@1"}, "cannot have '@'"),
        (("ops", 0), {"inputs": ["x"]}, "cannot read a tensor that is 'per_trip'"),
        (("ops", 2), {"overlaps": [{**ACCUMULATE, "output": "out"}]}, "required overlap outside its body"),
        (("ops", 2, "inputs", 0), {"distance": 1, "initial": "zero"}, "a 'distance' outside its body"),
        (("tensors", 0), {"kind": "state"}, "cannot have 'state'"),
        (("tensors", 0), {"size": 6}, "must be a multiple of 4"),
        (("tensors", 1), {"keep": True}, "'keep' on an intermediate"),
        (("tensors", 1), {"offset": 0}, "an 'offset' on an intermediate"),
        (("tensors", 2), {"size": 4}, "its 'initial' 'zero' has 4"),
        (("tensors", 2), {"per_trip": True}, "writes it outside the loop"),
        (("pools", 0), {"shared": True, "read_bandwidth": 1}, "a 'shared' pool with a bandwidth"),
        ((), {"trips": None}, "'per_trip' is only for a loop"),
        ((), {"trips": 0}, "trips"),
    ],
)
def test_a_fault_is_named(path, fields, words):
    part = document = deepcopy(LOOP)
    for key in path:
        part = part[key]
    part.update(fields)
    with pytest.raises(InputError, match=words):
        from_document(document)


def streaming(y_at=None, room=None, earlier=()):
    """`y = f(x)`, and of `x` at these distances, with rows in global memory."""
    reads = [{"distance": distance, "initial": "zero"} for distance in earlier]
    return from_document(
        {
            "trips": 8,
            "pools": [{"name": "gm", "weight": 0}, {"name": "ub", "capacity": room}],
            "paths": [
                {"from": a, "to": b, "engine": a, "bandwidth": 4} for a, b in [("gm", "ub"), ("ub", "gm")]
            ],
            "tensors": [
                {"name": "x", "size": 16, "home": "gm", "per_trip": True, "offset": y_at and 0},
                {"name": "y", "size": 16, "home": "gm", "offset": y_at},
                *[{"name": "zero", "size": 16, "home": "gm"}] * bool(earlier),
            ],
            "ops": [
                {
                    "name": "f",
                    "inputs": [{"tensor": "x", "pools": ["ub"], **read} for read in [{}, *reads]],
                    "outputs": [{"tensor": "y", "pools": ["ub"]}],
                }
            ],
        }
    )


def test_pinned_rows_that_meet_are_named():
    plan = allocator.solve(streaming(y_at=64), time_limit=0.1)
    assert plan.status == "infeasible" and "'x' (bytes 0 to 128) and 'y' (bytes 64 to 192)" in plan.reason


def test_pinned_rows_are_not_unrolled_for_more_trips():
    loop = streaming(y_at=128)
    with pytest.raises(InputError, match="at most 8 trips"):
        allocator.unroll(loop, allocator.solve(loop, time_limit=0.1), 9)


@pytest.mark.parametrize("earlier", [(1, 2), (2,), (1, 3)])
def test_an_initial_needs_no_room_of_its_own_at_any_distance(earlier):
    loop = streaming(room=16 * (max(earlier) + 2), earlier=earlier)
    plan = allocator.solve(loop, time_limit=0.1)
    for trips in (1, 2, 3, 9):
        assert allocator.unroll(loop, plan, trips)[1].pools["ub"] <= 16 * (max(earlier) + 2)
