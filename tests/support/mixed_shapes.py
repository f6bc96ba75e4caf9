"""Seeded geometries of every kind."""

import numpy as np
import shapely


def mixed_shapes(seed, count, low=(0, 0), high=(100, 100), size=8.0):
    random = np.random.default_rng(seed)

    def one(kind, centre):
        reach = size * random.uniform(0.05, 1)
        if kind == 0:
            return shapely.Point(centre)
        if kind == 1:
            steps = random.uniform(-reach, reach, (random.integers(2, 14), 2))
            return shapely.LineString(centre + steps.cumsum(axis=0) / len(steps))
        if kind in (2, 3):
            angles = np.linspace(0, 2 * np.pi, random.integers(6, 14), endpoint=False)
            rays = np.column_stack([np.cos(angles), np.sin(angles)])[:: random.choice([1, -1])]
            shell = centre + rays * reach * random.uniform(0.6, 1, (len(rays), 1))
            return shapely.Polygon(shell, [centre + rays * reach * 0.45] * (kind == 3))
        spots = centre + np.array([[-1, 0], [1, 0.3]]) * size
        if kind == 7:
            return shapely.GeometryCollection([one(0, spots[0]), one(3, spots[1])])
        multi = (shapely.MultiPoint, shapely.MultiLineString, shapely.MultiPolygon)[kind - 4]
        return multi([one(kind - 4, spot) for spot in spots])

    return np.array([one(n % 8, random.uniform(low, high)) for n in range(count)], object)
