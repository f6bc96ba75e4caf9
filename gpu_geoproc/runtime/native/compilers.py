"""Finds a C++ compiler, and builds the library with it."""

from __future__ import annotations

import importlib.util
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .. import processes
from . import bundle
from .builds import Build

Command = tuple[str, ...]
ZIG = "ziglang>=0.17,<0.18"
"""The pip requirement for Zig, which is pinned because its options change between minor
versions."""
_APPLE_TOOLS = ("/Library/Developer/CommandLineTools", "/Applications/Xcode.app")


def named_by_user() -> str:
    """Return the compiler's command in GPU_GEOPROC_CXX, or "" if that is unset."""
    return os.environ.get("GPU_GEOPROC_CXX", "").strip()


def find() -> list[Command]:
    """Return the commands of this computer's C++ compilers, in the order in which to try them."""
    if named := named_by_user():
        try:
            return [tuple(word.strip('"') for word in shlex.split(named, posix=os.name != "nt"))]
        except ValueError:  # A quote is not closed. It then fails as a program that is not there.
            return [(named,)]
    names: tuple[str, ...] = ("c++", "g++", "clang++")
    # Without the developer tools, a Mac's compilers are stubs that open a dialog.
    if sys.platform == "darwin" and not any(Path(tools).is_dir() for tools in _APPLE_TOOLS):
        names = ()
    # Windows would also search the current folder, which may be a download of someone's data.
    found = [path for path in map(shutil.which, names) if path and Path(path).is_absolute()]
    distinct = {Path(path).resolve(): (path,) for path in found}
    return [*distinct.values(), *filter(None, [zig()])]


def zig() -> Command | None:
    """Return the command of the compiler in the `ziglang` package, if that is installed.

    It asks for the baseline CPU, since Zig would otherwise use every instruction of this one.
    """
    spec = importlib.util.find_spec("ziglang")
    if not spec or not spec.origin:
        return None
    program = Path(spec.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")
    return str(program), "cc", "-mcpu=baseline", "-g0", "-s"


def compile_library(
    command: Command, build: Build, scratch: Path, check: Callable[[], None] = lambda: None
) -> bytes:
    """Compile the kernels in a folder under `scratch`, and return the library's bytes.

    `check` is called often, and may raise to cancel. A failure raises OSError.
    """
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        output = f"kernels{build.suffix}"
        (folder / "kernels.cpp").write_text(bundle.source(), encoding="utf-8")
        # Zig would otherwise need a home that it can write to.
        variables = {"ZIG_GLOBAL_CACHE_DIR": name, "ZIG_LOCAL_CACHE_DIR": name, **os.environ}
        arguments = [*command, *build.flags, "kernels.cpp", "-o", output]
        processes.run(arguments, check, cwd=folder, env=variables)
        return (folder / output).read_bytes()
