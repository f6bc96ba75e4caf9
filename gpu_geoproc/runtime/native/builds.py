"""The variants of the library: one for each platform and set of CPU instructions."""

from __future__ import annotations

import importlib
import sys
import sysconfig
from dataclasses import dataclass

import numpy as np

from . import bundle

# No fast-math and no fused products, since results must agree with NumPy's.
_FLAGS = """-std=c++17 -O3 -shared -fPIC -fvisibility=hidden -ffp-contract=off -fno-math-errno
    -fno-trapping-math -fno-strict-aliasing -fno-exceptions -fno-rtti -Wno-unknown-pragmas"""

INSTRUCTIONS = {
    "avx512": ("AVX2", "FMA3", "AVX512F", "AVX512DQ", "AVX512BW", "AVX512VL"),
    "avx2": ("AVX2", "FMA3"),
    "baseline": (),
}
"""The CPU features that each instruction set needs, by NumPy's names, from the fastest down."""


@dataclass(frozen=True)
class Build:
    """One variant of the library, which decides the compiler's flags and the file's name."""

    platform: str
    """The platform's name, as `sysconfig.get_platform` gives it."""
    instructions: str
    compiler: str = ""
    """The compiler's command if the user has named one, since its options may change the code."""

    @classmethod
    def for_this_computer(cls, compiler: str = "") -> Build:
        # NumPy has asked the CPU, and checked that the system saves its registers.
        core = "core" if np.__version__.startswith("1.") else "_core"
        module = importlib.import_module(f"numpy.{core}._multiarray_umath")
        has = getattr(module, "__cpu_features__", {}).get
        best = next(name for name, features in INSTRUCTIONS.items() if all(map(has, features)))
        platform = sysconfig.get_platform()
        if sys.platform == "darwin":  # One Python serves both kinds of Mac.
            platform = "macos-arm64" if has("NEON") else "macos-x86_64"
        return cls(platform, best, compiler)

    @property
    def flags(self) -> list[str]:
        features = INSTRUCTIONS[self.instructions]
        # NumPy's FMA3 is the compiler's -mfma.
        return [*_FLAGS.split(), *(f"-m{name.lower().rstrip('3')}" for name in features)]

    @property
    def stem(self) -> str:
        """The start of the library's file name, with a digest of the source and the flags."""
        return f"{self.platform}-{self.instructions}-{bundle.digest(self.compiler, *self.flags)}"

    @property
    def suffix(self) -> str:
        return ".dll" if self.platform.startswith("win") else ".so"
