"""Cross-compiles the kernels with Zig: python -m scripts.prebuild FOLDER [PLATFORM ...]."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from gpu_geoproc.runtime.native import compilers, store
from gpu_geoproc.runtime.native.builds import INSTRUCTIONS, Build

# Python's names for the platforms, and Zig's. glibc 2.17 is older than that of any QGIS 3.40.
TARGETS = {"win-amd64": "x86_64-windows-gnu", "linux-x86_64": "x86_64-linux-gnu.2.17"}


def prebuild(folder: Path, platforms: list[str]) -> list[Path]:
    """Build a library for each platform and instruction set, unless it is up to date."""
    if not (zig := compilers.zig()):
        sys.exit(f'This needs Zig: pip install "{compilers.ZIG}"')
    # Zig builds Windows's C runtime once for each set of instructions, and keeps it here.
    os.environ.setdefault("ZIG_GLOBAL_CACHE_DIR", str(folder / ".zig"))

    def library(build: Build) -> Path:
        command = (*zig, "-target", TARGETS[build.platform])
        return next(store.find(folder, build), None) or store.keep(
            folder, build, compilers.compile_library(command, build, folder)
        )

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(library, (Build(*kind) for kind in product(platforms, INSTRUCTIONS))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("platforms", nargs="*", help=f"of {', '.join(TARGETS)}; by default all")
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    built = prebuild(folder / "kept", arguments.platforms or list(TARGETS))
    shutil.rmtree(current := folder / "current", ignore_errors=True)
    current.mkdir()
    for path in built:
        print(shutil.copyfile(path, current / path.name))


if __name__ == "__main__":
    main()
