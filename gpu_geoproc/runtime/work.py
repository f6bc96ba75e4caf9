"""The description of a job as independent pieces. It is all plain, picklable data."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar

Module = Literal["cpu", "launchers", "compiled"]


class Piece:
    """A part of a job that can be computed alone."""

    SHARED: ClassVar[tuple[str, ...]] = ()
    """Large fields that consecutive pieces have in common, and that a cluster is sent once."""

    @property
    def size(self) -> float:
        """Its share of the work, in any unit, for the progress bar."""
        return 1.0

    def split(self) -> Sequence[Any]:
        """Smaller pieces that give the same results, in order, to try when device memory runs
        out. Empty if there are none."""
        return ()


PieceT = TypeVar("PieceT", bound=Piece)
ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class Work(Generic[PieceT, ResultT]):
    """Names a solver: a class that stands under one name in several modules of a package: `cpu`
    for NumPy, and `launchers` for the kernels. It is built once from `shared`, then called with
    each piece, from several threads."""

    package: str
    solver: str
    shared: object = None
    has_kernel: bool = True
    host_bound: bool = False
    """The GPU solver spends its time in host libraries, so it too runs on all threads."""
    queue: int = 1
    """Pieces in flight for each thread. Small ones of uneven cost need more, or threads idle."""
    most_threads: int | None = None
    """For pieces so quick that more threads would only take the GIL from the one that writes."""
    when_compiled: Module = "cpu"
    """The module for a CPU that has compiled kernels: `launchers` where the GPU's method suits it,
    `compiled` where it has a method of its own, and `cpu` where NumPy is as fast."""
    stays_here: bool = False
    """Its data cannot be sent, so it runs on this computer even in a job that has a cluster."""

    def build(self, module: Module) -> Callable[[PieceT], ResultT]:
        solver = getattr(importlib.import_module(f"{self.package}.{module}"), self.solver)
        return solver(self.shared)
