"""Reads the features that k-means clusters, and writes them and the centres."""

from __future__ import annotations

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute import kmeans, wkb
from ...compute.arrays import Array
from ...compute.geodesy import GREAT_CIRCLE
from ...layers import styles
from ...layers.vector import geometry
from ...layers.vector.columns import INTEGER, REAL, nullable, unique_fields
from ...layers.vector.destination import Schema
from ...runtime.errors import InputError
from ..base.run import Run


class Table:
    def __init__(self, run: Run) -> None:
        self._run, source = run, run.source("INPUT")
        self._source, self._space = source, source.space
        self._names, weight = (
            [source.field(name).name() for name in run.names("FIELDS")],
            run.text("WEIGHT_FIELD"),
        )
        self._batch = source.read(source.fields.names())

        def numbers(name: str) -> Array:
            return source.numbers(
                self._batch.columns[source.fields.indexOf(source.field(name).name())], name
            )

        self._on_sphere = self._space.is_geographic
        self._places = geometry.centroids(
            self._batch.geometries, self._space.world_width if self._on_sphere else 0
        )
        if self._on_sphere:
            self._places = self._space.frame.to_lonlat(self._space.checked(self._places))
        self._values = (
            np.column_stack(list(map(numbers, self._names))) if self._names else self._places
        )
        self._weights = numbers(weight) if weight else np.ones(len(self._batch))
        self._used = np.isfinite(self._values).all(axis=1) & np.isfinite(self._weights)
        if not self._used.any():
            raise InputError(
                f"{source.title} has no feature with a location or numbers to cluster on. Check "
                "the fields."
            )
        if skipped := (~self._used).sum():
            run.warn(f"{skipped:,} feature(s) lack a location, a value or a weight, and get NULL.")
        self._added = (
            QgsField(run.text("FIELD_NAME"), INTEGER),
            QgsField(run.text("SIZE_FIELD_NAME"), INTEGER),
        )

    def cluster(self) -> kmeans.Clustering:
        run, values, wanted = self._run, self._values[self._used], self._run.integer("CLUSTERS")
        if self._names and run.flag("STANDARDIZE"):
            spread = values.std(axis=0)
            values = (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
        on_sphere = self._on_sphere and not self._names
        run.info(
            f"Clustering on {', '.join(self._names) or 'location'}{' on the sphere' * on_sphere}."
        )
        options = kmeans.Options(
            run.integer("SEED"), "kmeans++" if run.choice("METHOD") else "farthest", on_sphere
        )
        clustering = kmeans.cluster(
            values, wanted, options, weights=self._weights[self._used], job=run.job
        )
        if len(clustering.centres) < wanted:
            run.warn(
                f"There are only {len(clustering.centres):,} distinct points, so as many clusters."
            )
        if not clustering.converged:
            run.warn("Some features were still changing cluster at the last iteration.")
        return clustering

    def write_features(self, name: str, clustering: kmeans.Clustering) -> str:
        labels = np.zeros(len(self._used), np.int64)
        labels[self._used] = clustering.labels
        added = [
            nullable(values, ~self._used)
            for values in (labels, np.bincount(clustering.labels)[labels])
        ]
        fields, destination = (
            unique_fields(*self._source.fields, *self._added),
            self._run.outputs.vector(name),
        )
        with destination.open(self._source.schema_with(fields), len(labels)) as write:
            write(self._batch.as_stored, [*self._batch.columns, *added])
        field = fields[len(fields) - 2].name()
        self._run.style(destination.result, styles.clusters, field, len(clustering.centres))
        return destination.result

    def write_centres(self, name: str, clustering: kmeans.Clustering) -> str:
        labels, count = clustering.labels, len(clustering.centres)

        def means(values: Array) -> Array:
            weights = self._weights[self._used] * ~np.isnan(values)
            with np.errstate(invalid="ignore"):
                return np.bincount(labels, np.nan_to_num(values) * weights, count) / np.bincount(
                    labels, weights, count
                )

        places = self._places[self._used]
        if self._on_sphere:
            directions = np.column_stack([means(axis) for axis in GREAT_CIRCLE.embed(*places.T).T])
            centres = self._space.frame.from_lonlat(kmeans.lonlat_of(directions))
        else:
            centres = np.column_stack([means(axis) for axis in places.T])
        averages = [
            nullable(means(column)) for column in self._values[self._used].T[: len(self._names)]
        ]

        fields = unique_fields(*self._added, *(QgsField(field, REAL) for field in self._names))
        placed, destination = ~np.isnan(centres[:, 0]), self._run.outputs.vector(name)
        with destination.open(Schema(fields, Qgis.WkbType.Point, self._space.crs)) as write:
            write(
                wkb.from_points(centres[placed]).spread(placed),
                [np.arange(count), np.bincount(labels), *averages],
            )
        self._run.style(destination.result, styles.clusters, fields[0].name(), count, 2)
        return destination.result
