"""Each fault of a loop, and each feature that one cannot have, gets a message that names it."""

from copy import deepcopy

import pytest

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
