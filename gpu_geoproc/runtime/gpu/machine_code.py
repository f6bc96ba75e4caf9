"""Compiles the kernels for a card with NVRTC, and keeps the machine code in the plugin's cache.

CuPy has a cache too, but it cannot be asked whether a job would have to wait. CuPy would also hand
NVRTC a path in the user's temporary folder, which fails on Windows if that path is not ASCII.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator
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
_WANTED = ".wanted"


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


def _cuda_files(folders: Collection[str] = ()) -> list[Path]:
    """Return the .cu files in the folders of these names, or without any, all."""
    files = (path for path in bundle.kernel_files() if path.suffix == ".cu")
    return [path for path in files if not folders or path.parent.name in folders]


_complete: set[str] = set()


def compile_in_background(capability: str, folders: Collection[str] = ()) -> bool:
    """Have any missing kernels compiled, and return whether those of `folders` are still awaited.

    They are not if there is no cache, or if it has lately failed. Each job must then compile its
    own.
    """
    if capability in _complete or not (caches := list(store.caches())):
        return False
    missing = {path for path in _cuda_files() if not _kept(_build_of(path, capability), caches)}
    if not missing:
        _complete.add(capability)
        return False
    _ask_first_for(folders, caches[0])
    note = BuildNote(caches[0] / f"sm{capability}-{bundle.digest()}.building")
    note.start(__name__)
    return note.is_under_way and not missing.isdisjoint(_cuda_files(folders))


def is_awaited(folders: Collection[str]) -> bool:
    """Return whether a builder has yet to reach these folders' kernels, for any card.

    It goes by the cache's names alone, which spares a job the second that starting a card takes.
    """
    folder = next(store.caches(), None)
    if not folder or not any(BuildNote(note).is_under_way for note in folder.glob("sm*.building")):
        return False
    _ask_first_for(folders, folder)
    patterns = (f"sm*-{path.parent.name}-{path.stem}-*.cubin" for path in _cuda_files(folders))
    return not all(any(folder.glob(pattern)) for pattern in patterns)


def _ask_first_for(folders: Collection[str], cache_folder: Path) -> None:
    with suppress(OSError):
        for name in folders:
            (cache_folder / f"{name}{_WANTED}").touch()


def _in_order_of_need(cache_folder: Path) -> Iterator[Path]:
    """Yield every .cu file, and first those that a job has asked for meanwhile."""
    left = _cuda_files()
    while left:
        wanted = {marker.stem for marker in cache_folder.glob(f"*{_WANTED}")}
        left.remove(file := max(left, key=lambda path: path.parent.name in wanted))
        yield file
    with suppress(OSError):
        for marker in cache_folder.glob(f"*{_WANTED}"):
            marker.unlink()


def build_for(path: str) -> None:
    """Compile all kernels, as the process that the `BuildNote` at this path has started."""
    note = BuildNote(Path(path))
    capability = note.path.name.removeprefix("sm").partition("-")[0]
    yield_to_other_work()
    with ThreadPoolExecutor(1) as pool:
        for file in _in_order_of_need(note.path.parent):
            compiling = pool.submit(machine_code, file, capability)
            while not wait([compiling], _SECONDS_BETWEEN_TOUCHES).done:
                note.touch()
            note.touch()
            if error := compiling.exception():
                return note.end(repr(error))
    has_all = all(_kept(_build_of(file, capability), [note.path.parent]) for file in _cuda_files())
    return note.end("" if has_all else "The cache could not be written to.")
