"""Seeded shapes that are hard to buffer, each with a distance that makes it so."""

import numpy as np
import shapely
from shapely.affinity import affine_transform


def walk(random, most=30):
    return random.normal(0, 1, (random.integers(2, most), 2)).cumsum(axis=0)


def lattice_walk(random):
    """Its offsets touch and overlap exactly, and it turns straight back."""
    steps = random.integers(-2, 3, (random.integers(2, 14), 2))
    if random.random() < 0.6:
        steps[np.arange(len(steps)), np.arange(len(steps)) % 2] = 0
    return steps.cumsum(axis=0).astype(float)


def nearly_straight(random):
    count = random.integers(3, 16)
    turns = random.normal(0, 1, count) * 10 ** random.uniform(-14, -1, count)
    steps = 10 ** random.uniform(-3, 1, count) * np.exp(
        1j * (random.uniform(0, 7) + turns.cumsum())
    )
    return np.column_stack([steps.real, steps.imag]).cumsum(axis=0)


def stuttering(random):
    """With vertices that repeat, or nearly."""
    points = np.repeat(path := walk(random, 10), random.integers(1, 4, len(path)), axis=0)
    blur = random.choice([0, 0, 1e-12, 1e-7, 1e-4, 1e-2], (len(points), 1))
    return points + blur * random.normal(0, 1, points.shape)


def spiky(random):
    path = walk(random, 10)
    at = random.integers(len(path))
    back = path[at] + random.choice([0, 1e-13, 1e-6]) * random.normal(0, 1, 2)
    return np.insert(path, at + 1, [path[at] + random.normal(0, 3, 2), back], axis=0)


def star(random):
    angles = np.sort(random.uniform(0, 2 * np.pi, random.integers(3, 24)))[
        :: random.choice([1, -1])
    ]
    radii = random.uniform(random.choice([0.3, 2.5]), 3, (len(angles), 1))
    return radii * np.column_stack([np.cos(angles), np.sin(angles)])


def cells(random):
    """Parts and holes that touch at corners, and necks that are exactly twice the distance."""
    x, y = np.nonzero(random.random(random.integers(2, 7, 2)) < 0.65)
    return shapely.union_all(shapely.box([*x, 0], [*y, 0], [*x + 1, 1], [*y + 1, 1]))


def holed(random):
    holes = shapely.make_valid(
        [shapely.Polygon(star(random) / 3 + random.normal(0, 2, 2)) for _ in range(4)]
    )
    return shapely.box(-4, -4, 4, 4).difference(shapely.union_all(shapely.buffer(holes, 0)))


def several(random, part):
    return [part(random) + random.normal(0, 4, 2) for _ in range(random.integers(2, 5))]


def closed(points):
    return shapely.LineString([*points, points[0]])


KINDS = {
    "walks": lambda random: shapely.LineString(walk(random)),
    "lattice walks": lambda random: shapely.LineString(lattice_walk(random)),
    "nearly straight": lambda random: shapely.LineString(nearly_straight(random)),
    "stuttering": lambda random: shapely.LineString(stuttering(random)),
    "spikes": lambda random: shapely.LineString(spiky(random)),
    "closed lines": lambda random: closed(random.choice([star, walk, lattice_walk])(random)),
    "stars": lambda random: shapely.Polygon(star(random)),
    "cells": cells,
    "holes": holed,
    "tangled rings": lambda random: shapely.Polygon([[0, 0], *walk(random, 12)]),
    "multilines": lambda random: shapely.MultiLineString(several(random, walk)),
    "multipolygons": lambda random: shapely.multipolygons(
        [*map(shapely.Polygon, several(random, star))]
    ),
    "multipoints": lambda random: shapely.MultiPoint(lattice_walk(random)),
    "collections": lambda random: shapely.GeometryCollection(
        [shapely.Point(0, 1), shapely.LineString(walk(random)), holed(random)]
    ),
}


def cases(kind, count, seed):
    """Shapes and distances. Some lie far from the origin, and some of those are turned."""
    random, shapes, distances = np.random.default_rng([seed, list(KINDS).index(kind)]), [], []
    for _ in range(count):
        shape, angle = KINDS[kind](random), random.choice([0, 0, random.uniform(0, 7)])
        cosine, sine = np.cos(angle), np.sin(angle)
        place = random.choice([0, 0, 1]) * np.array([500_000, 6_700_000])
        shapes.append(affine_transform(shape, [cosine, -sine, sine, cosine, *place]))
        distance = random.choice([random.choice([0.25, 0.5, 1, 2]), 10 ** random.uniform(-2, 1.3)])
        shrinks = shapely.get_dimensions(shape) == 2 and random.random() < 0.5
        distances.append(-min(distance, random.choice([0.5, 2])) if shrinks else distance)
    return np.array(shapes), np.array(distances)
