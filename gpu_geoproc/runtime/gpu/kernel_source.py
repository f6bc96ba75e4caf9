"""Reads a kernel file with its includes in place."""

from __future__ import annotations

import re
from pathlib import Path

COMPILER_OPTIONS = ("--std=c++17",)

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


def kernel_source(path: Path) -> str:
    """Each include is pasted once. CuPy's cache then sees a changed header, and NVRTC never has
    to open a path, which it cannot on Windows if the path is not ASCII."""
    seen: set[Path] = set()

    def expand(file: Path) -> str:
        if file in seen:
            return ""
        seen.add(file)
        text = file.read_text(encoding="utf-8")
        return _INCLUDE.sub(lambda match: expand((file.parent / match[1]).resolve()), text)

    return expand(path.resolve())
