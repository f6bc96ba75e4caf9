"""Reads the back end, threads, memory and devices from the environment or stored settings."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from .errors import InputError

Backend = Literal["auto", "gpu", "cpu", "numpy"]
BACKENDS: tuple[Backend, ...] = ("auto", "gpu", "cpu", "numpy")
DEFAULT_MEMORY_MB = 2048

_BACKEND_NAMES: dict[str, Backend] = {
    **dict.fromkeys(("", "0", "auto", "automatic"), "auto"),
    **dict.fromkeys(("1", "gpu", "cuda"), "gpu"),
    **dict.fromkeys(("2", "cpu"), "cpu"),
    **dict.fromkeys(("3", "numpy"), "numpy"),
}


@dataclass(frozen=True)
class Settings:
    """The defaults of a `Job`. Each field has the meaning of `Job`'s parameter of that name."""

    backend: Backend
    threads: int
    memory_mb: int
    devices: tuple[int, ...] = (0,)
    scheduler: str = ""

    @classmethod
    def load(cls, stored: Mapping[str, object] | None = None) -> Settings:
        """Read each `GPU_GEOPROC_*` variable, or where it is unset, that key of `stored`."""

        def text(name: str) -> str:
            return str(os.environ.get(name) or (stored or {}).get(name) or "").strip()

        def count(name: str, default: int) -> int:
            if not (text(name) or "0").isdecimal():
                raise InputError(
                    f"{name} is '{text(name)}'. Set it to a whole number, or to 0 for the default."
                )
            return int(text(name) or 0) or default

        backend = text("GPU_GEOPROC_BACKEND").lower()
        if backend not in _BACKEND_NAMES:
            raise InputError(
                f"GPU_GEOPROC_BACKEND is '{backend}'. Set it to auto, gpu, cpu or numpy."
            )
        devices = text("GPU_GEOPROC_DEVICES").replace(",", " ").split()
        if not all(map(str.isdecimal, devices)):
            raise InputError(
                f"GPU_GEOPROC_DEVICES is '{text('GPU_GEOPROC_DEVICES')}'. List the cards' numbers, "
                "such as 0,1."
            )
        return cls(
            _BACKEND_NAMES[backend],
            count("GPU_GEOPROC_THREADS", _usable_cores()),
            count("GPU_GEOPROC_MEMORY_MB", DEFAULT_MEMORY_MB),
            tuple(map(int, devices)) or (0,),
            text("GPU_GEOPROC_SCHEDULER"),
        )


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
