"""The process that reads an ONNX model: a pickled request comes in, and a graph or an error goes out."""

import pickle
import sys
from contextlib import suppress

from allocator.base.errors import InputError
from allocator.frontends.onnx.graph import read_graph

_SPARE_BYTES = 3 * 2**29
_COPIES_OF_THE_FILE = 4
_PROCESSOR_SECONDS = 60


def limit_resources(file_size: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    limits = {
        resource.RLIMIT_AS: _SPARE_BYTES + _COPIES_OF_THE_FILE * file_size,
        resource.RLIMIT_CPU: _PROCESSOR_SECONDS,
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):  # It is lower already, or the system has no such limit.
            resource.setrlimit(kind, (limit, limit))


def main() -> None:
    data, dims, options = pickle.load(sys.stdin.buffer)
    limit_resources(len(data))
    try:
        answer = pickle.dumps(read_graph(data, dims, **options))
    except InputError as error:
        answer = pickle.dumps(error)
    sys.stdout.buffer.write(answer)


if __name__ == "__main__":
    main()
