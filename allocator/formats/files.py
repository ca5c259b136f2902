"""Bytes in and out of files, with every failure as an `InputError`."""

import json
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from allocator.base.errors import InputError

FileName: TypeAlias = str | os.PathLike[str]

MOST_TEXT_BYTES = 2**29
MOST_MODEL_BYTES = 2**31
"""The largest model file. Neither a FlatBuffer nor a protocol buffer can be larger."""


def name_of(path: FileName) -> str:
    if isinstance(path, str | os.PathLike) and isinstance(name := os.fspath(path), str):
        return name
    raise InputError(f"a file's name must be a string or a path, not {type(path).__name__}")


def ending(path: FileName) -> str:
    return Path(name_of(path)).suffix.lower()


@contextmanager
def error_context(file: FileName) -> Iterator[None]:
    """Adds the file's name to any `InputError` that has none."""
    name = name_of(file)
    try:
        yield
    except InputError as error:
        raise error.within(file=name) from None


@contextmanager
def _refusing(verb: str, path: FileName) -> Iterator[None]:
    with error_context(path):
        if "\0" in os.fspath(path):
            raise InputError("a file's name cannot hold a null character")
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot {verb} it: {(error.strerror or str(error)).lower()}") from None


def read_bytes(path: FileName, limit: int) -> bytes:
    with _refusing("read", path), Path(path).open("rb") as stream:
        _check_size(os.fstat(stream.fileno()).st_size, limit)
        return read_stream(stream, limit)


def read_stream(stream: BinaryIO, limit: int) -> bytes:
    """Reads in blocks, since a pipe does not say how much it holds."""
    blocks, size = [], 0
    while block := stream.read(2**20):
        blocks.append(block)
        size += len(block)
        _check_size(size, limit)
    return b"".join(blocks)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"it is larger than the limit of {limit:,} bytes for a file of its kind")


def decode(data: bytes, errors: str = "strict") -> str:
    """Decodes UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError("this is not UTF-8 or UTF-16 text; save it as UTF-8", f"line {line}") from None


def check_output(path: FileName, endings: Sequence[str], inputs: Sequence[FileName | int] = ()) -> None:
    """Fails now if writing would fail later, or would replace one of `inputs`, which may be descriptors."""
    with _refusing("write", path):
        if ending(path) not in endings:
            raise InputError(f"an output's name must end in {', '.join(endings)}")
        target = _destination(path)
        if any(is_same_file(target, file) for file in inputs):
            raise InputError("it is an input too; give the output another name")
        if _replaceable(target):
            with _draft_beside(target):
                pass


def is_same_file(path: FileName, other: FileName | int) -> bool:
    """Whether both exist and are one file, under whatever names. `other` may be a descriptor."""
    return all(map(os.path.exists, (path, other))) and os.path.samefile(path, other)  # noqa: PTH121


def write_atomically(path: FileName, data: bytes | str) -> None:
    """Writes a file so that readers see the old one or the whole new one. Text is written as UTF-8."""
    write_together({name_of(path): data})


def write_together(contents: Mapping[str, bytes | str]) -> None:
    """Writes several files atomically, and replaces none until all are written in full."""
    with ExitStack() as cleanup:
        drafts = []
        for path, data in contents.items():
            content = data.encode(errors="backslashreplace") if isinstance(data, str) else data
            with _refusing("write", path):
                written = target = _destination(path)
                if _replaceable(target):
                    written = cleanup.enter_context(_draft_beside(target))
                    drafts.append((path, written, target))
                written.write_bytes(content)
        for path, draft, target in drafts:
            with _refusing("write", path):
                with suppress(FileNotFoundError):
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                draft.replace(target)


def remove(path: FileName) -> None:
    with _refusing("remove", path):
        Path(path).unlink(missing_ok=True)


def _destination(path: FileName) -> Path:
    """The file itself, so that a link to it stays a link."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise InputError("it is a folder")
    if not target.parent.is_dir():
        raise InputError(f"the folder {os.fspath(Path(path).parent)!r} does not exist")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError("it is read-only")
    return target


def _replaceable(target: Path) -> bool:
    """Whether a file can be replaced. A named pipe or a device is written to instead."""
    return target.is_file() or not target.exists()


@contextmanager
def _draft_beside(target: Path) -> Iterator[Path]:
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        draft.touch(exist_ok=False)
    except PermissionError:
        raise InputError("its folder is read-only") from None
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def stem_of(file: str) -> str:
    """A file's name without its folder and ending, as text, which the name itself need not be."""
    return Path(file).stem.encode(errors="replace").decode()
