"""Writing a plan changes the order and the plan, and nothing else."""

import io
import struct
import zipfile

import flatbuffers
import numpy as np
import pytest

from allocator.backends.tflm.planned import ModelWriter
from allocator.base.errors import InputError
from allocator.frontends.tflite.patching import patched
from tests.builders.tflite_builder import example_net, pack, schema, unpack
from tests.builders.tflite_plans import import_model

PLAN = "OfflineMemoryAllocation"


def rich_net():
    net = example_net()
    net.metadata("min_runtime_version", b"1.14.0")
    entry, signature = schema.TensorMapT(), schema.SignatureDefT()
    entry.name, signature.signatureKey, signature.inputs = "image", "serving_default", [entry]
    net.model.description, net.model.signatureDefs, net.model.metadataBuffer = "a test", [signature], [1]
    return net


def with_plan(data, net):
    return patched(data, {}, range(len(net.graph.tensors)))


def plans_in(data):
    model = unpack(data)
    entries = [entry for entry in model.metadata if entry.name == PLAN.encode()]
    return [np.frombuffer(model.buffers[entry.buffer].data, "<i4").tolist() for entry in entries]


def test_all_that_the_bindings_know_survives():
    net = rich_net()
    data, count = pack(net.model), len(net.graph.tensors)
    planned = patched(data, {0: range(len(net.graph.operators))[::-1]}, range(count))
    assert plans_in(planned) == [[1, 1, count, *range(count)]]
    model = unpack(planned)
    model.subgraphs[0].operators.reverse()
    del model.buffers[-2:], model.metadata[-2:]
    assert pack(model) == pack(unpack(data))


def test_weights_keep_their_alignment_and_the_plan_is_aligned():
    def starts(data):
        root = schema.Model.GetRootAs(data)
        tables = [root.Buffers(index)._tab for index in range(1, root.BuffersLength())]
        return [table.Vector(table.Offset(4)) for table in tables]

    net = rich_net()
    data = pack(net.model)
    *weights, _, plan = starts(with_plan(data, net))
    assert [start % 256 for start in weights] == [start % 256 for start in starts(data)]
    assert plan % 16 == 0


class FutureBuilder(flatbuffers.Builder):
    """Gives every table a number in field 20 and a string in field 21."""

    def StartObject(self, fields):  # noqa: N802
        text = self.CreateString("from the future")
        super().StartObject(22)
        self.PrependUint64Slot(20, 2**40 + 7, 0)
        self.PrependUOffsetTRelativeSlot(21, text, 0)


def future_model(net):
    builder = FutureBuilder()
    builder.Finish(net.model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def test_unknown_fields_survive_in_every_table():
    net = rich_net()
    root = schema.Model.GetRootAs(with_plan(future_model(net), net))
    main = root.Subgraphs(0)
    for each in (root, main, main.Tensors(1), main.Operators(0), root.Buffers(1), root.Metadata(0)):
        table = each._tab
        assert struct.unpack_from("<Q", table.Bytes, table.Pos + table.Offset(44)) == (2**40 + 7,)
        assert table.String(table.Pos + table.Offset(46)) == b"from the future"


def test_an_unknown_root_field_that_cannot_survive_is_refused():
    net = rich_net()
    with pytest.raises(InputError, match=r"field 2[01] of its root table is unknown"):
        patched(future_model(net), {}, [-1] * 20_000)


def test_files_zipped_onto_the_model_survive():
    net = rich_net()
    file = io.BytesIO(pack(net.model))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat")
    assert zipfile.ZipFile(io.BytesIO(with_plan(file.getvalue(), net))).read("labels.txt") == b"cat"


@pytest.mark.parametrize("flaw", ["twice", "short", "shared"])
def test_an_earlier_plan_that_cannot_be_overwritten_is_dropped(flaw):
    net = rich_net()
    count = len(net.graph.tensors)
    earlier = b"\xff" * (8 if flaw == "short" else 12 + 4 * count)
    for _ in range(2 if flaw == "twice" else 1):
        net.metadata(PLAN, earlier)
    if flaw == "shared":
        net.model.metadata[0].buffer = net.model.metadata[1].buffer
    planned = with_plan(pack(net.model), net)
    assert plans_in(planned) == [[1, 1, count, *range(count)]]
    assert unpack(planned).buffers[net.model.metadata[1].buffer].data.tobytes() == earlier


def test_weights_found_by_file_position_are_imported_but_not_moved():
    net = rich_net()
    buffer = net.model.buffers[1]
    buffer.data, buffer.offset, buffer.size = None, 64, len(buffer.data)
    data = pack(net.model)
    instance = import_model(data, "model.tflite")
    assert (instance.tensors[1].kind, instance.tensors[1].size) == ("constant", buffer.size)
    with pytest.raises(InputError, match="outside the flatbuffer"):
        ModelWriter(data, "model.tflite", instance)
