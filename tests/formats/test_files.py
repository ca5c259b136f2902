"""Reading within a limit, and writing all or nothing."""

import io
import os
from pathlib import Path

import pytest

from allocator.api.loading import Source, load
from allocator.api.saving import save
from allocator.base.errors import InputError
from allocator.formats import files
from allocator.formats.targets import load_target
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan


def test_a_file_past_the_limit_is_refused_by_its_size_alone(tmp_path):
    path = tmp_path / "huge.json"
    path.touch()
    os.truncate(path, files.MOST_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit of 536,870,912 bytes"):
        load(path)


def test_too_many_tensors_are_refused_before_any_parsing(tmp_path):
    (path := tmp_path / "many.json").write_bytes(b'"size"' * 4_000_001)
    with pytest.raises(InputError, match="the limit is 4,000,000 tensors"):
        load(path)


def test_a_stream_past_the_limit_is_refused():
    assert files.read_stream(io.BytesIO(b"1234"), 4) == b"1234"
    with pytest.raises(InputError, match="larger than the limit"):
        files.read_stream(io.BytesIO(b"12345"), 4)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "plan.json").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match=r"plan\.json: cannot write it: no space left"):
        files.write_atomically(path, "new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_link_and_the_permissions_survive_a_write(tmp_path):
    (real := tmp_path / "real.json").touch(mode=0o600)
    (link := tmp_path / "link.json").symlink_to(real)
    files.write_atomically(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_a_read_only_folder_is_found_before_any_write(tmp_path, monkeypatch):
    def deny(*_, **__):  # Permissions would not stop a test that runs as root.
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "touch", deny)
    with pytest.raises(InputError, match="its folder is read-only"):
        files.check_output(tmp_path / "plan.json", [".json"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: load(b"a.json"), "a string or a path, not bytes"),
        (lambda: save(io.StringIO(), Instance(), Plan(status="unknown")), "a path, not StringIO"),
        (lambda: load_target(3), "a string or a path, not int"),
        (lambda: load_target("ethos-u55-128", memory_mode=3), "'memory_mode' must be a non-empty string"),
        (lambda: load(Source("m", ".onnx", b""), dims=[("batch", 1)]), "'dims' must map names to numbers"),
        (lambda: load(Source("m", ".onnx", b""), in_place="no"), "'in_place' must be true or false"),
        (lambda: load(Source("m", ".tflite", b""), kernel_scratch=64), "'kernel_scratch' must map names"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
