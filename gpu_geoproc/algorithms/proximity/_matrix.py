"""The two layers of a distance matrix, and what its layouts ask of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from qgis.core import QgsField

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from ...layers.crs.measure import Measure
from ...layers.vector.columns import Batch
from ...layers.vector.source import VectorInput
from ...runtime.job import Job

T = TypeVar("T")
Blocks = Iterable[tuple[slice, T]]
"""Results for consecutive runs of a matrix's `input_rows`."""
Pairs = Any
"""`distance.Pairs` or `proximity.Matches`, whose counts, targets and distances are alike."""


@dataclass(frozen=True)
class Side:
    """Every feature of a layer."""

    source: VectorInput
    label_field: QgsField
    batch: Batch
    xyz: Array
    """In the layer's own CRS, with NaN where a feature is not one point."""
    has_only_points: bool

    @classmethod
    def read(cls, source: VectorInput, field: str) -> Side:
        label_field = source.field(field)
        batch = source.read([field] if field else [])
        xyz, is_other = batch.geometries.points()
        xyz[~np.isfinite(xyz[:, 0] + xyz[:, 1])] = np.nan
        return cls(source, label_field, batch, xyz, not is_other.any())

    @property
    def labels(self) -> Array:
        """Without a field, the feature ids."""
        return self.batch.columns[0] if self.batch.columns else self.batch.ids


@dataclass(frozen=True)
class Links:
    """The shortest link of each pair."""

    starts: Array
    ends: Array
    """Both are on the inputs' map, and have a third column if both layers are points."""
    located_starts: Array
    located_ends: Array
    """In the metric's coordinates."""


@dataclass
class Matrix:
    """Keeps the `nearest` targets of each input, or with 0 all, within the `limit`."""

    inputs: Side
    targets: Side
    measure: Measure
    nearest: int
    limit: float | None
    job: Job
    input_rows: Array = field(init=False)
    """The rows of the layer that are measured from."""
    target_rows: Array = field(init=False)
    """The row of the layer for each target's index."""

    def locate(self) -> None:
        """Comes first, and sets the rows."""
        raise NotImplementedError

    def summary(self) -> tuple[Array, Array]:
        """For each input the mean, deviation, least and greatest of its distances; and their
        number.
        """
        raise NotImplementedError

    def pairs(self) -> tuple[Blocks[Pairs], int]:
        """With about how many there are, which may take the first tenth of the progress."""
        raise NotImplementedError

    def nearest_pairs(self) -> Pairs:
        raise NotImplementedError

    def tables(self) -> Blocks[Array]:
        """The distance to every target, an input itself included. Those past the limit may be
        left as NaN.
        """
        raise NotImplementedError

    def links(self, rows: slice, pairs: Pairs) -> Links:
        raise NotImplementedError

    def lines(self, links: Links, distances: Array) -> Wkb:
        raise NotImplementedError
