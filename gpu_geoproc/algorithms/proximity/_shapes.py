"""A distance matrix in which some feature is a line, a polygon or several points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...compute._arrays import Array, offsets_of, owners_of, slices
from ...compute.proximity import Matches
from ...compute.wkb import Wkb
from ...layers.vector.shapes import TargetLayer, in_id_order
from ._matrix import Blocks, Links, Matrix, Pairs
from ._neighbours import LinkEnds, Neighbours, link_lines


class ShapeMatrix(Matrix):
    def locate(self) -> None:
        inputs, targets = self.inputs, self.targets
        layer = TargetLayer(targets.source, targets.batch, self.measure, self.job.monitor)
        self._neighbours = Neighbours(inputs.source, layer, self.measure, self.job)
        self._placed = np.sort(self._neighbours.search.targets.order)
        self.input_rows = np.arange(len(inputs.batch))
        self.target_rows = in_id_order(targets.batch)[self._placed]

    def _matches(self, nearest: int, skips_itself: bool = True) -> Iterator[tuple[slice, Matches]]:
        batch, neighbours = self.inputs.batch, self._neighbours
        asked = neighbours.asked(batch, self.limit, skips_itself=skips_itself)
        for part, matches in neighbours.search.matches([asked], len(batch), nearest):
            yield (
                part.rows,
                replace(matches, targets=np.searchsorted(self._placed, matches.targets)),
            )
        neighbours.report()

    def summary(self) -> tuple[Array, Array]:
        table = np.full((len(self.input_rows), 4), np.nan)
        counts = np.zeros(len(table), np.int64)
        for rows, matches in self._matches(self.nearest):
            counts[rows], distances = matches.counts, matches.distances
            sizes = matches.counts[matches.counts > 0]
            starts = offsets_of(sizes)[:-1]
            means = np.add.reduceat(distances, starts) / sizes
            squares = np.add.reduceat((distances - means.repeat(sizes)) ** 2, starts)
            least, most = (edge.reduceat(distances, starts) for edge in (np.minimum, np.maximum))
            table[rows][matches.counts > 0] = np.column_stack(
                [means, np.sqrt(squares / sizes), least, most]
            )
        return table, counts

    def pairs(self) -> tuple[Blocks[Pairs], int]:
        batch, search, available = self.inputs.batch, self._neighbours.search, len(self._placed)
        total = len(batch) * min(self.nearest or available, available)
        if self.limit is not None and not self.nearest:
            with self.job.stage(0, 0.1):
                parts = search.totals([self._neighbours.asked(batch, self.limit)], len(batch))
                total = sum(int(summary.counts.clip(1).sum()) for _, summary in parts)
        return self._matches(self.nearest), total

    def nearest_pairs(self) -> Pairs:
        return Matches.join([matches for _, matches in self._matches(self.nearest)])

    def tables(self) -> Blocks[Array]:
        for rows, matches in self._matches(0, skips_itself=False):
            # With a limit, few pairs may stand for many rows of the table.
            offsets = offsets_of(matches.counts)
            for some in slices(
                len(matches.counts), self.job.piece_memory / 100 / len(self._placed)
            ):
                table = np.full((some.stop - some.start, len(self._placed)), np.nan)
                pairs = slice(offsets[some.start], offsets[some.stop])
                table[owners_of(matches.counts[some]), matches.targets[pairs]] = matches.distances[
                    pairs
                ]
                yield slice(rows.start + some.start, rows.start + some.stop), table

    def links(self, rows: slice, pairs: Pairs) -> Links:
        matches = replace(pairs, targets=self._placed[pairs.targets])
        ends = self._neighbours.link_ends(self.inputs.batch.geometries[rows], matches)
        return Links(ends.starts, ends.ends, pairs.starts, pairs.ends)

    def lines(self, links: Links, distances: Array) -> Wkb:
        return link_lines(LinkEnds(links.starts, links.ends), distances, self.measure)
