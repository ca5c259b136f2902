"""JSON instances and plans: exact both ways, tolerant of how they are saved, strict about what they say."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

from allocator.api.loading import load
from allocator.base.errors import AllocatorWarning, InputError
from allocator.base.sizes import parse_size
from allocator.formats.json import json_instance, json_plan
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.workload import Tensor

SAVED = Path(__file__).parents[1] / "data"
CLEAN = '{"tensors": [{"name": "é", "size": 4000, "live": [0, 2]}]}'


def one_tensor(**keys):
    return json.dumps({"tensors": [{"name": "t", "size": 8, "live": [0, 1], **keys}]})


def graph(*ops):
    return json.dumps({"tensors": [{"name": name, "size": 8} for name in "xy"], "ops": list(ops)})


@pytest.mark.parametrize("name", ["graph.json", "ranges.json"])
def test_an_instance_survives_being_written(name):
    instance = load(SAVED / name)
    assert json_instance.parse(json_instance.render(instance)) == instance


@pytest.mark.parametrize(
    "text", ["3.75", "0.1", "1e-3", "0.1000000000000000000000001", "123456789.123456789"]
)
def test_real_numbers_are_exact_both_ways(text):
    instance = json_instance.parse(f'{{"pools": [{{"name": "p", "weight": {text}}}]}}')
    assert instance.pools[0].weight == Fraction(text)
    assert json_instance.parse(json_instance.render(instance)).pools[0].weight == Fraction(text)


def test_a_number_that_no_decimal_holds_is_rounded_with_a_warning():
    with pytest.warns(AllocatorWarning, match="1/3 has no exact decimal"):
        text = json_instance.render(Instance(pools=[Pool("p", weight=Fraction(1, 3))]))
    assert json.loads(text)["pools"][0]["weight"] == 0.3333333333333334


def test_names_that_look_like_json_survive_in_a_long_list():
    names = [f'{index}}}, {{"name": ' for index in range(1500)] + ["}, {"]
    instance = Instance(tensors=[Tensor(name, 1, live=(0, 1)) for name in names])
    text = json_instance.render(instance)
    assert [tensor["name"] for tensor in json.loads(text)["tensors"]] == names
    assert text.count("\n") > len(names)


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32")),
        *(CLEAN.replace("4000", size) for size in ("4000.0", "4e3", '"4000"', '"0xFA0"', '"3.90625KiB"')),
        CLEAN.replace(", ", ",\r\n\t"),
        CLEAN.replace("é", "\\u00e9"),
        CLEAN.replace('"live"', '"home": null, "gaps": null, "alignment": null, "live"'),
        CLEAN.replace('{"tensors"', '{"version": 1.0, "ops": null, "pools": null, "$schema": "s", "tensors"'),
    ],
)
def test_other_ways_to_save_it_give_the_same_instance(data):
    assert json_instance.parse(data) == Instance(tensors=[Tensor("é", 4000, live=(0, 2))])


@pytest.mark.parametrize(
    ("text", "size"),
    [("12", 12), ("256K", 2**18), ("256k", 2**18), ("1 MiB", 2**20), ("2Gi", 2**31), ("9B", 9)],
)
def test_sizes_with_units(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("[]", "it must be an object, not a list"),
        ('{"tensors": [', "line 1, column 14: the JSON ends too early"),
        ('{\n// why\n"tensors": []}', "line 2, column 1: JSON has no comments"),
        ('{"tensors": [],\n\n}', "line 1, column 15: JSON allows no trailing comma"),
        ("{'tensors': []}", "straight double quotes"),
        ('{"name": "a",\n "n\\u0061me": "b"}', "line 2: the key 'name' is repeated"),
        ("[" * 100_000, "nested more than 100 levels"),
        ('{"meta": ' + "[" * 200 + "]" * 200 + "}", "nested more than 100 levels"),
        ('{"name": "\\ud800"}', "line 1: the string '\\ud800' holds half of a surrogate pair"),
        ('{"clock_hz": 1e99999999999999999999}', "too long or too large"),
        ('{"clock_hz": ' + "9" * 50_000 + "}", "too long or too large"),
        (b'{\n"name": "caf\xe9"}', "line 2: this is not UTF-8"),
        ('{"version": 2, "views": []}', "version 2 is newer"),
        ('{"version": true}', "version: it must be the number 1"),
        ('{"status": "optimal", "buffers": []}', "this is a plan"),
        ('{"tensor": []}', "unknown key 'tensor'; did you mean 'tensors'?"),
        ('{"tensors": {}}', "'tensors' must be a list, not an object"),
        ('{"tensors": [{"size": 1}]}', "tensors[0]: 'name' is missing"),
        ('{"pools": [{"name": "p", "read_bandwidth": 0}]}', "pool 'p': 'read_bandwidth' must be more than 0"),
        (json.dumps({"pools": [{"name": f"p{n}"} for n in range(65)]}), "there are 65, and the limit is 64"),
        (one_tensor(alignement=4), "tensor 't': unknown key 'alignement'; did you mean 'alignment'?"),
        (one_tensor(size=None), "tensor 't': 'size' is missing"),
        (one_tensor(size=-1), "tensor 't': 'size' must be at least 0"),
        (one_tensor(size=1.5), "tensor 't': 'size' must be a whole number"),
        (one_tensor(size=True), "tensor 't': 'size' must be a whole number"),
        (one_tensor(size=float("inf")), "tensor 't': 'size' must be a whole number"),
        (one_tensor(size="4KB"), "tensor 't': 'size' is ambiguous: write 4KiB"),
        (one_tensor(size="4.000"), "tensor 't': 'size' is ambiguous"),
        (one_tensor(size="0.3K"), "tensor 't': 'size' must be a whole number of bytes"),
        (one_tensor(live=[3, 1]), "tensor 't': 'live' is reversed"),
        (one_tensor(gaps=[{"live": [0, 1], "windows": []}]), "tensor 't', gaps[0]: unknown key 'windows'"),
        (
            graph({"name": "f", "inputs": [{"tensor": "x", "pass": 2}]}),
            "op 'f', inputs[0]: unknown key 'pass'",
        ),
        (graph({"name": "f", "inputs": [{"tensor": "x", "slices": [4, 3]}]}), "slices add up to 7"),
        (graph({"name": "f", "outputs": ["x"]}, {"name": "g", "outputs": ["x"]}), "two writers"),
        (graph({"name": "f", "after": ["g"]}, {"name": "g", "after": ["f"]}), "'f' -> 'g' -> 'f'"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_input_names_its_file_place_and_cause(text, message):
    with pytest.raises(InputError) as caught:
        json_instance.parse(text, "in.json")
    assert str(caught.value).startswith("in.json: ")
    assert message in str(caught.value)


def test_a_plan_survives_being_written_and_its_unknown_keys_are_ignored():
    document = json.loads((SAVED / "graph.plan.json").read_text())
    noisy = {**document, "by": "another tool", "buffers": [{**b, "colour": 1} for b in document["buffers"]]}
    assert json.loads(json_plan.render(json_plan.from_document(noisy))) == document


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"tensors": []}, "this is not a plan"),
        ({"status": "optimum"}, "did you mean 'optimal'?"),
        ({"buffers": [{"name": "x"}]}, "buffer 'x': 'tensor' is missing"),
        ({"buffers": 3}, "'buffers' must be a list"),
        ({"buffers": [], "commands": [{"waits": []}]}, "commands[0]: it needs either 'op' or 'copy'"),
        ({"buffers": [], "commands": [{"op": "f", "waits": [0.5]}]}, "'waits' must be a whole number"),
    ],
)
def test_a_malformed_plan_is_bad_input(document, message):
    with pytest.raises(InputError) as caught:
        json_plan.from_document(document)
    assert message in str(caught.value)
