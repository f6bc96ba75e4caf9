"""Describes a computation as solvers and independent pieces, all of which can be pickled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar


class Piece:
    """A part of a job that can be computed alone."""

    SHARED: ClassVar[tuple[str, ...]] = ()
    """The names of large fields that consecutive pieces share, and that are sent to a cluster
    once."""

    @property
    def size(self) -> float:
        """The amount of work in this piece, in any unit, for the progress bar."""
        return 1.0

    def split(self) -> Sequence[Any]:
        """Return smaller pieces that give the same results, in order, or none if there are none.

        They are tried when device memory runs out.
        """
        return ()


PieceT = TypeVar("PieceT", bound=Piece)
ResultT = TypeVar("ResultT")
Solver = Callable[[Any], Callable[[PieceT], ResultT]]
"""A class that is built once from a job's shared data, and then called with each piece."""


@dataclass(frozen=True)
class Work(Generic[PieceT, ResultT]):
    """A computation's solver for each back end, and the data that they are built from.

    One solver is built for each device, and is called from several threads.
    """

    shared: object
    numpy: Solver[PieceT, ResultT]
    """This solver needs nothing installed, and takes over where the others cannot run."""
    gpu: Solver[PieceT, ResultT] | None = None
    """If this is None, the work stays on the CPU."""
    compiled: Solver[PieceT, ResultT] | None = None
    """A CPU with compiled kernels takes this solver. It is the GPU's where that method suits a CPU,
    and None where NumPy is as fast."""
    host_bound: bool = False
    """The GPU solver spends its time in host libraries, so it too runs on all threads."""
    queue: int = 1
    """The pieces in flight for each thread. Small, uneven ones need more, or threads idle."""
    most_threads: int | None = None
    """Set this where pieces are so quick that more threads would only take the writer's GIL."""
    stays_here: bool = False
    """The data cannot be sent, so the work runs on this computer even if the job has a cluster."""
