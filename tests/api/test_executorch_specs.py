"""The ExecuTorch planner on plain objects. `tests/pytorch/` runs it on real exports."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from allocator.base.errors import InputError
from allocator.executorch import plan_memory


@dataclass(eq=False)
class Spec:
    allocated_memory: int
    lifetime: tuple
    mem_id: int | None = None
    mem_offset: int | None = None
    mem_obj_id: int | None = None

    def realign(self, alignment):
        self.allocated_memory += -self.allocated_memory % alignment


@dataclass(eq=False)
class InPlace(Spec):
    """An alias in ExecuTorch 1.4."""

    inplace_base: object = None


@dataclass(eq=False)
class Within(Spec):
    """An alias from ExecuTorch 1.5."""

    storage_base: object = None
    storage_base_offset: int = 0

    @property
    def inplace_base(self):
        if self.storage_base_offset:
            raise RuntimeError("not for an alias with an offset")
        return self.storage_base


def test_lifetimes_include_their_end():
    assert plan_memory(16, [Spec(10, (0, 1)), Spec(10, (1, 2))], None) == [0, 32]
    assert plan_memory(16, [Spec(10, (0, 1)), Spec(10, (2, 2))], None) == [0, 16]
    assert plan_memory(16, [], None) == [0, 0]


def test_a_chain_in_place_holds_its_bytes_to_the_last_link():
    first = Spec(64, (0, 1), mem_id=2)
    second = InPlace(64, (1, 2), inplace_base=first)
    third = InPlace(64, (2, 5), inplace_base=second)
    assert plan_memory(16, [third, Spec(16, (5, 6), mem_id=2), second, first], None) == [0, 0, 80]
    assert len({(spec.mem_id, spec.mem_offset) for spec in (first, second, third)}) == 1


def test_a_tensor_lies_at_its_offset_within_its_storage_base():
    whole = Spec(64, (0, 1), 1, 16)
    half = Within(32, (1, 2), storage_base=whole, storage_base_offset=32)
    quarter = Within(16, (2, 3), storage_base=half, storage_base_offset=16)
    assert plan_memory(16, [quarter, half, whole], None) == [0, 80]
    assert [spec.mem_offset for spec in (whole, half, quarter)] == [16, 48, 64]


@pytest.mark.parametrize(
    "alias",
    [
        InPlace(16, (1, 2), inplace_base=Spec(64, (0, 1))),
        Within(16, (1, 2), storage_base=Spec(64, (0, 1))),
        Within(16, (1, 2), storage_base=Spec(64, (0, 1)), storage_base_offset=32),
    ],
)
def test_an_alias_of_a_tensor_that_is_not_planned_is_refused(alias):
    other = Spec(16, (0, 0))
    with pytest.raises(InputError, match="spec 1: it is an alias of a tensor that is not planned"):
        plan_memory(16, [other, alias], None)
    assert (other.mem_offset, alias.mem_offset) == (None, None)


@pytest.mark.parametrize("offset", [-16, 8])
def test_an_alias_below_its_base_or_off_the_alignment_is_refused(offset):
    base = Spec(64, (0, 1))
    with pytest.raises(InputError, match=f"spec 1: its offset in its base is {offset}"):
        plan_memory(16, [base, Within(16, (1, 2), storage_base=base, storage_base_offset=offset)], None)


def test_tensors_lie_between_control_flow_and_padding():
    spec, module = Spec(32, (0, 0)), SimpleNamespace(input_mem_buffer_sizes=[0, 100, 48])
    assert plan_memory(16, [spec], module, None, 64) == [0, 112 + 32 + 64, 48]
    assert spec.mem_offset == 112


def test_an_offset_from_the_stock_planner_is_no_pin():
    assert plan_memory(16, [Spec(16, (0, 0), 1, 160)], None) == [0, 176]
    assert plan_memory(16, [Spec(16, (0, 0), 1, 160, mem_obj_id=3)], None) == [0, 16]


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ([Spec(16, (0, 0), mem_id=0)], "from 1 up"),
        ([Spec(32, (0, 1), 1, 0), Spec(32, (1, 2), 1, 16)], "no memory plan"),
        ([base := Spec(16, (0, 1), 1), InPlace(16, (1, 2), 2, inplace_base=base)], "pinned elsewhere"),
    ],
)
def test_impossible_pins_are_refused(specs, message):
    with pytest.raises(InputError, match=message):
        plan_memory(16, specs, None)


def test_no_size_is_given_for_the_empty_arenas_at_the_end():
    assert plan_memory(16, [Spec(16, (0, 0))], None, arenas={1: 64, 2: None, 3: None}) == [0, 16]
    assert plan_memory(16, [Spec(128, (0, 0))], None, arenas={1: 64, 2: None}) == [0, 0, 128]
    assert plan_memory(16, [], SimpleNamespace(input_mem_buffer_sizes=[0, 0, 0]), arenas={2: None}) == [0, 0]
    assert plan_memory(16, [Spec(0, (0, 0), mem_id=2)], None) == [0, 0, 0]
