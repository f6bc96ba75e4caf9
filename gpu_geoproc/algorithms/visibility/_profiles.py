"""The report of path profiles."""

from __future__ import annotations

from html import escape

import numpy as np

from ...compute._arrays import Array
from ...compute._visibility.links.api import LIGHT_SPEED
from ...compute._visibility.links.profiles import profile
from ...compute._visibility.terrain.dem import Terrain
from ...compute.viewshed import Links, Network
from ...runtime.job import Job
from ..base.charts import COLOURS, Chart, page, ticks

MOST_PROFILES = 100
_WIDTH, _HEIGHT = 760, 220
_GROUND, _SCREEN, _ZONE = "#c9b99b", "#6aa86f", "#888888"


class Profiles:
    """`names` are the observers' and the targets'."""

    def __init__(
        self,
        terrain: Terrain,
        network: Network,
        names: tuple[list[str], list[str]],
        fresnel_share: float,
        job: Job,
    ) -> None:
        self._terrain, self._network, self._names = terrain, network, names
        self._share, self._job = fresnel_share, job
        self._sections: list[str] = []
        self.count = 0
        """Of the links that were given, whether drawn or not."""

    def add(self, links: Links) -> None:
        self.count += len(links.distances)
        for row in range(min(len(links.distances), MOST_PROFILES - len(self._sections))):
            self._job.check_cancelled()
            self._sections.append(self._section(links, row))

    def html(self) -> str:
        return page(
            "Path profiles",
            f"<p>{len(self._sections):,} of {self.count:,} sight line(s). The terrain is raised by "
            "the Earth's bulge after refraction, so that each line is straight. A gap in it is a "
            f"void.</p>{''.join(self._sections)}",
        )

    def _verdict(self, links: Links, row: int) -> tuple[str, str]:
        """Words and a colour."""
        if not links.visible[row]:
            return "Blocked", COLOURS[1]
        if links.fresnel_shares[row] < self._share:
            return "Visible but without its Fresnel clearance", COLOURS[4]
        return "Visible", COLOURS[0]

    def _section(self, links: Links, row: int) -> str:
        observer, target = int(links.observers[row]), int(links.targets[row])
        facts = [self._verdict(links, row)[0]]
        viewpoint, far = links.elevations[row] - self._terrain.surface_at(*links.ends[row].T)
        for words, value in (
            ("{:,.0f} m long", links.distances[row]),
            ("from {:,.1f} m up", viewpoint),
            ("to {:,.1f} m up", far),
            ("at {:,.6g} MHz", LIGHT_SPEED / self._network.wavelengths[observer]),
            ("azimuth {:.1f}°", links.azimuths[row]),
            ("least clearance {:,.1f} m", links.clearances[row]),
            ("{:.2f} of the first Fresnel radius", links.fresnel_shares[row]),
            ("path loss {:.1f} dB", links.free_space[row] + links.diffraction[row]),
            ("height needed at the target {:,.1f} m", links.heights_needed[row]),
        ):
            facts += [] if np.isnan(value) else [words.format(value)]
        title = escape(f"{self._names[0][observer]} to {self._names[1][target]}")
        chart = self._chart(links, row) if links.distances[row] else ""
        return f"<section><h2>{title}</h2><p>{', '.join(facts)}.</p>{chart}</section>"

    def _chart(self, links: Links, row: int) -> str:
        observer, length, ends = links.observers[row], links.distances[row], links.elevations[row]
        found = profile(
            self._terrain, self._network.viewpoints[[observer]], links.ends[row], length
        )
        shown = _highest(found.distances / length, found.tops)
        along, ground, tops = found.distances[shown], found.ground[shown], found.tops[shown]
        t = np.linspace(0, 1, 61)
        radii = self._share * np.sqrt(self._network.wavelengths[observer] * length * t * (1 - t))
        line = ends[0] + t * (ends[1] - ends[0])
        heights = ticks(np.r_[ground - 1, tops, ends, line - radii, line + radii])
        titles = "Distance (m)", "Elevation (m)"
        chart = Chart(ticks([0, length], 10), heights, titles, (_WIDTH, _HEIGHT))
        if self._terrain.screens:
            chart.area(along, tops, _SCREEN)
            chart.key("Screens", _SCREEN)
        chart.area(along, ground, _GROUND)
        chart.key("Ground", _GROUND)
        colour = self._verdict(links, row)[1]
        chart.line([0, 0, length, length], [ground[0], *ends, ground[-1]], colour)
        chart.key("Sight line", colour)
        if not np.isnan(radii).any():
            outline = np.r_[line - radii, (line + radii)[::-1]]
            chart.line(length * np.r_[t, t[::-1]], outline, _ZONE, dashed=True)
            chart.key(f"{self._share:g} of the Fresnel zone", _ZONE)
        return chart.svg()


def _highest(t: Array, heights: Array) -> Array:
    """The indexes of both ends, and of the highest crossing in each pixel's width."""
    pixels = (t * _WIDTH).astype(np.int64)
    order = np.lexsort((-heights, pixels))
    return np.unique([0, *order[np.diff(pixels[order], prepend=-1) > 0], len(t) - 1])
