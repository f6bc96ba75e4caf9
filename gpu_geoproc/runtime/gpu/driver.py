"""Asks NVIDIA's driver about the cards directly, which works before CuPy is installed."""

from __future__ import annotations

import ctypes
import sys
from dataclasses import dataclass

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]
    megabytes: int


@dataclass(frozen=True)
class NvidiaDriver:
    """The installed NVIDIA driver, and the cards that it finds."""

    cuda: tuple[int, int]
    """The newest CUDA version that the driver can run."""
    cards: list[Card]


def read_driver() -> NvidiaDriver | None:
    """Query the CUDA driver API, or return None if no NVIDIA driver is installed."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None

    def number(function: str, *arguments: int) -> int:
        value = ctypes.c_int()
        getattr(library, function)(ctypes.byref(value), *arguments)
        return value.value

    cards = []
    has_started = library.cuInit(0) == 0
    for ordinal in range(number("cuDeviceGetCount") if has_started else 0):
        device = number("cuDeviceGet", ordinal)
        name = ctypes.create_string_buffer(256)
        size = ctypes.c_size_t()
        library.cuDeviceGetName(name, len(name), device)
        library.cuDeviceTotalMem_v2(ctypes.byref(size), device)
        major, minor = (
            number("cuDeviceGetAttribute", attribute, device)
            for attribute in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR)
        )
        cards.append(Card(name.value.decode(), (major, minor), size.value >> 20))
    major, rest = divmod(number("cuDriverGetVersion"), 1000)
    return NvidiaDriver((major, rest // 10), cards)
