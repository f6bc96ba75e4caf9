"""Relocation of observers to the highest ground near them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.job import Job
from ..._arguments.public import public
from ..core.observers import Observers, is_within_reach, make_viewpoints, range_of, settings_of
from ..terrain.dem import Terrain
from ..terrain.patch import ANY_HEIGHT

_SIDE_AT_ONCE = 512


@public
def relocated(
    terrain: Terrain, observers: Observers, distance: ArrayLike, *, job: Job | None = None
) -> Observers:
    """Move each observer to the highest cell within a distance, as for a mapped summit.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres. Its screens are not climbed.
    observers : Observers
        One that is off the DEM, or finds nothing higher, stays where it is.
    distance : array_like
        The search radius in metres, between cell centres: one, or one for each observer.
    job : Job, optional
        The job that takes the progress, and can cancel.

    Returns
    -------
    Observers
        The same observers with new rows and columns. Among cells that are equally high, the nearest
        is taken.

    Examples
    --------
    >>> relocated(Terrain.from_array([[0, 3, 5, 9]], 10), Observers(0, 0), 20).column.tolist()
    [2.0]
    """
    job = job or Job()
    bare = replace(terrain, screens=())
    given = settings_of(observers)
    rows, columns = given["row"].copy(), given["column"].copy()
    viewpoints, inside = make_viewpoints(Observers(rows, columns, max_distance=distance), terrain)
    for viewpoint in viewpoints[inside & (viewpoints["max_distance"] > 0)]:
        job.progress(viewpoint["number"] / len(viewpoints))
        best = ANY_HEIGHT, 0.0  # The greatest height wins, and then the least squared distance.
        for tile in range_of(viewpoint).tiles(_SIDE_AT_ONCE, _SIDE_AT_ONCE):
            squared = terrain.ground.squared_distances(viewpoint, *tile.indexes())
            is_near = is_within_reach(viewpoint, squared)
            patch = bare.patch([tile])
            has_data = ~patch.is_void(*tile.indexes())
            heights = np.where(is_near & has_data, patch.block(tile), -np.inf)
            cell = np.where(heights == heights.max(), squared, np.inf).argmin()
            if (found := (heights.flat[cell], -squared.flat[cell])) > best:
                best = found
                place = tile.unravel(cell)
        if best[1] != 0:
            rows[viewpoint["number"]], columns[viewpoint["number"]] = place
    return replace(observers, row=rows, column=columns)
