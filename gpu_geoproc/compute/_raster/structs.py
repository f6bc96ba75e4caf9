"""The kernel structs that describe a grid: `Window` in ground.cuh, and lattice.cuh's `Lattice`."""

from __future__ import annotations

from ...runtime.kernels import device
from .._arrays import Array
from ..grid import Window


def window_struct(window: Window) -> device.Struct:
    return device.Struct(top=window.top, left=window.left, bottom=window.bottom, right=window.right)


def lattice(x: Array, y: Array) -> device.Struct:
    """Upload the x and y coordinates of targets, each indexed by tile, row and column."""
    return device.Struct(x=_axis(x), y=_axis(y))


def _axis(values: Array) -> device.Struct:
    """Upload one coordinate, with a stride of 0 along each axis on which it does not vary."""
    tiles, rows, columns = (1, 1, *values.shape)[-3:]
    return device.Struct(
        values=device.upload(values),
        tile_stride=rows * columns if tiles > 1 else 0,
        row_stride=columns if rows > 1 else 0,
        column_stride=1 if columns > 1 else 0,
    )
