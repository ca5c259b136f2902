"""Compiles the kernels, and maps `models/` into the package. All else is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# Most of what Cython generates is the same in every kernel. Sharing it makes the build far quicker.
RUNTIME = "allocator.native._cython_runtime"

sources = {
    ".".join(types.with_suffix("").parts): types.with_suffix(".py").as_posix()
    for types in sorted(Path("allocator").rglob("*.pxd"))
}
kernels = cythonize(
    [
        Extension(name, [source], extra_compile_args=[] if os.name == "nt" else ["-O3", "-g0"])
        for name, source in {RUNTIME: "build/_cython_runtime.c", **sources}.items()
    ],
    shared_utility_qualified_name=RUNTIME,
    build_dir="build",
    quiet=True,
    compiler_directives={
        "language_level": 3,
        "annotation_typing": False,
        "infer_types": True,
        "boundscheck": False,
        "wraparound": False,
        "initializedcheck": False,
        "cdivision": True,
        "auto_pickle": False,
        "binding": False,
        "show_performance_hints": False,
    },
)
for kernel in kernels:
    kernel.optional = True  # Without a C compiler the same source runs as Python.

setup(
    packages=[*find_packages(include=["allocator*"]), "allocator.models"],
    package_dir={"allocator.models": "models"},
    package_data={"": ["*.css", "*.html", "*.js", "*.json", "*.pxd", "py.typed"]},
    ext_modules=kernels,
    options={"build_ext": {"parallel": os.cpu_count() or 1}},
)
