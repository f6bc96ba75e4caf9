"""Every candidate's viewshed as bits: in memory, or in a temporary file if they do not fit."""

from __future__ import annotations

import threading
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....runtime.scratch import explaining_disk_errors, require_scratch, scratch_file
from ..._arrays import Array, offsets_of, weighted_slices
from ...grid import Window
from ..core.bitmaps import WORD, Bitmaps, word_slices

_WHAT = "The candidates' viewsheds"
_ADVICE = "Give fewer candidates or a shorter maximum distance."
_MARGIN = 1.4  # This factor allows for the error of an estimated size.
SHARE_OF_BUDGET = 0.4


def require_room(likely_words: float, memory: float) -> None:
    """Refuse viewsheds that clearly fit neither this memory nor the temporary folder."""
    size = int(likely_words * WORD.itemsize)
    if size > _MARGIN * memory:
        require_scratch(size, _WHAT, _ADVICE, _MARGIN)


class ViewshedStore:
    """The bitmaps of many viewsheds, kept in a temporary file if they pass `memory` bytes."""

    def __init__(self, layout: Bitmaps, memory: float) -> None:
        self.layout = layout
        self._batch_words = memory / 8 / WORD.itemsize
        size = layout.size * WORD.itemsize
        self.words = np.zeros(layout.size, WORD) if size <= memory else None
        """The words of all the bitmaps, or None if they are in the file."""
        if self.words is None:
            self._file = scratch_file(size, _WHAT, _ADVICE)
            self._lock = threading.Lock()

    def close(self) -> None:
        if self.words is None:
            self._file.close()

    def add(self, numbers: Array, parts: Bitmaps, words: Array) -> None:
        """Set the bits of a part of each of these viewsheds."""
        is_copied = np.zeros(len(numbers), bool)
        if self.words is not None:
            is_copied = (parts.boxes == self.layout.boxes[numbers]).all(axis=1)
            sizes = np.diff(parts.offsets)
            for size in np.unique(sizes[is_copied]).tolist():
                alike = np.flatnonzero(is_copied & (sizes == size))
                tables = sliding_window_view(words, size)[parts.offsets[alike]]
                places = sliding_window_view(self.words, size, writeable=True)
                places[self.layout.offsets[numbers[alike]]] = tables
        for k in np.flatnonzero(~is_copied).tolist():
            if (part := parts.window(k)).cells:
                self._add_part(int(numbers[k]), part, parts.table(words, k))

    def _add_part(self, number: int, part: Window, table: Array) -> None:
        rows, columns = word_slices(part, self.layout.window(number))
        if self.words is not None:
            self.layout.table(self.words, number)[rows, columns] |= table
            return
        stride = int(self.layout.strides[number])
        start = int(self.layout.offsets[number]) + rows.start * stride
        self._read(start, stored := np.empty((len(table), stride), WORD))
        stored[:, columns] |= table
        with explaining_disk_errors(_WHAT):
            self._file.seek(start * WORD.itemsize)
            self._file.write(stored.data)
            self._file.flush()

    def batches(self, numbers: Array) -> Iterator[tuple[slice, Array | None, Array]]:
        """Yield the viewsheds with these numbers, in batches that fit the memory.

        Each batch is a slice of `numbers`, the words that were read from the file or None for
        `self.words`, and the word at which each viewshed starts.
        """
        starts = self.layout.offsets[numbers]
        if self.words is not None:
            yield slice(len(numbers)), None, starts
            return
        sizes = self.layout.offsets[numbers + 1] - starts
        for run in weighted_slices(sizes, self._batch_words):
            offsets = offsets_of(sizes[run])
            words = np.empty(offsets[-1], WORD)
            for start, own in zip(
                starts[run].tolist(), np.split(words, offsets[1:-1]), strict=True
            ):
                self._read(start, own)
            yield run, words, offsets[:-1]

    def _read(self, start: int, words: Array) -> None:
        with self._lock, explaining_disk_errors(_WHAT):
            self._file.seek(start * WORD.itemsize)
            self._file.readinto(words.view(np.uint8).reshape(-1).data)
