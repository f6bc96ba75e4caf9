"""Gets the compiled kernels: from the package, from the cache, or from a compiler."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..packages.install import INSTALL_TOOL
from ..progress import checkpoint
from . import compilers, store
from .background import BuildNote, yield_to_other_work
from .builds import Build
from .host import Host

_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_LOOKS = 1
_BEING_BUILT = "They are being compiled in the background, for later runs"
_FIX = f"For a compiler, run {INSTALL_TOOL}, or pip install ziglang"
_UNSIGNED_SIGN = "not valid for use in process"
_UNSIGNED = (
    "macOS lets this program load only libraries that its makers have signed. The QGIS desktop can "
    "use the compiled kernels"
)


@dataclass(frozen=True)
class LibraryStatus:
    """The loaded library as `host`, or None there if it cannot be had."""

    host: Host | None
    description: str
    """Where the library came from, or why there is none and what to do about it."""
    compiler_would_help: bool = True


_loading = threading.Lock()
_loaded: LibraryStatus | None = None
# A failure holds until the compilers change, since trying again may take seconds.
_failures: dict[tuple[compilers.Command, ...], LibraryStatus] = {}
# Looking for a library takes longer than a small job, so a miss holds until the time given.
_missed: dict[bool, tuple[float, LibraryStatus]] = {}


def load(
    check: Callable[[], None] = checkpoint, log: Callable[[str], None] = lambda message: None
) -> LibraryStatus:
    """Return the process's library of compiled kernels, and wait for a compiler if there is none.

    `check` is called during any wait, and may raise to cancel. `log` receives messages for the
    user, such as that compiling has begun.
    """
    while not _loading.acquire(timeout=_POLL_SECONDS):
        check()
    try:
        if _loaded:
            return _loaded
        if message := _unused_cache():
            log(message)
        commands = tuple(compilers.find())
        if commands not in _failures and (note := _note_for(commands)) and note.is_under_way:
            log("Waiting for the kernels, which are being compiled for this CPU.")
            while note.is_under_way:
                check()
                time.sleep(_POLL_SECONDS)
        status = _failures.get(commands) or _first_usable(commands, check, log)
        if commands and not status.host:
            _failures[commands] = status
        return _kept(status)
    finally:
        _loading.release()


def if_built() -> Host | None:
    """Return the library if it is loaded, prebuilt or cached, and never wait for a compiler."""
    return _loaded.host if _loaded else _without_waiting(may_build=False).host


def build_in_background() -> LibraryStatus:
    """Return the library if it is built. Otherwise have it built for later jobs, and say so."""
    return _loaded or _without_waiting(may_build=True)


def _without_waiting(may_build: bool) -> LibraryStatus:
    if (missed := _missed.get(may_build)) and time.monotonic() < missed[0]:
        return missed[1]
    commands = tuple(compilers.find())
    status = _kept(_failures.get(commands) or _first_usable(commands, may_compile=False))
    if not (status.host or status.description) and may_build and (note := _note_for(commands)):
        note.start(__name__)
        why = note.failure or _BEING_BUILT
        status = LibraryStatus(None, f"{_unused_cache()} {why}".lstrip())
    _missed[may_build] = time.monotonic() + _SECONDS_BETWEEN_LOOKS, status
    return status


def _kept(status: LibraryStatus) -> LibraryStatus:
    global _loaded
    if status.host:
        _loaded = _loaded or status
    return _loaded or status


def _unused_cache() -> str:
    """Return a message if the user has named a cache that cannot be used, or else nothing."""
    if not (named := store.named_cache()) or named in store.caches():
        return ""
    return (
        f"GPU_GEOPROC_CACHE is not used. {named} must be a folder that you, and nobody else, can "
        "write to."
    )


def compiling_seconds() -> float:
    """Estimate how long a compiler takes. On Windows, Zig first builds the C runtime."""
    return 90 if sys.platform == "win32" else 20


def build_for(path: str) -> None:
    """Build the library, as the process that the `BuildNote` at this path has started."""
    note = BuildNote(Path(path))
    yield_to_other_work()
    status = _first_usable(tuple(compilers.find()), note.touch)
    note.end("" if status.host else status.description)


def _note_for(commands: tuple[compilers.Command, ...]) -> BuildNote | None:
    """Return the note of a build by these compilers, or None without a compiler or a cache."""
    if not commands or not (cache := next(store.caches(), None)):
        return None
    return BuildNote.of(cache, Build.for_this_computer(compilers.named_by_user()), commands)


def _first_usable(
    commands: tuple[compilers.Command, ...],
    check: Callable[[], None] = checkpoint,
    log: Callable[[str], None] = lambda message: None,
    *,
    may_compile: bool = True,
) -> LibraryStatus:
    """Load the first library that passes its self-test, or else list every problem that was met.

    The description is empty if all that is missing is the compiling.
    """
    build = Build.for_this_computer(compilers.named_by_user())
    caches = list(store.caches())
    problems: list[str] = []

    def candidates() -> Iterator[tuple[Path, str]]:
        """Yield the libraries to try, each with its origin: prebuilt, cached, then compiled."""
        for path in store.find(store.PREBUILT, build):
            yield _unlocked(path, build, caches), "prebuilt"
        for cache in caches:
            for path in store.find(cache, build):
                yield path, f"kept in {cache}"
        if not caches:
            problems.append("No private folder can be written to; set GPU_GEOPROC_CACHE")
            return
        if not commands:
            problems.append("No C++ compiler was found")
        for command in commands if may_compile else ():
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
            # No other compiler would help. The file stays in the cache, where the desktop can load
            # it, and where the next process meets this refusal before it thinks of compiling.
            if _UNSIGNED_SIGN in str(error):
                return LibraryStatus(None, _UNSIGNED, compiler_would_help=False)
            problems.append(f"{path} cannot be used ({error})")
        else:
            return LibraryStatus(host, host.description)
    if not problems:
        return LibraryStatus(None, "")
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
