"""Compiles the kernels, and maps `models/` into the package. All else is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

kernels = cythonize(
    [
        Extension(
            f"allocator.kernels.{types.stem}",
            [types.with_suffix(".py").as_posix()],
            extra_compile_args=[] if os.name == "nt" else ["-O3", "-g0"],
        )
        for types in sorted(Path("allocator/kernels").glob("*.pxd"))
    ],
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
    },
)
for kernel in kernels:
    kernel.optional = True  # Without a C compiler the same source runs as Python.

setup(
    packages=[*find_packages(include=["allocator*"]), "allocator.models"],
    package_dir={"allocator.models": "models"},
    package_data={"": ["*.css", "*.html", "*.js", "*.json", "*.pxd", "py.typed"]},
    ext_modules=kernels,
)
