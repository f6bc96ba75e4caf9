"""Reads the features that k-means clusters, and writes them and the centres."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute import kmeans, wkb
from ...compute._arrays import Array
from ...compute.geodesy import GREAT_CIRCLE
from ...layers.vector import geometry
from ...layers.vector.columns import INTEGER, REAL, nullable, unique_fields
from ...layers.vector.destination import Destination, Schema
from ...layers.vector.extended import write_extended
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job


@dataclass(frozen=True)
class Columns:
    """The names of the fields that are read and added."""

    features: list[str]
    """To cluster on; empty for the location."""
    weight: str
    cluster_id: str
    cluster_size: str


class Table:
    def __init__(self, source: VectorInput, columns: Columns, job: Job) -> None:
        self._source = source
        self._space = source.space
        self._names = [source.field(name).name() for name in columns.features]
        if not self._names:
            source.refuse_mislabelled_degrees()
        self._batch = source.read(source.fields.names())

        def numbers(name: str) -> Array:
            return source.numbers(
                self._batch.columns[source.fields.indexOf(source.field(name).name())], name
            )

        self._is_in_degrees = self._space.is_stretched_over(source.extents())
        width = self._space.world_width if self._is_in_degrees else 0
        self._places = geometry.centroids(self._batch.geometries, width)
        if self._is_in_degrees:
            self._places = self._space.frame.to_lonlat(self._space.checked(self._places))
        self.points = (
            np.column_stack(list(map(numbers, self._names))) if self._names else self._places
        )
        """A row for each feature, with NaN for what it lacks."""
        self.weights = numbers(columns.weight) if columns.weight else np.ones(len(self._batch))
        self._used = np.isfinite(self.points).all(axis=1) & np.isfinite(self.weights)
        if not self._used.any():
            raise InputError(
                f"{source.title} has no feature with a location or numbers to cluster on. Check "
                "the fields."
            )
        self._added = QgsField(columns.cluster_id, INTEGER), QgsField(columns.cluster_size, INTEGER)
        self.on_sphere = self._is_in_degrees and not self._names
        basis = ", ".join(self._names) or "location"
        job.monitor.info(f"Clustering on {basis}{' on the sphere' * self.on_sphere}.")

    def write_features(self, destination: Destination, clustering: kmeans.Clustering) -> str:
        """Returns the name that the cluster's field was given."""
        labels = clustering.labels
        sizes = np.bincount(labels[self._used])[labels]
        added = [nullable(values, ~self._used) for values in (labels, sizes)]
        pairs = list(zip(self._added, added, strict=True))
        return write_extended(destination, self._source, self._batch, pairs)[0]

    def write_centres(self, destination: Destination, clustering: kmeans.Clustering) -> str:
        """Returns the name that the cluster's field was given."""
        labels, count = clustering.labels[self._used], len(clustering.centres)

        def means(values: Array) -> Array:
            weights = self.weights[self._used] * ~np.isnan(values)
            with np.errstate(invalid="ignore"):
                return np.bincount(labels, np.nan_to_num(values) * weights, count) / np.bincount(
                    labels, weights, count
                )

        places = self._places[self._used]
        if self._is_in_degrees:
            directions = np.column_stack([means(axis) for axis in GREAT_CIRCLE.embed(*places.T).T])
            centres = self._space.frame.from_lonlat(kmeans.lonlat_of(directions))
        else:
            centres = np.column_stack([means(axis) for axis in places.T])
        averages = [
            nullable(means(column)) for column in self.points[self._used].T[: len(self._names)]
        ]

        fields = unique_fields(*self._added, *(QgsField(field, REAL) for field in self._names))
        placed = ~np.isnan(centres[:, 0])
        with destination.open(Schema(fields, Qgis.WkbType.Point, self._space.crs)) as write:
            write(
                wkb.from_points(centres[placed]).spread(placed),
                [np.arange(count), np.bincount(labels), *averages],
            )
        return str(fields[0].name())
