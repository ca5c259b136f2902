"""Whatever the bytes, a reader gives a result or an `InputError`, and what it gives can be used."""

import random
import re
from contextlib import suppress
from pathlib import Path

import pytest

from allocator.api.loading import load
from allocator.base.errors import InputError, InvalidPlanError
from allocator.checker import check
from allocator.formats.csv import minimalloc_csv
from allocator.formats.json import json_instance, json_plan

SAVED = Path(__file__).parents[1] / "data"
ROUNDS = 1500
TOKEN = re.compile(rb'"[^"]*"|[\w.]+|\[[^\[\]]*\]|\{[^{}]*\}')
HOSTILE = [
    *b'null true [] {} [[]] [null] "" "x" "\\ud800" "\\u0000" "1K" -1 0 7 0.5 -0.0'.split(),
    *b"NaN -Infinity 1e308 1e-320 1e999 1e-999 1e99999999999 0e999 18446744073709551616".split(),
    *b'" , ; \\ \xff \xef\xbb\xbf \x00 1-2@9:0'.split(),
    *(b"9" * 4000, b"9" * 20_000, b"0." + b"3" * 5000, b'"' + b"1" * 5000 + b'"', b"1" + b",000" * 2000),
    *(b"[" * 5000, b"[" * 300 + b"]" * 300, b'{"a":' * 300 + b"1" + b"}" * 300, b"\r", b"\n", "²٣".encode()),
]


def mutants(name):
    original, rng = (SAVED / name).read_bytes(), random.Random(name)
    for _ in range(ROUNDS):
        data = original
        for _ in range(rng.choice([1, 1, 2, 3])):
            tokens = list(TOKEN.finditer(data)) or list(TOKEN.finditer(original))
            start, end = rng.choice(tokens).span()
            if rng.random() < 0.1:
                start, end = sorted(rng.choices(range(len(data) + 1), k=2))
            data = data[:start] + rng.choice([rng.choice(HOSTILE), rng.choice(tokens)[0]]) + data[end:]
        yield data


def those_read(parse, name):
    read = []
    for data in mutants(name):
        try:
            read.append(parse(data, name))
        except InputError as error:
            assert error.file == name
    assert ROUNDS / 100 < len(read) < ROUNDS
    return read


@pytest.mark.parametrize("name", ["graph.json", "ranges.json"])
def test_json_instances(name):
    for instance in those_read(json_instance.parse, name):
        text = json_instance.render(instance)
        assert json_instance.render(json_instance.parse(text)) == text


@pytest.mark.filterwarnings("ignore:.*columns are ignored", "ignore:.*never live")
def test_csv_instances():
    for instance in those_read(minimalloc_csv.parse, "buffers.csv"):
        assert minimalloc_csv.parse(minimalloc_csv.render(instance)) == instance


@pytest.mark.parametrize("name", ["graph.plan.json", "ranges.plan.json", "buffers.plan.csv"])
def test_plans(name):
    instance = load(SAVED / name.replace(".plan", ""))
    for plan in those_read(json_plan.parse if name.endswith("json") else minimalloc_csv.parse_plan, name):
        with suppress(InvalidPlanError):
            check(instance, plan)
