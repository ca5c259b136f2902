"""Headers are compiled, and their commands are run in C."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import allocator
from allocator.backends.c.header import render
from allocator.base.errors import InputError
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.problem.workload import Op, Tensor
from tests.builders.random_networks import chain
from tests.project.test_example_instances import solved

TESTS = Path(__file__).parents[1]
LANGUAGES = {"c": ("cc", "-std=c99"), "c++": ("c++", "-std=c++11")}
NAMES = [
    *("a.b", "a_b", "A_B", "a_b_0", "a_b_0_0", "0", "_", "COUNT", "size_x", "x", "int", "__LINE__"),
    *("*/", "/*", '"', "\\", "??/", "a\nb", "a\0001", "%s", "$P", "</script>", "重み", "é" * 3000, "n" * 200),
    "n" * 201,
]


@pytest.fixture
def build(tmp_path):
    """Compiles `source` beside `headers`, and returns a function that runs it."""

    def build(source, language="c", **headers):
        compiler, standard = LANGUAGES[language]
        if not shutil.which(compiler):
            pytest.skip(f"there is no {compiler}")
        for name, text in {"main": source, **{f"{name}.h": text for name, text in headers.items()}}.items():
            (tmp_path / name).write_text(text, "ascii")
        strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
        subprocess.run(
            [compiler, standard, *strict, "-x", language, "main", "-o", "run"], cwd=tmp_path, check=True
        )
        return lambda *arguments: subprocess.run([tmp_path / "run", *arguments], capture_output=True).stdout

    return build


def header(instance, prefix="plan"):
    return render(instance, allocator.solve(instance, objective="fit"), prefix=prefix)


@pytest.mark.parametrize("language", LANGUAGES)
def test_empty_and_huge_plans_compile_together(build, language):
    huge = Instance(tensors=[Tensor("x", 2**48, live=(0, 1))])
    texts = [
        header(Instance(), ""),
        header(Instance(ops=[]), "3 d/é"),
        header(huge, "huge"),
        header(huge, "huge"),
    ]
    main = (
        'int main(void) { return puts(huge_pools[0].size >> 48 == 1 + PLAN_3_D_COMMAND_COUNT ? "y" : "n"); }'
    )
    assert build("".join([*texts, "#include <stdio.h>\n", main, "\n"]), language)() == b"y\n"


@pytest.mark.parametrize("language", LANGUAGES)
def test_any_name_is_safe(build, language):
    ops = [Op(name, [], [name], engine=name) for name in NAMES]
    instance = Instance(
        pools=[Pool(name) for name in NAMES[:6]], tensors=[Tensor(n, 4) for n in NAMES], ops=ops
    )
    text = header(instance)
    macros = [line.split()[1] for line in text.splitlines() if line.startswith("#define")]
    assert len(set(macros)) == len(macros) - 1  # PLAN_TABLE has two forms.
    assert "PLAN_OP_ID_A_B" not in macros
    source = """#include <stdio.h>
        #include "plan.h"
        int main(void) { for (int i = 0; i < PLAN_OP_COUNT; i++) printf("%s|", plan_op_names[i]); }
    """
    expected = [name.encode().partition(b"\0")[0][:4095] for name in NAMES]
    assert build(source, language, plan=text)().split(b"|")[:-1] == expected


def test_two_plans_under_one_name_do_not_compile(build):
    one, other = (header(Instance(tensors=[Tensor("x", size, live=(0, 1))])) for size in (4, 8))
    main = "int main(void) { return 0; }\n"
    build(one + one + main)
    with pytest.raises(subprocess.CalledProcessError):
        build(one + other + main)


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_notes_travel_with_the_header(build, language):
    text = header(Instance(meta={"notes": ["UNSAFE with some kernels.", *NAMES, "x " * 47 + "\\ /"]}))
    assert "/* UNSAFE with some kernels. */" in text
    assert build(f'{text}#include <stdio.h>\nint main(void) {{ puts("y"); }}\n', language)() == b"y\n"


def test_a_pool_is_a_region(build):
    pools = [Pool("sram", base=0x20000004, alignment=4), Pool("flash", kind="constant")]
    tensors = [Tensor("x", 10, alignment=64, live=(0, 1)), Tensor("w", 7, kind="constant", home="flash")]
    source = """#include <stdio.h>
        #include "plan.h"
        static char arena[PLAN_POOL_SIZE_SRAM];
        int main(void) {
            const plan_pool_t *sram = &plan_pools[PLAN_BUFFER_POOL_X];
            printf("%d %d %d ", (int)sizeof arena, PLAN_POOL_ALIGNMENT_SRAM, (int)sram->base);
            printf("%d %u %d", sram->is_constant, PLAN_BUFFER_OFFSET_X, plan_pools[1].is_constant);
        }
    """
    instance = Instance(pools=pools, tensors=tensors)
    assert (
        build(source, plan=render(instance, allocator.solve(instance), prefix="plan"))() == b"70 64 4 0 60 1"
    )


def test_there_is_no_header_without_a_plan():
    with pytest.raises(InputError, match="infeasible"):
        render(Instance(), Plan(status="infeasible"), prefix="plan")


def replay(build, instance, plan):
    rows = []
    for op in instance.ops:
        for part in range(op.parts):
            for position, (_, operand) in enumerate(op.operands):
                slices, size = operand.slices, instance.tensor_named[operand.tensor].size
                start, size = (sum(slices[:part]), slices[part]) if slices else (0, size)
                rows.append(f'{{"{op.name}", {part}, {position}, "{operand.tensor}", {start}, {size}}},\n')
    truth = f"static const truth_t truths[] = {{{''.join(rows)}{{0, 0, 0, 0, 0, 0}}}};\n"
    run = build(
        (TESTS / "oracles/replay_plan.c").read_text(), plan=render(instance, plan, prefix="plan"), truth=truth
    )
    return run().decode().strip(), run("eagerly").decode().strip()


@pytest.mark.parametrize("example", ["double_buffer", "spill", "in_place", "keyword_spotting", "matmul_add"])
def test_the_commands_give_the_right_bytes(build, example):
    instance, plan = solved(example, "ascend-a5" if example == "matmul_add" else None)
    assert replay(build, instance, plan) == ("right", "right")


def test_stripes_have_their_rows_and_an_operand_wraps_around_its_ring(build):
    plan = allocator.solve(chain(), objective="peak", time_limit=0.4, reproducible=True)
    source = """#include <stdio.h>
        #include "plan.h"
        int main(void) {
            for (const plan_command_t *c = plan_commands; c < plan_commands + PLAN_COMMAND_COUNT; c++) {
                const plan_operand_t *a = &plan_operands[c->first_operand];
                if (c->op == PLAN_OP_ID_MAKE_B && c->first_row < 4)
                    printf("%u-%u:%u+%u+%u ", c->first_row, c->end_row, a->offset - PLAN_BUFFER_OFFSET_A,
                           a->size, a->wrapped);
            }
            printf("%u", plan_buffers[PLAN_BUFFER_ID_A].ring);
        }
    """
    printed = build(source, plan=render(chain(), plan, prefix="plan"))()
    assert printed == b"0-1:0+128+0 1-2:0+192+0 2-3:64+128+64 3-4:128+64+128 3"


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_use_of_an_event_is_listed_by_setter(build, language):
    instance = replace(solved("double_buffer")[0], events=2)
    plan = allocator.solve(instance)
    source = """#include <stdio.h>
        #include "plan.h"
        int main(void) {
            for (const plan_event_t *e = plan_events; e < plan_events + PLAN_EVENT_COUNT; e++)
                printf("%u %u %u,", e->setter, e->waiter, e->id);
        }
    """
    uses = [
        (setter, waiter, event)
        for waiter, command in enumerate(plan.commands)
        for setter, event in zip(command.waits, command.events, strict=True)
    ]
    printed = build(source, language, plan=render(instance, plan, prefix="plan"))()
    assert uses and printed.decode() == "".join("{} {} {},".format(*use) for use in sorted(uses))


def test_the_replay_notices_missing_waits(build):
    instance, plan = solved("double_buffer")
    hasty = replace(plan, commands=tuple(replace(command, waits=()) for command in plan.commands))
    assert replay(build, instance, hasty) == ("right", "wrong data: weights")


def test_the_replay_notices_shared_bytes(build):
    instance, plan = solved("spill")
    heaped = replace(plan, buffers=tuple(replace(buffer, offset=0) for buffer in plan.buffers))
    assert replay(build, instance, heaped)[0].startswith("wrong data")
