"""A distance matrix between two layers of single points."""

from __future__ import annotations

import numpy as np

from ...compute import distance
from ...compute._arguments.skipped import usable
from ...compute._arrays import Array
from ...compute.wkb import Wkb
from ...layers.vector.shapes import ranks_among
from ...runtime.errors import InputError
from ._matrix import Blocks, Links, Matrix, Pairs
from ._neighbours import LinkEnds, link_lines


class PointMatrix(Matrix):
    def locate(self) -> None:
        inputs, targets, measure, monitor = (
            self.inputs,
            self.targets,
            self.measure,
            self.job.monitor,
        )
        self._targets_on_map = targets.source.points_on(measure.space, targets.xyz)
        origins = measure.located(inputs.xyz[:, :2])
        destinations = measure.located(self._targets_on_map)
        self.input_rows, placed = (
            np.flatnonzero(usable(noun, monitor, place=np.isfinite(points[:, 1])))
            for noun, points in (("input", origins), ("target", destinations))
        )
        if not len(placed):
            raise InputError(
                f"{targets.source.title} has no point with a place in the input's CRS. Check both "
                "CRSs."
            )

        # Ties go to the lowest index, so targets are put in the order of their ids.
        self.target_rows = placed[np.argsort(targets.batch.ids[placed], kind="stable")]
        own = None
        if target_ids_of := inputs.source.keys.ids_in(targets.source.keys):
            wanted = target_ids_of(inputs.batch.ids[self.input_rows])
            own = ranks_among(wanted, targets.batch.ids[placed])
        self._points = origins[self.input_rows], destinations[self.target_rows]
        self._options = distance.Options(measure.metric, self.nearest, self.limit, own)

    def summary(self) -> tuple[Array, Array]:
        with self.job.stage(0, 0.1):
            counts = distance.count_neighbours(*self._points, self._options, job=self.job)
        with self.job.stage(0.1, 1):
            return distance.summary(*self._points, self._options, job=self.job), counts

    def pairs(self) -> tuple[Blocks[Pairs], int]:
        counts, total = None, len(self.input_rows) * min(self.nearest, len(self.target_rows))
        if self.limit is None or not self.nearest:
            with self.job.stage(0, 0.1):
                counts = distance.count_neighbours(*self._points, self._options, job=self.job)
            total = int(counts.clip(1).sum())
        blocks = distance.iter_neighbours(*self._points, self._options, counts=counts, job=self.job)
        return blocks, total

    def nearest_pairs(self) -> Pairs:
        return distance.neighbours(*self._points, self._options, job=self.job)

    def tables(self) -> Blocks[Array]:
        return distance.iter_matrix(*self._points, self.measure.metric, job=self.job)

    def links(self, rows: slice, pairs: Pairs) -> Links:
        origins, targets = rows.start + pairs.inputs, self.target_rows[pairs.targets]
        return Links(
            self.inputs.xyz[self.input_rows[origins]],
            np.column_stack([self._targets_on_map[targets], self.targets.xyz[targets, 2]]),
            self._points[0][origins],
            self._points[1][pairs.targets],
        )

    def lines(self, links: Links, distances: Array) -> Wkb:
        return link_lines(LinkEnds(links.starts[:, :2], links.ends[:, :2]), distances, self.measure)
