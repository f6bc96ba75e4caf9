"""Reads an input's rows as they are stored: in bulk where that is safe, and else through QGIS."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, suppress

import numpy as np
from qgis.core import Qgis, QgsExpressionContext, QgsProcessingFeatureSource, QgsWkbTypes

from ...compute._arrays import Array
from ...runtime.job import Job
from ..gdal_errors import gdal_warnings, reading
from ..origin import PlainFile, VectorOrigin
from .batch import Batch
from .bulk.arrow import UnusualDataError
from .bulk.doubts import has_index
from .bulk.narrowing import narrowed
from .bulk.reader import read_columns
from .feature_read import FeatureReader, Wanted

_POINTS_IN_BATCH = 65_536
_SHAPES_IN_BATCH = (1024, 16_384)  # The fewest and the most.
_SHAPE_BYTES_IN_BATCH = 3 << 20


class RawReader:
    """Reads one input, whose name in messages is `title`."""

    def __init__(
        self,
        source: QgsProcessingFeatureSource,
        origin: VectorOrigin,
        context: Callable[[], QgsExpressionContext],
        title: str,
        job: Job,
    ) -> None:
        self._source = source
        self._origin = origin
        self._title = title[0].lower() + title[1:]
        self._job = job
        self._features = FeatureReader(source, context, origin)
        self.way_read = ""
        """How the last reading went, in words for the log."""

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        """Yield the rows, checking for a cancel and turning GDAL's messages into errors."""
        raw = self._batches(wanted)
        check = "any filter on it is right, and that the file is whole"
        while True:
            self._job.check_cancelled()
            # A damaged file gives empty features, or too few, with only a message from GDAL.
            with self._job.timing("reading"), reading(self._title, check), gdal_warnings():
                batch = next(raw, None)
            if batch is None:
                return
            yield batch

    def _batches(self, wanted: Wanted) -> Iterator[Batch]:
        """Read in bulk for as long as that is safe, and then feature by feature."""
        most = max(64, self._job.memory // (2000 * (len(wanted.used) + len(wanted.carried) + 2)))
        done = 0
        if self._origin.file:
            with suppress(UnusualDataError):
                for batch in self._in_bulk(self._origin.file, wanted, most):
                    done += len(batch)
                    yield batch
                self.way_read = "from its file in bulk"
                return
        self.way_read = "feature by feature"
        yield from self._features.batches(wanted, most, done)

    def _in_bulk(self, file: PlainFile, wanted: Wanted, most_rows: int) -> Iterator[Batch]:
        wkb_type = self._source.wkbType()
        if not (self._origin.is_narrowed or wanted.expressions):
            rows = self._rows_in_batch(file, self._source.featureCount())
            yield from read_columns(file, wanted, wkb_type, min(rows, most_rows))
            return
        ids, settings = self._chosen_by_qgis(file, wanted)
        rows = min(self._rows_in_batch(file, len(ids)), most_rows)
        with closing(read_columns(file, wanted, wkb_type, rows, len(ids))) as whole:
            yield from narrowed(whole, ids, settings)

    def _chosen_by_qgis(self, file: PlainFile, wanted: Wanted) -> tuple[Array, dict[str, Array]]:
        """Return the ids of the source's features in its order, and the expressions' values."""
        if self._origin.selection is not None and not wanted.expressions:
            return np.sort(np.array(self._origin.selection, np.int64)), {}
        parts = []
        # Asking for the geometry makes SQLite go through the rows as it does for whole features.
        asked = Wanted(expressions=wanted.expressions, geometry=has_index(file))
        for part in self._features.batches(asked, _POINTS_IN_BATCH):
            self._job.check_cancelled()
            parts.append(part)
        if not parts:
            raise UnusualDataError
        chosen = Batch.join(parts)
        return chosen.ids, chosen.settings

    def _rows_in_batch(self, file: PlainFile, count: int) -> int:
        """Return how many rows to read at once: more if they seem to be small."""
        if QgsWkbTypes.geometryType(self._source.wkbType()) == Qgis.GeometryType.Point:
            return _POINTS_IN_BATCH
        fewest, most = _SHAPES_IN_BATCH
        return int(np.clip(_SHAPE_BYTES_IN_BATCH * count / (file.size or np.inf), fewest, most))
