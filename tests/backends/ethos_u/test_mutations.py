"""Every check must fail on a stream that is wrong in the way that it looks for."""

from dataclasses import replace
from itertools import pairwise

import pytest

from allocator.backends.ethos_u.assembly import rebuilt
from allocator.backends.ethos_u.checks.equivalence import check_equivalent
from allocator.backends.ethos_u.checks.fault import StreamFaultError
from allocator.backends.ethos_u.checks.forms import check_forms
from allocator.backends.ethos_u.checks.ordering import check_ordering
from allocator.backends.tflm.table import table_of
from allocator.frontends.ethos_u import vela
from allocator.frontends.ethos_u.accelerators import ACCELERATORS
from allocator.frontends.ethos_u.commands import ARENA, Copy, Kernel, Wait
from allocator.frontends.ethos_u.compiled import Compiled
from allocator.frontends.ethos_u.stream import encode
from tests.backends.ethos_u.helpers import U55, rewritten, stock
from tests.builders.npu_networks import random_model, wide_model

MODEL, NPU = wide_model("table", "residual"), ACCELERATORS[U55]


def commands_of(compiled):
    return compiled.streams[0].commands


def where(commands, test):
    found = [index for index, each in enumerate(commands) if test(each)]
    assert found
    return found


def with_command(commands, index, command):
    return [*commands[:index], command, *commands[index + 1 :]]


def check_with(commands=None, *, sizes=None, offsets=None, objective="peak"):
    own, claims, graph, _ = rewritten(MODEL, objective=objective)
    payloads = {0: encode(own.streams[0].header, commands or commands_of(own))}
    data = rebuilt(own, payloads, sizes or {}, table_of(own.model, {**own.offsets, **(offsets or {})}))
    check_equivalent(Compiled(data), graph.compiled, claims, NPU)


def with_map(kernel, role, **changes):
    return replace(kernel, maps={**kernel.maps, role: replace(kernel.maps[role], **changes)})


def test_the_unchanged_streams_pass():
    check_with()
    check_with(objective="cycles")


@pytest.mark.parametrize("fault", ["height", "base"])
def test_a_wrong_wrap_fails(fault):
    commands = commands_of(rewritten(MODEL)[0])
    for index in where(commands, lambda each: isinstance(each, Kernel) and each.maps["IFM"].tiled)[::9]:
        source = commands[index].maps["IFM"]
        changes = {"left_height": source.left_height + 1}
        if fault == "base":
            changes = {"bases": (source.bases[0], 0, source.bases[2] + source.row_stride, 0)}
        with pytest.raises(StreamFaultError):
            check_with(with_command(commands, index, with_map(commands[index], "IFM", **changes)))


@pytest.mark.parametrize("role", ["IFM", "OFM"])
def test_a_wrong_address_fails(role):
    commands = commands_of(rewritten(MODEL)[0])
    for index in where(commands, lambda each: isinstance(each, Kernel))[::25]:
        bases = commands[index].maps[role].moved(ARENA, 16).bases
        with pytest.raises(StreamFaultError):
            check_with(with_command(commands, index, with_map(commands[index], role, bases=bases)))


def test_a_wrong_copy_fails_and_never_reaches_the_weight_decoder():
    commands = commands_of(rewritten(MODEL, objective="cycles")[0])
    for index in where(commands, lambda each: isinstance(each, Copy)):
        source = commands[index].source
        shift = -16 if source.start else 16
        moved = commands[index]._replace(
            source=source._replace(start=source.start + shift, end=source.end + shift)
        )
        with pytest.raises(StreamFaultError):
            check_with(with_command(commands, index, moved), objective="cycles")


def test_too_little_sram_or_a_misplaced_output_fails():
    own = rewritten(MODEL)[0]
    with pytest.raises(StreamFaultError, match="it touches the bytes"):
        check_with(sizes={ARENA: own.region_size(ARENA) - 16})
    output = 0, own.model.main.outputs[0].index
    with pytest.raises(StreamFaultError, match="an output"):
        check_with(offsets={output: own.offsets[output] + 16})


@pytest.mark.parametrize("author", ["ours", "vela"])
def test_the_loss_of_any_wait_fails(author):
    own = rewritten(MODEL, objective="cycles")[0]
    commands = commands_of(own if author == "ours" else stock(wide_model("residual"), options=vela.FASTEST))
    waits = where(commands, lambda each: isinstance(each, Wait))
    assert {commands[index].for_kernels for index in waits} == {False, True}
    for index in waits:
        looser = commands[index]._replace(allowed=commands[index].allowed + 1)
        with pytest.raises(StreamFaultError, match="no wait orders"):
            check_ordering(with_command(commands, index, looser), NPU)


@pytest.mark.parametrize("author", ["ours", "vela"])
def test_a_blockdep_that_lets_a_stripe_overtake_its_input_fails(author):
    commands = commands_of(rewritten(MODEL)[0] if author == "ours" else stock(random_model(2, "INT8", 7)))
    tried = 0
    for index, (before, kernel) in enumerate(pairwise(commands), 1):
        if not (isinstance(before, Kernel) and isinstance(kernel, Kernel)):
            continue
        written, read = before.maps["OFM"], kernel.maps["IFM"]
        # Three blocks are all that the kernel before has, and the first output needs one of its pixels.
        first_window = read.addresses()[: kernel.vertical.needed(0, 1)[1], 0, 0]
        if (
            written.shape.in_blocks(before.block).elements <= 3
            and written.addresses()[0, 0, 0] in first_window
        ):
            tried += 1
            with pytest.raises(StreamFaultError, match="BLOCKDEP"):
                check_ordering(with_command(commands, index, replace(kernel, blockdep=3)), NPU)
    assert tried > 5


def test_a_block_that_does_not_fit_fails():
    commands = commands_of(stock(MODEL))
    for index in where(commands, lambda each: isinstance(each, Kernel))[::10]:
        kernel = commands[index]
        for wrong in (
            replace(kernel, block=kernel.block._replace(height=32, width=64)),
            replace(kernel, block=kernel.block._replace(width=kernel.block.width + 1)),
            replace(kernel, banks=kernel.banks._replace(input_end=3)),
            replace(kernel, banks=kernel.banks._replace(accumulator_start=23)),
        ):
            with pytest.raises(StreamFaultError, match=r"block|banks"):
                check_forms([wrong], NPU)


def test_a_small_npu_loses_its_table_to_a_kernel_without_one():
    name = "ethos-u55-64"
    commands = commands_of(rewritten(MODEL, name)[0])
    kernels = [each for each in commands if isinstance(each, Kernel)]
    first = next(n for n, each in enumerate(kernels) if each.uses_table and not kernels[n + 1].uses_table)
    with pytest.raises(StreamFaultError, match="overwrite the table"):
        check_ordering([kernels[first], replace(kernels[first + 1], blockdep=1)], ACCELERATORS[name])
