"""The features that k-means clusters: read as numbers, and written with their clusters."""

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
class ClusterFields:
    """The names of the fields that are read and added."""

    features: list[str]
    """The fields to cluster on. If there are none, the location is used."""
    weight: str
    cluster_id: str
    cluster_size: str


class FeatureTable:
    """A layer as a row of numbers and a weight for each feature."""

    def __init__(self, source: VectorInput, columns: ClusterFields, job: Job) -> None:
        self._source = source
        self._space = source.space
        self._names = [source.field(name).name() for name in columns.features]
        if not self._names:
            source.refuse_mislabelled_degrees()
        used = [*self._names, *filter(None, [columns.weight])]
        self._batch = source.read(used, carried=source.fields)

        def numbers(name: str) -> Array:
            return source.numbers(self._batch.columns[used.index(name)], name)

        self._uses_lonlat = self._space.is_stretched_over(source.extents())
        width = self._space.world_width if self._uses_lonlat else 0
        self._places = geometry.centroids(self._batch.geometries, width)
        if self._uses_lonlat:
            self._places = self._space.frame.to_lonlat(self._space.checked(self._places))
        self.points = (
            np.column_stack(list(map(numbers, self._names))) if self._names else self._places
        )
        """The numbers to cluster, with a row for each feature and NaN for what it lacks."""
        self.weights = numbers(columns.weight) if columns.weight else np.ones(len(self._batch))
        self._is_used = np.isfinite(self.points).all(axis=1) & np.isfinite(self.weights)
        if not self._is_used.any():
            raise InputError(
                f"{source.title} has no feature with a location or numbers to cluster on. Check "
                "the fields."
            )
        self._added = QgsField(columns.cluster_id, INTEGER), QgsField(columns.cluster_size, INTEGER)
        self.on_sphere = self._uses_lonlat and not self._names
        basis = ", ".join(self._names) or "location"
        job.monitor.info(f"Clustering on {basis}{' on the sphere' if self.on_sphere else ''}.")

    def write_features(self, destination: Destination, clustering: kmeans.Clustering) -> str:
        """Write the features with their clusters, and return the name of the cluster id field."""
        labels = clustering.labels
        sizes = np.bincount(labels[self._is_used])[labels]
        added = [nullable(values, ~self._is_used) for values in (labels, sizes)]
        pairs = list(zip(self._added, added, strict=True))
        return write_extended(destination, self._source, self._batch, pairs)[0]

    def write_centres(self, destination: Destination, clustering: kmeans.Clustering) -> str:
        """Write a point for each cluster, and return the name of the cluster id field."""
        labels = clustering.labels[self._is_used]
        count = len(clustering.centres)

        def means(values: Array) -> Array:
            weights = self.weights[self._is_used] * ~np.isnan(values)
            with np.errstate(invalid="ignore"):
                sums = np.bincount(labels, np.nan_to_num(values) * weights, count)
                return sums / np.bincount(labels, weights, count)

        places = self._places[self._is_used]
        if self._uses_lonlat:
            directions = np.column_stack([means(axis) for axis in GREAT_CIRCLE.embed(*places.T).T])
            centres = self._space.frame.from_lonlat(kmeans.lonlat_of(directions))
        else:
            centres = np.column_stack([means(axis) for axis in places.T])
        averages = [
            nullable(means(column)) for column in self.points[self._is_used].T[: len(self._names)]
        ]

        fields = unique_fields(*self._added, *(QgsField(field, REAL) for field in self._names))
        placed = ~np.isnan(centres[:, 0])
        with destination.open(Schema(fields, Qgis.WkbType.Point, self._space.crs)) as write:
            write(
                wkb.from_points(centres[placed]).spread(placed),
                [np.arange(count), np.bincount(labels), *averages],
            )
        return str(fields[0].name())
