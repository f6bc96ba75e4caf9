"""Reads kernel files with their includes in place."""

from __future__ import annotations

import re
from pathlib import Path

CUDA_OPTIONS = ("--std=c++17", "--ftz=true")
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


def kernel_source(*paths: Path) -> str:
    """Return the files' text, with each included file pasted in once.

    A cache then sees a changed header. The compiler also never has to open a path, which NVRTC
    cannot do on Windows if the path is not ASCII.
    """
    seen: set[Path] = set()

    def expand(file: Path) -> str:
        if file in seen:
            return ""
        seen.add(file)
        text = file.read_text(encoding="utf-8")
        return _INCLUDE.sub(lambda match: expand((file.parent / match[1]).resolve()), text)

    return "".join(expand(path.resolve()) for path in paths)
