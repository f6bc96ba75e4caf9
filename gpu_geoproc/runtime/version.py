"""Locates the package's own files, and identifies its version and build."""

from __future__ import annotations

import configparser
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
HOME = PACKAGE if (PACKAGE / "metadata.txt").exists() else PACKAGE.parent
"""The folder of metadata.txt and resources: the package once built, or its parent in a checkout."""


def release() -> str:
    """Return the version number in metadata.txt."""
    metadata = configparser.ConfigParser()
    metadata.read(HOME / "metadata.txt", encoding="utf-8")
    return metadata["general"]["version"]


@cache
def build() -> str:
    """Return the version with a digest of the computing code, to tell unreleased builds apart."""
    import hashlib  # It loads OpenSSL, which QGIS's start need not wait for.

    digest = hashlib.sha256()
    for part in ("compute", "runtime"):
        for file in sorted((PACKAGE / part).rglob("*"), key=Path.as_posix):
            if file.suffix in (".py", ".cu", ".cuh", ".cpp", ".h"):
                digest.update(file.read_text(encoding="utf-8").encode())
    return f"{release()}+{digest.hexdigest()[:8]}"
