"""The array type, checks of numeric arguments, and helpers for ragged data and tables.

Ragged data is a flat array that is divided into consecutive runs: by counts, by offsets, or by a
label for each element.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..runtime.errors import InputError

Array = NDArray[Any]
Bounds = tuple[float, float, float, float]
_Record = TypeVar("_Record")

_BLOCK_BYTES = (1, 8, 32, 128, 1024, 1 << 62)
_RUNS_WORTH_BLOCKS = 10_000
_CACHED_BYTES = 1 << 20


def as_floats(values: ArrayLike, missing: float = np.nan) -> Array:
    """Convert to float64, with `missing` for masked entries.

    `np.asarray` would expose the values that lie under the mask.
    """
    try:
        if np.ma.isMaskedArray(values):
            return np.ma.filled(np.ma.asarray(values, np.float64), missing)
        if hasattr(values, "isna"):  # NumPy cannot convert the NA of pandas.
            table: Any = values
            return table.astype("Float64").to_numpy(np.float64, na_value=np.nan)
        array = np.asarray(values)
        if array.dtype == object:
            array = np.where(np.vectorize(is_missing, [bool])(array), np.nan, array)
        return np.asarray(array, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Numbers are needed, and an argument holds something else ({error}). Give the values "
            "themselves, with NaN for the missing."
        ) from error


def is_missing(value: object) -> bool:
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def masked_rows(count: int, *arrays: ArrayLike | None) -> Array:
    """Return a mask of the `count` rows that have a masked entry in any of the arrays."""
    is_masked = np.zeros(count, bool)
    for array in filter(np.ma.is_masked, arrays):
        mask = np.ma.getmaskarray(np.ma.asarray(array))
        if mask.shape[:1] in ((), (count,)):  # The caller refuses any other shape.
            is_masked |= mask.any(axis=tuple(range(1, mask.ndim)))
    return is_masked


def spread(rows: Array, present: Array, missing: float = np.nan) -> Array:
    """Expand the rows to the positions where `present` is true, with `missing` elsewhere."""
    if present.all():
        return rows
    whole = np.full((len(present), *rows.shape[1:]), missing, rows.dtype)
    whole[present] = rows
    return whole


def allocate_result(shape: tuple[int, ...], dtype: type = np.float64) -> Array:
    """Allocate a result that is returned in one piece, or refuse it if it does not fit."""
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise InputError(
            f"A result of the shape {shape} does not fit in memory. Give larger cells, in the "
            "map's units, or use the function that yields it in pieces."
        ) from error


def as_points(points: ArrayLike, what: str) -> Array:
    """Convert to a contiguous (n, 2) array of finite coordinates."""
    array = np.ascontiguousarray(as_floats(points))
    if array.size == 0:
        return array.reshape(0, 2)
    if array.ndim != 2 or array.shape[1] != 2:
        raise InputError(f"The {what} must have the shape (n, 2), not {array.shape}.")
    return require_finite(array, what)


def as_values(values: ArrayLike, count: int, what: str) -> Array:
    """Convert to one finite number for each of `count` rows. A single number serves them all."""
    array = as_floats(values)
    if array.shape not in ((), (count,)):
        raise InputError(f"The {what} must be one number or {count}, not the shape {array.shape}.")
    return np.ascontiguousarray(np.broadcast_to(require_finite(array, what), (count,)))


def as_columns(what: str, *values: ArrayLike) -> list[Array]:
    """Broadcast numbers and lists to float64 columns of one length, with NaN where masked."""
    columns = [np.atleast_1d(as_floats(column)) for column in values]
    lengths = {len(column) for column in columns} - {1}
    if len(lengths) > 1 or any(column.ndim > 1 for column in columns):
        shapes = ", ".join(dict.fromkeys(str(column.shape) for column in columns))
        raise InputError(
            f"The {what} have the shapes {shapes}. Give one value or one for each, in a list."
        )
    return list(np.broadcast_arrays(*columns))


def require_finite(array: Array, what: str) -> Array:
    """Return the array, or refuse NaN, infinity and numbers too large to square and sum."""
    if not max(array.max(initial=0), -array.min(initial=0)) < 1e100:
        raise InputError(
            f"The {what} must be finite, and under 1e100 in size. Fill in any that are missing, "
            "or remove their rows."
        )
    return array


def paired(x: Array, y: Array) -> Array:
    """Broadcast x and y, and return them as (n, 2) points."""
    return np.stack(np.broadcast_arrays(x, y), axis=-1).reshape(-1, 2)


def dots(a: Array, b: Array) -> Array:
    """Return the dot product of each pair of rows."""
    total = a[:, 0] * b[:, 0]
    for axis in range(1, a.shape[1]):
        total += a[:, axis] * b[:, axis]
    return total


def squares(a: Array) -> Array:
    """Return the squared length of each row."""
    return dots(a, a)


def norms(a: Array) -> Array:
    return np.sqrt(squares(a))


def crosses(a: Array, b: Array) -> Array:
    """Return the cross product of each pair of rows of x and y."""
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


def as_sort_keys(points: Array) -> Array:
    """View (..., 2) points as complex numbers, which sort by x and then by y."""
    return np.ascontiguousarray(points).view(np.complex128)[..., 0]


def from_sort_keys(keys: Array) -> Array:
    """Turn the complex numbers of `as_sort_keys` back into (n, 2) points."""
    return np.ascontiguousarray(keys).view(np.float64).reshape(-1, 2)


def thinned(rows: Array, most: int) -> Array:
    """Return an evenly spaced sample of at most `most` rows."""
    return rows[:: 1 + len(rows) // most]


def sample_indices(count: int, size: int) -> Array:
    """Return at most `size` random indices below `count`. They are the same in every run."""
    return np.random.default_rng(0).choice(count, min(count, size), replace=False)


def offsets_of(counts: ArrayLike) -> Array:
    """Return the offset at which each run starts, followed by the end of the last."""
    offsets = np.zeros(np.size(counts) + 1, np.int64)
    np.cumsum(np.asarray(counts), dtype=np.int64, out=offsets[1:])
    return offsets


def owners_of(counts: Array) -> Array:
    """Return, for each element of consecutive runs, the index of its run."""
    # Callers multiply these into keys, and NumPy 1 counts in 32 bits on Windows.
    return np.repeat(np.arange(len(counts), dtype=np.int64), counts)


def ranges(starts: Array, counts: Array) -> Array:
    """Concatenate arange(start, start + count) for every run."""
    offsets = offsets_of(counts)
    return np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])


def ranks_in_runs(counts: Array) -> Array:
    """Return, for each element of consecutive runs, its position in its run."""
    return ranges(np.zeros_like(counts), counts)


def ranks_in_sorted(labels: Array) -> Array:
    """Return each element's position among those with its label. The labels must ascend."""
    return np.arange(len(labels)) - np.searchsorted(labels, labels)


def is_run_start(labels: Array) -> Array:
    """Return a mask of the elements that begin a run of equal labels, which are 0 or more."""
    return np.diff(labels, prepend=-1) != 0


def run_starts(labels: Array) -> Array:
    """Return the index at which each run of equal labels begins. Labels are 0 or more."""
    return np.flatnonzero(is_run_start(labels))


def groups_of(labels: Array) -> list[Array]:
    """Return the indexes that have each label, in ascending order of the labels."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(labels) else []


def join_columns(parts: Iterable[Iterable[Array]]) -> list[Array]:
    """Concatenate parts that each have the same columns, and return the whole columns."""
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def join_records(parts: Sequence[_Record]) -> _Record:
    """Concatenate one or more dataclasses whose fields are all arrays, field by field."""
    return type(parts[0])(*join_columns(vars(part).values() for part in parts))


class Columns:
    """A base for dataclasses whose fields are arrays of one length. Indexing selects rows."""

    def __getitem__(self: _Record, rows: Array | slice) -> _Record:
        return type(self)(*(column[rows] for column in vars(self).values()))


def end_to_end(data: Array, starts: Array, offsets: Array) -> Array:
    """Copy the runs of bytes that begin at `starts` to a new array, where they lie at `offsets`.

    When there are many runs, they are copied in blocks of a fixed size, with no loop over them in
    Python. A run's last block is moved back to end with the run, so where two blocks overlap they
    hold the same bytes.
    """
    data = np.ascontiguousarray(data)
    sizes = np.diff(offsets)
    if len(sizes) < _RUNS_WORTH_BLOCKS:
        bounds = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        # NumPy would give up the GIL for each run, and then wait for it behind other threads.
        view = data.data
        return np.frombuffer(bytearray().join([view[a:b] for a, b in bounds]), np.uint8)
    result = np.empty(offsets[-1], np.uint8)
    for block, most in pairwise(_BLOCK_BYTES):
        runs = np.flatnonzero((block <= sizes) & (sizes < most))
        if not len(runs):
            continue
        # Element i of these overlapping views is the block that starts at byte i.
        source, target = (
            np.ndarray(len(whole) - block + 1, f"V{block}", whole, 0, (1,))
            for whole in (data, result)
        )
        for part in weighted_slices(sizes[runs], _CACHED_BYTES):
            counts = -(-sizes[runs[part]] // block)
            run = runs[part].repeat(counts)
            along = np.minimum(block * ranks_in_runs(counts), sizes[run] - block)
            target[offsets[run] + along] = source[starts[run] + along]
    return result


def slices(count: int, step: float) -> Iterator[slice]:
    """Divide `count` rows into consecutive slices of `step` rows. A step under 1 counts as 1."""
    step = max(1, int(step))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def halves(count: int) -> list[slice]:
    """Return two slices that divide `count` rows, or none if there are fewer than two."""
    return list(slices(count, (count + 1) // 2)) if count > 1 else []


def weighted_slices(weights: Array, limit: float) -> Iterator[slice]:
    """Yield consecutive slices whose weights sum to at most `limit`, or that hold one element."""
    totals = np.cumsum(weights, dtype=np.float64)  # NumPy 1 sums in 32 bits on Windows.
    start = 0
    while start < len(totals):
        before = totals[start - 1] if start else 0
        stop = max(start + 1, int(np.searchsorted(totals, before + limit, "right")))
        yield slice(start, stop)
        start = stop


def bounds_of(points: Array) -> Bounds:
    """Return xmin, ymin, xmax and ymax of (n, 2) points."""
    if points.nbytes > 4 * _CACHED_BYTES:  # Each part is then read from memory once.
        parts = slices(len(points), _CACHED_BYTES / points[0].nbytes)
        points = np.reshape([bounds_of(points[part]) for part in parts], (-1, 2))
    # Reducing each column is several times faster than reducing along an axis.
    x, y = points[:, 0], points[:, 1]
    return float(x.min()), float(y.min()), float(x.max()), float(y.max())


def morton_scale(bounds: Bounds) -> tuple[float, float, float]:
    """Return the x and y origin and the factor that bring the bounds into 31 bits an axis."""
    xmin, ymin, xmax, ymax = bounds
    return xmin, ymin, (2**31 - 1) / (max(xmax - xmin, ymax - ymin) or 1.0)


def morton_order(points: Array) -> Array:
    """Return the order of the points along a Morton (Z) curve, which keeps near ones together."""
    if len(points) == 0:
        return np.arange(0)
    xmin, ymin, scale = morton_scale(bounds_of(points))
    codes = np.zeros(len(points), np.uint64)
    table = _spread_bits()
    for axis, origin in enumerate((xmin, ymin)):
        whole = ((points[:, axis] - origin) * scale).astype(np.intp)
        codes |= (table[whole & 0xFFFF] | table[whole >> 16] << np.uint64(32)) << np.uint64(axis)
    # Ties are broken by the row, as a stable sort would at three times the cost.
    row_bits = np.uint64((len(points) - 1).bit_length())
    keys = (codes << np.uint64(2)) >> row_bits << row_bits | np.arange(len(points), dtype=np.uint64)
    return (np.sort(keys) & (np.uint64(1) << row_bits) - np.uint64(1)).astype(np.intp)


@cache
def _spread_bits() -> Array:
    """Return a table of every 16-bit number with zeros interleaved between its bits."""
    bits = np.arange(2**16, dtype=np.uint64)
    for shift in (8, 4, 2, 1):
        alternate_runs = (2**64 - 1) // (2**shift + 1)
        bits = (bits | bits << np.uint64(shift)) & np.uint64(alternate_runs)
    return bits
