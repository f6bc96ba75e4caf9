"""Joins all kernel files into one C++ source, with a C entry point for each kernel."""

from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path

from ..kernels.declarations import Declarations, Variable
from ..kernels.source import kernel_source
from ..version import PACKAGE

_ENTRY = """
EXPORT i64 run_{name}(i64 first, i64 last, i64 stride, const char* bytes) {{
    Arguments arguments = {{bytes}};
{unpacking}
    return run_items(first, last, stride, [&](i64 i) {{ {name}(i, i + 1, {values}); }});
}}
"""


def kernel_files() -> list[Path]:
    patterns = ("compute/**/*.cu", "compute/**/*.cpp", "layers/*/*.cpp", "runtime/*/*.cu")
    files = (file for pattern in patterns for file in PACKAGE.glob(pattern))
    return sorted(files, key=Path.as_posix)


@cache
def source() -> str:
    kernels = kernel_source(*kernel_files())
    entries = "".join(_entry(*kernel) for kernel in Declarations(kernels).kernels.items())
    prelude = kernel_source(Path(__file__).with_name("prelude.h"))
    return f"{prelude}\nnamespace gpu_geoproc {{\n{kernels}{entries}}}\n"


def digest(*settings: str) -> str:
    """Return a digest of the source, and of the `settings` that make libraries differ."""
    return hashlib.sha256("\n".join([source(), *settings]).encode()).hexdigest()[:12]


def _entry(name: str, parameters: dict[str, Variable]) -> str:
    """Return the exported function that unpacks a kernel's arguments and runs its items."""
    unpacking = []
    for key, variable in parameters.items():
        kind = f"{variable.type}*" if variable.is_pointer else variable.type
        unpacking.append(f"    const auto _{key} = arguments.next<{kind}>();")
    values = ", ".join(f"_{key}" for key in parameters)
    return _ENTRY.format(name=name, unpacking="\n".join(unpacking), values=values)
