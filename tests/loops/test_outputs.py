"""A loop's files: its plan, its summary, its pictures and its kernel in C."""

import json
import shutil
import subprocess
from collections import Counter, defaultdict, deque
from pathlib import Path

import jsonschema
import pytest

import allocator
from allocator import CopyCommand
from allocator.cli import main
from allocator.formats.json_schema import instance_schema, plan_schema
from tests.builders.loops import counts_for, solved_loop
from tests.loops.conftest import ATTENTION

HARNESS = r"""
#include <stdio.h>
#include <stdlib.h>
#include "kernel.h"

static void run(void *context, uint32_t engine, int32_t op, uint64_t trip, const kernel_operand_t *operands,
                uint32_t inputs, uint32_t outputs) {
    (void)context;
    (void)trip;
    printf("run %s %s", kernel_engine_names[engine], op == KERNEL_COPY ? "copy" : kernel_op_names[op]);
    for (uint32_t at = 0; at < inputs + outputs; at++)
        printf(" %s+%lu", kernel_pool_names[operands[at].pool], (unsigned long)operands[at].offset);
    printf("\n");
}
static void say(const char *verb, uint32_t from, uint32_t to, uint32_t id) {
    printf("%s %s %s %u\n", verb, kernel_engine_names[from], kernel_engine_names[to], (unsigned)id);
}
static void set(void *c, uint32_t from, uint32_t to, uint32_t id) { (void)c; say("set", from, to, id); }
static void await(void *c, uint32_t from, uint32_t to, uint32_t id) { (void)c; say("wait", from, to, id); }

int main(int count, char **words) {
    const kernel_hooks_t hooks = {run, set, await};
    const uint64_t trips = strtoull(words[count - 1], NULL, 10);
    for (uint32_t pool = 0; pool < KERNEL_POOL_COUNT; pool++)
        printf("size %s %lu\n", kernel_pool_names[pool], (unsigned long)kernel_pool_size(pool, trips));
    for (uint32_t at = 0; at < KERNEL_TENSOR_COUNT; at++)
        printf("home %s %lu\n", kernel_tensor_names[at],
               (unsigned long)kernel_home(at, trips - 1, trips).offset);
    return kernel_run(trips, &hooks, NULL);
}
"""


def issued(lines):
    """For each engine its commands, each with the commands whose events it waited for."""
    queues, flags, waited = defaultdict(list), defaultdict(deque), defaultdict(list)
    for verb, *words in lines:
        if verb == "run":
            queues[words[0]].append((words[1:], sorted(waited.pop(words[0], []))))
        elif verb == "set":
            flags[*words].append((words[0], len(queues[words[0]]) - 1))
        elif verb == "wait":
            waited[words[1]].append(flags[*words].popleft())
    assert not any(flags.values()) and not waited
    return queues


def planned(plan):
    queues, counts, places = defaultdict(list), Counter(), []
    for command in plan.commands:
        is_copy = isinstance(command, CopyCommand)
        names = (command.source, command.destination) if is_copy else command.inputs + command.outputs
        operands = [f"{plan.buffer_named[name].pool}+{plan.buffer_named[name].offset}" for name in names]
        words = ["copy" if is_copy else command.op.partition("@")[0], *operands]
        queues[command.engine].append((words, sorted(places[wait] for wait in command.waits)))
        places.append((command.engine, counts[command.engine]))
        counts[command.engine] += 1
    return queues


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("seed", [None, *range(12)])
def test_the_header_issues_the_unrolled_plan_for_a_count_known_only_at_run_time(seed, tmp_path, request):
    fixtures = map(request.getfixturevalue, ("attention", "attention_plan"))
    loop, plan = solved_loop(seed) if seed is not None else fixtures
    if not plan.found:
        return
    allocator.save(tmp_path / "kernel.h", loop, plan)
    (tmp_path / "main.c").write_text(HARNESS)
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
    subprocess.run(["cc", "-std=c99", *strict, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    if seed is None and shutil.which("c++"):
        subprocess.run(
            ["c++", "-std=c++11", *strict, "-fsyntax-only", "-xc++", "main.c"], cwd=tmp_path, check=True
        )
    for count in counts_for(loop, plan, (1, 2, 3, 10, 25)):
        done = subprocess.run([tmp_path / "main", str(count)], capture_output=True, text=True, check=True)
        lines, (_, unrolled) = (
            [line.split() for line in done.stdout.splitlines()],
            allocator.unroll(loop, plan, count),
        )
        assert issued(lines) == planned(unrolled)
        for verb, name, figure in (line for line in lines if line[0] in ("size", "home")):
            if verb == "size":
                assert int(figure) == unrolled.pools[name] or count < 8
                assert int(figure) >= unrolled.pools[name]
            else:
                assert (
                    int(figure)
                    == unrolled.buffer_named[f"{name}@{count - 1}" if name in loop.varying else name].offset
                )
    assert subprocess.run([tmp_path / "main", "0"], capture_output=True).returncode


def test_files_keep_a_loop_and_its_plan_whole(attention, attention_plan, tmp_path):
    allocator.save(tmp_path / "loop.json", attention)
    allocator.save(tmp_path / "plan.json", attention, attention_plan)
    assert allocator.load(tmp_path / "loop.json") == attention
    assert allocator.load_plan(tmp_path / "plan.json") == attention_plan
    for name, schema in (("loop", instance_schema()), ("plan", plan_schema())):
        jsonschema.validate(json.loads((tmp_path / f"{name}.json").read_text()), schema)


def test_the_commands_from_a_loop_to_its_kernel_pictures_and_unrolled_plan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loop = [str(ATTENTION), "--target", "ascend-a5"]
    outputs = ["-oplan.json", "-oplan.html", "-oplan.svg", "-oplan.trace.json"]
    assert main(["solve", *loop, "--time-limit", "0.5", "--reproducible", *outputs]) == 0
    summary = capsys.readouterr().out
    for words in (
        "Interval",
        "has a lower interval",
        "Start:",
        "Steady state",
        "End:",
        "wait [",
        "if i + 2 < trips",
    ):
        assert words in summary
    assert all("of its 32 trips" in Path(name).read_text() for name in ("plan.html", "plan.svg"))
    assert "Baseline: " in Path("plan.html").read_text()
    assert main(["check", loop[0], "plan.json", *loop[1:]]) == 0
    assert (
        main(["unroll", loop[0], "plan.json", *loop[1:], "--trips", "3", "-o3.json", "--instance", "i.json"])
        == 0
    )
    assert main(["check", "i.json", "3.json"]) == 0
    assert main(["unroll", "i.json", "3.json"]) == 2
    assert main(["unroll", loop[0], "plan.json", *loop[1:], "--capacity", "ub=1K"]) == 1
    assert main(["convert", *loop, "-o", "model.pbtxt"]) == 0
    assert "int_prod" in Path("model.pbtxt").read_text()


def test_a_loop_that_does_not_fit_still_gets_its_page(tmp_path, capsys):
    page = tmp_path / "plan.html"
    assert (
        main(["solve", str(ATTENTION), "--target", "ascend-a5", "--capacity", "l0b=1K", "-o", str(page)]) == 1
    )
    assert "The body cannot fit" in capsys.readouterr().out and "l0b" in page.read_text()
