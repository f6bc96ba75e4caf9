"""How close together the features are, which their zones' tolerance must be small against."""

from __future__ import annotations

import numpy as np

from .._arrays import as_keys, paired
from .._edge_search.paths import Paths
from .._geometry.overlaps import sampled
from ..geodesy import Frame, Metric

_SAMPLED = 500


def usual_spacing(paths: Paths, metric: Metric, frame: Frame) -> float:
    """Return the median way from a feature to the next, or its own size if that is more.

    It is in the metric's units, and infinite if there are not two places.
    """
    from scipy.spatial import cKDTree

    starts = paths.offsets[:-1][np.diff(paths.rows, prepend=-1) != 0]
    low, high = (extreme.reduceat(paths.points, starts) for extreme in (np.minimum, np.maximum))
    middles, firsts = np.unique(as_keys((low + high) / 2), return_index=True)
    some = sampled(len(middles), _SAMPLED)
    places = [paired(middles.real, middles.imag), low[firsts[some]], high[firsts[some]]]
    if not metric.is_planar:
        places = [metric.surface.a * metric.embed(*frame.to_lonlat(each).T) for each in places]
    centres, corners, opposite = (np.nan_to_num(each) for each in places)
    tree = cKDTree(centres, balanced_tree=False, compact_nodes=False)
    steps = tree.query(centres[some], [2])[0][:, 0]
    return float(np.median(np.maximum(steps, np.linalg.norm(opposite - corners, axis=1))))
