"""Visibility studies by plain float64 marches, one line at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpu_geoproc.compute.viewshed import ScreenOptions, Terrain, screened
from tests.support import answers

BEND = 0.87 / 2 / answers.MEAN_RADIUS


@dataclass
class Land:
    bare: np.ndarray
    tops: np.ndarray
    cell: tuple = (20, 30)
    masks: bool = True
    sea: object = 0

    @classmethod
    def wooded(cls, seed, shape=(45, 70), **others):
        """Hills with patches of trees, some hedges, and a few voids."""
        random = np.random.default_rng(seed)
        bare = answers.fractal(*shape, 15, seed).astype(float)
        woods = answers.fractal(*shape, 1, seed + 50)
        tops = bare + 12 * (woods > np.quantile(woods, 0.85)) + 1.5 * (random.random(shape) < 0.03)
        bare[5:8, 50:54] = tops[5:8, 50:54] = np.nan
        return cls(bare, tops, **others)

    @cached_property
    def ground(self):
        """What eyes and targets stand on: the sea in voids, and any cover under 2 m."""
        filled = np.where(np.isnan(self.bare), self.sea, self.bare)
        return np.where((self.tops > filled) & (self.tops < filled + 2), self.tops, filled)

    @cached_property
    def blocking(self):
        return np.fmax(self.tops, self.ground)

    @property
    def terrain(self):
        options = ScreenOptions(self.tops, mask_obstacles=self.masks)
        return screened(Terrain.from_array(self.bare, self.cell), options)

    def distances(self, row, column):
        return answers.grid_distances(self.bare.shape, row, column, *self.cell)

    def needed(self, row, column, height, cells=None):
        eye, squared = self.ground[row, column] + height, self.distances(row, column) ** 2
        ground = self.ground + 0 * self.bare
        tops, bare = (answers.lowered(table, eye, squared) for table in (self.blocking, ground))
        return answers.needed_heights(tops, row, column, cells, ground=bare)

    def has_target(self, lift):
        return ~np.isnan(self.bare) & ~(self.masks & (self.blocking - self.ground > lift + 1e-6))

    def seen(self, row, column, height, lift, reach=np.inf):
        is_analysed = self.has_target(lift) & (self.distances(row, column) <= reach)
        return np.where(is_analysed, self.needed(row, column, height) <= lift, np.nan)

    def along(self, start, end, eye, with_end=False):
        """The share of the way and the lowered height of each crossing, in order."""
        relative = answers.lowered(self.blocking, eye, self.distances(*start) ** 2)
        found = []
        for axis, table in enumerate((relative, relative.T)):
            first, last = start[axis], end[axis]
            for line in range(int(min(first, last)), int(max(first, last)) + 1):
                t = (line - first) / (last - first) if abs(last - first) > 1e-9 else 0
                if 0 < t < 1 + (1e-9 if with_end else 0):
                    side = round(start[1 - axis] + t * (end[1 - axis] - start[1 - axis]), 11)
                    a, b = table[line, int(side)], table[line, int(np.ceil(side))]
                    found.append((t, a + (b - a) * (side % 1)))
        return np.array(sorted(found)).reshape(-1, 2).T

    def filled_angle(self, viewer, height, structure, tip):
        """Marched from the viewer, with the structure lowered."""
        eye, metres = self.ground[viewer] + height, self.distances(*viewer)[structure]
        t, heights = self.along(viewer, structure, eye)
        base = self.ground[structure] - BEND * metres**2 - eye
        lowest = np.fmax.reduce(heights / t, initial=base)
        return np.degrees(np.arctan2(base + tip, metres) - np.arctan2(lowest, metres))

    def horizon(self, start, height, azimuth, reach):
        """The altitude and the distance."""
        step = np.array([-np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth))]).round(15)
        step /= self.cell[::-1]
        room = np.where(step > 0, np.subtract(self.bare.shape, 1) - start, np.negative(start))
        length = min(reach, *(room[step != 0] / step[step != 0]))
        end = (start + length * step).round(11)
        t, heights = self.along(start, end, self.ground[start] + height, with_end=True)
        if np.isnan(heights).all():
            return np.nan, np.nan
        best = np.nanargmax(heights / t)
        return np.degrees(np.arctan2(heights[best], t[best] * length)), t[best] * length


def least_arc(azimuths):
    turns = np.sort(np.mod(azimuths, 360))
    return 360 - np.diff(turns, append=turns[0] + 360).max() if len(turns) else 0


def greedy(sights, weights, covered, count):
    """Every gain afresh at every step. Gives the candidates and their gains."""
    chosen, gains = [], []
    while len(chosen) < count:
        added = [weights[sight & ~covered].sum() for sight in sights]
        if not max(added):
            break
        chosen.append(int(np.argmax(added)))
        gains.append(max(added))
        covered = covered | sights[chosen[-1]]
    return chosen, gains
