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
        status = _failures.get(commands) or _Loader(allowed, check, log).run()
        if status.host:
            _loaded = status
        elif allowed:
            _failures[commands] = status
        return status
    finally:
        _loading.release()


class _Loader:
    """One attempt to load a library, which gathers the problems that it meets for the user."""

    def __init__(
        self,
        commands: tuple[compilers.Command, ...],
        check: Callable[[], None],
        log: Callable[[str], None],
    ) -> None:
        self._commands = commands
        self._check = check
        self._log = log
        self._build = Build.for_this_computer(compilers.named_by_user())
        self._caches = list(store.caches())
        self._problems: list[str] = []

    def run(self) -> LibraryStatus:
        for path, origin in self._candidates():
            try:
                host = Host(path, self._build.instructions, origin)
            except (OSError, AttributeError, RuntimeError) as error:
                self._problems.append(f"{path} cannot be used ({error})")
            else:
                return LibraryStatus(host, host.description)
        fix = "Correct or unset GPU_GEOPROC_CXX" if compilers.named_by_user() else _FIX
        return LibraryStatus(None, f"{'. '.join(dict.fromkeys(self._problems))}. {fix}")

    def _candidates(self) -> Iterator[tuple[Path, str]]:
        """Yield the libraries to try, each with its origin: prebuilt, cached, then compiled."""
        for path in store.find(store.PREBUILT, self._build):
            yield self._unlocked(path), "prebuilt"
        if (named := store.named_cache()) and named not in self._caches:
            self._log(
                f"GPU_GEOPROC_CACHE is not used. {named} must be a folder that you, and nobody "
                "else, can write to."
            )
        for cache in self._caches:
            for path in store.find(cache, self._build):
                yield path, f"kept in {cache}"
        if not self._caches:
            self._problems.append("No private folder can be written to; set GPU_GEOPROC_CACHE")
            return
        if not self._commands:
            self._problems.append("No C++ compiler was found")
        for command in self._commands:
            name = Path(command[0]).name
            self._log(
                f"Compiling the kernels for this CPU with {name}. They are kept for later runs."
            )
            try:
                code = compilers.compile_library(command, self._build, self._caches[0], self._check)
                # The first cache may be on a disk from which no program is allowed to run.
                for cache in self._caches:
                    yield store.keep(cache, self._build, code), f"kept in {cache}"
            except OSError as error:
                self._problems.append(f"The kernels could not be compiled ({error})")

    def _unlocked(self, prebuilt: Path) -> Path:
        """Return the path from which to load a prebuilt library: on Windows, a cached copy.

        Windows locks a loaded library, and QGIS could then not upgrade or remove the plugin.
        """
        for cache in self._caches if sys.platform == "win32" else ():
            with suppress(OSError):
                content = prebuilt.read_bytes()
                copies = (p for p in store.find(cache, self._build) if p.name == prebuilt.name)
                return next(copies, None) or store.keep(cache, self._build, content)
        return prebuilt
