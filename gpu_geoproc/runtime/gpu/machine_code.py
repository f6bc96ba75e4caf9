"""Compiles the kernels for a card with NVRTC, and keeps the machine code in the plugin's cache.

CuPy has a cache too, but it cannot be asked whether a job would have to wait. CuPy would also hand
NVRTC a path in the user's temporary folder, which fails on Windows if that path is not ASCII.
"""

from __future__ import annotations

import hashlib
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..kernels.source import CUDA_OPTIONS, kernel_source
from ..native import bundle, store
from ..native.background import BuildNote, yield_to_other_work

COMPILING_SECONDS = 10
"""About the longest that one job waits for its kernels."""
_SECONDS_BETWEEN_TOUCHES = 1


@dataclass(frozen=True)
class _CardBuild:
    """One .cu file's machine code for one compute capability, as the cache names it."""

    platform: str
    stem: str
    suffix: str = ".cubin"


@cache
def _build_of(path: Path, capability: str) -> _CardBuild:
    from cupy.cuda import nvrtc

    settings = repr((nvrtc.getVersion(), CUDA_OPTIONS, kernel_source(path)))
    platform = f"sm{capability}-{path.parent.name}-{path.stem}"
    return _CardBuild(platform, f"{platform}-{hashlib.sha256(settings.encode()).hexdigest()[:12]}")


def _kept(build: _CardBuild, caches: list[Path]) -> Path | None:
    return next((path for folder in caches for path in store.find(folder, build)), None)


def machine_code(path: Path, capability: str) -> bytes:
    """Return a .cu file's code for cards of a compute capability, such as "89"."""
    from cupy.cuda import compiler

    build, caches = _build_of(path, capability), list(store.caches())
    if kept := _kept(build, caches):
        return kept.read_bytes()
    code: bytes = compiler.compile_using_nvrtc(
        kernel_source(path), CUDA_OPTIONS, capability, cache_in_memory=True
    )[0]
    if caches:
        with suppress(OSError):  # It is then compiled again by the next process.
            store.keep(caches[0], build, code)
    return code


def _cuda_files() -> list[Path]:
    return [path for path in bundle.kernel_files() if path.suffix == ".cu"]


_complete: set[str] = set()


def compile_in_background(capability: str) -> bool:
    """Have any missing kernels compiled for later jobs, and return whether that is under way.

    It is not if there is no cache, or if it has lately failed. Each job must then compile its own.
    """
    if capability in _complete or not (caches := list(store.caches())):
        return False
    if all(_kept(_build_of(path, capability), caches) for path in _cuda_files()):
        _complete.add(capability)
        return False
    note = BuildNote(caches[0] / f"sm{capability}-{bundle.digest()}.building")
    note.start(__name__)
    return note.is_under_way


def build_for(path: str) -> None:
    """Compile all kernels, as the process that the `BuildNote` at this path has started."""
    note = BuildNote(Path(path))
    capability = note.path.name.removeprefix("sm").partition("-")[0]
    yield_to_other_work()
    with ThreadPoolExecutor(1) as pool:
        for file in _cuda_files():
            compiling = pool.submit(machine_code, file, capability)
            while not wait([compiling], _SECONDS_BETWEEN_TOUCHES).done:
                note.touch()
            note.touch()
            if error := compiling.exception():
                return note.end(repr(error))
    has_all = all(_kept(_build_of(file, capability), [note.path.parent]) for file in _cuda_files())
    return note.end("" if has_all else "The cache could not be written to.")
