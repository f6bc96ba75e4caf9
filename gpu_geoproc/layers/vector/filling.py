"""Drives any writer: hands it rows in slices, checks for a cancel, and reports its faults."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from ...runtime.errors import OutputError
from ...runtime.job import Job
from ..gdal_errors import gdal_warnings, writing
from .capacity import Capacity
from .file_write import Writer as FileWriter
from .postgis_write import PostgisWriter
from .row_sizes import batches
from .row_types import conformed
from .schema import Schema
from .sink_write import SinkWriter

Writer = FileWriter | PostgisWriter
Write = Callable[[Wkb | None, Sequence[Array]], None]

_MOST_WARNINGS = 10


@contextmanager
def filling(
    start: Callable[[], Writer], schema: Schema, total: int | None, capacity: Capacity, job: Job
) -> Iterator[Write]:
    """With a `total` of rows, writing them moves the progress bar. None means that the run's commit
    is under way, and it is too late to cancel.
    """
    rows, warned = 0, set[str]()

    @contextmanager
    def checked() -> Iterator[None]:
        # QGIS's writer and GDAL's drivers shorten values, and even fail, with only a message.
        with job.timing("writing"), writing(capacity.title), gdal_warnings() as warnings:
            yield
        for warning in warnings:
            if warning not in warned and len(warned) < _MOST_WARNINGS:
                warned.add(warning)
                job.monitor.warn(f"Writing {capacity.format}: {warning}")

    def write(geometries: Wkb | None, columns: Sequence[Array]) -> None:
        nonlocal rows
        count = len(columns[0] if geometries is None else geometries)
        shapes = geometries if schema.has_geometry else None
        if shapes:
            capacity.require_storable(shapes, schema)
        sizes = shapes.sizes if shapes else np.zeros(count)
        for part in batches(sizes, columns, writer.cells_between_checks / (len(columns) + 2)):
            if total is not None:
                job.progress((rows + part.start) / total if total else 0)
            with checked():
                fitted = shapes and conformed(shapes[part], schema)
                writer.write(fitted, [column[part] for column in columns])
        rows += count

    with ExitStack() as holding:
        with checked():
            writer = start()
            holding.callback(_abandon, writer)
        yield write
        with checked():
            writer.finish()
            holding.pop_all()
            writer.close()
    how = "feature by feature" if isinstance(writer, SinkWriter) else "in bulk"
    job.monitor.info(f"Wrote {rows:,} row(s) {how}.")


def _abandon(writer: Writer) -> None:
    """Let go of the file, so that its folder can be removed. Only the first error matters."""
    with suppress(OutputError), writing(""), gdal_warnings():
        writer.close()
