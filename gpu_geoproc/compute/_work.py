"""What the pieces and the launchers of several families have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..runtime.kernels import device
from ..runtime.work import Piece
from ._arrays import Array, halves


class RowPiece(Piece):
    """A piece whose `size` is its number of rows. It is split by halving them."""

    def part(self, rows: slice) -> Any:
        """Return a piece of the same kind for some of the rows, which are counted from 0."""
        raise NotImplementedError

    def split(self) -> Sequence[Any]:
        return [self.part(rows) for rows in halves(int(self.size))]


def upload_optional(array: Array | None) -> device.Array:
    """Upload an array, or return None, which a kernel receives as a null pointer."""
    return None if array is None else device.upload(array)


def count_blocks(shape: Sequence[int], rows: int, columns: int) -> int:
    """Return how many blocks of so many rows and columns cover a table of this shape."""
    return -(-shape[0] // rows) * -(-shape[1] // columns)


def threads_for(shape: Sequence[int]) -> int:
    """Return the threads that cover a table, where each warp of 32 takes 4 rows of 8 cells."""
    return 32 * count_blocks(shape, 4, 8)
