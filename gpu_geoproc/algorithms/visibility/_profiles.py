"""Draws the HTML report of path profiles: the terrain under each sight line, seen from the side."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape

import numpy as np

from ...compute._arrays import Array
from ...compute._visibility.links.api import LIGHT_SPEED
from ...compute._visibility.links.profiles import profile
from ...compute._visibility.terrain.dem import Terrain
from ...compute.viewshed import Links, Network
from ...runtime.progress import checkpoint
from ..base.charts import COLOURS, Chart, page, ticks

MOST_PROFILES = 100
_WIDTH, _HEIGHT = 760, 220
_GROUND_COLOUR = "#c9b99b"
_SCREEN_COLOUR = "#6aa86f"
_FRESNEL_COLOUR = "#888888"


def profile_page(sections: list[str], lines: int) -> str:
    """Return the report's page. `lines` counts the sight lines written, whether drawn or not."""
    return page(
        "Path profiles",
        f"<p>{len(sections):,} of {lines:,} sight line(s). The terrain is raised by "
        "the Earth's bulge after refraction, so that each line is straight. A gap in it is a "
        f"void.</p>{''.join(sections)}",
    )


@dataclass(frozen=True)
class ProfileCharts:
    """What is needed to draw the path profiles of a network's sight lines."""

    terrain: Terrain
    network: Network
    observer_names: list[str]
    target_names: list[str]
    fresnel_share: float

    def _verdict(self, links: Links, row: int) -> tuple[str, str]:
        """Return the words and the colour that say whether a line is clear."""
        if not links.visible[row]:
            return "Blocked", COLOURS[1]
        if links.fresnel_shares[row] < self.fresnel_share:
            return "Visible but without its Fresnel clearance", COLOURS[4]
        return "Visible", COLOURS[0]

    def section(self, links: Links, row: int) -> str:
        """Return the report's section on one sight line: its figures and its chart."""
        checkpoint()
        observer, target = int(links.observers[row]), int(links.targets[row])
        facts = [self._verdict(links, row)[0]]
        observer_height, target_height = links.elevations[row] - self.terrain.surface_at(
            *links.ends[row].T
        )
        for words, value in (
            ("{:,.0f} m long", links.distances[row]),
            ("from {:,.1f} m up", observer_height),
            ("to {:,.1f} m up", target_height),
            ("at {:,.6g} MHz", LIGHT_SPEED / self.network.wavelengths[observer]),
            ("azimuth {:.1f}°", links.azimuths[row]),
            ("least clearance {:,.1f} m", links.clearances[row]),
            ("{:.2f} of the first Fresnel radius", links.fresnel_shares[row]),
            ("path loss {:.1f} dB", links.free_space[row] + links.diffraction[row]),
            ("height needed at the target {:,.1f} m", links.heights_needed[row]),
        ):
            if not np.isnan(value):
                facts.append(words.format(value))
        title = escape(f"{self.observer_names[observer]} to {self.target_names[target]}")
        chart = self._chart(links, row) if links.distances[row] else ""
        return f"<section><h2>{title}</h2><p>{', '.join(facts)}.</p>{chart}</section>"

    def _chart(self, links: Links, row: int) -> str:
        observer = links.observers[row]
        length = links.distances[row]
        ends = links.elevations[row]
        found = profile(self.terrain, self.network.viewpoints[[observer]], links.ends[row], length)
        shown = _highest_per_pixel(found.distances / length, found.tops)
        along, ground, tops = found.distances[shown], found.ground[shown], found.tops[shown]
        # At the share t of a path, the first Fresnel radius is sqrt(wavelength length t (1 - t)).
        t = np.linspace(0, 1, 61)
        wavelength = self.network.wavelengths[observer]
        radii = self.fresnel_share * np.sqrt(wavelength * length * t * (1 - t))
        line = ends[0] + t * (ends[1] - ends[0])
        heights = ticks(np.r_[ground - 1, tops, ends, line - radii, line + radii])
        titles = "Distance (m)", "Elevation (m)"
        chart = Chart(ticks([0, length], 10), heights, titles, (_WIDTH, _HEIGHT))
        if self.terrain.screens:
            chart.area(along, tops, _SCREEN_COLOUR)
            chart.key("Screens", _SCREEN_COLOUR)
        chart.area(along, ground, _GROUND_COLOUR)
        chart.key("Ground", _GROUND_COLOUR)
        colour = self._verdict(links, row)[1]
        chart.line([0, 0, length, length], [ground[0], *ends, ground[-1]], colour)
        chart.key("Sight line", colour)
        if not np.isnan(radii).any():
            outline = np.r_[line - radii, (line + radii)[::-1]]
            chart.line(length * np.r_[t, t[::-1]], outline, _FRESNEL_COLOUR, dashed=True)
            chart.key(f"{self.fresnel_share:g} of the Fresnel zone", _FRESNEL_COLOUR)
        return chart.svg()


def _highest_per_pixel(t: Array, heights: Array) -> Array:
    """Return the indexes of a profile's ends, and of its highest point in each pixel's width."""
    pixels = (t * _WIDTH).astype(np.int64)
    order = np.lexsort((-heights, pixels))
    return np.unique([0, *order[np.diff(pixels[order], prepend=-1) > 0], len(t) - 1])
