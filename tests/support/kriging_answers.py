"""Ordinary kriging as textbooks have it: semivariances, bordered by ones, solved for each
target."""

import numpy as np

from tests.support import answers


def gamma(variogram, lags):
    t = lags / variogram.range
    shape = {
        "spherical": np.where(t < 1, 1.5 * t - 0.5 * t**3, 1),
        "exponential": 1 - np.exp(-t),
        "gaussian": 1 - np.exp(-(t**2)),
    }[variogram.model]
    return np.where(lags > 0, variogram.nugget + variogram.sill * shape, 0)


def kriged(points, values, targets, variogram, neighbours, radius=None, kind="planar"):
    sine, cosine = np.sin(np.radians(variogram.angle)), np.cos(np.radians(variogram.angle))
    turn = np.array([[sine, cosine / variogram.ratio], [cosine, -sine / variogram.ratio]])
    turn = turn if variogram.ratio < 1 else np.eye(2)
    found = np.full((2, len(targets)), np.nan)
    for number, target in enumerate(np.asarray(targets)):
        [apart] = answers.distances([target], points, kind)
        near = np.argsort(apart)[: neighbours or None]
        if len(near := near[apart[near] <= (radius or np.inf)]):
            places = np.vstack([points[near], target]) @ turn
            table = gamma(variogram, answers.distances(places, places, kind))
            side = np.append(table[-1, :-1], 1)
            table[-1], table[:, -1], table[-1, -1] = 1, 1, 0
            weights = np.linalg.solve(table, side)
            found[:, number] = weights[:-1] @ values[near], weights @ side
    return found


def assert_kriged(found, expected, values, variogram):
    np.testing.assert_allclose(found[0], expected[0], 0, 1e-6 * np.ptp(values))
    np.testing.assert_allclose(found[1], expected[1], 0, 1e-6 * variogram.total_sill)
