"""Finds out whether a GPU works, by compiling and running a kernel on it."""

from __future__ import annotations

import importlib.util
import re
import traceback
from dataclasses import dataclass

from ..errors import CancelledError
from ..packages.install import Python

# The seconds before a first kernel runs. A cold start imports CuPy and creates a context.
_COLD_START = 1.0
_WARM_START = 0.004
_RESTART = "Restart QGIS, or your Python program, to use the GPU again"
_ROCM = (
    "This CuPy is built for AMD's ROCm. The kernels need an NVIDIA card, since they rely on its "
    "warps of 32 threads and on PTX"
)
# A path may have any word in it, such as the "numpy" in the name of the plugin's package folder.
_FOLDERS = re.compile(r"""(?:[a-z]:\\|(?<![^\s'"(=])/)[^:'"]*[/\\]""")
_FATAL_SIGNS = (
    "illegal",
    "misaligned",
    "launchfail",
    "launch_fail",
    "timeout",
    "uncorrectable",
    "errorassert",
)


@dataclass(frozen=True)
class GpuStatus:
    usable: bool
    description: str
    """The card's name, or why there is none and what to do about it."""


# Only success is remembered: a user may install CuPy or free the card while QGIS runs.
_working: dict[int, str] = {}


def start_up_seconds() -> float:
    return _WARM_START if _working else _COLD_START


def probe_gpu(devices: tuple[int, ...] = (0,)) -> GpuStatus:
    """Return whether all these devices work. A device that has not yet passed the test takes it."""
    for device in set(devices) & _working.keys():
        from . import cuda

        try:
            cuda.free_bytes(device)
        except Exception as error:  # CUDA repeats a fatal error at every later call.
            return GpuStatus(False, f"CUDA has stopped working ({_cause(error)}). {_RESTART}")
    for device in set(devices) - _working.keys():
        try:
            if importlib.util.find_spec("cupy") is None:
                return GpuStatus(
                    False, f"CuPy is not installed. With an NVIDIA card, {_cupy_advice()}"
                )
            from . import cuda

            if cuda.is_for_amd():
                return GpuStatus(False, _ROCM)
            _working[device] = cuda.self_test(device)
        except CancelledError:
            raise
        except Exception as error:  # A broken CUDA install fails in any number of ways.
            return GpuStatus(False, explain_failure(error))
    return GpuStatus(True, ", ".join(_working[device] for device in devices))


def _cupy_advice() -> str:
    return Python.running().cupy_advice()


def _cause(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]


def explain_solver_failure(error: BaseException) -> str:
    """Explain an error from a GPU solver.

    A test kernel has run by now, so an error that is not CUDA's is a bug in our own code.
    """
    is_of_cuda = isinstance(error, (RuntimeError, MemoryError, OSError, ImportError))
    if is_of_cuda or type(error).__module__.startswith("cupy"):
        return explain_failure(error)
    return (
        "This is a bug in GPU Geoprocessing, and not a fault of your set-up. Please report it with "
        f"this traceback:\n{''.join(traceback.format_exception(error))}"
        "Only the GPU's code is affected"
    )


def explain_failure(error: BaseException) -> str:
    """Return a CUDA error's cause, with the fix that the words in its message suggest."""
    cause = _cause(error)
    fixes = {
        **dict.fromkeys(_FATAL_SIGNS, _RESTART),
        "insufficientdriver": "Install or update the NVIDIA driver",
        "libcuda.so": "Install or update the NVIDIA driver",
        "nodevice": "Check that the machine has an NVIDIA card and CUDA_VISIBLE_DEVICES shows it",
        "gpu-architecture": "This CUDA version does not support the card: use cupy-cuda12x",
        "no_binary_for_gpu": "This CUDA version does not support the card: use cupy-cuda12x",
        "invaliddevice": "Check that GPU_GEOPROC_DEVICES lists only cards that exist, from 0",
        "numpy": f"Install the CuPy that suits this NumPy: {_cupy_advice()}",
        "nvrtc": f"Install the CUDA compiler: {_cupy_advice()}",
        "memory": "Close other programs that use the card, or lower GPU_GEOPROC_MEMORY_MB",
    }
    words = _FOLDERS.sub("", f"{type(error).__name__}: {error}".lower())
    fix = next(
        (fix for sign, fix in fixes.items() if sign in words),
        "Reinstall the CuPy package that matches the driver's CUDA version",
    )
    return f"CUDA failed ({cause}). {fix}"
