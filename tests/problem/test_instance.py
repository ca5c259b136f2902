"""Instances built in code check themselves."""

from dataclasses import FrozenInstanceError, replace
from fractions import Fraction

import numpy as np
import pytest

from allocator import Gap, InputError, Instance, Op, Operand, Overlap, Path, Pool, Tensor, View, Window

X, Y = Tensor("x", 4), Tensor("y", 4)
WINDOWED = Operand("x", window=Window())


def viewing(*views, x=X):
    return Instance(tensors=[x, Y], ops=[Op("f", ["x"], ["y"], views=views)])


MISTAKES = [
    (lambda: Tensor("x", 10, rows=3), "tensor 'x': .*'rows'"),
    (lambda: Tensor("x", 10, rows=0), "tensor 'x': 'rows' must be at least 1"),
    (lambda: Instance(tensors=[Tensor("x", 4, live=(0, 1), rows=2)]), "'rows' is only for instances with"),
    (lambda: Window(stride=0), "window: 'stride' must be more than 0"),
    (lambda: Op("f", ["y"], [WINDOWED]), "op 'f': only inputs may have a 'window'"),
    (lambda: Op("f", [WINDOWED], ["y", "z"]), "op 'f': an op with a 'window' has one output, not 2"),
    (
        lambda: Instance(tensors=[replace(X, rows=2), Y], ops=[Op("f", [WINDOWED], ["y"])]),
        "op 'f', operand 'x': its 'window' needs 'rows' on tensor 'y'",
    ),
    (lambda: viewing(View("x", "y")), "op 'f': a view names 'x', which is not one of its outputs"),
    (lambda: viewing(View("y", "x", 4)), "view of 'x' in 'y': at 'offset' 4 the two have no byte in common"),
    (lambda: viewing(View("y", "x"), View("y", "x", 2)), "another view also gives byte 2 of 'y'"),
    (lambda: viewing(View("y", "x"), x=replace(X, kind="constant")), "a constant or a state has no views"),
    (lambda: Tensor("x", -1), "tensor 'x': 'size' must be at least 0, not -1"),
    (lambda: Tensor("x", 1.5), "whole number, not 1.5"),
    (lambda: Tensor("x", True), "whole number, not True"),
    (lambda: Tensor("x", float("inf")), "whole number, not inf"),
    (lambda: Tensor("x", 10**5000), "a number that large"),
    (lambda: Tensor("", 1), "non-empty string"),
    (lambda: Tensor("x", 1, live=(3, 2)), "reversed"),
    (lambda: Tensor("x", 1, pools="sram"), "must be a list"),
    (lambda: Tensor("x", 1, kind="constnt"), "did you mean 'constant'"),
    (lambda: Tensor("x", 1, live=(0, 4), gaps=[Gap((3, 5))]), "not inside its live range"),
    (lambda: Tensor("x", 1, live=(0, 4), gaps=[Gap((0, 2)), Gap((1, 3))]), "intersect"),
    (lambda: Pool("p", read_bandwidth=0), "more than 0"),
    (lambda: Op("f", [Operand("x", slices=[2, 2]), Operand("y", slices=[4])]), "same number of slices"),
    (lambda: Op("f", ["x"], ["y"], overlaps=[Overlap("x", "y")]), "not one of its outputs"),
    (lambda: Op("f", ["x"], part_cycles=[1]), "needs an input with 'slices'"),
    (lambda: Instance(tensors=[X]), "needs 'live' or 'conflicts'"),
    (lambda: Instance(tensors=[X, X], ops=[]), "two tensors have this name"),
    (lambda: Instance(tensors=[Tensor("x", 1, live=(0, 1))], ops=[]), "only for instances without 'ops'"),
    (lambda: Instance(tensors=[Tensor("image", 1)], ops=[Op("f", ["imag"])]), "did you mean 'image'"),
    (lambda: Instance(tensors=[X], ops=[Op("f", [], ["x"]), Op("g", [], ["x"])]), "two writers, 'f' and 'g'"),
    (
        lambda: Instance(tensors=[X, Y], ops=[Op("f", ["x"], ["y"]), Op("g", ["y"], ["x"])]),
        "'f' -> 'g' -> 'f'",
    ),
    (lambda: Instance(tensors=[X], ops=[Op("f", [Operand("x", slices=[1, 2])])]), "add up to 3"),
    (lambda: Instance(paths=[Path("scratch", "dram")]), "unknown pool 'dram'"),
    (lambda: Instance(pools=[Pool("p", clock_hz=1)]), "needs a 'clock_hz'"),
    (lambda: Instance(pools=[Pool("p"), Pool("q")], tensors=[replace(X, offset=0)], ops=[]), "needs 'home'"),
    (lambda: Instance(tensors=[Tensor(f"t{i}", 2**56) for i in range(17)], ops=[]), "more than 2\\^60"),
]


@pytest.mark.parametrize(("build", "message"), MISTAKES)
def test_a_mistake_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_keeping_file_order_can_close_a_cycle():
    instance = Instance(tensors=[X], ops=[Op("read", ["x"]), Op("write", [], ["x"])])
    with pytest.raises(InputError, match="kept in file order"):
        replace(instance, reorder=False)


def test_numbers_are_stored_exactly():
    assert Pool("p", read_bandwidth=0.1).read_bandwidth == Fraction(1, 10)
    assert type(Tensor("x", np.int32(7)).size) is type(Tensor("x", 4e3).size) is int


def test_an_instance_is_frozen_and_keeps_no_list_of_the_callers():
    tensors = [X]
    instance = Instance(tensors=tensors, ops=[])
    tensors.append(Y)
    assert instance.tensors == (X,)
    assert hash(instance) == hash(Instance(tensors=[X], ops=[]))
    with pytest.raises(FrozenInstanceError):
        instance.reorder = False
