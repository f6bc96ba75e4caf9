"""Chooses between this computer's GPU and its CPU, and says why."""

from __future__ import annotations

from dataclasses import dataclass

from .costs import KernelCost
from .errors import BackendError
from .gpu import probe
from .settings import Backend


@dataclass(frozen=True)
class Choice:
    on_gpu: bool
    reason: str
    depends_on_work: bool = False
    """Whether another call might get another answer."""


def choose(
    backend: Backend,
    devices: tuple[int, ...],
    cpu_seconds: float,
    writing_seconds: float,
    cost: KernelCost | None,
) -> Choice:
    """`cpu_seconds` is the time on all the CPU's threads."""
    if backend in ("cpu", "numpy"):
        return Choice(False, f"{'The CPU' if backend == 'cpu' else 'NumPy'} was asked for")
    if backend == "auto" and cpu_seconds - writing_seconds < probe.start_up_seconds():
        return Choice(False, "This job is too short to look for a GPU and start it", True)
    status = probe.probe_gpu(devices)
    if not status.usable:
        if backend == "gpu":
            raise BackendError(
                f"The GPU was asked for, but there is no usable one. {status.description}. "
                "Or set the back end to Automatic or CPU."
            )
        return Choice(False, f"No usable GPU: {status.description}")
    if backend == "auto" and cost and (seconds := _card_seconds(devices, cost)) > cpu_seconds:
        slower = f"would take about {seconds:.2g} s for this job, and the CPU {cpu_seconds:.2g} s"
        return Choice(False, f"The {status.description} {slower}", True)
    return Choice(True, f"Running on {status.description}")


def _card_seconds(devices: tuple[int, ...], cost: KernelCost) -> float:
    from .gpu import cuda

    try:
        return 1 / sum(1 / max(cost.on_card(cuda.rates(card)), 1e-9) for card in set(devices))
    except Exception:  # The first piece meets the same fault, explains it and falls back.
        return 0.0
