"""Chooses between this computer's GPU and its CPU, and says why."""

from __future__ import annotations

from dataclasses import dataclass

from .costs import KernelCost
from .errors import BackendError
from .gpu import machine_code, probe
from .settings import Backend


@dataclass(frozen=True)
class BackendChoice:
    """Whether to compute on the GPU, with the reason for the log."""

    on_gpu: bool
    reason: str
    depends_on_work: bool = False
    """Whether the size of the work decided, so that another call might get another answer."""


_STILL_COMPILING = BackendChoice(
    False,
    "This job is too short to wait for the GPU's kernels. They are being compiled in the "
    "background, for later runs",
    depends_on_work=True,
)


def choose_gpu_or_cpu(
    backend: Backend,
    devices: tuple[int, ...],
    cpu_seconds: float,
    writing_seconds: float,
    cost: KernelCost | None,
) -> BackendChoice:
    """Choose the GPU if it was asked for, or if under "auto" it is usable and would save time.

    `cpu_seconds` is the estimated time on all the CPU's threads. `writing_seconds` is the time that
    writing takes meanwhile, which a GPU cannot save.
    """
    if backend in ("cpu", "numpy"):
        name = "The CPU" if backend == "cpu" else "NumPy"
        return BackendChoice(False, f"{name} was asked for")
    if backend == "auto" and cpu_seconds - writing_seconds < probe.start_up_seconds():
        return BackendChoice(
            False, "This job is too short to gain from a GPU", depends_on_work=True
        )
    folders = cost.folders if cost else ()
    is_short = cpu_seconds - writing_seconds < machine_code.COMPILING_SECONDS
    if backend == "auto" and is_short and machine_code.is_awaited(folders):
        return _STILL_COMPILING
    status = probe.probe_gpu(devices)
    if not status.usable:
        if backend == "gpu":
            raise BackendError(
                f"The GPU was asked for, but there is no usable one. {status.description}. "
                "Or set the back end to Automatic or CPU."
            )
        return BackendChoice(False, f"No usable GPU: {status.description}")
    if backend == "auto":
        seconds = _card_seconds(devices, cost) if cost else 0
        if seconds > cpu_seconds:
            slower = f"about {seconds:.2g} s for this job, and the CPU {cpu_seconds:.2g} s"
            reason = f"The {status.description} would take {slower}"
            return BackendChoice(False, reason, depends_on_work=True)
        saved = cpu_seconds - max(seconds, writing_seconds)
        if _is_compiling_for(devices, folders) and saved < machine_code.COMPILING_SECONDS:
            return _STILL_COMPILING
    return BackendChoice(True, f"Running on {status.description}")


def _is_compiling_for(devices: tuple[int, ...], folders: tuple[str, ...]) -> bool:
    """Have the cards' missing kernels compiled, and return whether a job would wait for its own."""
    from .gpu import cuda

    # The list starts the build for each kind of card, where a generator would stop at the first.
    under_way = [
        machine_code.compile_in_background(cuda.capability(card), folders) for card in devices
    ]
    return any(under_way)


def _card_seconds(devices: tuple[int, ...], cost: KernelCost) -> float:
    """Estimate the time with the work shared among the cards, or 0 if one cannot be timed."""
    from .gpu import cuda

    try:
        return 1 / sum(1 / max(cost.on_card(cuda.rates(card)), 1e-9) for card in set(devices))
    except Exception:  # The first piece meets the same fault, explains it and falls back.
        return 0.0
