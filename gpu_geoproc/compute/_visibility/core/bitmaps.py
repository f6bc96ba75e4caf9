"""Bitmaps with a bit for each cell of a window.

The twin of `Bitmaps` in sight.cuh.

A word holds 32 columns from a multiple of 32, so the words of two windows line up.
"""

from __future__ import annotations

import numpy as np

from ..._arrays import Array, offsets_of
from ...grid import Window

WORD = np.dtype("<u4")


class Bitmaps:
    """The layout of several windows' bitmaps in one array of words.

    `boxes` has a row of top, left, bottom and right for each window.
    """

    def __init__(self, boxes: Array) -> None:
        self.boxes = boxes
        tops, lefts, bottoms, rights = boxes.T
        self.strides = (rights + 31) // 32 - lefts // 32
        self.offsets = offsets_of((bottoms - tops) * self.strides)
        self.size = int(self.offsets[-1])
        """The total number of words."""
        self.origins = self.offsets[:-1] - tops * self.strides - lefts // 32
        """A cell's word is at origin + row * stride + column // 32."""

    @classmethod
    def repeated(cls, window: Window, count: int) -> Bitmaps:
        """Lay out `count` bitmaps of the same window."""
        box = np.array([window.top, window.left, window.bottom, window.right], np.int64)
        return cls(np.tile(box, (count, 1)))

    @classmethod
    def of_ranges(cls, viewpoints: Array, window: Window) -> Bitmaps:
        """Lay out a bitmap for each viewpoint, over the part of the window that is in its range."""
        tops, bottoms = (viewpoints[n].clip(window.top, window.bottom) for n in ("top", "bottom"))
        lefts, rights = (viewpoints[n].clip(window.left, window.right) for n in ("left", "right"))
        return cls(np.column_stack([tops, lefts, bottoms, rights]))

    def window(self, number: int) -> Window:
        return Window(*self.boxes[number].tolist())

    def table(self, words: Array, number: int) -> Array:
        """Return one window's words, as a view with a row for each of its rows."""
        start, stop = self.offsets[number : number + 2].tolist()
        return words[start:stop].reshape(-1, max(int(self.strides[number]), 1))


def words_per_row(window: Window) -> int:
    return (window.right + 31) // 32 - window.left // 32


def pack_bits(cells: Array, window: Window) -> Array:
    """Pack a mask of the window's cells into a table of words."""
    padded = np.pad(cells, [(0, 0), (window.left % 32, -window.right % 32)])
    return np.packbits(padded, axis=1, bitorder="little").view(WORD)


def unpack_bits(table: Array, window: Window) -> Array:
    """Unpack a table of words into a mask of the window's cells."""
    cells = np.unpackbits(np.ascontiguousarray(table).view(np.uint8), axis=1, bitorder="little")
    return cells[:, window.left % 32 :][:, : window.shape[1]].view(bool)


def bits_at(tables: Array, window: Window, rows: Array, columns: Array) -> Array:
    """Return whether each of these cells is set, in one table of the window's words or several."""
    words = tables[..., rows - window.top, columns // 32 - window.left // 32]
    return (words >> (columns % 32).astype(np.uint32) & 1).astype(bool)


def word_slices(part: Window, whole: Window) -> tuple[slice, slice]:
    """Return the slices that pick a part's words from the table of a window that holds it."""
    first = whole.left // 32
    columns = slice(part.left // 32 - first, (part.right + 31) // 32 - first)
    return part.within(whole)[0], columns
