"""Gets the compiled kernels: from the package, from the cache, or from a compiler."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..packages.install import INSTALL_TOOL
from ..progress import checkpoint
from . import compilers, store
from .builds import Build
from .host import Host

_POLL_SECONDS = 0.05
_FIX = f"For a compiler, run {INSTALL_TOOL}, or pip install ziglang"


@dataclass(frozen=True)
class LibraryStatus:
    """The loaded library as `host`, or None there if it cannot be had."""

    host: Host | None
    description: str
    """Where the library came from, or why there is none and what to do about it."""


_loading = threading.Lock()
_loaded: LibraryStatus | None = None
# A failure holds until the compilers change, since trying again may take seconds.
_failures: dict[tuple[compilers.Command, ...], LibraryStatus] = {}


def load(
    check: Callable[[], None] = checkpoint,
    log: Callable[[str], None] = lambda message: None,
    may_compile: bool = True,
) -> LibraryStatus:
    """Return the process's library of compiled kernels, which is loaded or compiled on first use.

    `check` is called during any wait, and may raise to cancel. `log` receives messages for the
    user, such as that compiling has begun.
    """
    global _loaded
    while not _loading.acquire(timeout=_POLL_SECONDS):
        check()
    try:
        if _loaded:
            return _loaded
        commands = tuple(compilers.find())
        allowed = commands if may_compile else ()
        status = _failures.get(commands) or _first_usable(allowed, check, log)
        if status.host:
            _loaded = status
        elif allowed:
            _failures[commands] = status
        return status
    finally:
        _loading.release()


def _first_usable(
    commands: tuple[compilers.Command, ...], check: Callable[[], None], log: Callable[[str], None]
) -> LibraryStatus:
    """Load the first library that passes its self-test, or else list every problem that was met."""
    build = Build.for_this_computer(compilers.named_by_user())
    caches = list(store.caches())
    problems: list[str] = []

    def candidates() -> Iterator[tuple[Path, str]]:
        """Yield the libraries to try, each with its origin: prebuilt, cached, then compiled."""
        for path in store.find(store.PREBUILT, build):
            yield _unlocked(path, build, caches), "prebuilt"
        if (named := store.named_cache()) and named not in caches:
            log(
                f"GPU_GEOPROC_CACHE is not used. {named} must be a folder that you, and nobody "
                "else, can write to."
            )
        for cache in caches:
            for path in store.find(cache, build):
                yield path, f"kept in {cache}"
        if not caches:
            problems.append("No private folder can be written to; set GPU_GEOPROC_CACHE")
            return
        if not commands:
            problems.append("No C++ compiler was found")
        for command in commands:
            name = Path(command[0]).name
            log(f"Compiling the kernels for this CPU with {name}. They are kept for later runs.")
            try:
                code = compilers.compile_library(command, build, caches[0], check)
                # The first cache may be on a disk from which no program is allowed to run.
                for cache in caches:
                    yield store.keep(cache, build, code), f"kept in {cache}"
            except OSError as error:
                problems.append(f"The kernels could not be compiled ({error})")

    for path, origin in candidates():
        try:
            host = Host(path, build.instructions, origin)
        except (OSError, AttributeError, RuntimeError) as error:
            problems.append(f"{path} cannot be used ({error})")
        else:
            return LibraryStatus(host, host.description)
    fix = "Correct or unset GPU_GEOPROC_CXX" if compilers.named_by_user() else _FIX
    return LibraryStatus(None, f"{'. '.join(dict.fromkeys(problems))}. {fix}")


def _unlocked(prebuilt: Path, build: Build, caches: list[Path]) -> Path:
    """Return the path from which to load a prebuilt library: on Windows, a cached copy.

    Windows locks a loaded library, and QGIS could then not upgrade or remove the plugin.
    """
    for cache in caches if sys.platform == "win32" else ():
        with suppress(OSError):
            content = prebuilt.read_bytes()
            copies = (path for path in store.find(cache, build) if path.name == prebuilt.name)
            return next(copies, None) or store.keep(cache, build, content)
    return prebuilt
