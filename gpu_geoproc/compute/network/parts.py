"""The network's separate parts, its scraps, and the tolerance that would join its pieces."""

from __future__ import annotations

from typing import Literal

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ...runtime.errors import InputError
from ...runtime.progress import Monitor, checkpoint
from .._arrays import Array, ranges
from .streets import Streets

# A part is small if it is shorter than these metres, and than this share of the longest.
_SMALL_METRES, _SMALL_SHARE = 2000, 0.1
_WHOLE_SHARE = 0.8  # A network has fallen into pieces if its longest part has less than this.
_TRIED_METRES = 0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10


def _components(tails: Array, heads: Array, connection: Literal["weak", "strong"]) -> Array:
    count = int(max(tails.max(), heads.max())) + 1
    graph = coo_matrix((np.ones(len(tails), bool), (tails, heads)), (count, count))
    return connected_components(graph, connection=connection)[1]


class NetworkParts:
    """Divides the streets' pieces among the parts that no road joins, which are numbered by length.

    A scrap is a small part, or a piece of a large one that only leads into it or out of it, such
    as a motorway that leaves the map. Places do not join a scrap, since that would leave them
    without a route. But a part that is mostly one-way, as rivers are, has no scraps.
    """

    def __init__(self, streets: Streets) -> None:
        self._streets = streets
        vertices = streets.vertices
        self._nodes = firsts, lasts = vertices.numbers[streets.pieces]
        self._metres = metres = np.diff(vertices.run[streets.pieces], axis=0)[0]
        found = np.unique(_components(firsts, lasts, "weak")[firsts], return_inverse=True)[1]
        lengths = np.bincount(found, metres)
        order = np.argsort(-lengths, kind="stable")
        self.numbers = np.argsort(order)[found]
        """Each piece's part, where 0 is the longest."""
        self.lengths = lengths[order]
        """The metres of road in each part."""
        small = min(_SMALL_METRES, _SMALL_SHARE * self.lengths[0])
        self.is_in_small_part = (self.lengths < small)[self.numbers]

        is_backward, rows = np.nonzero(streets.speeds)
        tails, heads = np.where(is_backward, self._nodes[::-1, rows], self._nodes[:, rows])
        at_first, at_last = _components(tails, heads, "strong")[self._nodes]
        is_inner = at_first == at_last
        is_core = is_inner & (np.bincount(at_first, metres * is_inner)[at_first] >= small)
        has_core = np.bincount(self.numbers, metres * is_core) >= self.lengths / 2
        self.is_scrap = self.is_in_small_part | (has_core[self.numbers] & ~is_core)

    def report(self, monitor: Monitor, tolerance: float) -> None:
        """Log the parts. Refuse a network that a tolerance would mend, if none was given."""
        total, count = self.lengths.sum(), len(self.lengths)
        share = self.lengths[0] / total
        islands = len(np.unique(self.numbers[~self.is_scrap])) - 1
        monitor.info(
            f"The network has {total / 1000:,.1f} km of road in {count:,} part(s), and the longest "
            f"has {share:.1%} of that. It has {islands:,} island(s). Places do not join the "
            f"{self._metres[self.is_scrap].sum() / 1000:,.1f} km of scraps."
        )
        if share >= _WHOLE_SHARE:
            return
        fallen = (
            f"The roads fall into {count:,} parts that no route joins, and the longest has only "
            f"{share:.0%} of them."
        )
        shares = {each: self._longest_share(each) for each in _TRIED_METRES if each > tolerance}
        best = max(shares.values(), default=0)
        if best < share + (1 - _WHOLE_SHARE) / 2:
            monitor.warn(
                f"{fallen} Lines join only where they share a vertex. If they should join where "
                "they touch or cross, use Split with lines first. OUTPUT_ISLANDS draws the parts."
            )
            return
        metres = min(each for each, joined in shares.items() if joined >= 0.98 * best)
        advice = f"{fallen} A TOLERANCE of {metres:g} m would make that {shares[metres]:.0%}."
        if not tolerance:
            raise InputError(f"{advice} Set it, or to keep the gaps, set a smaller one above 0.")
        monitor.warn(advice)

    def _longest_share(self, tolerance: float) -> float:
        """Return the longest part's share of the roads, if ends were joined within a tolerance."""
        checkpoint()
        vertices, (firsts, lasts) = self._streets.vertices, self._streets.pieces
        # An end may join any vertex of another road, so all of those take part.
        numbers = vertices.numbers_with(tolerance)[vertices.numbers]
        starts = ranges(firsts, lasts - firsts)
        parts = _components(numbers[starts], numbers[starts + 1], "weak")
        lengths = np.bincount(parts[numbers[firsts]], self._metres)
        return float(lengths.max() / lengths.sum())
