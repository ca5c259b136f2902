"""Files of version 1 must open whole for ever. Add to `saved_files`; never edit what is there."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

from allocator.checker import check
from allocator.formats import json_instance
from allocator.formats.loading import load, load_plan

SAVED = Path(__file__).parent / "saved_files"


@pytest.mark.parametrize("plan", sorted(SAVED.glob("*.plan.*")), ids=lambda path: path.name)
def test_each_saved_plan_is_valid_for_its_instance(plan):
    instance, loaded = load(SAVED / plan.name.replace(".plan", "")), load_plan(plan)
    check(instance, loaded)
    if plan.suffix == ".json":
        assert loaded.to_dict() == json.loads(plan.read_text())


@pytest.mark.parametrize("name", ["graph.json", "ranges.json"])
def test_no_field_of_a_saved_instance_is_dropped(name):
    expected = json.loads((SAVED / name).read_text().replace('"1KiB"', "1024"), parse_float=Fraction)
    assert json_instance.to_document(load(SAVED / name)) == expected
