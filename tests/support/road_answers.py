"""Seeded road networks, and routes along them by a plain Dijkstra."""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import shapely

from gpu_geoproc.compute.network import Roads


@dataclass
class Town:
    """Bent streets between jittered crossings, with all that real layers have."""

    lines: list
    speeds: np.ndarray
    directions: np.ndarray

    @classmethod
    def seeded(cls, seed, side=7):
        random = np.random.default_rng(seed)
        lines = []
        for west in (0, 400 * side + 900):  # The second part is an island.
            spots = 400 * np.indices((side, side)).T + random.uniform(-80, 80, (side, side, 2))
            spots[..., 0] += west
            pairs = [*zip(spots[1:].reshape(-1, 2), spots[:-1].reshape(-1, 2), strict=True)]
            pairs += zip(spots[:, 1:].reshape(-1, 2), spots[:, :-1].reshape(-1, 2), strict=True)
            pairs += [pairs[n] for n in random.integers(len(pairs), size=8)]  # Parallel streets.
            lines += [[a, (a + b) / 2 + random.uniform(-60, 60, 2), b] for a, b in pairs]
            for a in spots[0, :2]:  # A loop, and a line without length.
                lines += [a + np.array([(0, 0), (-90, -150), (60, -170), (0, 0)]), [a, a]]
        speeds = random.choice([5, 30, 50, 90], len(lines)).astype(float)
        return cls(lines, speeds, random.choice([1, -1, 0, 0, 0], len(lines)))

    @property
    def roads(self):
        shapes = [shapely.LineString(line) for line in self.lines]
        return Roads(shapes, speed=self.speeds, direction=self.directions)

    def places(self, seed, count):
        """Return points just beside the streets, with the line and the segment that each is by."""
        random = np.random.default_rng(seed)
        streets = [n for n, line in enumerate(self.lines) if len(line) > 2]
        found = []
        # There are few lines for the places, so that many share a segment.
        for line in random.choice(streets[::3], count):
            at = random.integers(len(self.lines[line]) - 1)
            a, b = self.lines[line][at : at + 2]
            foot = a + random.uniform(0.3, 0.7) * (b - a)
            found.append((foot + 1e-4 * (b - a)[::-1] * [1, -1], foot, line, at))
        return np.array([each[0] for each in found]), [each[1:] for each in found]

    def graph(self, stops):
        """Return each vertex's (next vertex, metres, minutes), with the stops among them."""
        inner = defaultdict(list)
        for foot, line, at in stops:
            inner[line, at].append(foot)
        arcs = defaultdict(list)
        for number, line in enumerate(self.lines):
            for at, (a, b) in enumerate(pairwise(line)):
                along = sorted(inner[number, at], key=lambda foot, a=a: np.hypot(*(foot - a)))
                for p, q in pairwise([a, *along, b]):
                    metres = float(np.hypot(*(q - p)))
                    minutes = metres / self.speeds[number] * 0.06
                    if self.directions[number] >= 0:
                        arcs[tuple(p)].append((tuple(q), metres, minutes))
                    if self.directions[number] <= 0:
                        arcs[tuple(q)].append((tuple(p), metres, minutes))
        return arcs

    def routes(self, starts, ends, is_fastest):
        """Return the metres and the minutes of the best routes, with NaN where there is none."""
        arcs = self.graph([*starts, *ends])
        found = np.full((len(starts), len(ends), 2), np.nan)
        for row, (start, *_) in enumerate(starts):
            settled = dijkstra(arcs, tuple(start), is_fastest)
            found[row] = [settled.get(tuple(end), (np.nan, np.nan)) for end, *_ in ends]
        return found[..., 0], found[..., 1]


def dijkstra(arcs, start, is_fastest):
    settled, queue = {}, [(0.0, 0.0, 0.0, start)]
    while queue:
        _, metres, minutes, at = heapq.heappop(queue)
        if at not in settled:
            settled[at] = metres, minutes
            for to, more, later in arcs[at]:
                sums = metres + more, minutes + later
                heapq.heappush(queue, (sums[is_fastest], *sums, to))
    return settled
