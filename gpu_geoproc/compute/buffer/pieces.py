"""The options of a buffer, and the pieces that its solvers take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...runtime.errors import InputError
from .._arguments.public import public
from .._arrays import Array
from .._work import RowPiece
from ..geodesy import Ellipsoid, Frame
from ..wkb import Wkb

Cap = Literal["round", "flat", "square"]
Join = Literal["round", "mitre", "bevel"]
Side = Literal["both", "left", "right", "outside"]
CAPS: tuple[Cap, ...] = ("round", "flat", "square")
JOINS: tuple[Join, ...] = ("round", "mitre", "bevel")
SIDES: tuple[Side, ...] = ("both", "left", "right", "outside")

MOST_SEGMENTS = 100_000


@public
@dataclass(frozen=True)
class Options:
    """The shape of a buffer.

    Parameters
    ----------
    segments : int, default 5
        Edges in a quarter circle.
    tolerance : float, optional
        The maximum gap between an edge and its arc, in the distances' units. It overrides
        `segments`.
    cap : {"round", "flat", "square"}
        The ends of lines.
    join : {"round", "mitre", "bevel"}
        The corners.
    mitre_limit : float, default 2
        The longest mitre, as a multiple of the distance.
    side : {"both", "left", "right", "outside"}
        Left and right are for lines. Outside leaves the polygon itself out.
    frame : Frame, optional
        Makes the buffer geodesic, in metres. `geodesy.LONLAT` serves WGS84 degrees.

    Examples
    --------
    >>> Options(tolerance=0.01).segments_for(np.array([1, 100])).tolist()
    [6, 56]
    """

    segments: int = 5
    tolerance: float | None = None
    cap: Cap = "round"
    join: Join = "round"
    mitre_limit: float = 2.0
    side: Side = "both"
    frame: Frame | None = None

    def __post_init__(self) -> None:
        if str(self.join) == "miter":
            object.__setattr__(self, "join", "mitre")
        for value, choices in ((self.cap, CAPS), (self.join, JOINS), (self.side, SIDES)):
            if value not in choices:
                raise InputError(f"'{value}' is not a style. Choose one of {', '.join(choices)}.")
        if not 1 <= self.segments <= MOST_SEGMENTS:
            raise InputError(f"Segments is {self.segments}. Give from 1 to {MOST_SEGMENTS:,}.")
        if self.tolerance is not None and not self.tolerance > 0:
            raise InputError("The tolerance must be above 0. Leave it unset to use the segments.")

    @property
    def is_one_sided(self) -> bool:
        return self.side in ("left", "right")

    @property
    def is_planar_side(self) -> bool:
        return self.is_one_sided and self.frame is None

    @property
    def farthest_corner(self) -> float:
        """The farthest that a mitre or a square cap reaches from its vertex, in distances."""
        return float(np.hypot(1, self.mitre_limit if self.join == "mitre" else 1))

    def segments_for(self, distances: Array) -> Array:
        """Return the edges in a quarter circle for each distance."""
        if self.tolerance is None:
            return np.full(len(distances), self.segments)
        # A chord over the angle a falls short by r (1 - cos(a / 2)) = 2 r sin^2(a / 4).
        sag = self.tolerance / np.maximum(np.abs(distances), self.tolerance)
        segments = np.ceil(np.pi / 8 / np.arcsin(np.sqrt(sag / 2)))
        if segments.max(initial=0) > MOST_SEGMENTS:
            raise InputError(
                f"This tolerance needs {segments.max():,.0f} segments in a quarter circle, and the "
                f"limit is {MOST_SEGMENTS:,}. Give a larger tolerance."
            )
        return segments.astype(np.int64)

    def geos_segments(self, distances: Array, has_corners: Array) -> Array:
        """Return the segments to ask of GEOS, so that corners too keep within the tolerance.

        GEOS rounds a corner's steps to the nearest count, so one may be 1.5 times as long.
        """
        segments = self.segments_for(distances)
        if self.tolerance is None:
            return segments
        return np.where(has_corners, (3 * segments + 1) // 2, segments)

    def shortfall(self, distances: Array) -> float:
        """Return the largest gap between a chord and its arc, on the ground if there is a frame."""
        if "round" not in (self.cap, self.join):
            return 0.0
        radii = np.abs(distances)
        if self.frame:  # A circle's own radius is less than its distance over the ground.
            radii = radii * np.sinc(
                np.minimum(radii / (2 * np.pi * self.frame.ellipsoid.a), 0.5) * 2
            )
        sags = radii * (1 - np.cos(np.pi / 4 / self.segments_for(distances)))
        return float(sags.max(initial=0))

    def makes_circles(self, shapes: Shapes) -> Array:
        """Return a mask of the rows whose buffer is one circle."""
        is_point = np.isfinite(shapes.geometries.points()[0][:, :2]).all(axis=1)
        return is_point & (shapes.distances > 0) & (self.cap == "round" and not self.is_one_sided)


@dataclass(frozen=True)
class Shapes(RowPiece):
    """Geometries to buffer, with their distances. They are the rows of a batch from `start` on."""

    geometries: Wkb
    distances: Array
    inner: Array | None = None
    """A second distance for each row. Unless it is NaN, the result is the band between the two."""
    start: int = 0
    is_invalid: Array | None = None
    """A mask of the invalid geometries. If it is None, the solver finds and counts them."""

    @property
    def size(self) -> float:
        return len(self.distances)

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.distances))

    def part(self, rows: slice) -> Shapes:
        inner = None if self.inner is None else self.inner[rows]
        start = self.start + rows.start
        is_invalid = None if self.is_invalid is None else self.is_invalid[rows]
        return Shapes(self.geometries[rows], self.distances[rows], inner, start, is_invalid)


@dataclass(frozen=True)
class BufferTask:
    """The data that a buffer solver is built from."""

    options: Options
    memory: float
    """The bytes of scratch memory for one piece."""


@dataclass(frozen=True)
class BufferResult:
    """The buffers of one piece, with the counts that the log reports."""

    polygons: Wkb
    by_kernel: int
    """The number of buffers that the outline kernel made. Plain circles do not count."""
    by_geos: int
    """The number of buffers that GEOS or the sweep made."""
    invalid: int = 0
    """The number of geometries that were found invalid. It is 0 if the caller had marked them."""


@dataclass(frozen=True)
class CircleStyle:
    """The form that all circles of a run share. Without an ellipsoid they are planar."""

    segments: int
    ellipsoid: Ellipsoid | None

    @property
    def azimuths(self) -> Array:
        """The azimuth of each vertex in degrees, in the order in which GEOS draws a circle."""
        steps = np.arange(4 * self.segments + 1) + self.segments
        return steps % (4 * self.segments) * 90 / self.segments


@dataclass(frozen=True)
class Centres(RowPiece):
    """The centres and radii of circles. They are the rows of the input from `start` on."""

    start: int
    points: Array
    radii: Array

    @property
    def size(self) -> float:
        return len(self.radii)

    def part(self, rows: slice) -> Centres:
        return Centres(self.start + rows.start, self.points[rows], self.radii[rows])
