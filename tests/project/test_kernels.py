"""A kernel is a module with a `.pxd` beside it. Uncompiled it still runs, but far more slowly."""

from importlib.util import find_spec
from pathlib import Path

import allocator

PACKAGE = Path(allocator.__file__).parent


def test_every_kernel_is_compiled_and_up_to_date():
    declarations = sorted(PACKAGE.rglob("*.pxd"))
    assert declarations
    for types in declarations:
        name = ".".join(types.relative_to(PACKAGE.parent).with_suffix("").parts)
        built = Path(find_spec(name).origin)
        assert built.suffix != ".py", f"{name} is not compiled"
        edited = max(source.stat().st_mtime for source in (types, types.with_suffix(".py")))
        assert built.stat().st_mtime >= edited, f"{name} has changed; run make kernels"
